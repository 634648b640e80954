"""Where the outcome would be, if it went on in a straight line beyond the range of a column.

Neighbours never leave the range, so their prediction stays at its edge. The truth may well go on.
"""

import numpy as np

from nearkin._holdout.conformal import tamed
from nearkin._runtime.blas import one_blas_thread

# The values in this file are measured by `make bench ARGS=accuracy`.
# One line runs through all the rows, and another through this share at each end.
END_SHARE = 0.25
PENALTY_PER_ROW = 0.01
# An interval takes in this many times what the lines give, since they are unsure themselves,
OVERSHOOT = 1.5
# and on each side this many of the outcome's deviations for each unit of `beyond`, since they may bend.
BEND = 0.25


class Continuation:
    """From a `sample` of training rows in columns of numbers, and their `values` of shape (rows, outputs)."""

    def __init__(self, sample: np.ndarray, values: np.ndarray, deviations: np.ndarray) -> None:
        standard = np.nan_to_num((sample - np.nanmean(sample, axis=0)) / deviations)
        low, high = np.quantile(standard, [END_SHARE, 1 - END_SHARE], axis=0)
        ends = np.minimum(standard - low, 0), np.maximum(standard - high, 0)
        values = tamed(values)
        unit = np.ptp(values, axis=0) + np.finfo(float).tiny  # in which squares stay in range
        values = (values - values[0]) / unit
        values -= values.mean(axis=0)
        with one_blas_thread():  # its other threads would go on spinning through the next search
            middle, at_low, at_high = np.split(_ridge_slopes(np.hstack([standard, *ends]), values) * unit, 3)
            self._overall = _ridge_slopes(standard, values) * unit
        self._below, self._above = middle + at_low, middle + at_high
        self._spread = values.std(axis=0) * unit

    def shifts(self, excess: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        """How far down and up the outcome may go, in shape (2, queries, outputs).

        `excess` is how far each cell is outside the range, in deviations, and `beyond` is that as one
        distance.
        """
        at_ends = np.minimum(excess, 0) @ self._below + np.maximum(excess, 0) @ self._above
        lines = OVERSHOOT * np.array([excess @ self._overall, at_ends])
        bend = BEND * beyond[:, None] * self._spread
        return np.array([lines.min(axis=0, initial=0) - bend, lines.max(axis=0, initial=0) + bend])


def _ridge_slopes(columns: np.ndarray, centred_values: np.ndarray) -> np.ndarray:
    """From the smaller of the two systems that give them. scikit-learn's checks would take longer."""
    centred = columns - columns.mean(axis=0)
    penalty = PENALTY_PER_ROW * len(centred) * np.eye(min(centred.shape))
    if len(centred) < centred.shape[1]:
        return centred.T @ np.linalg.solve(centred @ centred.T + penalty, centred_values)
    return np.linalg.solve(centred.T @ centred + penalty, centred.T @ centred_values)
