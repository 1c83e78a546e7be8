"""From entries as they are charted to the periods that they stand for, whatever the source."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.chart.chart import Antibiotic, Measurements, Treatment
from app.chart.time import DAY, FOREVER, HOUR
from app.terminology.catalog import MEASUREMENTS, VENTILATOR_SETTINGS

INVASIVE, NONINVASIVE = "invasive_ventilation", "noninvasive_ventilation"
SETTINGS_HOLD = 8 * HOUR  # ventilator checks are charted at least once a shift
ORDER_OUTLASTED_BY = DAY  # a dose may be charted this long after its order has ended

_SETTINGS = [MEASUREMENTS[name].index for name in VENTILATOR_SETTINGS]
_MODE, _DEVICE = MEASUREMENTS["ventilator_mode"].index, MEASUREMENTS["oxygen_device"].index
_SUPPORT_SHOWN = {(_MODE, 1): NONINVASIVE, (_MODE, 2): INVASIVE, (_DEVICE, 5): NONINVASIVE, (_DEVICE, 6): INVASIVE}
_OF_A_VENTILATOR = np.isin(np.arange(len(MEASUREMENTS)), [*_SETTINGS, _MODE])


class TreatmentEntry(NamedTuple):
    """A treatment as one entry charts it. An entry of no length only marks a stop."""

    treatment: Treatment
    provisional: bool = False  # its end is a guess, which a later entry overrules
    overrules: bool = True
    order: str = ""  # what tells one bag of a drug from another


def stops_of_replaced_orders(charted: Iterable[tuple[float, bool, Hashable]]) -> set[tuple[float, Hashable]]:
    """Return the time and order of each stop that ends nothing, given one drug's (time, is a stop, order) entries.

    When the strength or the line is changed, the old order is stopped after the new one has begun.
    """
    running: list[Hashable] = []  # the most lately charted last
    idle = set()
    for time, is_stop, order in sorted(charted, key=lambda entry: entry[:2]):
        if not is_stop:
            running = [*(other for other in running if other != order), order]
        elif order and order in running[:-1] and running[-1]:
            running.remove(order)
            idle.add((time, order))
        else:
            running = []
    return idle


def settle_infusion(entries: Collection[TreatmentEntry]) -> list[Treatment]:
    """Return the periods of one drug: each charted rate runs until the next, or until a stop."""
    if any(entry.order and _is_a_stop(entry) for entry in entries):
        idle = stops_of_replaced_orders((it.treatment.start, _is_a_stop(it), it.order) for it in entries)
        entries = [it for it in entries if not (_is_a_stop(it) and (it.treatment.start, it.order) in idle)]
    stated = sorted((entry.treatment.start, entry.treatment.end) for entry in entries if entry.overrules)
    changes = [*(start for start, _ in stated), FOREVER]
    covered_until = [-FOREVER, *accumulate((end for _, end in stated), max)]
    settled = []
    for treatment, provisional, overrules, _ in entries:
        begun = bisect_right(changes, treatment.start)
        # A bag hung during an infusion whose rate is charted says nothing new.
        if provisional and not overrules and treatment.start <= covered_until[begun]:
            continue
        if provisional:
            treatment = treatment._replace(end=min(treatment.end, changes[begun]))
        if treatment.end > treatment.start or treatment.bolus_ml:
            settled.append(treatment)
    return settled


def _is_a_stop(entry: TreatmentEntry) -> bool:
    return entry.treatment.end <= entry.treatment.start and not entry.treatment.bolus_ml


def settle_support(entries: Sequence[TreatmentEntry], measurements: Measurements) -> list[Treatment]:
    """Return the periods of organ support and other care, with the ventilation that only its settings show.

    An intubation is ventilation, and an extubation ends any whose end was not charted. A return to full treatment
    ends comfort care.
    """
    extubations = sorted(entry.treatment.start for entry in entries if entry.treatment.concept == "extubation")
    reversals = [entry.treatment.start for entry in entries if entry.treatment.concept == "full_treatment"]
    settled = []
    for treatment, provisional, *_ in entries:
        if treatment.concept == "comfort_care":
            treatment = treatment._replace(end=min([treatment.end, *(it for it in reversals if it >= treatment.start)]))
        if treatment.concept in ("intubation", INVASIVE) and provisional:
            end = min(treatment.end, _next(extubations, treatment.start))
            treatment = treatment._replace(end=end, concept=INVASIVE)
        if treatment.concept not in ("extubation", "full_treatment") and treatment.end > treatment.start:
            settled.append(treatment)
    if _OF_A_VENTILATOR[measurements.concept].any():
        charted = [treatment for treatment in settled if treatment.concept in (INVASIVE, NONINVASIVE)]
        settled += _joined(_from_settings(measurements, charted, extubations))
    return settled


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
    endings = sorted([*extubations, *(it.end for it in charted), *(time for time in shown_at if not shown[time])])
    for time, known in sorted(checks.items()):
        if shown.get(time) == "" or any(period.start <= time <= period.end for period in charted):
            continue
        earlier = bisect_right(shown_at, time)
        recent = shown[shown_at[earlier - 1]] if earlier and time - shown_at[earlier - 1] <= SETTINGS_HOLD else ""
        if (end := min(time + SETTINGS_HOLD, _next(endings, time))) > known:
            yield Treatment(known, end, recent or INVASIVE)


def _joined(periods: Iterable[Treatment]) -> list[Treatment]:
    """Join the periods of one kind that touch. One of another kind ends the one before it."""
    joined: list[Treatment] = []
    for period in sorted(periods, key=lambda period: period[:3]):
        if joined and period.start <= joined[-1].end:
            last = joined.pop()
            if last.concept == period.concept:
                period = last._replace(end=max(last.end, period.end))
            elif last.start < period.start:
                joined.append(last._replace(end=period.start))
        joined.append(period)
    return joined


def _next(times: Sequence[float], after: float) -> float:
    index = bisect_right(times, after)
    return times[index] if index < len(times) else FOREVER


def with_purposes(antibiotics: Iterable[Antibiotic]) -> list[Antibiotic]:
    """Return them in order. A dose that states no purpose takes that of the drug's latest order, if it still stands."""
    orders: dict[str, list[Antibiotic]] = defaultdict(list)
    settled = set()
    for antibiotic in sorted(antibiotics, key=lambda it: (it.known, it.given, it.reason == "treatment", it)):
        if not antibiotic.given:
            orders[antibiotic.drug].append(antibiotic)
        elif antibiotic.reason == "unstated" and orders[antibiotic.drug]:
            order = orders[antibiotic.drug][-1]
            if antibiotic.time <= order.until + ORDER_OUTLASTED_BY:
                antibiotic = antibiotic._replace(reason=order.reason, indication=order.indication)
        settled.add(antibiotic)
    return sorted(settled)
