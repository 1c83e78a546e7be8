"""The sample of patients that a check examines, and how it is read from files.

Unlike the service, a check keeps every Observation, whether or not its code is known.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from random import Random

from msgspec import Raw
from msgspec.structs import force_setattr

from app.chart.chart import Chart, Patient
from app.check.results import SearchResult, ServerWarning
from app.check.wording import one_line
from app.sources import clif
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import Profile, WarningRules
from app.sources.fhir.read.outcomes import gap_from, text_of, vendor_codes
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir_files import FhirFiles
from app.sources.files import FileSource
from app.sources.formats import format_of
from app.terminology.lookup import Terminology

MAX_WARNINGS = 30


@dataclass
class SiteSample:
    """The records that a check examines, with what was learned about their source while reading them."""

    chosen: str  # how, in words
    records: list[PatientRecord] = field(default_factory=list)
    ready_charts: list[Chart] = field(default_factory=list)  # from a format that has no codes, such as PhysioNet's
    unreadable_lines: int = 0
    connection: str | None = None
    searches: list[SearchResult] = field(default_factory=list)
    profile: Profile | None = None  # the one set for this server
    caveats: Sequence[str] = ()  # about the source as a whole, such as a table that is absent
    issues: set[fhir.Issue] = field(default_factory=set)  # of the OperationOutcomes among the data

    @property
    def vendor(self) -> Profile | None:
        """Return the profile of the EHR vendor that the records appear to come from, if any."""
        return next(filter(None, (record.vendor() for record in self.records)), None)

    @property
    def is_research(self) -> bool:
        """Return True if the charts are all from a research set, which has no codes, drugs or cultures."""
        return not self.records and not any(chart.has_care_data for chart in self.ready_charts)

    def warnings(self, outcomes: WarningRules) -> list[ServerWarning]:
        """Return each distinct warning, without any sampled patient's id that it quotes."""
        found = set()
        for issue in self.issues:
            text = text_of(issue)
            for record in self.records:
                text = re.sub(rf"\b{re.escape(record.id)}\b", "(id)", text)
            code = ", ".join(sorted(vendor_codes(issue))) or issue.code or "no code"
            found.add((not gap_from(issue, outcomes), one_line(code), one_line(text, 300)))
        return [ServerWarning(code, text, not harmless) for harmless, code, text in sorted(found)[:MAX_WARNINGS]]

    def charts(self, terminology: Terminology) -> Iterator[Chart]:
        """Yield each patient's chart: the FHIR records in order, then the charts of other formats."""
        yield from (read_chart(record, terminology) for record in self.records)
        yield from self.ready_charts


class _EveryObservation(FhirFiles):
    """Keeps the Observations that the service would drop."""

    @cached_property
    def _one_copy_of(self) -> Callable[[Hashable], object]:
        """Return a function that gives one object for all equal values. Bytes are given as raw JSON."""
        return cache(lambda value: Raw(value) if isinstance(value, bytes) else value)

    def keeps(self, observation: fhir.Observation) -> bool:
        # Store equal parts once, and copy raw JSON so that its source line can be freed. This takes a third of the
        # memory. It runs for every line, so it is not a loop over the fields.
        one_copy_of = self._one_copy_of
        force_setattr(observation, "category", one_copy_of(bytes(observation.category)))
        force_setattr(observation, "code_json", one_copy_of(bytes(observation.code_json)))
        force_setattr(observation, "meta", one_copy_of(bytes(observation.meta)))
        force_setattr(observation, "subject", one_copy_of(observation.subject))
        force_setattr(observation, "status", one_copy_of(observation.status))
        force_setattr(observation, "value_quantity", one_copy_of(observation.value_quantity))
        force_setattr(observation, "effective_date_time", one_copy_of(observation.effective_date_time))
        return True


class _RecordCollector(FileSource):
    """A file source that collects each patient's raw record instead of reading it into a chart."""

    def __init__(self, path: Path, terminology: Terminology) -> None:
        super().__init__(path, terminology)
        self.records: dict[str, PatientRecord] = {}
        self.issues: set[fhir.Issue] = set()

    def _fhir_files(self, only: str | None) -> FhirFiles:
        return _EveryObservation(self._terminology, self._memory_bytes, only)

    def _fhir_chart(self, records: Records, patient_id: str, alone: bool) -> Chart:
        self.records[patient_id] = records.of(patient_id, alone=alone)
        self.issues = records.warnings
        return Chart(Patient(patient_id))  # a placeholder: `SiteSample.charts` reads the record


def sample_files(path: Path, terminology: Terminology, limit: int | None = None, ids: Sequence[str] = ()) -> SiteSample:
    """Read the named patients, `limit` random ones, or all, from FHIR or PhysioNet files or CLIF tables."""
    source_format = format_of(path)
    if source_format is clif:
        from app.sources.clif.source import ClifSource  # pandas is slow to import

        tables = ClifSource(path, terminology, keep_unknown=True)
        chosen, how = _choose(tables.patient_ids(), limit, ids)
        return SiteSample(how, list(map(tables.record, chosen)), caveats=tables.caveats)
    if source_format:
        other = source_format.open_source(path, terminology)
        chosen, how = _choose(other.patient_ids(), limit, ids)
        return SiteSample(how, [], list(map(other.chart, chosen)), other.unreadable_lines, caveats=other.caveats)
    source = _RecordCollector(path, terminology)
    chosen, how = _choose(source.patient_ids(), limit, ids)
    research = [chart for chart in map(source.chart, chosen) if chart.patient.id not in source.records]
    records = list(source.records.values())
    return SiteSample(how, records, research, source.unreadable_lines, caveats=source.caveats, issues=source.issues)


def _choose(all_ids: list[str], limit: int | None, ids: Sequence[str]) -> tuple[list[str], str]:
    """Return the patients to read, and in words how they were chosen."""
    total = len(all_ids)
    chosen = list(dict.fromkeys(ids)) or sorted(Random(0).sample(all_ids, min(limit or total, total)))
    if len(chosen) == total:
        return chosen, "all that it holds"
    return chosen, f"{'named' if ids else 'at random'}, of {total:,}"
