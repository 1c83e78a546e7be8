"""Bedside charting: the true values, sampled on nursing rounds, with missed entries and charting errors."""

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Bools
from app.simulator.chance import happens, random_spells
from app.simulator.constants import FITTED, HOUR, Minutes
from app.simulator.course import TrueCourse
from app.simulator.events import ChartedSeries

CHARTING = FITTED["charting"]
ERROR = CHARTING["error"]
# Eye, verbal and motor scores for 0 to 12 points lost.
GCS_PARTS = np.array(
    [
        [4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1],
        [5, 4, 4, 3, 3, 2, 2, 2, 1, 1, 1, 1, 1],
        [6, 6, 6, 6, 5, 5, 5, 4, 4, 3, 3, 2, 1],
    ],
    dtype=float,
)


def absences(rng: Generator, course: TrueCourse) -> Bools:
    """Return a mask of the minutes in which the patient is away from the bedside: in theatre, or at a scan."""
    away = random_spells(rng, course.end, CHARTING["trips_per_day"], 80, 0.5)
    arrival = course.story.icu_arrival
    away[:arrival] = not course.story.through_emergency
    away[arrival : arrival + HOUR] = False
    return away


def chart_bedside(rng: Generator, course: TrueCourse, away: Bools) -> dict[str, ChartedSeries]:
    """Return the charted vital signs, GCS, oxygen, urine and weight, by measure."""
    arrival = course.story.icu_arrival
    first_hourly = arrival + int(rng.integers(15, 75))
    rounds = np.concatenate([np.arange(0, arrival, HOUR), [arrival], np.arange(first_hourly, course.end, HOUR)])
    kept = rng.random(len(rounds)) > CHARTING["missed_round"]
    rounds = rounds[(kept | (rounds == 0) | (rounds == arrival)) & ~away[rounds]]
    four_hourly = np.union1d(rounds[::4], [arrival])
    temperature_rounds = rounds if happens(rng, CHARTING["probe_share"]) else four_hourly
    chart = _vital_signs(rng, course, rounds, temperature_rounds)
    chart |= _coma_scale(rng, course, four_hourly) | _oxygen(course, four_hourly)
    urine_every = 1 if happens(rng, 0.6) else 2  # rounds
    chart["urine"] = _urine(rng, course, rounds[rounds > arrival][::urine_every])
    chart["weight"] = ChartedSeries(rounds[:1], np.array([course.person.weight_kg]))
    return chart


def _vital_signs(
    rng: Generator, course: TrueCourse, rounds: Minutes, temperature_rounds: Minutes
) -> dict[str, ChartedSeries]:
    def charted_times(name: str) -> Minutes:
        return rounds[(rng.random(len(rounds)) > CHARTING["missed_value"][name]) | (rounds == course.story.icu_arrival)]

    def charting_errors(count: int) -> Bools:
        return rng.random(count) < CHARTING["mistake_share"]

    truth, charted = course.vitals, {}
    for name in ("heart_rate", "respiratory_rate"):
        at = charted_times(name)
        values = truth[name][at] * rng.lognormal(0, ERROR[name], len(at))
        charted[name] = ChartedSeries(at, np.where(charting_errors(len(at)), values // 10, values))  # a digit dropped

    at = charted_times("spo2")
    values = np.minimum(truth["spo2"][at] + rng.normal(0, ERROR["spo2"], len(at)), 100)
    charted["spo2"] = ChartedSeries(at, np.where(charting_errors(len(at)), values - 20, values))  # a loose probe

    at = temperature_rounds
    values = truth["temperature"][at] + rng.normal(0, ERROR["temperature"], len(at))
    in_fahrenheit = values * 1.8 + 32  # but charted as Celsius
    charted["temperature"] = ChartedSeries(at, np.where(charting_errors(len(at)), in_fahrenheit, values))

    at = charted_times("blood_pressure")
    damping = np.where(charting_errors(len(at)), 0.6, 1)  # a kinked line, or a loose cuff
    mean = truth["map"][at] * rng.lognormal(0, ERROR["blood_pressure"], len(at)) * damping
    charted["map"] = ChartedSeries(at, mean)
    for name, error in (("sbp", 0.1), ("dbp", 0.15)):
        offset = (truth[name][at] - truth["map"][at]) * damping
        charted[name] = ChartedSeries(at, mean + offset * np.clip(rng.normal(1, error, len(at)), 0.5, 1.5))
    return charted


def _coma_scale(rng: Generator, course: TrueCourse, at: Minutes) -> dict[str, ChartedSeries]:
    intubated = course.support.ventilated[at]
    points_lost = (course.body.at("gcs_lost", at) + np.where(intubated, 6, 0)) * rng.lognormal(0, 0.25, len(at))
    eye, verbal, motor = GCS_PARTS[:, np.minimum(points_lost.round(), 12).astype(int)]
    verbal = np.where(intubated, np.nan, verbal)
    parts = {"gcs_eye": eye, "gcs_verbal": verbal, "gcs_motor": motor, "gcs": eye + verbal + motor}
    return {name: ChartedSeries(at, values) for name, values in parts.items()}


def _oxygen(course: TrueCourse, routine: Minutes) -> dict[str, ChartedSeries]:
    fio2 = course.support.fio2
    changes = np.flatnonzero(np.diff(fio2)) + 1
    at = np.union1d(routine, changes[changes >= routine[0]])
    # Flow is charted from when oxygen is first given, at about 4% a litre; zero says that it was stopped.
    breathing = at[~course.support.ventilated[at] & (np.maximum.accumulate(fio2[at]) > 0.21)]
    return {
        "fio2": ChartedSeries(at, 100 * fio2[at]),
        "oxygen_flow": ChartedSeries(breathing, np.minimum((fio2[breathing] - 0.21) / 0.04, 15)),
    }


def _urine(rng: Generator, course: TrueCourse, at: Minutes) -> ChartedSeries:
    hours = np.diff(at, prepend=course.story.icu_arrival) / HOUR
    error = rng.lognormal(0, FITTED["labs"]["urine_ml_kg_h"]["error"], len(at))
    return ChartedSeries(at, course.body.at("urine_ml_kg_h", at) * course.person.weight_kg * hours * error)
