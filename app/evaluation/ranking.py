"""Areas under the ROC and precision-recall curves, for any weighting of the rows."""

import numpy as np

from app.evaluation.arrays import Bools, Floats
from app.evaluation.bootstrap import EVERY_ROW, Bootstrap, RowSelection
from app.evaluation.estimate import ratios


class Ranking:
    """Sorts scores once, so that the areas for each weighting of the rows cost one pass. NaN ranks lowest.

    Both areas depend only on where a row falls among the positives' distinct scores, so each row gets a
    slot: a negative below such a score, a negative tied with it, or a positive at it.
    """

    def __init__(self, positive: Bools, score: Floats) -> None:
        score = np.where(np.isnan(score), -np.inf, score)
        levels = np.unique(score[positive])
        level = np.searchsorted(levels, score)
        tied = np.searchsorted(levels, score, side="right") > level
        self._slot = 3 * level + np.where(positive, 2, np.where(tied, 1, 0))
        self._slots = 3 * (len(levels) + 1)

    def auroc(self, weight: Floats) -> float:
        """Return the chance that a positive outranks a negative, a tie counting half; NaN without both."""
        return float(_auroc(self._tally(weight)))

    def areas(self, weight: Floats) -> tuple[float, float]:
        """Return AUROC, and AUPRC as average precision; NaN without both classes."""
        tally = self._tally(weight)
        return float(_auroc(tally)), float(_average_precision(tally))

    def resampled(self, bootstrap: Bootstrap, rows: RowSelection = EVERY_ROW) -> "Resampled":
        """Return this ranking in each of the bootstrap's samples. `rows` are those that it was made from."""
        totals = bootstrap.totals(self._slot, self._slots, rows)
        return Resampled(totals.T.reshape(-1, 3, len(totals)).swapaxes(0, 1))

    def curves(self, points: int) -> tuple[Floats, Floats, Floats]:
        """Return false positive rate, recall and precision at up to so many positives' scores, the highest first."""
        below, tied, positives = self._tally(np.ones(len(self._slot)))[:, ::-1]
        false, true = np.cumsum(below + tied) - below, np.cumsum(positives)
        levels = np.flatnonzero(positives)
        levels = levels[np.unique(np.linspace(0, len(levels) - 1, points).astype(int))]
        false, true = false[levels], true[levels]
        return false / max((below + tied).sum(), 1), true / true[-1], true / (true + false)

    def _tally(self, weight: Floats) -> Floats:
        return np.bincount(self._slot, weight, self._slots).astype(float, copy=False).reshape(-1, 3).T


class Resampled:
    """The figures of a ranking, each with a value for every sample."""

    def __init__(self, tally: Floats) -> None:
        self._tally = tally  # (kind of slot, level, sample)

    @property
    def auroc(self) -> Floats:
        """Return the area under the ROC curve in each sample."""
        return _auroc(self._tally)

    @property
    def auprc(self) -> Floats:
        """Return the average precision in each sample."""
        return _average_precision(self._tally)

    @property
    def positives(self) -> Floats:
        """Return the total weight of the positive rows in each sample."""
        _, _, positives = self._tally
        return positives.sum(axis=0)


def _auroc(tally: Floats) -> Floats:
    below, tied, positives = tally
    negatives = below + tied
    outranked = np.cumsum(negatives, axis=0) - tied / 2
    return ratios((positives * outranked).sum(axis=0), positives.sum(axis=0) * negatives.sum(axis=0))


def _average_precision(tally: Floats) -> Floats:
    below, tied, positives = tally[:, ::-1]
    flagged = np.cumsum(below + tied + positives, axis=0) - below
    precision = np.cumsum(positives, axis=0) / np.where(flagged > 0, flagged, 1)
    average = ratios((positives * precision).sum(axis=0), positives.sum(axis=0))
    return np.where((below + tied).any(axis=0), average, np.nan)
