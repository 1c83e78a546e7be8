"""The second half of an Adult Sepsis Event: acute organ dysfunction in the window around a blood culture."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from app.chart.arrays import Bools, Floats
from app.quality.hospital_record import HospitalRecord
from app.quality.rules import EGFR, EVENT

Criterion = Literal["vasopressor", "ventilation", "kidney", "bilirubin", "platelets", "lactate"]
CRITERIA: tuple[Criterion, ...] = get_args(Criterion)
_ROUNDING = 1e-9


def kidney_injury(creatinine_mg_dl: Floats, baseline: float, sex: str | None) -> Bools:
    """Return True where creatinine has doubled, or the eGFR has halved."""
    injured = creatinine_mg_dl >= EVENT["creatinine_times"] * baseline - _ROUNDING
    if sex in ("female", "male"):
        injured |= _relative_egfr(creatinine_mg_dl, sex) <= EVENT["egfr_share"] * _relative_egfr(
            np.array(baseline), sex
        )
    return np.asarray(injured)


def liver_injury(bilirubin_mg_dl: Floats, baseline: float) -> Bools:
    """Return True where bilirubin is 2 mg/dL or more, and has doubled."""
    return np.asarray(bilirubin_mg_dl >= max(EVENT["bilirubin"], EVENT["bilirubin_times"] * baseline - _ROUNDING))


def thrombocytopenia(platelets_k_per_ul: Floats, baseline: float) -> Bools:
    """Return True where platelets are under 100, and have halved from a baseline of 100 or more."""
    halved = platelets_k_per_ul <= EVENT["platelets_share"] * baseline
    return np.asarray(halved & (platelets_k_per_ul < EVENT["platelets"]) & (baseline >= EVENT["platelets"]))


def _relative_egfr(creatinine: Floats, sex: str) -> Floats:
    """Return the part of the CKD-EPI 2021 equation that depends on creatinine, which is all that a ratio needs."""
    relative = np.maximum(creatinine, 0.01) / EGFR[sex]["knot"]
    return np.asarray(relative ** np.where(relative < 1, EGFR[sex]["power_below"], EGFR["power_above"]))


class OrganDysfunction:
    """One admission's organ support and results, to be judged in any window."""

    def __init__(self, record: HospitalRecord) -> None:
        self._record = record
        self._results: dict[str, tuple[Floats, Floats, Floats]] = {}  # times, days and values
        for concept in ("creatinine", "bilirubin", "platelets", "lactate"):
            times, values = record.readings(concept)
            self._results[concept] = times, np.array([record.day(time) for time in times.tolist()]), values

    def within(self, window: range, *, community_onset: bool) -> dict[Criterion, float]:
        """Return when each criterion was first met in a window of days.

        A baseline is the best result of the admission for community onset, and of the window for hospital onset.
        """
        met = {}
        for criterion, starts in self._new_support.items():
            if inside := [start for start in starts if self._record.day(start) in window]:
                met[criterion] = min(inside)
        for concept, (times, days, values) in self._results.items():
            in_window = (days >= window.start) & (days < window.stop)
            if in_window.any():
                criterion, abnormal = self._abnormal(concept, values, values if community_onset else values[in_window])
                abnormal_at = times[abnormal & in_window]
                if len(abnormal_at):
                    met[criterion] = float(abnormal_at[0])
        return met

    def _abnormal(self, concept: str, values: Floats, for_baseline: Floats) -> tuple[Criterion, Bools]:
        if concept == "creatinine":
            if self._has_end_stage_renal_disease:
                return "kidney", np.zeros(len(values), dtype=bool)
            return "kidney", kidney_injury(values, for_baseline.min(), self._record.chart.patient.sex)
        if concept == "bilirubin":
            return "bilirubin", liver_injury(values, for_baseline.min())
        if concept == "platelets":
            return "platelets", thrombocytopenia(values, for_baseline.max())
        return "lactate", values >= EVENT["lactate"]

    @cached_property
    def _has_end_stage_renal_disease(self) -> bool:
        codes = (diagnosis.code.replace(".", "").upper() for diagnosis in self._record.codes)
        return any(code in EVENT["end_stage_renal_disease"] for code in codes)

    @cached_property
    def _new_support(self) -> dict[Criterion, list[float]]:
        ventilation = [(period.start, period.end) for period in self._record.treatments("invasive_ventilation")]
        infusions = (self._infusions_outside_theatre(drug) for drug in EVENT["vasopressors"])
        return {
            "vasopressor": [start for periods in infusions for start in self._new_starts(periods)],
            "ventilation": list(self._new_starts(ventilation)),
        }

    def _infusions_outside_theatre(self, drug: str) -> list[tuple[float, float]]:
        operations = self._record.treatments("surgery", "cardiac_surgery")
        periods = []
        for infusion in self._record.treatments(drug):
            under_way = (operation for operation in operations if operation.start <= infusion.start < operation.end)
            start = max((operation.end for operation in under_way), default=infusion.start)
            if start < infusion.end:
                periods.append((start, infusion.end))
        return periods

    def _new_starts(self, periods: list[tuple[float, float]]) -> Iterator[float]:
        """Yield the start of each period that follows a whole calendar day without one."""
        last_day = 0
        for start, end in periods:
            if self._record.day(start) > last_day + 1:
                yield start
            last_day = max(last_day, self._record.day(end))
