"""Starting a job, for the pages and REST alike."""

from app.errors import ConflictError
from app.jobs.requests import JobRequest, JobSource, Promotion, Reporting
from app.jobs.runner import Jobs
from app.registry.registry import checked_name, checked_reason
from app.site import Site
from app.store import charts
from app.store.jobs import Job


def start_job(
    site: Site, jobs: Jobs, name: str, job_request: JobRequest, actor: str, version: str | None = None
) -> Job:
    """Check a job's request, and start it."""
    if isinstance(job_request, Promotion):
        checked_reason(job_request.override)
        site.registry.version(name, version or "")
    elif not isinstance(job_request, Reporting):
        checked_name(name)
    if job_request.source == "fhir" and not site.fhir_base:
        raise ConflictError("No FHIR server is configured. Set fhir_url, or use the source `store`.")
    return jobs.start(name, job_request, actor, version)


def available_sources(site: Site) -> list[JobSource]:
    """Return the sources that may have charts for a job."""
    with site.database.reading() as connection:
        sources: list[JobSource] = ["store"] if charts.any_kept(connection, site.source) else []
    return [*sources, "fhir"] if site.fhir_base else sources
