"""A folder of CLIF tables, read once and filed by patient."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from app.chart.arrays import Bools, Ints
from app.errors import InputError
from app.sources.clif.measurements import MEASUREMENT_TABLES, MeasurementRows
from app.sources.clif.medications import drug_code, may_matter
from app.sources.clif.patient_rows import PatientRows
from app.sources.clif.schema import TABLES, UNUSED_TABLES
from app.sources.clif.table_file import Columns, TableFile, Texts
from app.terminology.lookup import Terminology

_FILE_NAME = re.compile(r"clif_(\w+)\.(parquet|csv|csv\.gz|tsv)", re.IGNORECASE)
_NOBODY = -1


class ClifTables:
    """All the rows of a folder of tables, each table in at most `memory_bytes`. `caveats` says what is wrong."""

    def __init__(self, folder: Path, terminology: Terminology, memory_bytes: int, *, keep_unknown: bool) -> None:
        self._terminology, self._keep_unknown = terminology, keep_unknown
        self.caveats: list[str] = []
        self.unread_files: list[str] = []
        self.files = self._find_files(folder)
        if "hospitalization" not in self.files:
            raise InputError(f"{folder} has no clif_hospitalization.parquet or .csv, which says whose each row is.")
        self._texts = Texts()
        self._zone: tzinfo | None = terminology.timezone
        self._absent_columns: list[str] = []
        self.patients: dict[str, int] = {}  # a number for each id
        self._owners = self._list_patients()
        self._rows: dict[str, PatientRows] = {}
        self.measurements = MeasurementRows(len(self.patients), self._texts, terminology, memory_bytes, keep_unknown)
        for table in self.files:
            self._read(table, memory_bytes)
        self.measurements.finish()
        if absent := [table for table in TABLES if table not in self.files]:
            self.caveats.append(f"Absent CLIF tables: {', '.join(absent)}.")
        if self._absent_columns:
            self.caveats.append(f"Absent columns: {'; '.join(self._absent_columns)}.")

    def rows(self, table: str, patient: int) -> list[Any]:
        """Return a patient's rows of a table, as its class in `schema`."""
        if table not in self._rows or not len(numbers := self._rows[table].of(patient)):
            return []
        row, texts = TABLES[table].row, self._texts.by_number
        columns = [
            [texts[int(cell)] for cell in column] if kind is str else column
            for kind, column in zip(row.__annotations__.values(), numbers.T.tolist(), strict=True)
        ]
        return list(map(row, *columns))

    def _find_files(self, folder: Path) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in sorted(folder.glob("[Cc][Ll][Ii][Ff]_*")):
            named = _FILE_NAME.fullmatch(path.name)
            table = named[1].lower() if named else ""
            if table in files:
                raise InputError(f"{files[table]} and {path.name} are the same table. Move one of them away.")
            if table in TABLES:
                files[table] = path
            elif table not in UNUSED_TABLES:
                self.unread_files.append(path.name)
                self.caveats.append(f"{path.name} was not read: it is not named as a CLIF 2.1 table in Parquet or CSV.")
        return files

    def _list_patients(self) -> dict[str, Ints]:
        """Number the patients. Return, for each kind of id, the patient that each text of `_texts` stands for."""
        file = TableFile(self.files["hospitalization"], TABLES["hospitalization"], self._texts, self._zone)
        owners: dict[str, dict[int, int]] = {"patient_id": {}, "hospitalization_id": {}}
        for columns in file.batches():
            for patient_id, admission_id in zip(*(columns[key].astype(int).tolist() for key in owners), strict=True):
                if patient_id and admission_id:
                    patient = self.patients.setdefault(self._texts.by_number[patient_id], len(self.patients))
                    owners["patient_id"][patient_id] = patient
                    if owners["hospitalization_id"].setdefault(admission_id, patient) != patient:
                        raise InputError(f"{self.files['hospitalization']} gives one hospitalization to two patients.")
        if not self.patients:
            raise InputError(f"{self.files['hospitalization']} holds no patients.")
        if file.columns_without_zone and not file.has_zoned_times and self._zone is None:
            self._zone = UTC
            self.caveats.append(
                "Times have no zone and are read as UTC, as CLIF says. If they are local, set timezone."
            )
        lookups = {key: np.full(len(self._texts.by_number) + 1, _NOBODY) for key in owners}
        for key, owner in owners.items():
            lookups[key][list(owner)] = list(owner.values())
        return lookups

    def _read(self, table: str, memory_bytes: int) -> None:
        if table in MEASUREMENT_TABLES:
            for patient, columns in self._batches(table):
                self.measurements.add(table, patient, columns)
            return
        fields = TABLES[table].row._fields
        rows = self._rows[table] = PatientRows(len(self.patients), len(fields), memory_bytes)
        for patient, columns in self._batches(table):
            kept = self._drugs_that_matter(table, columns) if table.startswith("medication") else slice(None)
            rows.add(patient[kept], np.column_stack([columns[field] for field in fields])[kept])
            if table == "respiratory_support":
                self.measurements.add_settings(patient, columns)
        rows.finish()

    def _drugs_that_matter(self, table: str, columns: Columns) -> Bools:
        """Return True for the rows of a medication table that the FHIR reader may have a use for."""
        parts = [columns[name] for name in ("med_category", "med_name", "med_group")]
        parts.append(columns.get("med_dose_unit", np.zeros_like(parts[0])))
        kept = np.ones(len(parts[0]), bool)
        if self._keep_unknown:
            return kept
        for (category, name, group, unit), rows in self._texts.grouped(parts):
            kept[rows] = may_matter(table, drug_code(category, name, group), unit, self._terminology)
        return kept

    def _batches(self, table: str) -> Iterator[tuple[Ints, Columns]]:
        """Yield the rows that belong to a listed patient, with that patient's number."""
        path, key = self.files[table], TABLES[table].key
        file = TableFile(path, TABLES[table], self._texts, self._zone)
        owned = unowned = 0
        for columns in file.batches():
            patient = self._owners[key].take(columns[key].astype(np.int64), mode="clip")
            listed = patient != _NOBODY
            blank = ~np.any([np.nan_to_num(column, neginf=1) != 0 for column in columns.values()], axis=0)
            owned, unowned = owned + int(listed.sum()), unowned + int((~listed & ~blank).sum())
            yield patient[listed], {name: column[listed] for name, column in columns.items()}
        if unowned and not owned:
            raise InputError(f"No {key} of {path} is in clif_hospitalization. Are they written in the same way?")
        if unowned:
            self.caveats.append(f"{path.name}: {unowned:,} rows have no {key} that clif_hospitalization lists.")
        for column, count in (+file.unreadable_cells).items():
            self.caveats.append(
                f"{path.name}: {count:,} values of {column} cannot be read. {self._advice(file, column)}"
            )
        if file.absent_columns:
            self._absent_columns.append(f"{table} ({', '.join(file.absent_columns)})")

    def _advice(self, file: TableFile, column: str) -> str:
        if column in file.columns_without_zone and self._zone is None:
            return "They have no zone, unlike the times of admission: set timezone."
        if column.endswith(("_dttm", "_date")):
            return "Write times as 2027-01-02 05:00:00+00:00."
        return "Write numbers as 1234.5."
