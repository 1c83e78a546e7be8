"""Detects drift by comparing recent patients with earlier ones.

Each patient counts once, by their first day, however long they stay.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from app.chart.time import DAY, HOUR
from app.evaluation.estimate import Z_95, Estimate
from app.monitoring.figures import Level, Share, level_of, share_of
from app.monitoring.stays import FIRST_DAY, StaySummary
from app.terminology.catalog import MEASUREMENTS

RECENT = 14 * DAY
REFERENCE = 56 * DAY  # the period before the recent one
FAMILYWISE_ERROR_RATE = 0.01  # the chance of reporting any drift when there is none, shared among all the tests
# A large unit can prove a difference too small to matter.
SMALLEST_SHIFT = 0.1
SMALLEST_CHANGE_IN_SHARE = 0.1

Values = list[float | None]  # one for each patient; None for a patient who had none


class Drift(Struct, frozen=True, kw_only=True):
    """One input or model score, compared between the reference period and the recent one."""

    kind: Literal["input", "score"]
    name: str  # of the concept or the model
    version: str | None = None
    reference: Level
    recent: Level
    shift: Estimate | None = None  # the chance that a recent patient's is higher than an earlier one's: 0.5 is none
    shift_p: float | None = None
    drifted: bool = False
    reference_missing: Share  # for a model, the patients it abstained for
    recent_missing: Share
    missing_p: float | None = None
    missingness_drifted: bool = False


class _Periods(NamedTuple):
    """The stays that began in each period, at most one for each patient."""

    reference: list[StaySummary]
    recent: list[StaySummary]


def drift(stays: Sequence[StaySummary], now: float) -> list[Drift]:
    """Compare every input and score over the last 14 days with the 56 days before, with a Bonferroni correction."""
    periods = _periods(stays, now)
    results = [*_compare_inputs(periods), *_compare_scores(periods)]
    tests = sum(p is not None for result in results for p in (result.shift_p, result.missing_p))
    return [_with_verdict(result, FAMILYWISE_ERROR_RATE / max(tests, 1)) for result in results]


def _periods(stays: Sequence[StaySummary], now: float) -> _Periods:
    end = now - FIRST_DAY
    # Patients who were already there when monitoring began were not seen from their first day, and are left out.
    monitoring_began = min((stay.first_at for stay in stays), default=0)
    start = max(monitoring_began + HOUR, end - RECENT - REFERENCE)
    latest_first = sorted(stays, key=lambda stay: -stay.first_at)
    earliest_stays = {stay.patient: stay for stay in latest_first if stay.read_before and start <= stay.first_at < end}
    return _Periods(
        reference=[stay for stay in earliest_stays.values() if stay.first_at < end - RECENT],
        recent=[stay for stay in earliest_stays.values() if stay.first_at >= end - RECENT],
    )


def _compare_inputs(periods: _Periods) -> Iterator[Drift]:
    for concept in MEASUREMENTS:
        reference, recent = _input_means(periods.reference, concept), _input_means(periods.recent, concept)
        if _present(reference + recent):
            yield _compare("input", concept, None, reference, recent)


def _input_means(stays: list[StaySummary], concept: str) -> Values:
    return [stay.feeds[concept].mean.value if concept in stay.feeds else None for stay in stays]


def _compare_scores(periods: _Periods) -> Iterator[Drift]:
    versions = {key: (scores.model, scores.version) for stay in periods.recent for key, scores in stay.scores.items()}
    for key, (model, version) in sorted(versions.items()):
        yield _compare("score", model, version, _score_means(periods.reference, key), _score_means(periods.recent, key))


def _score_means(stays: list[StaySummary], key: str) -> Values:
    """Return a model version's mean score in each stay that it ran in from the start."""
    return [
        stay.scores[key].mean.value
        for stay in stays
        if key in stay.scores and stay.scores[key].first_at == stay.first_at
    ]


def _present(values: Values) -> list[float]:
    return [value for value in values if value is not None]


def _compare(kind: Literal["input", "score"], name: str, version: str | None, before: Values, after: Values) -> Drift:
    """Test for a shift in the values (Mann-Whitney), and in the share of patients who have none (Fisher)."""
    from scipy.stats import fisher_exact, mannwhitneyu  # slow to import, and only one process an hour comes here

    earlier, later = _present(before), _present(after)
    result = Drift(
        kind=kind,
        name=name,
        version=version,
        reference=level_of(earlier),
        recent=level_of(later),
        reference_missing=share_of([(number, value is None) for number, value in enumerate(before)]),
        recent_missing=share_of([(number, value is None) for number, value in enumerate(after)]),
    )
    if result.reference.patients and result.recent.patients:
        p = float(mannwhitneyu(later, earlier, method="asymptotic").pvalue) if len({*earlier, *later}) > 1 else 1.0
        result = replace(result, shift=_probability_of_superiority(earlier, later), shift_p=p)
    if result.reference_missing.patients and result.recent_missing.patients:
        table = [[len(earlier), len(before) - len(earlier)], [len(later), len(after) - len(later)]]
        result = replace(result, missing_p=float(fisher_exact(table).pvalue))
    return result


def _probability_of_superiority(earlier: list[float], later: list[float]) -> Estimate:
    """Return the chance that a later value exceeds an earlier one, with DeLong's interval."""
    of_later, of_earlier = _placements(later, among=earlier), _placements(earlier, among=later)
    value = float(of_later.mean())
    variance = of_later.var(ddof=1) / len(of_later) + of_earlier.var(ddof=1) / len(of_earlier)
    margin = Z_95 * float(np.sqrt(variance))
    return Estimate(value, max(value - margin, 0), min(value + margin, 1))


def _placements(values: list[float], among: list[float]) -> np.ndarray:
    """Return the share of `among` that lies below each value. A tie counts as half."""
    ordered = np.sort(among)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(among))


def _with_verdict(result: Drift, significance: float) -> Drift:
    """Mark a difference as drift if it is both significant and large enough to matter."""
    if result.shift and result.shift_p is not None and result.shift_p < significance:
        result = replace(result, drifted=abs((result.shift.value or 0) - 0.5) >= SMALLEST_SHIFT)
    before, after = result.reference_missing.share, result.recent_missing.share
    if before and after and result.missing_p is not None and result.missing_p < significance:
        change = abs((after.value or 0) - (before.value or 0))
        result = replace(result, missingness_drifted=change >= SMALLEST_CHANGE_IN_SHARE)
    return result
