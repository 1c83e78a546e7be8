"""What the bedside monitor stores: a value a minute, and for children a strip of beat intervals each half hour."""

import math

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Bools, Floats
from app.simulator.chance import correlated_noise, draw_near, random_spells
from app.simulator.constants import DAY, FITTED
from app.simulator.course import TrueCourse
from app.simulator.events import BeatStrip

MONITOR = FITTED["monitor"]
BLOCK = 30  # minutes in one stored Observation
BEATS = 300
# The streams that each sensor gives, and the range of the factor by which an artefact distorts them.
SENSORS = (
    (("heart_rate",), (0.75, 1.4)),
    (("respiratory_rate",), (0.4, 1.8)),
    (("spo2",), (0.85, 0.98)),
    (("sbp", "dbp", "map"), (0.6, 1.7)),
)


def record_streams(rng: Generator, course: TrueCourse, away: Bools) -> dict[str, Floats]:
    """Return each vital sign by the minute from hospital arrival, NaN wherever the ICU monitor had no signal."""
    streams: dict[str, Floats] = {}
    for names, (least, most) in SENSORS:
        lost = away | random_spells(rng, course.end, MONITOR["dropouts_per_day"], *MONITOR["dropout_minutes"])
        lost[: course.story.icu_arrival] = True
        spikes = rng.random(course.end) < MONITOR["spikes_per_day"] / DAY
        artefact = np.where(spikes, rng.uniform(least, most, course.end), 1)
        streams |= {name: np.where(lost, np.nan, course.vitals[name] * artefact) for name in names}
    return streams


def record_strips(rng: Generator, course: TrueCourse, heart_rate: Floats) -> list[BeatStrip]:
    """Return a strip of beat intervals for the end of each half hour at which the ECG has a signal."""
    ends = np.arange(course.story.icu_arrival + BLOCK, course.end + 1, BLOCK)
    ends = ends[~np.isnan(heart_rate[ends - 1])]
    rate = course.vitals["heart_rate"][ends - 1, np.newaxis]
    breaths_a_beat = course.vitals["respiratory_rate"][ends - 1, np.newaxis] / rate

    size = draw_near(rng, MONITOR["beat_variation"], 0.35) * course.body.at("variability", ends)
    size *= rng.lognormal(0, 0.25, len(ends)) * np.where(course.support.ventilated[ends - 1], 0.7, 1)  # sedation
    phase = np.arange(BEATS) * breaths_a_beat + rng.random((len(ends), 1))
    sinus_arrhythmia = math.sqrt(2) * np.sin(2 * np.pi * phase)
    variation = (
        0.8 * correlated_noise(rng, len(ends), BEATS, 12)
        + 0.5 * sinus_arrhythmia
        + 0.3 * rng.standard_normal(phase.shape)
    )
    intervals = 60_000 / rate * np.exp(size[:, np.newaxis] * variation)

    premature = rng.random((len(ends), BEATS - 1)) < draw_near(rng, 0.001, 1.0)
    shortening = np.where(premature, 0.3 * intervals[:, :-1], 0)  # an early beat, then a compensatory pause
    intervals[:, :-1] -= shortening
    intervals[:, 1:] += shortening
    return [
        BeatStrip(end - math.ceil(beats.sum() / 60_000), end, beats)
        for end, beats in zip(ends.tolist(), intervals, strict=True)
    ]
