"""A folder of CLIF tables as a SOURCE."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from app.chart import doubts
from app.chart.chart import Chart
from app.chart.doubts import Doubt, Reason
from app.errors import PatientNotFoundError
from app.sources.clif import care, medications
from app.sources.clif.tables import ClifTables
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Filed, PatientRecord
from app.terminology.lookup import Terminology

MEMORY_BYTES = 48 * 2**20  # for each table; the rest waits in a temporary file

# With none of these tables, finding nothing of that kind does not mean that there was nothing.
_NEEDED_FOR: dict[str, list[tuple[str, ...]]] = {
    doubts.MEASUREMENT: [("vitals",), ("labs",)],
    doubts.ANTIBIOTIC: [("medication_orders", "medication_admin_intermittent")],
    doubts.VASOPRESSOR: [("medication_admin_continuous",)],
    doubts.CULTURE: [("microbiology_culture",)],
}
_NEEDED_FILES = tuple(f"clif_{table}" for needs in _NEEDED_FOR.values() for tables in needs for table in tables)


class ClifSource:
    """A source that reads the tables on first use, and then makes one patient's chart at a time."""

    unreadable_lines = 0

    def __init__(
        self, folder: Path, terminology: Terminology, memory_bytes: int = MEMORY_BYTES, *, keep_unknown: bool = False
    ) -> None:
        """With `keep_unknown`, records hold the drugs and measurements that are irrelevant too, for `check` to list."""
        self._folder, self._terminology = folder, terminology
        self._memory_bytes, self._keep_unknown = memory_bytes, keep_unknown
        self.caveats: Sequence[str] = ()

    def patient_ids(self) -> list[str]:
        """Return every patient_id of clif_hospitalization."""
        return sorted(self._tables.patients)

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Return a patient's whole chart, in which each encounter's id is its hospitalization's."""
        chart = read_chart(self.record(patient_id), self._terminology)
        return replace(
            chart,
            encounters=[encounter._replace(id=encounter.admission) for encounter in chart.encounters],
            records_doses="medication_admin_intermittent" in self._tables.files,
        )

    def record(self, patient_id: str) -> PatientRecord:
        """Return a patient's rows in the form that the FHIR reader takes."""
        if (patient := self._tables.patients.get(patient_id)) is None:
            raise PatientNotFoundError(f"{self._folder} holds no patient with that id.")
        filed: Filed = defaultdict(dict)
        for number, resource in enumerate(self._resources(patient)):
            filed[type(resource)][str(resource.id or f"row {number}")] = resource
        readings = self._tables.measurements.readings(patient)
        return PatientRecord(patient_id, filed, {}, {}, doubts=set(self._doubts), readings=readings)

    def _resources(self, patient: int) -> Iterator[fhir.Resource]:
        rows = partial(self._tables.rows, patient=patient)
        admissions = rows("hospitalization")
        yield care.patient(rows("patient"), admissions)
        yield from care.encounters(admissions, rows("adt"), self._terminology)
        yield from self._tables.measurements.observations(patient)
        yield from medications.orders(rows("medication_orders"))
        yield from medications.doses(rows("medication_admin_intermittent"))
        yield from medications.infusions(rows("medication_admin_continuous"))
        yield from care.cultures(rows("microbiology_culture"))
        yield from care.pathogen_tests(rows("microbiology_nonculture"))
        yield from care.ventilation(rows("respiratory_support"), self._terminology)
        yield from care.dialysis(rows("crrt_therapy"))
        yield from care.circulatory_support(rows("ecmo_mcs"))
        yield from care.code_statuses(rows("code_status"), admissions)
        yield from care.diagnoses(rows("hospital_diagnosis") + rows("patient_diagnosis"))
        yield from care.procedures(rows("patient_procedures"))

    @cached_property
    def _tables(self) -> ClifTables:
        tables = ClifTables(self._folder, self._terminology, self._memory_bytes, keep_unknown=self._keep_unknown)
        self.caveats = tables.caveats
        return tables

    @cached_property
    def _doubts(self) -> list[Doubt]:
        """Return the doubts that are every patient's: a table that is needed and absent, or a file that is unread."""
        absent = [
            Doubt(Reason.READ_FAILED, (concept,), detail=f"there is no clif_{alternatives[0]} table")
            for concept, needs in _NEEDED_FOR.items()
            for alternatives in needs
            if not self._tables.files.keys() & alternatives
        ]
        unread = [name for name in self._tables.unread_files if name.lower().startswith(_NEEDED_FILES)]
        return absent + [Doubt(Reason.UNREADABLE_FILE, detail=name) for name in unread]
