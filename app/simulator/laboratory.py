"""Which blood tests are drawn and when, and how long their results take."""

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Floats
from app.simulator.chance import draw_minutes, happens, jittered_times
from app.simulator.constants import DAY, FITTED, HOUR, Minutes
from app.simulator.course import TrueCourse
from app.simulator.events import ARTERIAL_LINE, ChartedSeries
from app.simulator.physiology import within_limits

# Each panel's bench, which sets its turnaround, and its tests.
PANELS = {
    "chemistry": ("chemistry", ["sodium", "potassium", "chloride", "bicarbonate", "bun", "creatinine", "calcium"]),
    "glucose": ("gas", ["glucose"]),
    "liver": ("chemistry", ["bilirubin"]),
    "blood_count": ("blood_count", ["wbc", "hemoglobin", "platelets"]),
    "differential": ("chemistry", ["bands"]),
    "coagulation": ("coagulation", ["inr", "aptt"]),
    "consumption": ("coagulation", ["fibrinogen", "d_dimer"]),
    "lactate": ("gas", ["lactate"]),
    "gas": ("gas", ["pf_ratio", "paco2"]),
}
# The chance that a panel is part of a routine draw, and of a draw for a patient who worries the team.
ROUTINE = {"chemistry": 1, "glucose": 1, "blood_count": 0.95, "liver": 0.12, "coagulation": 0.35, "consumption": 0.04}
FOR_CONCERN = ROUTINE | {"liver": 0.8, "differential": 0.6, "coagulation": 0.85, "consumption": 0.4, "lactate": 0.9}
MISLAID_SHARE = 0.02  # the share of results that take five times as long


def run_labs(rng: Generator, course: TrueCourse) -> dict[str, ChartedSeries]:
    """Return the stay's lab results by test, with assay error and the time at which each was issued."""
    results: dict[str, ChartedSeries] = {}
    for panel, taken in _draws(rng, course).items():
        bench, tests = PANELS[panel]
        median, spread = FITTED["turnaround"][bench]
        delay = median * rng.lognormal(0, spread, len(taken)) * np.where(rng.random(len(taken)) < MISLAID_SHARE, 5, 1)
        issued = taken + np.maximum(delay.round(), 1).astype(np.int64)
        values = {name: _assay(rng, course, name, taken) for name in tests}
        if panel == "blood_count":
            values["hematocrit"] = values["hemoglobin"] * rng.normal(2.98, 0.06, len(taken))
        if panel == "gas":
            values = _blood_gas(course, taken, values["pf_ratio"], values["paco2"])
        results |= {name: ChartedSeries(taken, measured, issued) for name, measured in values.items()}
    return results


def _draws(rng: Generator, course: TrueCourse) -> dict[str, Minutes]:
    """Return the minutes at which each panel is drawn."""
    story, suspected, end = course.story, course.suspected, course.end
    draws: dict[str, list[int]] = {panel: [] for panel in PANELS}

    def draw(at: int, chances: dict[str, float]) -> None:
        for panel, chance in chances.items():
            if happens(rng, chance):
                draws[panel].append(at)

    first = (0 if story.through_emergency else story.icu_arrival) + draw_minutes(rng, 20, 0.4)
    draw(first, FOR_CONCERN if story.reason != "well" and happens(rng, 0.45) else ROUTINE)
    routine_interval = DAY if happens(rng, 0.85) else DAY // 2
    for at in jittered_times(rng, routine_interval, first + int(rng.integers(6 * HOUR, DAY)), end):
        draw(int(at), ROUTINE)
    # Teams worry about patients who turn out well too: otherwise a test's mere presence would give sepsis away.
    for at in rng.integers(first, end, rng.poisson(0.12 * end / DAY)):
        draw(int(at), FOR_CONCERN)
    if happens(rng, FITTED["charting"]["fingerstick_share"]):
        draws["glucose"] += jittered_times(rng, 4 * HOUR, story.icu_arrival + HOUR, end).tolist()
    if story.reason == "bleeding":
        draws["blood_count"] += jittered_times(rng, 6 * HOUR, first + 4 * HOUR, first + DAY).tolist()

    if suspected is not None and story.infection:
        draw(suspected + 10, FOR_CONCERN)
        if story.infection.septic:
            draws["gas"].append(suspected + draw_minutes(rng, 2 * HOUR))
            draws["lactate"] += jittered_times(rng, 6 * HOUR, suspected + 3 * HOUR, suspected + DAY).tolist()
            for at in jittered_times(rng, DAY, suspected + 10 * HOUR, suspected + 3 * DAY):
                draw(int(at), FOR_CONCERN)
    for panel, needed, interval in (
        ("lactate", course.support.on_vasopressor, 4 * HOUR),
        ("gas", course.support.ventilated, (3 if _has_arterial_line(course) else 12) * HOUR),
    ):
        minutes = first + np.flatnonzero(needed[first:])
        draws[panel] += minutes[jittered_times(rng, interval, draw_minutes(rng, 20), len(minutes))].tolist()
    times = {panel: np.unique(np.array(planned, dtype=np.int64)) for panel, planned in draws.items()}
    return {panel: planned[planned < end] for panel, planned in times.items()}


def _has_arterial_line(course: TrueCourse) -> bool:
    return any(procedure.name == ARTERIAL_LINE for procedure in course.care.procedures)


def _assay(rng: Generator, course: TrueCourse, name: str, taken: Minutes) -> Floats:
    values = course.body.at(name, taken) * rng.lognormal(0, FITTED["labs"][name]["error"], len(taken))
    if name == "potassium":
        values += np.where(rng.random(len(taken)) < 0.015, 1.3, 0)  # a hemolysed sample
    return within_limits(name, values)


def _blood_gas(course: TrueCourse, taken: Minutes, pf_ratio: Floats, paco2: Floats) -> dict[str, Floats]:
    bicarbonate = course.body.at("bicarbonate", taken)
    ph = 6.1 + np.log10(bicarbonate / (0.0307 * paco2))  # Henderson-Hasselbalch
    return {
        "pao2": pf_ratio * course.support.fio2[taken],
        "paco2": paco2,
        "ph": ph,
        "base_excess": 0.93 * (bicarbonate - 24.4 + 14.8 * (ph - 7.4)),  # Van Slyke
    }
