"""A support vector machine that keeps no support vectors, since those are patients' rows.

The Gaussian kernel is approximated by random Fourier features (Rahimi and Recht 2007). In their space the machine is
linear, so all that it has learned is a weight for each.
"""

from typing import NamedTuple, Self

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.predictors.signals import window_mean, window_sd

RANDOM_FEATURES = 1024
CLIP_SD = 4  # standard deviations; one spike can put a variance or an energy hundreds away


class Scaler(NamedTuple):
    """Standardises features, limiting outliers to CLIP_SD standard deviations."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, features: Floats) -> Self:
        """Fit a scaler to these rows, ignoring NaN. A constant feature is scaled to zero."""
        columns = features.T.astype(float)
        spread = window_sd(columns)
        return cls(np.nan_to_num(window_mean(columns)), np.where(spread > 0, spread, np.inf))

    def __call__(self, features: Floats) -> Floats:
        """Return standard scores. An undefined feature counts as an average one."""
        return np.clip(np.nan_to_num((features - self.centre) / self.scale), -CLIP_SD, CLIP_SD)


class KernelSvm(NamedTuple):
    """A Gaussian-kernel SVM, stored as weights on random Fourier features."""

    columns: Ints  # the physiomarkers that it reads
    centre: Floats
    scale: Floats
    frequencies: Floats
    phases: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def fit(cls, features: Floats, label: Bools, columns: Ints, seed: int) -> Self:
        """Fit the SVM to the chosen columns of the features."""
        from sklearn.kernel_approximation import RBFSampler
        from sklearn.svm import SVC

        scaler = Scaler.of(features[:, columns])
        kernel = RBFSampler(gamma=1 / len(columns), n_components=RANDOM_FEATURES, random_state=seed)
        mapped = kernel.fit_transform(scaler(features[:, columns]))
        svm = SVC(kernel="precomputed").fit(mapped @ mapped.T, label)
        weights = svm.dual_coef_[0] @ mapped[svm.support_] * np.sqrt(2 / RANDOM_FEATURES)
        return cls(columns, *scaler, kernel.random_weights_, kernel.random_offset_, weights, svm.intercept_)

    def margin(self, features: Floats) -> Floats:
        """Return each row's score, which is positive on the septic side of the boundary."""
        standard = Scaler(self.centre, self.scale)(features[:, self.columns])
        waves = standard @ self.frequencies
        waves += self.phases
        return np.cos(waves, out=waves) @ self.weights + self.bias
