"""Every headline figure for one score on one cohort."""

import msgspec
import numpy as np

from app.evaluation.alerts import Alerting, alerting
from app.evaluation.arrays import Floats
from app.evaluation.bootstrap import Bootstrap
from app.evaluation.calibration import Calibration, calibration
from app.evaluation.discrimination import auprc_estimate, auroc_by_sample, auroc_estimate
from app.evaluation.estimate import Estimate
from app.evaluation.outcomes import Outcomes
from app.evaluation.ranking import Ranking


class Performance(msgspec.Struct, frozen=True):
    """The discrimination, alerting and calibration of one score at one threshold."""

    threshold: float
    horizon: float
    lead: float

    patients: int
    rows: int
    positive_rows: int
    stays: int
    """Those judged by stay: they have a row before onset, by `lead` hours or more."""
    case_stays: int
    stays_left_out: int
    abstained: Estimate
    """The share of rows without a score."""

    auroc_by_hour: Estimate
    auprc_by_hour: Estimate
    auroc_within_bands: Estimate
    """Within bands of stay hour, weighted by positives, so that the clock alone earns little."""
    auroc_by_stay: Estimate
    auprc_by_stay: Estimate

    alerting: Alerting
    calibration: Calibration | None
    """None for a score that is not a probability."""


def evaluate(
    outcomes: Outcomes,
    score: Floats,
    threshold: float,
    *,
    probabilities: bool,
    lead: float = 0,
    replicates: int = 200,
    seed: int = 0,
) -> Performance:
    """Evaluate a score that alerts at or above `threshold`. A NaN never alerts, and ranks lowest.

    By stay, only rows before onset by `lead` hours or more count: an alert after that warns nobody.
    """
    outcomes.check_aligned(score=score)
    bootstrap = Bootstrap(outcomes.patient, replicates=replicates, seed=seed)
    stays, peak = outcomes.peaks(score, lead)
    by_hour = Ranking(outcomes.positive, score).resampled(bootstrap)
    by_stay = Ranking(outcomes.case[stays], peak).resampled(bootstrap, stays)
    return Performance(
        threshold=float(threshold),
        horizon=float(outcomes.horizon),
        lead=float(lead),
        patients=len(np.unique(outcomes.patient)),
        rows=len(outcomes),
        positive_rows=int(outcomes.positive.sum()),
        stays=len(stays),
        case_stays=int(outcomes.case[stays].sum()),
        stays_left_out=len(outcomes.first_rows) - len(stays),
        abstained=bootstrap.ratio(np.isnan(score), np.ones(len(score))),
        auroc_by_hour=auroc_estimate(by_hour.auroc, outcomes),
        auprc_by_hour=auprc_estimate(by_hour.auprc),
        auroc_within_bands=auroc_estimate(auroc_by_sample(outcomes, score, "band", 0, bootstrap), outcomes),
        auroc_by_stay=auroc_estimate(by_stay.auroc, outcomes),
        auprc_by_stay=auprc_estimate(by_stay.auprc),
        alerting=alerting(outcomes, score >= threshold, lead, bootstrap),
        calibration=calibration(outcomes, score, bootstrap) if probabilities else None,
    )
