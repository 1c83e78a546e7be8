"""The PPV that is stated with an alert: this hospital's own once it has one, and until then a range from elsewhere."""

from collections.abc import Sequence
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from app.chart.arrays import Floats
from app.errors import ModelError
from app.evaluation import Estimate, wilson
from app.predictors.card import AlertCounts, ModelCard, PpvBand

PpvBasis = Literal["site", "elsewhere", "training"]

FEWEST_ELSEWHERE = 10  # alerts, for another hospital's figure to count
FEWEST_LOCAL = (
    50  # alerts, for this hospital's figure to be used: its interval is then narrower than the range between hospitals
)
ENOUGH_LOCAL = 200  # alerts, for newer outcomes to replace older ones: nine times in ten, within 5 points


class StatedPpv(NamedTuple):
    """The PPV that a model's alerts state, and the evidence behind it."""

    basis: PpvBasis
    outcome: str  # what the alerts were judged against
    alerts: int  # how many alerts it was measured on
    overall: Estimate
    bands: list[PpvBand]  # by an alert's first score (Liu et al. 2019)


def stated_ppv(card: ModelCard, local: Sequence[AlertCounts] = ()) -> StatedPpv | None:
    """Return the best PPV that the evidence allows, if any. `local` is this hospital's evidence, newest first."""
    if card.grade == "simulated":
        return None
    training = _from_training(card)
    at_this_site = [_at_site(card, counts) for counts in local if counts.at(card.threshold).flagged >= FEWEST_LOCAL]
    if training and training.basis == "site":
        at_this_site.append(training)
    if at_this_site:
        # The most alerts win, but of those with enough, the first and so the newest.
        return max(at_this_site, key=lambda stated: min(stated.alerts, ENOUGH_LOCAL))
    return _from_elsewhere(card) or training


def card_with_threshold(card: ModelCard, threshold: float) -> ModelCard:
    """Return the card as it would be at another threshold, with the training patients' PPV at that threshold."""
    if not 0 < threshold < 1:
        raise ModelError(f"A threshold is a probability between 0 and 1, not {threshold:g}.")
    if threshold == card.threshold:
        return card
    bands = []
    count = card.training_counts.at(threshold) if card.training_counts else None
    if count and count.flagged >= FEWEST_ELSEWHERE:
        bands = [PpvBand(threshold, count.flagged, wilson(count.right, count.flagged))]
    return replace(card, threshold=threshold, ppv_bands=bands, threshold_rule=None)


def _from_training(card: ModelCard) -> StatedPpv | None:
    alerts = sum(band.alerts for band in card.ppv_bands)
    if not alerts:
        return None
    right = round(sum(band.alerts * (band.ppv.value or 0) for band in card.ppv_bands))
    basis: PpvBasis = "site" if card.grade == "site" else "training"
    return StatedPpv(basis, card.outcome, alerts, wilson(right, alerts), card.ppv_bands)


def _at_site(card: ModelCard, counts: AlertCounts) -> StatedPpv:
    right, flagged = counts.at(card.threshold)
    overall = wilson(right, flagged)
    return StatedPpv("site", counts.outcome, flagged, overall, _shifted_bands(overall, flagged, card))


def _from_elsewhere(card: ModelCard) -> StatedPpv | None:
    """Return a PPV whose interval spans every other hospital's, with the lower median of theirs as its value."""
    by_hospital = [counts.at(card.threshold) for counts in card.elsewhere]
    usable = [count for count in by_hospital if count.flagged >= FEWEST_ELSEWHERE]
    if not usable:
        return None
    ppvs = [wilson(count.right, count.flagged) for count in usable]
    overall = Estimate(
        median_low(ppv.value or 0 for ppv in ppvs),
        min(ppv.low or 0 for ppv in ppvs),
        max(ppv.high or 0 for ppv in ppvs),
    )
    alerts = sum(count.flagged for count in usable)
    return StatedPpv("elsewhere", card.elsewhere[0].outcome, alerts, overall, _shifted_bands(overall, alerts, card))


def _shifted_bands(overall: Estimate, alerts: int, card: ModelCard) -> list[PpvBand]:
    """Move the training bands to another overall PPV, keeping each band's odds ratio to the overall PPV."""
    if len(card.ppv_bands) < 2:
        return [PpvBand(card.threshold, alerts, overall)]
    ppv = np.array([overall.value, overall.low, overall.high], dtype=float)
    return [
        replace(band, ppv=Estimate(*(ppv * ratio / (1 - ppv + ppv * ratio)).tolist()))
        for band, ratio in zip(card.ppv_bands, _odds_ratios(card.ppv_bands), strict=True)
    ]


def _odds_ratios(bands: Sequence[PpvBand]) -> Floats:
    """Return each band's odds against the average band's, shrunk towards 1 by as much as chance would explain."""
    alerts = np.array([band.alerts for band in bands])
    right = alerts * np.array([band.ppv.value or 0 for band in bands]) + 0.5  # Haldane's correction
    wrong = alerts + 1 - right
    log_odds, noise = np.log(right / wrong), 1 / right + 1 / wrong
    real_variance = max(log_odds.var(ddof=1) - noise.mean(), 0)
    return np.exp((log_odds - np.average(log_odds, weights=alerts)) * real_variance / (real_variance + noise))
