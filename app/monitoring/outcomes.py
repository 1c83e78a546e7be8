"""Each model version's performance at this hospital: by stay, as on its card, against the service's own labels."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from app.chart.time import DAY, FOREVER, HOUR
from app.monitoring.figures import SMALLEST_GROUP, Share, share_of
from app.monitoring.stays import ScoreSummary, StaySummary
from app.predictors.base import Predictor
from app.predictors.card import AlertCounts
from app.predictors.storage import METHODS, method
from app.predictors.targets import OUTCOME_NAMES
from app.registry.local_ppv import CountsByVersion, version_key

# Only stays that are over count. Taking a case as soon as it shows, and the others later, would flatter the PPV.
OVER_AFTER = DAY

ScoredStays = list[tuple[StaySummary, ScoreSummary]]  # by one version of one model


class Realised(Struct, frozen=True, kw_only=True):
    """How one model version has performed at this hospital."""

    model: str
    version: str
    shadow: bool  # when it last ran
    label: str
    outcome: str  # what it was trained to predict
    note: str | None  # set where that is not the label
    lead_hours: float
    ppv: Share  # of the stays it alerted in before any onset, those that went on to one
    sensitivity: Share  # of the stays with an onset that it had scored before, those it alerted in
    alerted: Share  # of the stays it scored
    days_to_wait: dict[str, int] = {}  # until each withheld figure has enough patients, at the rate so far


def realised(stays: Sequence[StaySummary], now: float) -> list[Realised]:
    """Return each version's PPV, sensitivity and share of stays alerted, over the stays that are over."""
    return [_performance(scored, now) for scored in _by_version(stays).values()]


def alert_counts(stays: Sequence[StaySummary], now: float) -> CountsByVersion:
    """Count each version's alerts and how they turned out, at any threshold, for the PPV that its cards state."""
    counts = {}
    for key, scored in _by_version(stays).items():
        latest = _latest(scored)
        label, lead = _judged_by(latest.model)
        peaks, cases = [], []
        for _, scores, onset in _finished(scored, now):
            # A stay that was first scored by an earlier release has no record of its early hours.
            if scores.highs and scores.highs[0][0] == scores.scored_at:
                peaks.append(max(high for time, high in scores.highs if _in_time(time, onset, lead)))
                cases.append(onset < FOREVER)
        if peaks and latest.threshold is not None:
            counts[key] = AlertCounts.of("this hospital", label, latest.threshold, np.array(peaks), np.array(cases))
    return counts


def _by_version(stays: Sequence[StaySummary]) -> dict[str, ScoredStays]:
    by_version: dict[str, ScoredStays] = defaultdict(list)
    for stay in stays:
        for scores in stay.scores.values():
            by_version[version_key(scores.model, scores.version)].append((stay, scores))
    return dict(sorted(by_version.items()))


def _latest(stays: ScoredStays) -> ScoreSummary:
    return max((scores for _, scores in stays), key=lambda scores: scores.last_at)


def _judged_by(model: str) -> tuple[str, float]:
    """Return the label that a model is judged against, and the hours of warning that an alert must give."""
    predictor = method(model) if model in METHODS else Predictor  # another release may know more models
    return OUTCOME_NAMES[predictor.foresees], predictor.lead


def _finished(stays: ScoredStays, now: float) -> Iterator[tuple[StaySummary, ScoreSummary, float]]:
    """Yield the stays that are over and were scored in time to warn, each with its onset time or FOREVER."""
    label, lead = _judged_by(stays[0][1].model)
    for stay, scores in stays:
        onset = stay.onsets[label].at if label in stay.onsets else FOREVER
        if stay.last_at <= now - OVER_AFTER and _in_time(scores.scored_at, onset, lead):
            yield stay, scores, onset


def _performance(stays: ScoredStays, now: float) -> Realised:
    latest = _latest(stays)
    label, lead = _judged_by(latest.model)
    # Each holds a (patient, flag) pair for every stay in its figure's denominator.
    ppv, sensitivity, alerted = [], [], []
    for stay, scores, onset in _finished(stays, now):
        warned = _in_time(scores.alerted_at, onset, lead)
        alerted.append((stay.patient, warned))
        if warned:
            ppv.append((stay.patient, onset < FOREVER))
        if onset <= scores.last_at + scores.horizon_hours * HOUR:  # else the version had been retired by then
            sensitivity.append((stay.patient, warned))
    note = f"Trained on {latest.outcome}, a stand-in, and judged on {label}: its card's figures are not comparable."
    observed_for = now - OVER_AFTER - min(scores.first_at for _, scores in stays)
    return Realised(
        model=latest.model,
        version=latest.version,
        shadow=latest.shadow,
        label=label,
        outcome=latest.outcome,
        note=None if latest.outcome == label else note,
        lead_hours=lead,
        ppv=share_of(ppv),
        sensitivity=share_of(sensitivity),
        alerted=share_of(alerted),
        days_to_wait={
            figure: days
            for figure, cases in (("ppv", ppv), ("sensitivity", sensitivity), ("alerted", alerted))
            if (days := _days_to_wait(cases, observed_for))
        },
    )


def _days_to_wait(cases: Sequence[tuple[int, bool]], seconds_so_far: float) -> int | None:
    """Return how long until there are enough patients for a figure; None if there are, or none has come yet."""
    patients = len({patient for patient, _ in cases})
    if not 0 < patients < SMALLEST_GROUP:
        return None
    return max(math.ceil((SMALLEST_GROUP - patients) / patients * seconds_so_far / DAY), 1)


def _in_time(time: float | None, onset: float, lead_hours: float) -> bool:
    """Return True if `time` is before the onset by at least the lead."""
    return time is not None and time < onset and onset - time >= lead_hours * HOUR
