"""Starting, listing and cancelling background jobs from the pages."""

from typing import Any, NamedTuple

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.access.routes import caller_of, needs
from app.http_common.parameters import Id
from app.jobs.requests import SOURCE_LABELS, JobRequest, kind_of
from app.jobs.runner import JobRunningError, Jobs
from app.jobs.starting import available_sources, start_job
from app.site import Site
from app.store.jobs import Job
from app.web.rendering import PageRenderer

REPORT_TITLES = {"replay": "Alert report", "quality": "Quality report"}
_STATUSES = {  # the label, and the step icon
    "running": ("Running", "due"),
    "succeeded": ("Finished", "done"),
    "failed": ("Failed", "overdue"),
    "cancelled": ("Cancelled", "unknown"),
}


class JobRow(NamedTuple):
    """A job as a page shows it."""

    job: Job
    status: str
    icon: str
    subject: str
    page: str  # the address of the page that it belongs on


def start_from_form(
    site: Site, jobs: Jobs, request: Request, name: str, job_request: JobRequest, version: str | None = None
) -> Response:
    """Start a job and go back to its page. If that very job is running, the form was sent twice, which is no error."""
    try:
        job = start_job(site, jobs, name, job_request, caller_of(request).name, version)
    except JobRunningError:
        job = jobs.listed()[0]
        if (job.name, job.version, job.request) != (name, version, msgspec.to_builtins(job_request)):
            raise
    return RedirectResponse(page_of(job), 303)


def job_context(site: Site, jobs: Jobs, request: Request, titles: dict[str, str]) -> dict[str, Any]:
    """Return what every page with jobs needs. Call it first, so that whatever an ended job did is on the page too."""
    rows = [_row(job, titles) for job in jobs.listed()]
    # The demo's FHIR server is inside this process, where a job's process cannot reach it.
    in_demo = hasattr(request.app.state, "simulation")
    sources = [source for source in available_sources(site) if not (source == "fhir" and in_demo)]
    return {
        "jobs": rows,
        "running": next((row for row in rows if row.job.status == "running"), None),
        "sources": {source: SOURCE_LABELS[source] for source in sources},
    }


def page_of(job: Job) -> str:
    """Return the address of the page that a job belongs on."""
    return "/reports" if kind_of(job) == "report" else f"/models/{job.name}"


def jobs_router(pages: PageRenderer, jobs: Jobs) -> APIRouter:
    """Return the route that cancels a job."""
    routes = pages.router(prefix="/jobs")

    @routes.post("/{job_id}/cancel", dependencies=[needs("admin")])
    def cancel(request: Request, job_id: Id) -> Response:
        return RedirectResponse(page_of(jobs.cancel(job_id, caller_of(request).name)), 303)

    return routes


def _row(job: Job, titles: dict[str, str]) -> JobRow:
    title = (titles | REPORT_TITLES).get(job.name, job.name)
    verb = {"training": "Training", "promotion": "Promoting", "report": ""}[kind_of(job)]
    return JobRow(job, *_STATUSES[job.status], " ".join(filter(None, [verb, title, job.version])), page_of(job))
