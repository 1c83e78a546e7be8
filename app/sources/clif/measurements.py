"""The tables of vital signs and results, which are nearly all of the rows, converted as arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.chart.chart import Measurements
from app.sources.clif.categories import (
    CATEGORIES,
    category_key,
    concept_coding,
    fhir_number,
    fhir_time,
    has_word,
    site_coding,
)
from app.sources.clif.patient_rows import PatientRows
from app.sources.clif.schema import UNREADABLE
from app.sources.clif.table_file import Columns, Texts
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.observations import might_be_used
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Measurement
from app.terminology.lookup import CONCEPT_SYSTEM, LOINC, Terminology
from app.terminology.units import VALUE_LIMITS, Scale, canonical

# Tables with one measurement a row: the columns of its time, category, name and value.
_LAYOUTS = {
    "vitals": ("recorded_dttm", "vital_category", "vital_name", "vital_value"),
    "labs": ("lab_collect_dttm", "lab_category", "lab_name", "lab_value_numeric"),
    "patient_assessments": ("recorded_dttm", "assessment_category", "assessment_name", "numerical_value"),
    "invasive_hemodynamics": ("recorded_dttm", "measure_category", "measure_name", "measure_value"),
    "intake_output": ("intake_dttm", "", "fluid_name", "amount"),
}
_SETTINGS = ("fio2_set", "lpm_set", "peep_set", "tidal_volume_set", "resp_rate_set")
_INTAKE = 1  # in_out_flag
_COMPARATORS = ("<", ">")
MEASUREMENT_TABLES = frozenset(_LAYOUTS)


class Heading(NamedTuple):
    """All that a row says about what was measured. A table has millions of rows and few of these."""

    table: str
    category: str
    name: str = ""
    loinc: str = ""
    unit: str = ""
    specimen: str = ""


class _Meaning(NamedTuple):
    """How the rows under one heading are read."""

    code: msgspec.Raw
    unit: str
    specimen: fhir.Reference | None
    concept: Measurement | None  # set if its plain numbers can be converted without the FHIR reader
    scale: Scale | None


class _Values(NamedTuple):
    """Rows of measurements, as parallel arrays."""

    patient: Ints
    time: Floats
    known: Floats
    number: Floats
    text: Floats  # by its number in `Texts`

    def where(self, chosen: Bools | Ints) -> "_Values":
        """Return the rows that a mask or indices select."""
        return _Values(*(column[chosen] for column in self))  # type: ignore[arg-type]


class MeasurementRows:
    """Every patient's measurements: plain numbers in canonical units, and the other rows for the FHIR reader."""

    def __init__(
        self, patients: int, texts: Texts, terminology: Terminology, memory_bytes: int, keep_unknown: bool
    ) -> None:
        self._texts, self._terminology, self._keep_unknown = texts, terminology, keep_unknown
        self._plain = PatientRows(patients, len(Measurements._fields), memory_bytes)
        self._others = PatientRows(patients, len(_Values._fields), memory_bytes)  # a heading in the patient's place
        self._meanings: list[_Meaning | None] = []
        self._places: dict[Heading, int] = {}  # in `_meanings`

    def add(self, table: str, patient: Ints, columns: Columns) -> None:
        """Take a batch of one of the `MEASUREMENT_TABLES`."""
        time, category, name, number = (columns.get(column, np.zeros(len(patient))) for column in _LAYOUTS[table])
        values = _Values(patient, time, time, number, np.zeros(len(patient)))
        parts = [category, name]
        if table == "labs":
            resulted = columns["lab_result_dttm"]
            time = np.where(np.isnan(time), resulted, time)
            values = _Values(patient, time, np.fmax(time, resulted), number, columns["lab_value"])
            specimen = _either(columns["lab_specimen_name"], columns["lab_specimen_category"])
            parts += [columns["lab_loinc_code"], columns["reference_unit"], specimen]
        elif table == "patient_assessments":
            values = values._replace(text=_either(columns["categorical_value"], columns["text_value"]))
        elif table == "intake_output":
            values = values._replace(number=np.where(columns["in_out_flag"] == _INTAKE, np.nan, number))
        for texts, rows in self._texts.grouped(parts):
            self._add(Heading(table, *texts), values.where(rows))

    def add_settings(self, patient: Ints, columns: Columns) -> None:
        """Take the oxygen and ventilator settings from a batch of respiratory_support."""
        time = columns["recorded_dttm"]
        for setting in _SETTINGS:
            values = _Values(patient, time, time, columns[setting], np.zeros(len(patient)))
            self._add(Heading("respiratory_support", setting), values)
        device, mode = np.zeros((2, len(patient)))
        worded = [columns[name] for name in ("device_category", "device_name", "mode_category")]
        for (category, name, mode_category), rows in self._texts.grouped(worded):
            called = self._device(category, name)
            device[rows] = self._texts.number(called)
            mode[rows] = self._texts.number("" if called or category_key(mode_category) == "other" else mode_category)
        for column, text in (("device_category", device), ("mode_category", mode)):
            values = _Values(patient, time, time, np.full(len(patient), np.nan), text)
            self._add(Heading("respiratory_support", column), values)

    def _device(self, category: str, name: str) -> str:
        """Return the better of a device's two names: CLIF's one kind of face mask takes in the reservoir mask."""
        if category_key(category) in ("", "other"):
            return name
        understood = self._terminology.answers(MEASUREMENTS["oxygen_device"], (), [name])
        return name if category_key(category) == "face_mask" and understood else category

    def finish(self) -> None:
        """Sort the rows by patient, once every batch has been added."""
        self._plain.finish()
        self._others.finish()

    def readings(self, patient: int) -> Floats:
        """Return a patient's plain numbers, in the shape of `PatientRecord.readings`."""
        return self._plain.of(patient).T

    def observations(self, patient: int) -> Iterator[fhir.Observation]:
        """Yield the patient's other rows: those with text, a unit or time that cannot be read, or an unknown name."""
        for place, time, known, number, text_number in self._others.of(patient).tolist():
            meaning, text = self._meanings[int(place)], self._texts.by_number[int(text_number)]
            assert meaning
            quantity = None
            if not text or (np.isfinite(number) and not text.startswith(_COMPARATORS)):
                quantity, text = fhir.Quantity(value=fhir_number(number), unit=meaning.unit), ""
            elif text[-1].isdigit():
                text = f"{text} {meaning.unit}"
            yield fhir.Observation(
                status="final",
                code_json=meaning.code,
                effective_date_time=fhir_time(time),
                issued=fhir_time(known),
                value_quantity=quantity,
                value_string=text or None,
                specimen=meaning.specimen,
            )

    def _add(self, heading: Heading, values: _Values) -> None:
        """Keep the rows under one heading: as plain numbers where possible, and otherwise for the FHIR reader."""
        if heading not in self._places:
            self._places[heading] = len(self._meanings)
            self._meanings.append(self._meaning(heading))
        if (meaning := self._meanings[self._places[heading]]) is None:
            return
        if heading.table != "labs":  # an empty cell in a flowsheet is nothing; a test with no result is a doubt
            values = values.where(~np.isnan(values.number) | (values.text != 0))
        if meaning.concept:
            values = self._add_plain(meaning.concept, meaning.scale, values)
        place = np.full(len(values.patient), self._places[heading])
        self._others.add(
            values.patient, np.column_stack([place, values.time, values.known, values.number, values.text])
        )

    def _add_plain(self, concept: Measurement, scale: Scale | None, values: _Values) -> _Values:
        """Keep the rows that are a plausible number or a known answer, at a known time. Return the others."""
        if concept.name in CATEGORIES["unused"]["numbers_of"]:
            values = values._replace(number=np.full(len(values.number), UNREADABLE))
        with np.errstate(all="ignore"):
            converted = canonical(VALUE_LIMITS[concept.index], values.number, scale or Scale(np.nan))
        timed, answered = np.isfinite(values.time), np.zeros(len(converted), bool)
        for (text,), rows in self._texts.grouped([values.text]):
            if text.startswith(_COMPARATORS):  # a lactate of ">2" is above 2, whatever the numeric column holds
                converted[rows] = np.nan
            answers = self._terminology.answers(concept, (), [text]) if text and concept.answers else []
            for answer_to, answer in answers:
                self._keep(answer_to, values.where(rows[timed[rows]]), answer)
                answered[rows] = timed[rows]
        plain = ~np.isnan(converted) & timed & ~answered
        self._keep(concept, values.where(plain), converted[plain])
        return values.where(~plain & ~answered)

    def _keep(self, concept: Measurement, values: _Values, converted: Floats | float) -> None:
        columns = np.broadcast_arrays(concept.index, values.time, values.known, converted)
        self._plain.add(values.patient, np.column_stack(columns))

    def _meaning(self, heading: Heading) -> _Meaning | None:
        """Return how to read the rows under a heading, or None if they are of no use to us."""
        called = heading.name or heading.category
        codings = [site_coding(heading.table, called, called.replace("_", " "))] if called else []
        is_mapped = bool(codings and self._terminology.meaning([(codings[0].system, called)]))  # by an overlay
        if heading.loinc:
            codings.append(fhir.Coding(system=LOINC, code=heading.loinc))
        code, concept = fhir.CodeableConcept(coding=tuple(codings)), None
        unit = "" if category_key(heading.unit) == "no_units" else heading.unit
        if not is_mapped:
            if self._is_unused(heading):
                return None
            concept, usual_unit = self._concept(heading)
            unit = unit or usual_unit
        if concept:
            code = fhir.CodeableConcept(coding=(concept_coding(concept.name),))
            if self._is_mislabelled(heading, concept):
                return None
        elif not (self._keep_unknown or might_be_used(code, unit, self._terminology)):
            return None
        from_usual_sample = self._terminology.specimen((), [heading.specimen]) in (None, "blood", "arterial")
        return _Meaning(
            msgspec.Raw(msgspec.json.encode(code)),
            unit,
            fhir.Reference(display=heading.specimen) if heading.specimen else None,
            concept if from_usual_sample else None,
            self._terminology.scale(concept, unit) if concept else None,
        )

    def _is_mislabelled(self, heading: Heading, concept: Measurement) -> bool:
        """Return True if a row's own name or LOINC code shows it to be a look-alike of what its category says."""
        meaning = self._terminology.meaning([(CONCEPT_SYSTEM, concept.name), (LOINC, heading.loinc)], [heading.name])
        return bool(meaning and meaning.irrelevant)

    @staticmethod
    def _is_unused(heading: Heading) -> bool:
        if heading.table == "intake_output":
            return not has_word("urine", heading.name) or has_word("not_a_urine_volume", heading.name)
        return category_key(heading.category or heading.name) in CATEGORIES["unused"]["measurements"]

    def _concept(self, heading: Heading) -> tuple[Measurement | None, str]:
        """Return what the category or else the name means, and the unit to assume. A LOINC code outranks a name."""
        if heading.table == "intake_output":
            return MEASUREMENTS["urine"], "mL"
        if listed := CATEGORIES["measurements"].get(category_key(heading.category)):
            return MEASUREMENTS[listed[0]], listed[1]
        if self._terminology.meaning([(LOINC, heading.loinc)]):
            return None, ""
        for called in (heading.category, heading.name):
            if listed := CATEGORIES["measurements"].get(category_key(called)):
                return MEASUREMENTS[listed[0]], "" if heading.table == "labs" else listed[1]
            named = self._terminology.measurement_named(called, heading.unit) or MEASUREMENTS.get(category_key(called))
            if named:
                return named, ""
        return None, ""


def _either(first: Floats, second: Floats) -> Floats:
    """Return the first of two text columns, or the second where that is empty."""
    return np.where(first != 0, first, second)
