"""Assembles the web application from its routes and middleware."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

import cds_hooks
from app.access.authentication import Authentication
from app.access.guard import Guard, unavailable
from app.access.login import login_router
from app.access.notice import refusal, wants_a_page
from app.access.routes import needs
from app.access.trail import AuditRecorder
from app.api import alerts, census, models, patients
from app.api.assessments import assessments_router
from app.api.audit import AuditTrail, audit_router
from app.api.ehr_clients import EhrClients
from app.api.hooks.base import HookDependencies
from app.api.hooks.registry import HOOKS
from app.api.openapi import extend_openapi
from app.api.operations import operations_router
from app.assessment.assessment import Assessment
from app.chart.chart import Chart
from app.http_common.statuses import STATUSES, status_of
from app.jobs.runner import Jobs
from app.logs import log, log_crash
from app.monitoring.findings import Monitoring
from app.polling.clock import SteadyClock
from app.polling.scheduler import Scheduler
from app.registry.serving import following_registry, served_versions
from app.site import Site
from app.store.nonblocking import NonBlockingDatabase
from app.web.pages import pages_router
from cds_hooks.router import router

_MESSAGES = (
    Assessment,
    Monitoring,
    AuditTrail,
    cds_hooks.Discovery,
    cds_hooks.HookRequest,
    cds_hooks.HookResponse,
    cds_hooks.FeedbackBatch,
    *alerts.MESSAGES,
    *census.MESSAGES,
    *patients.MESSAGES,
    *models.MESSAGES,
)


def create_app(
    site: Site,
    *,
    no_auth: bool = False,
    clock: Callable[[], float] | None = None,
    transport: httpx.AsyncBaseTransport | None = None,
) -> FastAPI:
    """Return the service. Its timers run for as long as its lifespan does."""
    clock = clock or SteadyClock()
    ehr_clients = EhrClients(site, transport)
    ledger = site.ledger()
    scheduler = Scheduler(site, ledger, ehr_clients.http, clock)
    nonblocking_database = NonBlockingDatabase(site.database, site.settings.polled_hook_deadline_seconds)
    jobs = Jobs(site.database, site.settings)
    _ = site.config  # loads the models before any call needs them

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        log.info("serving", models=served_versions(site.config), demo=site.policy.demo)
        with following_registry(site.refresh_models, site.config):
            # With PostgreSQL the workers poll, and a replica holds nothing of its own.
            async with ehr_clients.http, scheduler.running(None if site.database.is_postgresql else scheduler.cycle):
                yield
        await nonblocking_database.flush()
        await asyncio.to_thread(jobs.stop)
        site.database.close()

    async def read_chart(source: str, patient_id: str, at: float | None) -> Chart | None:
        return await scheduler.provider.for_page(source, patient_id, ehr_clients.client(source), at)

    # No /docs page: it would load its scripts from a CDN.
    api = FastAPI(title="sepsis-cds", version=version("sepsis-cds"), lifespan=lifespan, docs_url=None, redoc_url=None)
    dependencies = HookDependencies(site, ehr_clients, scheduler.provider, ledger, nonblocking_database, clock, no_auth)
    hooks = [hook(dependencies) for hook in HOOKS]
    authentication = Authentication(site.settings, nonblocking_database, ehr_clients.http, no_auth=no_auth)
    hook_failures = {f"/cds-services/{hook.service.id}": hook.fallback_response for hook in hooks}
    api.add_middleware(
        Guard,
        authentication=authentication,
        recorder=AuditRecorder(nonblocking_database, clock),
        hook_failures=hook_failures,
    )
    if origins := site.settings.cors_origins:
        api.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    bodies = cds_hooks.BodyReader(site.settings.max_body_bytes)
    api.include_router(login_router(authentication, ehr_clients.http, ehr_clients.client))
    api.include_router(
        router(hooks, bodies=bodies, wait_for_memory=site.settings.hook_deadline_seconds / 2),
        dependencies=[needs("clinician", "cds-client")],
    )
    api.include_router(audit_router(site.database))
    api.include_router(assessments_router(site, ehr_clients, scheduler.provider, bodies, clock))
    api.include_router(census.census_router(site, ledger, clock))
    api.include_router(patients.patients_router(site, ledger, clock))
    api.include_router(alerts.alerts_router(site, ledger, clock))
    api.include_router(models.models_router(site, jobs))
    api.include_router(operations_router(site, scheduler.database_health, clock))
    api.include_router(pages_router(site, ledger, jobs, clock, read_chart))
    api.state.scheduler, api.state.http, api.state.jobs = scheduler, ehr_clients.http, jobs
    _add_error_handlers(api)
    extend_openapi(api, _MESSAGES)
    return api


def _add_error_handlers(api: FastAPI) -> None:
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, status_of(error))

    async def no_database(request: Request, error: Exception) -> Response:
        log_crash(error)
        return unavailable(request)

    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        is_mistyped = error.status_code in (404, 405) and wants_a_page(request)
        text = "There is no page at this address." if is_mistyped else error.detail
        return refusal(request, error.status_code, text, error.headers)

    api.add_exception_handler(HTTPException, no_route)
    api.add_exception_handler(SQLAlchemyError, no_database)
    for kind in STATUSES:
        api.add_exception_handler(kind, refuse)
