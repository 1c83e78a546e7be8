"""The service, put together."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import httpx
import msgspec
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

import cds_hooks
from app.api.ehr import Ehrs
from app.api.guard import OPEN_PATHS, Guard
from app.api.hook import SepsisRisk
from app.api.rest import rest_router
from app.assessment.assessment import Assessment
from app.errors import FhirServerError, InputError, PatientNotFoundError
from app.site import Site

_STATUSES = {PatientNotFoundError: 404, InputError: 400, FhirServerError: 502}


def create_app(
    site: Site,
    *,
    no_auth: bool = False,
    demo: bool = False,
    clock: Callable[[], float] = time.time,
    transport: httpx.AsyncBaseTransport | None = None,
) -> FastAPI:
    ehrs = Ehrs(site, transport)
    models = {name: model.card.version for name, model in site.method.models.items()}  # loaded before the first call

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with ehrs.http:
            yield

    # No /docs page: it would load its scripts from a CDN.
    api = FastAPI(title="sepsis-cds", version=version("sepsis-cds"), lifespan=lifespan, docs_url=None, redoc_url=None)
    api.add_middleware(Guard, key_hashes=site.settings.api_keys, no_auth=no_auth)
    hook = SepsisRisk(site, ehrs, clock, demo)
    api.include_router(cds_hooks.router([(hook.service, hook)], max_body_bytes=site.settings.max_body_bytes))
    api.include_router(rest_router(site, ehrs, clock))

    @api.get("/health", tags=["Operations"])
    async def health() -> dict[str, Any]:
        """The process is up, with its models loaded."""
        return {"status": "ok", "models": models}

    async def refuse(_: Request, error: Exception) -> JSONResponse:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return JSONResponse({"detail": str(error)}, status)

    for kind in _STATUSES:
        api.add_exception_handler(kind, refuse)
    _describe_messages(api)
    return api


def _describe_messages(api: FastAPI) -> None:
    """FastAPI knows only pydantic's schemas, and nothing of the guard."""
    generate = api.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        messages = (Assessment, cds_hooks.Discovery, cds_hooks.HookRequest, cds_hooks.HookResponse)
        _, schemas = msgspec.json.schema_components(messages, ref_template="#/components/schemas/{name}")
        components = document.setdefault("components", {})
        components.setdefault("schemas", {}).update(schemas)
        components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"apiKey": []}]
        for path in OPEN_PATHS:
            document["paths"][path]["get"]["security"] = []
        return document

    api.openapi = openapi  # type: ignore[method-assign]
