"""The care given for one Adult Sepsis Event, against the time limits of CMS's SEP-1 measure.

SEP-1 takes its time zero from clinicians' notes. Ours is the nearest that structured data allow.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from app.chart.arrays import Floats
from app.chart.chart import Antibiotic
from app.chart.time import FOREVER, HOUR, MINUTE
from app.quality.hospital_record import HospitalRecord
from app.quality.rules import BUNDLE, EVENT
from app.quality.sepsis_events import SepsisEvent
from app.terminology.catalog import FLUIDS

StepResult = Literal["met", "not-met", "not-needed", "unknown", "excluded"]

_THREE_HOURS, _SIX_HOURS = BUNDLE["first_hours"] * HOUR, BUNDLE["second_hours"] * HOUR


class CareGiven(Struct, kw_only=True):
    """When each step was taken, and whether in time. Times are seconds since 1970 UTC."""

    time_zero: float
    antibiotic_at: float
    hours_to_antibiotic: float  # from time zero; 0 if it came before
    lactate_at: float | None
    lactate_mmol_l: float | None
    fluids_ml_per_kg: float | None
    antibiotic: StepResult
    culture_first: StepResult
    lactate: StepResult
    fluids: StepResult
    repeat_lactate: StepResult
    vasopressor: StepResult
    bundle_3h: StepResult
    bundle_6h: StepResult


class _Lactate(NamedTuple):
    time: float
    mmol_l: float


def care_given(record: HospitalRecord, event: SepsisEvent, doses: list[Antibiotic]) -> CareGiven:
    """Judge an event's care, given the admission's qualifying doses."""
    low_pressures = _hypotension(record)
    zero = _time_zero(record, event, low_pressures)
    antibiotic_at = _antibiotic(event, doses, zero)
    lactate = _initial_lactate(record, zero)
    hypoperfused_at = _hypoperfused_at(low_pressures, lactate, zero)
    volume = _fluids_ml_per_kg(record, hypoperfused_at) if hypoperfused_at < FOREVER else None
    earliest_culture = min(zero, antibiotic_at) - BUNDLE["culture_before_hours"] * HOUR

    by_3h = {
        "antibiotic": _met(antibiotic_at <= zero + _THREE_HOURS),
        "culture_first": _met(any(earliest_culture <= time <= antibiotic_at for time in record.blood_cultures)),
        "lactate": _met(lactate is not None),
        "fluids": _fluids(hypoperfused_at, volume),
    }
    by_6h = by_3h | {
        "repeat_lactate": _repeat_lactate(record, lactate, zero),
        "vasopressor": _vasopressor(record, low_pressures, hypoperfused_at),
    }
    steps = by_6h | {"bundle_3h": _all_of(by_3h.values()), "bundle_6h": _all_of(by_6h.values())}
    if _is_excluded(record, zero):
        steps = dict.fromkeys(steps, "excluded")
    return CareGiven(
        time_zero=zero,
        antibiotic_at=antibiotic_at,
        hours_to_antibiotic=round(max(antibiotic_at - zero, 0) / HOUR, 2),
        lactate_at=lactate.time if lactate else None,
        lactate_mmol_l=lactate.mmol_l if lactate else None,
        fluids_ml_per_kg=volume,
        **steps,
    )


def _hypotension(record: HospitalRecord) -> Floats:
    """Return the time of each low pressure that closely follows another."""
    (systolic_at, systolic), (mean_at, mean) = record.readings("sbp"), record.readings("map")
    low = np.union1d(systolic_at[systolic < BUNDLE["low_systolic"]], mean_at[mean < BUNDLE["low_map"]])
    return low[1:][np.diff(low) <= BUNDLE["low_readings_within_hours"] * HOUR]


def _time_zero(record: HospitalRecord, event: SepsisEvent, low_pressures: Floats) -> float:
    """Return when both were first true: someone had acted on an infection, and an organ was failing."""
    first_dose = event.antimicrobials.first_dose
    orders = (use.time for use in record.chart.antibiotics if not use.given and use.reason != "prophylaxis")
    in_window = (time for time in orders if record.since <= time <= first_dose and record.day(time) in event.window)
    suspected = min(event.culture, first_dose, *in_window)
    hypotensive = low_pressures[low_pressures >= suspected - _SIX_HOURS].min(initial=FOREVER)
    return max(suspected, min(*event.dysfunction.values(), float(hypotensive)), record.arrived)


def _antibiotic(event: SepsisEvent, doses: list[Antibiotic], zero: float) -> float:
    """Return the first parenteral dose of the event, or an earlier one in the day before time zero."""
    since = zero - BUNDLE["antibiotic_before_hours"] * HOUR
    began = event.antimicrobials.first_dose
    injected = [dose.time for dose in doses if dose.route == "parenteral" and dose.time >= min(since, began)]
    return min(injected, default=began)


def _initial_lactate(record: HospitalRecord, zero: float) -> _Lactate | None:
    """Return the highest lactate shortly before time zero, or else the first that is in time after it."""
    drawn, values = record.readings("lactate")
    before = np.flatnonzero((drawn >= zero - BUNDLE["lactate_before_hours"] * HOUR) & (drawn <= zero))
    after = np.flatnonzero((drawn > zero) & (drawn <= zero + _THREE_HOURS))
    if not len(before) and not len(after):
        return None
    index = before[values[before].argmax()] if len(before) else after[0]
    return _Lactate(float(drawn[index]), float(values[index]))


def _repeat_lactate(record: HospitalRecord, initial: _Lactate | None, zero: float) -> StepResult:
    if initial is None or initial.mmol_l <= BUNDLE["repeat_lactate_over"]:
        return "not-needed"
    drawn, _ = record.readings("lactate")
    return _met(bool(((drawn > initial.time) & (drawn <= zero + _SIX_HOURS)).any()))


def _hypoperfused_at(low_pressures: Floats, lactate: _Lactate | None, zero: float) -> float:
    """Return when hypotension or a high lactate first called for fluids, from time zero on; FOREVER if neither did."""
    first = float(low_pressures[np.abs(low_pressures - zero) <= _SIX_HOURS].min(initial=FOREVER))
    if lactate and lactate.mmol_l >= BUNDLE["fluids_lactate"]:
        first = min(first, lactate.time)
    return max(first, zero)


def _fluids(hypoperfused_at: float, ml_per_kg: float | None) -> StepResult:
    if hypoperfused_at == FOREVER:
        return "not-needed"
    if ml_per_kg is None:
        return "unknown"
    return _met(ml_per_kg >= BUNDLE["fluid_ml_per_kg"] * BUNDLE["fluid_tolerance"])


def _fluids_ml_per_kg(record: HospitalRecord, needed_at: float) -> float | None:
    """Return the volume of the boluses begun in time; None if the admission has no weight, or no fluid at all."""
    weighed, weights = record.readings("weight")
    fluids = record.treatments(*FLUIDS)
    if not len(weights) or not fluids:
        return None
    since, slowest = needed_at - BUNDLE["fluids_before_hours"] * HOUR, BUNDLE["slowest_fluid_ml_per_hour"]
    millilitres = 0.0
    for fluid in fluids:
        if since <= fluid.start <= needed_at + _THREE_HOURS:
            millilitres += fluid.bolus_ml
            if fluid.rate * HOUR / MINUTE > slowest:
                millilitres += fluid.rate * (min(fluid.end, needed_at + _SIX_HOURS) - fluid.start) / MINUTE
    return round(millilitres / float(weights[np.abs(weighed - needed_at).argmin()]), 1)


def _vasopressor(record: HospitalRecord, low_pressures: Floats, hypoperfused_at: float) -> StepResult:
    """Judge the vasopressor step. It is needed if the pressure is still low in the hour after the time for fluids."""
    if hypoperfused_at == FOREVER:
        return "not-needed"
    infusions = record.treatments(*EVENT["vasopressors"])
    deadline = hypoperfused_at + _SIX_HOURS
    if any(given.start <= deadline and given.end > max(given.start, hypoperfused_at) for given in infusions):
        return "met"
    hours_after = (low_pressures - hypoperfused_at - _THREE_HOURS) / HOUR
    return "not-met" if ((hours_after >= 0) & (hours_after <= 1)).any() else "not-needed"


def _is_excluded(record: HospitalRecord, zero: float) -> bool:
    """Return True if comfort care, death or discharge came before the bundle's time was up."""
    comfort = any(care.start <= zero + _SIX_HOURS and care.end >= zero for care in record.treatments("comfort_care"))
    return comfort or record.left < zero + _SIX_HOURS


def _met(in_time: bool) -> StepResult:
    return "met" if in_time else "not-met"


def _all_of(steps: Iterable[StepResult]) -> StepResult:
    """Judge a bundle. One unknown step makes it unknown even if another failed, or only failures would be counted."""
    results = set(steps)
    return "unknown" if "unknown" in results else _met("not-met" not in results)
