"""What the bedside monitor stores: a value a minute, and for children a strip of beat intervals each half hour."""

import math

import numpy as np
from numpy.random import Generator

from app.simulator.chance import around, spells, wander
from app.simulator.constants import DAY, FITTED, Flags, Floats
from app.simulator.course import Course
from app.simulator.events import Strip

MONITOR = FITTED["monitor"]
BLOCK = 30  # minutes in one stored Observation
BEATS = 300
# The streams that each sensor gives, and the range of the factor by which an artefact throws them.
SENSORS = (
    (("heart_rate",), (0.75, 1.4)),
    (("respiratory_rate",), (0.4, 1.8)),
    (("spo2",), (0.85, 0.98)),
    (("sbp", "dbp", "map"), (0.6, 1.7)),
)


def record_streams(rng: Generator, course: Course, away: Flags) -> dict[str, Floats]:
    """Each stream from the hospital's first minute, NaN wherever the ICU's monitor had no signal."""
    streams: dict[str, Floats] = {}
    for names, (least, most) in SENSORS:
        lost = away | spells(rng, course.end, MONITOR["dropouts_per_day"], *MONITOR["dropout_minutes"])
        lost[: course.story.icu_arrival] = True
        spikes = rng.random(course.end) < MONITOR["spikes_per_day"] / DAY
        artefact = np.where(spikes, rng.uniform(least, most, course.end), 1)
        streams |= {name: np.where(lost, np.nan, course.vitals[name] * artefact) for name in names}
    return streams


def record_strips(rng: Generator, course: Course, heart_rate: Floats) -> list[Strip]:
    """A strip ends with each block in which the ECG has a signal at that moment."""
    ends = np.arange(course.story.icu_arrival + BLOCK, course.end + 1, BLOCK)
    ends = ends[~np.isnan(heart_rate[ends - 1])]
    rate = course.vitals["heart_rate"][ends - 1, np.newaxis]
    breaths_a_beat = course.vitals["respiratory_rate"][ends - 1, np.newaxis] / rate

    size = around(rng, MONITOR["beat_variation"], 0.35) * course.body.at("variability", ends)
    size *= rng.lognormal(0, 0.25, len(ends)) * np.where(course.support.ventilated[ends - 1], 0.7, 1)  # sedation
    phase = np.arange(BEATS) * breaths_a_beat + rng.random((len(ends), 1))
    sinus_arrhythmia = math.sqrt(2) * np.sin(2 * np.pi * phase)
    variation = (
        0.8 * wander(rng, len(ends), BEATS, 12) + 0.5 * sinus_arrhythmia + 0.3 * rng.standard_normal(phase.shape)
    )
    intervals = 60_000 / rate * np.exp(size[:, np.newaxis] * variation)

    premature = rng.random((len(ends), BEATS - 1)) < around(rng, 0.001, 1.0)
    stolen = 0.3 * intervals[:, :-1] * premature  # an early beat, then a compensatory pause
    intervals[:, :-1] -= stolen
    intervals[:, 1:] += stolen
    return [
        Strip(end - math.ceil(beats.sum() / 60_000), end, beats)
        for end, beats in zip(ends.tolist(), intervals, strict=True)
    ]
