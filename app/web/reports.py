"""The alert report and the quality report: starting them as jobs, and reading what they wrote."""

import asyncio

import msgspec
from fastapi import APIRouter, Request, Response

from app.access.routes import audit_access, needs
from app.errors import NotFoundError
from app.http_common.parameters import Id
from app.http_common.reports import report_response
from app.jobs.requests import JobSource, Reporting, ReportName
from app.jobs.runner import Jobs
from app.site import Site
from app.store import reports
from app.web.jobs import job_context, start_from_form
from app.web.models import model_titles
from app.web.rendering import PageRenderer, read_form

FILE_TITLES = {
    "review.html": "Sample for chart review",
    "alerts.csv": "Every alert (CSV)",
    "stays.csv": "Every stay (CSV)",
    "cases.csv": "Case list (CSV)",
}


class ReportForm(msgspec.Struct, forbid_unknown_fields=True):
    """The source of the charts to report on."""

    source: JobSource


def reports_router(pages: PageRenderer, site: Site, jobs: Jobs) -> APIRouter:
    """Return the routes under /reports."""
    routes = pages.router(prefix="/reports")

    @routes.get("", dependencies=[needs("admin", "monitoring")])
    def overview(request: Request) -> Response:
        jobs_shown = job_context(site, jobs, request, model_titles())
        with site.database.reading() as connection:
            files = reports.by_job(connection)
        return pages.render(request, "reports.html", files=files, file_titles=FILE_TITLES, **jobs_shown)

    @routes.post("/{name}", dependencies=[needs("admin")])
    async def start(request: Request, name: ReportName) -> Response:
        job_request = Reporting((await read_form(request, ReportForm)).source, demo=site.policy.demo)
        return await asyncio.to_thread(start_from_form, site, jobs, request, name, job_request)

    @routes.get("/{job_id}/report.html", dependencies=[needs("admin", "monitoring")])
    def report(job_id: Id) -> Response:
        return report_response(stored(job_id, "report.html").body)

    @routes.get("/{job_id}/{name}", dependencies=[needs("clinician")])
    def patient_data(request: Request, job_id: Id, name: Id) -> Response:
        """Return a report's file of patient data, and audit access to each patient in it."""
        file = stored(job_id, name)
        for patient in file.patients or ():
            audit_access(request, patient.source, patient.patient_id)
        if name.endswith(".html"):
            return report_response(file.body)
        saved_as = {"Content-Disposition": f'attachment; filename="{file.name}"'}
        return Response(file.body, media_type="text/csv", headers=saved_as)

    def stored(job_id: str, name: str) -> reports.ReportFile:
        with site.database.reading() as connection:
            file = reports.read(connection, job_id, name)
        if file is None:
            raise NotFoundError("That file has been deleted: it was too old, or named a patient who has been purged.")
        return file

    return routes
