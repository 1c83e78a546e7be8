"""The routes for operators: health, readiness, metrics and public keys."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy.exc import SQLAlchemyError

from app.access.guard import JWKS_PATH
from app.access.routes import needs
from app.monitoring.findings import Monitoring, latest_findings
from app.polling.prometheus import metrics_text
from app.signing import key_set
from app.site import Site
from app.store.health import NOT_ANSWERING, DatabaseHealth
from cds_hooks import json_body, json_response


def operations_router(site: Site, database_health: DatabaseHealth, clock: Callable[[], float]) -> APIRouter:
    """Return the routes for probes, metrics and our public keys."""
    routes = APIRouter(tags=["Operations"])
    for_operators = [needs("monitoring", "admin")]
    jwks = key_set(site.signing_keys)

    @routes.get("/health")
    async def health() -> dict[str, str]:
        """Confirm that the process is up."""
        return {"status": "ok"}

    @routes.get("/ready", responses={503: {"description": "The database cannot be read and written"}})
    async def ready() -> dict[str, str]:
        """Confirm that the models are loaded and the database works. The service stays ready while the EHR is down."""
        if fault := await database_health.fault():
            raise HTTPException(503, f"The database does not work: {fault}.", {"Retry-After": "5"})
        return {"status": "ready"}

    @routes.get(JWKS_PATH)
    async def public_keys() -> dict[str, Any]:
        """Get the public keys that verify this service's token requests, as a JWKS."""
        return jwks

    @routes.get("/metrics", response_class=PlainTextResponse, dependencies=for_operators)
    async def metrics() -> Response:
        """Get the metrics in Prometheus's text format. This answers even while the database is down."""
        fault = await database_health.fault()

        def collect() -> bytes:
            if fault != NOT_ANSWERING:
                with suppress(SQLAlchemyError), site.database.reading() as connection:
                    return metrics_text(connection, site.settings, clock(), healthy=not fault)
            return metrics_text(None, site.settings, clock(), healthy=False)

        return Response(await asyncio.to_thread(collect), media_type=CONTENT_TYPE_LATEST)

    @routes.get("/v1/monitoring", responses={200: json_body(Monitoring)}, dependencies=for_operators)
    def read_monitoring() -> Response:
        """Get feed faults, drift, realised PPV and sensitivity, and override rates. Groups under 10 are censored."""
        with site.database.reading() as connection:
            return json_response(latest_findings(connection, clock()))

    return routes
