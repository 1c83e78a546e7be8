"""A small made-up hospital, where the heart rate climbs before sepsis."""

from datetime import UTC, datetime

import numpy as np

from app.chart.chart import Chart, Encounter, Measurements, Patient
from app.chart.time import FOREVER, HOUR, YEAR
from app.terminology.catalog import MEASUREMENTS

OPENED = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
APART = 6 * HOUR
HOURS = 24
RARE_RACE = "A race of three patients"
ODD_UNIT = '<script>alert("MICU")</script> | east'


def chart(number, *, origin="site", signal=25, readmitted_as=None):
    random = np.random.default_rng(number)
    starts = [OPENED + it * APART for it in (number, readmitted_as) if it is not None]
    septic = readmitted_as is None and random.random() < 0.25
    hour = np.arange(HOURS + 1.0)
    rate = 80 + random.normal(0, 4) + random.normal(0, 10, len(hour)) + signal * septic * (hour >= HOURS - 6)
    time = np.concatenate([start + hour * HOUR for start in starts])
    concept = np.full(len(time), MEASUREMENTS["heart_rate"].index)
    return Chart(
        Patient(
            f"mrn-{number}",
            OPENED - random.uniform(20, 90) * YEAR,
            ("female", "male")[number % 2],
            origin=origin,
            race=RARE_RACE if number % 200 == 199 else "Asian" if number % 10 == 0 else "White",
        ),
        [Encounter(it, it + HOURS * HOUR, f"visit-{it}", f"visit-{it}", "icu", unit=ODD_UNIT) for it in starts],
        Measurements.of(concept, time, time, np.tile(rate, len(starts))),
        has_care_data=False,
        labelled_onset=starts[0] + HOURS * HOUR if septic else FOREVER,
    )


def charts(first, last, **how):
    return [chart(number, **how) for number in range(first, last)]
