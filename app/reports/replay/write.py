"""Replays a source, and writes the replay's files."""

from contextlib import closing
from pathlib import Path

from app.errors import InputError
from app.replay.records import ReplayedAlert, ReplayedStay
from app.reports.chunks import ChunkMapper, serial_mapper
from app.reports.files import REPORT, WrittenReport, drafts_for, patient_csv, write_html
from app.reports.replay.observations import OWN_SETTINGS, Observations, ReplaySetup, observe_charts
from app.reports.replay.report import replay_report
from app.reports.replay.review import chart_review
from app.sources.source import ChartSource

ALERTS, STAYS, REVIEW = "alerts.csv", "stays.csv", "review.html"


def write_replay_report(
    source: ChartSource, folder: Path, setup: ReplaySetup, map_chunks: ChunkMapper | None = None
) -> WrittenReport:
    """Replay a source, and write report.html, review.html, alerts.csv and stays.csv.

    Give `map_chunks` to spread the work over several processes.
    """
    map_chunks = map_chunks or serial_mapper(source)
    observations = Observations()
    with drafts_for(folder) as drafts:
        with (
            patient_csv(drafts / ALERTS, ReplayedAlert.__struct_fields__) as append_alerts,
            patient_csv(drafts / STAYS, ReplayedStay.__struct_fields__) as append_stays,
            closing(map_chunks(lambda charts: observe_charts(charts, setup))) as results,
        ):
            for replayed, observed in results:
                append_alerts(replayed.alerts)
                append_stays(replayed.stays)
                observations.extend(observed)
        if not observations.admissions:
            raise InputError("SOURCE holds no stay: no hospital Encounter, and no measurement that we know.")
        report = replay_report(observations, setup, source.caveats)
        write_html(report, drafts / REPORT)
        write_html(chart_review(observations, source, setup), drafts / REVIEW)
    patients = {
        ALERTS: {admission.patient_id for admission in observations.admissions if admission.alerts[OWN_SETTINGS]},
        STAYS: {admission.patient_id for admission in observations.admissions},
        REVIEW: {
            *(drawn.alert.patient_id for drawn in observations.sample.alerts),
            *(drawn.patient_id for drawn in observations.sample.misses),
        },
    }
    return WrittenReport(report, patients)
