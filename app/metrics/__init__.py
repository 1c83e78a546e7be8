"""The arithmetic of model evaluation: arrays in, figures with 95% intervals out.

A score of NaN means that the model abstained: it never alerts and ranks below every other score.
"""

from app.metrics.alerts import Alerting, alert_starts, alerting, false_alerts, nearest_corner_threshold
from app.metrics.bootstrap import Bootstrap
from app.metrics.bound import ppv_lower_bound
from app.metrics.calibration import Calibration, ReliabilityBin
from app.metrics.discrimination import auroc, auroc_at_lead, auroc_difference
from app.metrics.estimate import Estimate, wilson
from app.metrics.importance import permutation_importance
from app.metrics.outcomes import Outcomes
from app.metrics.performance import Performance, evaluate
from app.metrics.ranking import Ranking
from app.metrics.reclassification import Reclassification, net_reclassification
from app.metrics.utility import hourly_gain, hourly_utility, physionet_utility

__all__ = [
    "Alerting",
    "Bootstrap",
    "Calibration",
    "Estimate",
    "Outcomes",
    "Performance",
    "Ranking",
    "Reclassification",
    "ReliabilityBin",
    "alert_starts",
    "alerting",
    "auroc",
    "auroc_at_lead",
    "auroc_difference",
    "evaluate",
    "false_alerts",
    "hourly_gain",
    "hourly_utility",
    "nearest_corner_threshold",
    "net_reclassification",
    "permutation_importance",
    "physionet_utility",
    "ppv_lower_bound",
    "wilson",
]
