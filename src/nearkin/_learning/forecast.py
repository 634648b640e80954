"""The trend's forecast of a row's targets, on their own scale.

It is never the prediction. One smoother tilts the neighbours' weights until their forecasts average to the
query's, which corrects a wide mean for all the small differences between them and the query at once.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from nearkin._learning.trend import Trend

# The values in this file are measured by `make bench ARGS=accuracy`.
# A logistic fit takes this many steps, on this many values and targets at most.
STEPS = 10
MOST_VALUES = 1 << 21
MOST_TARGETS = 12
# For classes its penalties are this share of the trend's.
CLASS_PENALTY = 0.25
# Numbers get one from this skewness on. Each end of their range is first extended by this share.
SKEWED = 0.5
EXTENSION = 0.15


class Forecaster(NamedTuple):
    """Linear in a row's functions: as it is, or as log odds if `logistic`."""

    slopes: np.ndarray
    intercepts: np.ndarray
    logistic: bool

    def forecast(self, functions: np.ndarray) -> np.ndarray:
        linear = functions.dot(self.slopes) + self.intercepts
        return (expit(linear) if self.logistic else linear).astype(np.float32)


def fit_forecaster(
    trend: Trend, functions: np.ndarray, targets: np.ndarray, masses: np.ndarray
) -> Forecaster:
    """The trend itself, or a logistic model like it.

    That suits classes, and skewed numbers such as prices and counts, on which effects tend to multiply.
    """
    low, high = targets.min(axis=0), targets.max(axis=0)
    classes = ((targets == low) | (targets == high)).all()
    skewed = (
        abs((targets**2 * targets).sum(axis=0)) > SKEWED * len(targets) * targets.std(axis=0) ** 3
    ).all()
    if len(low) > MOST_TARGETS or (low == high).any() or not (classes or skewed):
        return Forecaster(trend.coefficients, -trend.means @ trend.coefficients, False)
    if not classes:
        low, high = np.multiply([low, high], 1 + EXTENSION)
    fractions = (targets - low) / (high - low)
    rates = np.average(fractions, axis=0, weights=masses).clip(1 / len(masses), 1 - 1 / len(masses))
    penalties = trend.penalties[:, None] * (CLASS_PENALTY if classes else rates * (1 - rates))
    sample = slice(MOST_VALUES // functions.shape[1])
    centred = np.subtract(functions[sample], trend.means, dtype=np.float32)
    slopes, intercepts = _logistic(
        centred, fractions[sample], masses[sample, None], rates, penalties, trend.root
    )
    return Forecaster(slopes, intercepts - trend.means @ slopes, True)


def _logistic(
    centred: np.ndarray,
    fractions: np.ndarray,
    masses: np.ndarray,
    rates: np.ndarray,
    penalties: np.ndarray,
    root: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and intercepts. In the units of `root` the loss curves about evenly."""
    units, intercept_unit = 1 / np.sqrt(rates * (1 - rates)), 1 / np.sqrt(len(centred))

    def unpacked(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = position.reshape(-1, len(rates)) * units
        return root.T @ position[1:], logit(rates) + intercept_unit * position[0]

    def loss_and_gradient(position: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = unpacked(position)
        log_odds = centred @ slopes.astype(np.float32) + intercepts
        chances = expit(log_odds)
        losses = np.maximum(log_odds, 0) - np.log(np.maximum(chances, 1 - chances)) - fractions * log_odds
        errors = masses * (chances - fractions)
        by_slope = root @ (centred.T @ errors.astype(np.float32) + penalties * slopes)
        gradient = np.vstack([intercept_unit * errors.sum(axis=0), by_slope]) * units
        return (masses * losses).sum() + (penalties * slopes**2).sum() / 2, gradient.ravel()

    start = np.zeros((1 + len(root)) * len(rates))
    found = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options={"maxiter": STEPS})
    return unpacked(found.x)
