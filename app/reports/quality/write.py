"""Surveys a source, and writes the quality report's files."""

from contextlib import closing
from datetime import tzinfo
from pathlib import Path

from app.errors import InputError
from app.quality.care_given import CareGiven
from app.quality.cases import Case, QualityRecords, survey
from app.reports.chunks import ChunkMapper, serial_mapper
from app.reports.files import REPORT, WrittenReport, drafts_for, patient_csv, write_html
from app.reports.quality.report import quality_report
from app.sources.source import ChartSource

CASES = "cases.csv"
_CARE_COLUMNS = CareGiven.__struct_fields__
COLUMNS = [*(name for name in Case.__struct_fields__ if name not in _CARE_COLUMNS), *_CARE_COLUMNS]  # the care last


def write_quality_report(
    source: ChartSource, folder: Path, zone: tzinfo, map_chunks: ChunkMapper | None = None
) -> WrittenReport:
    """Write report.html and cases.csv. Days and months are those of the time zone.

    Give `map_chunks` to spread the work over several processes.
    """
    map_chunks = map_chunks or serial_mapper(source)
    found = QualityRecords()
    with closing(map_chunks(lambda charts: survey(charts, zone))) as results:
        for result in results:
            found.extend(result)
    if not found.admissions:
        why = "; ".join(f"{reason} ({count:,})" for reason, count in found.left_out.most_common())
        raise InputError(f"SOURCE holds no adult's admission to report on.{f' Left out: {why}.' if why else ''}")
    report = quality_report(found, zone, source.caveats)
    with drafts_for(folder) as drafts:
        with patient_csv(drafts / CASES, COLUMNS) as append:
            append(sorted(found.cases, key=lambda case: (case.onset_at, case.patient_id)))
        write_html(report, drafts / REPORT)
    return WrittenReport(report, {CASES: {case.patient_id for case in found.cases}})
