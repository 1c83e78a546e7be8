"""SIRS and NEWS2 as alerts, with thresholds chosen to raise as many alerts as this service does."""

import numpy as np

from app.chart.arrays import Floats, Ints

TITLES = {"sirs": "SIRS", "news2": "NEWS2"}
# From the quietest to the loudest. The first is out of reach, and never alerts.
THRESHOLDS = {"sirs": range(5, 0, -1), "news2": (21, *range(16, 1, -1))}
REST_HOURS = 24  # after an alert, before the score may alert again


def alert_hours(scores: Floats, threshold: float) -> list[int]:
    """Return the hours at which an hourly score would alert."""
    hours: list[int] = []
    for hour in np.flatnonzero(scores >= threshold).tolist():
        if not hours or hour >= hours[-1] + REST_HOURS:
            hours.append(hour)
    return hours


def at_same_burden(alerts: Ints, burden: int, seed: int = 0) -> Ints:
    """Return a threshold's column for each admission, such that they raise about `burden` alerts in all.

    `alerts` has a row for each admission, and a column for each threshold. A whole-number threshold seldom matches,
    so a random part of the admissions takes the next lower one.
    """
    totals = alerts.sum(axis=0)
    quieter = int(np.flatnonzero(totals <= burden)[-1]) if burden else 0
    columns = np.full(len(alerts), quieter)
    if totals[quieter] < burden and quieter + 1 < len(totals):
        order = np.random.default_rng(seed).permutation(len(alerts))
        added = np.cumsum(alerts[order, quieter + 1] - alerts[order, quieter])
        columns[order[: int(np.argmax(added >= burden - totals[quieter])) + 1]] += 1
    return columns
