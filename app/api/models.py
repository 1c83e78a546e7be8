"""The model registry over REST."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from app.access.routes import caller_of, needs
from app.errors import NotFoundError
from app.http_common.parameters import Id
from app.http_common.reports import report_response
from app.jobs.requests import Line, Promotion, Training
from app.jobs.runner import Jobs
from app.jobs.starting import start_job
from app.registry.archive import REPORT
from app.registry.registry import VersionRecord
from app.registry.serving import served_versions
from app.site import Site
from app.store.jobs import Job
from cds_hooks import json_body, json_response, read_message


class ModelStatus(Struct):
    """Which versions of one model are live, in shadow and being served."""

    name: str
    live: str | None  # null is the shipped model
    shadow: str | None
    pinned: bool  # by the `models` setting, over the registry
    serving: str | None  # what this replica has loaded


class Models(Struct):
    """The status of every model."""

    models: list[ModelStatus]


class Versions(Struct):
    """The versions of one model, the newest first."""

    versions: list[VersionRecord]


class JobList(Struct):
    """Background jobs, the newest first."""

    jobs: list[Job]


class Rollback(Struct, forbid_unknown_fields=True):
    """A request to return to the version that was live before."""

    reason: Line | None = None
    version: Line | None = None  # the one to withdraw, so that a request sent twice does not go back twice


MESSAGES = (Models, Versions, JobList, Training, Promotion, Rollback)


def models_router(site: Site, jobs: Jobs) -> APIRouter:
    """Return the routes under /v1/models."""
    routes = APIRouter(prefix="/v1/models", tags=["Models"], dependencies=[needs("admin", "monitoring")])
    registry = site.registry

    def statuses() -> dict[str, ModelStatus]:
        serving = served_versions(site.config)
        return {
            name: ModelStatus(name, deployment.live, deployment.shadow, name in site.settings.models, serving.get(name))
            for name, deployment in registry.deployments().items()
        }

    def start(request: Request, name: str, message: Training | Promotion, version: str | None = None) -> Response:
        job = start_job(site, jobs, name, message, caller_of(request).name, version)
        response = json_response(job)
        response.status_code, response.headers["Location"] = 202, f"{routes.prefix}/jobs/{job.id}"
        return response

    def job_route_options(body: type) -> dict[str, Any]:
        return {
            "openapi_extra": {"requestBody": json_body(body)},
            "status_code": 202,
            "dependencies": [needs("admin")],
            "responses": {202: json_body(Job)},
        }

    @routes.get("", responses={200: json_body(Models)})
    def list_models() -> Response:
        """List each model's live and shadow version."""
        return json_response(Models(list(statuses().values())))

    @routes.get("/jobs", responses={200: json_body(JobList)})
    def list_jobs() -> Response:
        """List the last 100 background jobs."""
        return json_response(JobList(jobs.listed()))

    @routes.get("/jobs/{job_id}", responses={200: json_body(Job)})
    def read_job(job_id: Id) -> Response:
        """Get the step that a job is at, or how it ended."""
        return json_response(jobs.get(job_id))

    @routes.post("/jobs/{job_id}/cancel", dependencies=[needs("admin")], responses={200: json_body(Job)})
    def cancel_job(job_id: Id, request: Request) -> Response:
        """Stop a job, on whichever replica it runs. One that has ended stays as it is."""
        return json_response(jobs.cancel(job_id, caller_of(request).name))

    @routes.get("/{name}/versions", responses={200: json_body(Versions)})
    def list_versions(name: Id) -> Response:
        """List a model's versions, with who did what to each and why."""
        return json_response(Versions(registry.versions(name)))

    @routes.get("/{name}/versions/{version}", responses={200: json_body(VersionRecord)})
    def read_version(name: Id, version: Id) -> Response:
        """Get one version, with the gate's verdicts in its log."""
        return json_response(registry.version(name, version))

    @routes.get("/{name}/versions/{version}/report", responses={200: {"content": {"text/html": {}}}})
    def read_report(name: Id, version: Id) -> Response:
        """Get a version's report for review, as HTML."""
        if (report := registry.files(name, version).get(REPORT)) is None:
            raise NotFoundError("This version was added without a report.")
        return report_response(report)

    @routes.post("/{name}/train", **job_route_options(Training))
    async def train(name: Id, request: Request) -> Response:
        """Train a version in the background. It starts in shadow."""
        return await asyncio.to_thread(start, request, name, await read_message(request, Training))

    @routes.post("/{name}/versions/{version}/promote", **job_route_options(Promotion))
    async def promote(name: Id, version: Id, request: Request) -> Response:
        """Run the gate in the background. The version goes live if it passes, or if `override` gives a reason."""
        return await asyncio.to_thread(start, request, name, await read_message(request, Promotion), version)

    @routes.post(
        "/{name}/rollback",
        dependencies=[needs("admin")],
        openapi_extra={"requestBody": json_body(Rollback)},
        responses={200: json_body(ModelStatus)},
    )
    async def roll_back(name: Id, request: Request) -> Response:
        """Return to the version that was live before. Every replica and worker follows within seconds."""
        message = await read_message(request, Rollback)
        await asyncio.to_thread(registry.roll_back, name, caller_of(request).name, message.reason, message.version)
        return json_response((await asyncio.to_thread(statuses))[name])

    return routes
