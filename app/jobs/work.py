"""What a background job does in its own process: train, run the gate, or write a report."""

import time
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from app.errors import ConflictError, ModelError
from app.jobs.charts import JobCharts
from app.jobs.draft import TrainingRequest, trained_draft
from app.jobs.requests import ADAPTATION_LABELS, Promotion, Reporting, Training, kind_of
from app.jobs.runner import JobResult, Progress
from app.registry.promotion import promote
from app.site import Site
from app.store import reports
from app.store.audit import AuditEvent
from app.store.jobs import Job

REPORTS_KEPT = 20
_STAGES = {"live": "is live", "shadow": "runs in shadow", "idle": "is idle", "superseded": "has been superseded"}


def do_job(site: Site, job: Job, progress: Progress) -> JobResult:
    """Run a job of any kind, and return its result."""
    return {"training": _train, "promotion": _promote, "report": _report}[kind_of(job)](site, job, progress)


def _train(site: Site, job: Job, progress: Progress) -> JobResult:
    from app.training.adaptation import AdaptationError

    request = msgspec.convert(job.request, Training)
    training = TrainingRequest(
        options=[f"{key}={value}" for key, value in request.options.items()],
        adapt=request.adapt,
        threshold=request.threshold,
        split=request.split,
        seed=request.seed,
        population=request.population,
        data="the service's store" if request.source == "store" else "the FHIR server",
    )
    charts, earlier = JobCharts(site, request.source, progress), site.registry.deployment(job.name).added
    try:
        with trained_draft(site, job.name, charts.for_models(), training, progress) as draft:
            progress("Saving the new version")
            kept = site.registry.add(draft.folder, job.actor)
    except AdaptationError as error:
        choices = " or ".join(f"“{ADAPTATION_LABELS[adapt]}” (adapt: {adapt})" for adapt in error.instead)
        raise ModelError(f"{error.cause} Choose {choices}." if choices else error.cause) from None
    if kept.version in earlier:
        exists = f"version {kept.version}, which exists already and {_STAGES[kept.stage]}"
        return JobResult(f"Nothing new: the same patients and choices give {exists}.", kept.version)
    return JobResult(" ".join(["It runs in shadow.", draft.summary, *charts.caveats]), kept.version)


def _promote(site: Site, job: Job, progress: Progress) -> JobResult:
    assert job.version
    request = msgspec.convert(job.request, Promotion)
    decision = promote(
        site.registry,
        job.name,
        job.version,
        JobCharts(site, request.source, progress).for_models() if request.source else None,
        site.definition,
        actor=job.actor,
        override=request.override,
        before_recording=lambda: progress("Recording the verdict"),
    )
    message = f"{decision} {decision.verdict.judged_on}" if decision.verdict else str(decision)
    if decision.action == "refused":
        raise ConflictError(message)
    return JobResult(message, job.version)


def _report(site: Site, job: Job, progress: Progress) -> JobResult:
    from app.reports.quality.write import write_quality_report
    from app.reports.replay.observations import ReplaySetup
    from app.reports.replay.write import write_replay_report

    request = msgspec.convert(job.request, Reporting)
    charts, zone = JobCharts(site, request.source, progress), site.terminology.timezone or UTC
    with TemporaryDirectory() as scratch:
        if job.name == "quality":
            written = write_quality_report(charts, Path(scratch), zone)
        else:
            setup = ReplaySetup(
                site.config,
                lambda unit: replace(site.policy_for(unit), demo=request.demo),
                zone=zone,
                config_for=site.config_for,
                source_name=site.source if request.source == "fhir" else request.source,
            )
            written = write_replay_report(charts, Path(scratch), setup)
        progress("Saving the report")
        with site.database.transaction() as connection:
            for path in Path(scratch).iterdir():
                ids = written.patients.get(path.name)
                patients = None if ids is None else [AuditEvent(site.source, patient_id) for patient_id in ids]
                reports.save(
                    connection, job.id, reports.ReportFile(path.name, path.read_bytes(), patients), time.time()
                )
            reports.keep_latest(connection, REPORTS_KEPT)
    return JobResult(" ".join([f"It covers {len(charts.patient_ids()):,} patients.", *charts.caveats]))
