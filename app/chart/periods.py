"""Turns charted entries, such as rates, stops and ventilator checks, into periods of treatment."""

from bisect import bisect_right
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.chart.chart import Measurements, Treatment
from app.chart.time import FOREVER, HOUR
from app.terminology.catalog import MEASUREMENTS, VENTILATOR_SETTINGS

INVASIVE, NONINVASIVE = "invasive_ventilation", "noninvasive_ventilation"
SETTINGS_HOLD = 8 * HOUR  # ventilator checks are charted at least once a shift

_SETTINGS = [MEASUREMENTS[name].index for name in VENTILATOR_SETTINGS]
_MODE, _DEVICE = MEASUREMENTS["ventilator_mode"].index, MEASUREMENTS["oxygen_device"].index
# The values are those of the two concepts' `answers` in bedside.toml.
_SUPPORT_SHOWN = {(_MODE, 1): NONINVASIVE, (_MODE, 2): INVASIVE, (_DEVICE, 5): NONINVASIVE, (_DEVICE, 6): INVASIVE}
_OF_A_VENTILATOR = np.isin(np.arange(len(MEASUREMENTS)), [*_SETTINGS, _MODE])


class TreatmentEntry(NamedTuple):
    """A treatment as one entry charts it. An entry of no length only marks a stop."""

    treatment: Treatment
    provisional: bool = False  # its end is a guess, which a later entry overrules
    overrules: bool = True  # it ends an earlier provisional entry. A bag that is hung with no rate does not
    order: str = ""  # what tells one bag of a drug from another


def stops_of_replaced_orders(charted: Iterable[tuple[float, bool, Hashable]]) -> set[tuple[float, Hashable]]:
    """Return the time and order of each stop that ends nothing, given one drug's (time, is a stop, order) entries.

    When the strength or the line is changed, the old order is stopped after the new one has begun.
    """
    running: list[Hashable] = []  # the orders, with the most recently charted last
    stops = set()
    for time, is_stop, order in sorted(charted, key=lambda entry: entry[:2]):
        if not is_stop:
            running = [*(other for other in running if other != order), order]
        elif order and order in running[:-1] and running[-1]:
            running.remove(order)
            stops.add((time, order))
        else:
            running = []
    return stops


def infusion_periods(entries: Collection[TreatmentEntry]) -> list[Treatment]:
    """Return the periods of one drug: each charted rate runs until the next, or until a stop."""
    if any(entry.order and _is_a_stop(entry) for entry in entries):
        entries = _without_stops_of_replaced_orders(entries)
    stated = sorted((entry.treatment.start, entry.treatment.end) for entry in entries if entry.overrules)
    changes = [*(start for start, _ in stated), FOREVER]
    # covered_until[n] is the latest end among the first n of the stated entries.
    covered_until = [-FOREVER, *accumulate((end for _, end in stated), max)]
    periods = []
    for treatment, provisional, overrules, _ in entries:
        begun = bisect_right(changes, treatment.start)
        # A bag hung during an infusion whose rate is charted says nothing new.
        if provisional and not overrules and treatment.start <= covered_until[begun]:
            continue
        if provisional:
            treatment = treatment._replace(end=min(treatment.end, changes[begun]))
        if treatment.end > treatment.start or treatment.bolus_ml:
            periods.append(treatment)
    return periods


def _without_stops_of_replaced_orders(entries: Collection[TreatmentEntry]) -> list[TreatmentEntry]:
    stops = stops_of_replaced_orders((entry.treatment.start, _is_a_stop(entry), entry.order) for entry in entries)
    return [entry for entry in entries if not (_is_a_stop(entry) and (entry.treatment.start, entry.order) in stops)]


def _is_a_stop(entry: TreatmentEntry) -> bool:
    return entry.treatment.end <= entry.treatment.start and not entry.treatment.bolus_ml


def support_periods(entries: Sequence[TreatmentEntry], measurements: Measurements) -> list[Treatment]:
    """Return the periods of organ support and other care, with the ventilation that only its settings show.

    An intubation is ventilation, and an extubation ends any whose end was not charted. A return to full treatment
    ends comfort care.
    """
    extubations = sorted(entry.treatment.start for entry in entries if entry.treatment.concept == "extubation")
    reversals = [entry.treatment.start for entry in entries if entry.treatment.concept == "full_treatment"]
    periods = []
    for treatment, provisional, *_ in entries:
        if treatment.concept == "comfort_care":
            reversed_at = min((time for time in reversals if time >= treatment.start), default=FOREVER)
            treatment = treatment._replace(end=min(treatment.end, reversed_at))
        if treatment.concept in ("intubation", INVASIVE) and provisional:
            end = min(treatment.end, _first_after(extubations, treatment.start))
            treatment = treatment._replace(end=end, concept=INVASIVE)
        if treatment.concept not in ("extubation", "full_treatment") and treatment.end > treatment.start:
            periods.append(treatment)
    if _OF_A_VENTILATOR[measurements.concept].any():
        charted = [treatment for treatment in periods if treatment.concept in (INVASIVE, NONINVASIVE)]
        periods += _joined(_from_settings(measurements, charted, extubations))
    return periods


def _from_settings(
    measurements: Measurements, charted: Sequence[Treatment], extubations: Sequence[float]
) -> Iterator[Treatment]:
    """Yield a period for each ventilator check that no charted period accounts for.

    A mask has settings too, so a recent mode or device says which kind it is. With neither, it is a tube.
    """
    shown: dict[float, str] = {}  # by time; "" where the mode or device is no ventilator
    checks: dict[float, float] = {}  # when each became known
    wanted = _OF_A_VENTILATOR[measurements.concept] | (measurements.concept == _DEVICE)
    for concept, time, known, value in zip(*(column[wanted].tolist() for column in measurements), strict=True):
        if concept in (_MODE, _DEVICE):
            shown[time] = shown.get(time) or _SUPPORT_SHOWN.get((concept, value), "")
        if concept != _DEVICE and value > 0:
            checks[time] = min(known, checks.get(time, FOREVER))
    shown_at = sorted(shown)
    off_ventilator = [time for time in shown_at if not shown[time]]
    endings = sorted([*extubations, *(period.end for period in charted), *off_ventilator])
    for time, known in sorted(checks.items()):
        if shown.get(time) == "" or any(period.start <= time <= period.end for period in charted):
            continue
        earlier = bisect_right(shown_at, time)
        recent = shown[shown_at[earlier - 1]] if earlier and time - shown_at[earlier - 1] <= SETTINGS_HOLD else ""
        end = min(time + SETTINGS_HOLD, _first_after(endings, time))
        if end > known:
            yield Treatment(known, end, recent or INVASIVE)


def _joined(periods: Iterable[Treatment]) -> list[Treatment]:
    """Join the periods of one kind that touch. One of another kind ends the one before it."""
    joined: list[Treatment] = []
    for period in sorted(periods, key=lambda period: (period.start, period.end, period.concept)):
        if joined and period.start <= joined[-1].end:
            last = joined.pop()
            if last.concept == period.concept:
                period = last._replace(end=max(last.end, period.end))
            elif last.start < period.start:
                joined.append(last._replace(end=period.start))
        joined.append(period)
    return joined


def _first_after(times: Sequence[float], after: float) -> float:
    index = bisect_right(times, after)
    return times[index] if index < len(times) else FOREVER
