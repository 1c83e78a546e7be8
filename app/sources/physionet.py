"""Reads the record files of the PhysioNet/Computing in Cardiology challenges of 2012 and 2019.

Neither has calendar times, so every stay is placed at ADMITTED.
"""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats, Ints
from app.chart.chart import Chart, Encounter, Measurements, Patient, Treatment
from app.chart.time import FOREVER, HOUR, MINUTE, YEAR, next_whole_hour
from app.errors import InputError
from app.sources.data_files import DataFile
from app.terminology.catalog import MEASUREMENTS
from app.terminology.units import EACH_MEASUREMENT, Scale, canonical

ADMITTED = 946_684_800.0  # 2000-01-01T00:00:00Z
LABEL_LEAD = 6 * HOUR  # SepsisLabel turns 1 this long before onset
VENTILATED_FOR = 6 * HOUR  # after each MechVent entry

# Column to concept, for both years. Every value is already in the concept's unit.
CONCEPTS = {
    "hr": "heart_rate", "o2sat": "spo2", "temp": "temperature", "resp": "respiratory_rate",
    "resprate": "respiratory_rate", "sbp": "sbp", "sysabp": "sbp", "nisysabp": "sbp", "dbp": "dbp", "diasabp": "dbp",
    "nidiasabp": "dbp", "map": "map", "nimap": "map", "etco2": "etco2", "fio2": "fio2", "gcs": "gcs", "urine": "urine",
    "weight": "weight", "baseexcess": "base_excess", "hco3": "bicarbonate", "ph": "ph", "paco2": "paco2",
    "pao2": "pao2", "sao2": "sao2", "ast": "ast", "alt": "alt", "alkalinephos": "alkaline_phosphatase",
    "alp": "alkaline_phosphatase", "bun": "bun", "calcium": "calcium", "chloride": "chloride",
    "creatinine": "creatinine", "bilirubin_direct": "bilirubin_direct", "bilirubin_total": "bilirubin",
    "bilirubin": "bilirubin", "glucose": "glucose", "lactate": "lactate", "magnesium": "magnesium", "mg": "magnesium",
    "phosphate": "phosphate", "potassium": "potassium", "k": "potassium", "na": "sodium", "troponini": "troponin_i",
    "hct": "hematocrit", "hgb": "hemoglobin", "ptt": "aptt", "wbc": "wbc", "fibrinogen": "fibrinogen",
    "platelets": "platelets",
}  # fmt: skip
_INDEX = {column: MEASUREMENTS[concept].index for column, concept in CONCEPTS.items()}
_SEXES = {0.0: "female", 1.0: "male"}
_MAX_FIRST_HOUR = 1e5
_NOT_MEASURED = -1  # a value in the 2012 challenge
_MISSING = {"", "na", "n/a", "nan", "null"}


def read_2019(record: Path | DataFile) -> Chart:
    """Return the chart in a record of the 2019 challenge."""
    file = _as_data_file(record)
    text = _table(file, "iculos")
    header, table = text.header, text.numbers()
    column = {name: table[:, place] for place, name in enumerate(header) if name not in _INDEX}
    hours = column["iculos"]
    counts_up = len(hours) > 0 and np.array_equal(hours, np.floor(hours[0]) + np.arange(len(hours)))
    if not (counts_up and 0 <= hours[0] < _MAX_FIRST_HOUR):
        raise InputError(f"{file}: ICULOS must count up by one hour from row to row.")
    time = ADMITTED + hours * HOUR

    concept = np.array([_INDEX.get(name, -1) for name in header])
    place, row = np.nonzero((~np.isnan(table) & (concept >= 0)).T)
    onset = None
    if "sepsislabel" in column:
        onset = float(time[column["sepsislabel"] == 1].min(initial=FOREVER)) + LABEL_LEAD
    age, sex = (column[name][0] if name in column else math.nan for name in ("age", "gender"))
    measurements = _measurements(concept[place], time[row], table[row, place])
    return replace(_chart(file, age, sex, time[0], time[-1], measurements), labelled_onset=onset)


def read_2012(record: Path | DataFile) -> Chart:
    """Return the chart in a record of the 2012 challenge."""
    file = _as_data_file(record)
    text = _table(file, "parameter")
    header, rows = text.header, text.rows()
    if not {"time", "value"} <= set(header) or any(len(row) != len(header) for row in rows):
        raise InputError(f"{file}: every row must have the columns Time, Parameter and Value, and no more.")
    column = {name: [row[place] for row in rows] for place, name in enumerate(header)}
    values = _numbers(file, [[cell] for cell in column["value"]], 1)[:, 0]
    values[values == _NOT_MEASURED] = np.nan
    names = [name.strip().lower() for name in column["parameter"]]
    if not CONCEPTS.keys() & names and "recordid" not in names:
        raise InputError(f"{file} holds no parameter of PhysioNet 2012.")
    time = np.array([_elapsed(file, cell) for cell in column["time"]]) + ADMITTED
    concept = np.array([_INDEX.get(name, -1) for name in names], dtype=np.int64)
    by_name = dict(zip(names, values, strict=True))
    ventilated = [
        Treatment(at, at + VENTILATED_FOR, "invasive_ventilation")
        for at, name, value in zip(time.tolist(), names, values, strict=True)
        if name == "mechvent" and value == 1
    ]
    measurements = _measurements(concept[concept >= 0], time[concept >= 0], values[concept >= 0])
    age, sex = by_name.get("age", math.nan), by_name.get("gender", math.nan)
    end = next_whole_hour(time.max(initial=ADMITTED))
    return replace(_chart(file, age, sex, ADMITTED, end, measurements), treatments=sorted(ventilated))


def is_2012_record(file: DataFile) -> bool:
    """Return True for a 2012 record, unlike the outcomes and notes that are .txt files too."""
    return file.unpacked_name.stem.isdecimal() or bool(re.search(rb'(?i)parameter"?\s*[|\t;,]', file.head(200)))


def _as_data_file(record: Path | DataFile) -> DataFile:
    return DataFile(record) if isinstance(record, Path) else record


def _chart(file: DataFile, age: float, sex: float, start: float, end: float, measurements: Measurements) -> Chart:
    """Return the chart of one ICU stay. The file's name is the id of both the patient and the stay."""
    name = file.unpacked_name.stem
    patient = Patient(name, born=start - age * YEAR, sex=_SEXES.get(sex), origin="public")
    stay = Encounter(start, end, id=name, admission=name, kind="icu")
    return Chart(patient, [stay], measurements, has_care_data=False, hour_zero=ADMITTED)


def _measurements(concept: Ints, time: Floats, value: Floats) -> Measurements:
    """Return the plausible values, rounded."""
    with np.errstate(all="ignore"):
        value = canonical(EACH_MEASUREMENT.at(concept), value, Scale(1))
    good = ~np.isnan(value)
    return Measurements.of(concept[good], time[good], time[good], value[good])


class _Table(NamedTuple):
    """A record's text, split at its header."""

    file: DataFile
    header: list[str]
    lines: list[str]  # beneath the header
    separator: str

    def rows(self) -> list[list[str]]:
        """Return the cells of each row that is not blank."""
        return [row for row in _cells(self.file, self.lines, self.separator) if any(map(str.strip, row))]

    def numbers(self) -> Floats:
        """Return the rows as numbers: by numpy if the file is as published, or else cell by cell."""
        if any(map(str.strip, self.lines)):
            with suppress(ValueError):
                table = np.loadtxt(self.lines, delimiter=self.separator, comments=None, ndmin=2)
                if table.shape[1] == len(self.header):
                    return table
        return _numbers(self.file, self.rows(), len(self.header))


def _table(file: DataFile, heading: str) -> _Table:
    """Find the header that has this column, with whichever separator the file was saved."""
    try:
        lines = file.read().decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    for number, line in enumerate(lines):
        if heading in line.lower() and (separator := re.search(r"[|\t;,]", line)):
            header = [name.strip() for name in _cells(file, [line.lower()], separator[0])[0]]
            if heading in header:
                return _Table(file, header, lines[number + 1 :], separator[0])
    raise InputError(f"{file} has no header with a column {heading.upper()}, so it is not a PhysioNet record.")


def _cells(file: DataFile, lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{file}: {error}") from None


def _numbers(file: DataFile, rows: list[list[str]], width: int) -> Floats:
    try:
        return np.array(rows, dtype=float).reshape(len(rows), width)
    except ValueError:
        return np.array(list(_numbers_cell_by_cell(file, rows, width))).reshape(len(rows), width)


def _numbers_cell_by_cell(file: DataFile, rows: list[list[str]], width: int) -> Iterator[float]:
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise InputError(f"{file}: data row {number} has {len(row)} values where {width} are expected.")
        for place, cell in enumerate(row, 1):
            try:
                yield math.nan if cell.strip().lower() in _MISSING else float(cell)
            except ValueError:
                raise InputError(
                    f"{file}: value {place} of data row {number} is not a number. Write numbers as 1234.5."
                ) from None


def _elapsed(file: DataFile, text: str) -> float:
    """Convert hours and minutes since admission to seconds."""
    found = re.fullmatch(r"\s*(\d{1,4}):(\d\d)(?::00)?\s*", text)
    if not found:
        raise InputError(f"{file}: a time is not hours and minutes since admission, such as 26:05.")
    return int(found[1]) * HOUR + int(found[2]) * MINUTE
