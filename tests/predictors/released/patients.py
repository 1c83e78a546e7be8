"""The patients whose scores, as release 0.1.0 gave them with the model folders beside this file, are in scores.json."""

from pathlib import Path

import numpy as np

from tests.support.story import Story

RELEASED = Path(__file__).parent


def worsening(years=60):
    story = Story(-30, years=years).vitals(end=-20).measure(-28, weight=70, gcs=14, urine=60, pao2=80, sodium=133)
    story.measure(-25, wbc=16, lactate=1.9, creatinine=1.1, bun=40, platelets=160, fio2=21, ph=7.3)
    for at in range(-20, 1):
        story.measure(at, heart_rate=125 + 2 * at, temperature=39 + at / 10, respiratory_rate=28 + at // 2)
        story.measure(at, spo2=92 - at // 4, sbp=85 - at, dbp=45 - at, urine=20 - at)
    return story.measure(-9, fio2=50, lactate=2.6, wbc=19).measure(-5, fio2=60, lactate=3.4)


def septic():
    return worsening().infection(-18).measure(-18, creatinine=3.6, platelets=70)


def monitored():
    story, random = Story(-17).vitals(end=-3), np.random.default_rng(0)
    typical = {"heart_rate": 108, "respiratory_rate": 25, "sbp": 102, "dbp": 55, "map": 70}
    for minute in range(-179, 1):
        story.measure(minute / 60, **{name: round(value + random.normal(0, 3)) for name, value in typical.items()})
    return story


HOURS = (-16, -12, -8, -4, 0)
PATIENTS = {
    "sepsis": worsening,
    "insight": worsening,
    "preshock": septic,
    "pediatric": lambda: worsening(years=9),
    "physiomarkers": monitored,
    "onset": septic,
}
