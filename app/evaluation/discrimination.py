"""AUROC under each way of pairing cases with controls."""

from typing import Literal

import numpy as np

from app.evaluation.arrays import Floats, Ints
from app.evaluation.bootstrap import Bootstrap, with_interval
from app.evaluation.estimate import Estimate, ratios, wilson
from app.evaluation.outcomes import Outcomes
from app.evaluation.ranking import Ranking

BAND_ENDS = (6, 12, 24, 36, 48, 60)

View = Literal["hour", "band", "stay", "lead"]


def auroc(
    outcomes: Outcomes, score: Floats, *, by: View = "hour", lead: float = 0, replicates: int = 200, seed: int = 0
) -> Estimate:
    """Return AUROC in one of four views.

    hour: every row, against its hourly label.
    band: the same within bands of stay hour, weighted by positives. The clock alone earns little here.
    stay: each stay's highest score before onset, by `lead` hours or more.
    lead: each case's row `lead` hours before onset, against all rows of stays without the outcome.
    """
    bootstrap = Bootstrap(outcomes.patient, replicates=replicates, seed=seed)
    return auroc_estimate(auroc_by_sample(outcomes, score, by, lead, bootstrap), outcomes)


def auroc_at_lead(outcomes: Outcomes, score: Floats, lead: float, *, replicates: int = 200, seed: int = 0) -> Estimate:
    """Return the AUROC of each case's row `lead` hours before onset, against all rows of the other stays.

    That row is the last one at or before the instant; a case with none in the hour up to it is left out.
    """
    return auroc(outcomes, score, by="lead", lead=lead, replicates=replicates, seed=seed)


def auroc_difference(
    outcomes: Outcomes,
    new: Floats,
    old: Floats,
    *,
    by: View = "hour",
    lead: float = 0,
    replicates: int = 200,
    seed: int = 0,
) -> Estimate:
    """Return the AUROC of `new` less that of `old`, both on the same resamples. See `auroc` for the views."""
    bootstrap = Bootstrap(outcomes.patient, replicates=replicates, seed=seed)
    of_new, of_old = (auroc_by_sample(outcomes, score, by, lead, bootstrap) for score in (new, old))
    return with_interval(of_new - of_old)


def auroc_estimate(by_sample: Floats, outcomes: Outcomes) -> Estimate:
    """Return an AUROC with its interval, from its value in each of the bootstrap's samples.

    Perfect separation is perfect in every resample too, however few the patients, and would pass for certainty. It gets
    Wilson's interval instead, since an AUROC varies no more than a proportion of the smaller class does.
    """
    estimate = with_interval(by_sample)
    if estimate.value not in (0, 1) or estimate.low is None:
        return estimate
    cases, controls = (len(np.unique(outcomes.patient[rows])) for rows in (outcomes.positive, ~outcomes.case))
    patients = max(min(cases, controls), 1)
    return wilson(patients if estimate.value else 0, patients)


def auprc_estimate(by_sample: Floats) -> Estimate:
    """Return an AUPRC with its interval. A perfect one gets none, since resampling cannot show its uncertainty."""
    estimate = with_interval(by_sample)
    return Estimate(1.0) if estimate.value == 1 else estimate


def auroc_by_sample(outcomes: Outcomes, score: Floats, by: View, lead: float, bootstrap: Bootstrap) -> Floats:
    """Return the AUROC in each of the bootstrap's samples."""
    outcomes.check_aligned(score=score)
    match by:
        case "hour":
            return Ranking(outcomes.positive, score).resampled(bootstrap).auroc
        case "band":
            return _within_bands(outcomes, score, bootstrap)
        case "stay":
            rows, peak = outcomes.peaks(score, lead)
            return Ranking(outcomes.case[rows], peak).resampled(bootstrap, rows).auroc
        case "lead":
            rows = _at_lead(outcomes, lead)
            return Ranking(outcomes.case[rows], score[rows]).resampled(bootstrap, rows).auroc
    raise ValueError(f"by must be hour, band, stay or lead, not {by!r}")


def _within_bands(outcomes: Outcomes, score: Floats, bootstrap: Bootstrap) -> Floats:
    band = np.searchsorted(BAND_ENDS, outcomes.hour)
    total = counted = np.zeros(1)
    for index in np.unique(band):
        rows = np.flatnonzero(band == index)
        ranking = Ranking(outcomes.positive[rows], score[rows]).resampled(bootstrap, rows)
        area = ranking.auroc
        positives = np.where(np.isnan(area), 0, ranking.positives)
        total, counted = total + positives * np.nan_to_num(area), counted + positives
    return ratios(total, counted)


def _at_lead(outcomes: Outcomes, lead: float) -> Ints:
    near = (outcomes.hours_to_onset >= lead) & (outcomes.hours_to_onset < lead + 1)
    superseded = np.zeros_like(near)
    superseded[:-1] = near[1:] & (outcomes.stay[1:] == outcomes.stay[:-1])
    return np.flatnonzero((near & ~superseded) | ~outcomes.case)
