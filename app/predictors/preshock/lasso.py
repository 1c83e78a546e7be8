"""Lasso regression for the logistic and the Cox likelihood, by SciPy's L-BFGS-B.

scikit-learn has no Cox model, so both learners share this solver. Row weights select folds and bootstrap resamples.
"""

from collections.abc import Callable

import numpy as np

from app.evaluation.arrays import Bools, Floats, Ints

# (linear predictor, weights) -> the negative log-likelihood, and its gradient in the linear predictor
Loss = Callable[[Floats, Floats], tuple[float, Floats]]

FOLDS = 10
PENALTIES = np.geomspace(1e-2, 1e-4, 7)


def logistic_loss(label: Bools) -> Loss:
    """Return a function that gives the logistic loss on these labels, and its gradient."""

    def loss(score: Floats, weight: Floats) -> tuple[float, Floats]:
        softplus = np.logaddexp(0, score)
        return float(weight @ (softplus - label * score)), weight * (np.exp(score - softplus) - label)

    return loss


def cox_loss(duration: Floats, event: Bools) -> Loss:
    """Return a function that gives Cox's negative log partial likelihood and its gradient, with Breslow's ties."""
    _, time_rank = np.unique(duration, return_inverse=True)

    def loss(score: Floats, weight: Floats) -> tuple[float, Floats]:
        score = score - score.max()
        hazard, events = weight * np.exp(score), weight * event
        at_risk = np.maximum(np.cumsum(np.bincount(time_rank, hazard)[::-1])[::-1], 1e-200)
        baseline = np.cumsum(np.bincount(time_rank, events) / at_risk)
        return float(events @ (np.log(at_risk)[time_rank] - score)), hazard * baseline[time_rank] - events

    return loss


def solve(inputs: Floats, loss: Loss, weight: Floats, penalty: float, start: Floats | None = None) -> Floats:
    """Minimise the loss plus an L1 penalty. Return the coefficients, with the unpenalised intercept last."""
    from scipy.optimize import minimize

    count = inputs.shape[1] + 1
    share, penalties = weight / weight.sum(), np.tile(np.append(np.full(count - 1, penalty), 0), 2)

    # Split into a positive and a negative part, a coefficient's penalty is smooth, and the bounds give exact zeros.
    def objective(parts: Floats) -> tuple[float, Floats]:
        value, slope = loss(linear(inputs, parts[:count] - parts[count:]), share)
        gradient = np.append(slope @ inputs, slope.sum())
        return value + penalties @ parts, np.concatenate([gradient, -gradient]) + penalties

    parts = np.zeros(2 * count) if start is None else np.maximum(np.concatenate([start, -start]), 0)
    parts = minimize(objective, parts, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(parts), tol=1e-7).x
    return parts[:count] - parts[count:]


def linear(inputs: Floats, coefficients: Floats) -> Floats:
    """Return the linear predictor. The intercept is the last coefficient."""
    return inputs @ coefficients[:-1] + coefficients[-1]


def best_penalty(inputs: Floats, loss: Loss, patient: Ints, seed: int) -> float:
    """Choose the L1 penalty by ten-fold cross-validation over patients."""
    patients, index = np.unique(patient, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(patients))[index] % FOLDS
    losses = np.zeros(len(PENALTIES))
    for number in np.unique(fold):
        held_out, coefficients = (fold == number).astype(float), None
        for step, penalty in enumerate(PENALTIES):
            coefficients = solve(inputs, loss, 1 - held_out, penalty, coefficients)
            losses[step] += loss(linear(inputs, coefficients), held_out)[0]
    return float(PENALTIES[losses.argmin()])
