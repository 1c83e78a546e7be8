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
    """Do what the job was asked to."""
    return {"training": _train, "promotion": _promote, "report": _report}[kind_of(job)](site, job, progress)


def _train(site: Site, job: Job, progress: Progress) -> JobResult:
    from app.training.adaptation import AdaptationError

    asked = msgspec.convert(job.request, Training)
    request = TrainingRequest(
        options=[f"{key}={value}" for key, value in asked.options.items()],
        adapt=asked.adapt,
        threshold=asked.threshold,
        split=asked.split,
        seed=asked.seed,
        population=asked.population,
        data="the service's store" if asked.source == "store" else "the FHIR server",
    )
    charts, earlier = JobCharts(site, asked.source, progress), site.registry.deployment(job.name).added
    try:
        with trained_draft(site, job.name, charts.for_models(), request, progress) as draft:
            progress("Keeping the new version")
            kept = site.registry.add(draft.folder, job.actor)
    except AdaptationError as error:
        ways = " or ".join(f"“{ADAPTATION_LABELS[way]}” (adapt: {way})" for way in error.instead)
        raise ModelError(f"{error.cause} Choose {ways}." if ways else error.cause) from None
    if kept.version in earlier:
        exists = f"version {kept.version}, which exists already and {_STAGES[kept.stage]}"
        return JobResult(f"Nothing new: the same patients and choices give {exists}.", kept.version)
    return JobResult(" ".join(["It runs in shadow.", draft.summary, *charts.caveats]), kept.version)


def _promote(site: Site, job: Job, progress: Progress) -> JobResult:
    assert job.version
    asked = msgspec.convert(job.request, Promotion)
    decision = promote(
        site.registry,
        job.name,
        job.version,
        JobCharts(site, asked.source, progress).for_models() if asked.source else None,
        site.definition,
        actor=job.actor,
        override=asked.override,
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

    asked = msgspec.convert(job.request, Reporting)
    charts, zone = JobCharts(site, asked.source, progress), site.terminology.timezone or UTC
    with TemporaryDirectory() as scratch:
        if job.name == "quality":
            written = write_quality_report(charts, Path(scratch), zone)
        else:
            setup = ReplaySetup(
                site.config,
                lambda unit: replace(site.policy_for(unit), demo=asked.demo),
                zone=zone,
                config_for=site.config_for,
                source_name=site.source if asked.source == "fhir" else asked.source,
            )
            written = write_replay_report(charts, Path(scratch), setup)
        progress("Keeping the report")
        with site.database.transaction() as connection:
            for path in Path(scratch).iterdir():
                ids = written.patients.get(path.name)
                patients = None if ids is None else [AuditEvent(site.source, patient_id) for patient_id in ids]
                reports.save(
                    connection, job.id, reports.ReportFile(path.name, path.read_bytes(), patients), time.time()
                )
            reports.keep_latest(connection, REPORTS_KEPT)
    return JobResult(" ".join([f"It covers {len(charts.patient_ids()):,} patients.", *charts.caveats]))
