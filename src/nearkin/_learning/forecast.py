"""The trend's forecast of a row's targets, on their own scale.

It is never the prediction. One smoother tilts the neighbours' weights until their forecasts average to the
query's, which corrects a wide mean for all the small differences between them and the query at once.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from nearkin._learning.trend import Trend

# The values in this file are measured by `make bench ARGS=accuracy`.
# A logistic fit has this share of the trend's penalties, and takes this many steps on this many values.
LOGISTIC_PENALTY = 0.2
STEPS = 12
MOST_VALUES = 1 << 22


class Forecaster(NamedTuple):
    """Linear in a row's functions: as it is, or as log odds if `logistic`."""

    slopes: np.ndarray
    intercepts: np.ndarray
    logistic: bool

    @classmethod
    def blank(cls, n_functions: int) -> Self:
        return cls(np.zeros((n_functions, 1)), np.zeros(1), False)

    def forecast(self, functions: np.ndarray) -> np.ndarray:
        linear = functions @ self.slopes + self.intercepts
        return (expit(linear) if self.logistic else linear).astype(np.float32)


def fit_forecaster(
    trend: Trend, functions: np.ndarray, targets: np.ndarray, masses: np.ndarray
) -> Forecaster:
    """The trend itself or, if every target has two values as a class's does, a logistic model like it."""
    low, high = targets.min(axis=0), targets.max(axis=0)
    if not ((low < high).all() and ((targets == low) | (targets == high)).all()):
        return Forecaster(trend.coefficients, -trend.means @ trend.coefficients, False)
    rates = np.average(targets == high, axis=0, weights=masses).clip(1 / len(masses), 1 - 1 / len(masses))
    sample = slice(MOST_VALUES // functions.shape[1])
    slopes, intercepts = _logistic(
        trend, functions[sample] - trend.means, targets[sample] == high, masses[sample, None], rates
    )
    return Forecaster(slopes, intercepts - trend.means @ slopes, True)


def _logistic(
    trend: Trend, centred: np.ndarray, happened: np.ndarray, masses: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and intercepts. In the units of `trend.root` the loss curves about alike every way."""
    penalties = LOGISTIC_PENALTY * trend.penalties[:, None]
    units, intercept_unit = 1 / np.sqrt(rates * (1 - rates)), 1 / np.sqrt(len(centred))

    def unpacked(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = steps.reshape(-1, len(rates)) * units
        return trend.root.T @ steps[1:], logit(rates) + intercept_unit * steps[0]

    def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = unpacked(steps)
        log_odds = centred @ slopes + intercepts
        chances = expit(log_odds)
        surprises = np.maximum(log_odds, 0) - np.log(np.maximum(chances, 1 - chances)) - happened * log_odds
        errors = masses * (chances - happened)
        by_slope = trend.root @ (centred.T @ errors + penalties * slopes)
        gradient = np.vstack([intercept_unit * errors.sum(axis=0), by_slope]) * units
        return (masses * surprises).sum() + (penalties * slopes**2).sum() / 2, gradient.ravel()

    start = np.zeros((1 + len(penalties)) * len(rates))
    return unpacked(
        minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options={"maxiter": STEPS}).x
    )
