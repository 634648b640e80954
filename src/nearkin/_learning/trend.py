"""The trend: an additive model of the targets, by ridge regression on a basis.

It lends the learnt space its coordinates: the trend as a whole, and each column's part in it, which for a
category places levels with like outcomes near each other.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from nearkin._learning.basis import Basis, Kind

# The values in this file are measured by `make bench ARGS=accuracy`.
START_PENALTY = 8.0
PENALTY_LIMITS = (1e-4, 1e6)
UPDATES = 2
# Each group's penalty leans towards that of all groups of its kind, as if it had a further coefficient from
# them when there are this many rows, and more on fewer rows.
POOLING_ROWS = 2000
ROWS_PER_CHUNK = 256


class Trend(NamedTuple):
    """Arrays have a row for each function. `root.T @ root` is the inverse of the penalised Gram matrix."""

    means: np.ndarray
    covariance: np.ndarray
    coefficients: np.ndarray
    penalties: np.ndarray
    root: np.ndarray

    def refitted(
        self, functions: np.ndarray, targets: np.ndarray, masses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and intercepts for other `targets` of the training rows, under the same penalties."""
        mean = masses @ targets / len(masses)
        slopes = self.root.T @ (self.root @ (functions.T @ ((targets - mean) * masses[:, None])))
        return slopes, mean - self.means @ slopes

    def left_out(
        self, functions: np.ndarray, targets: np.ndarray, masses: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each set of `members`' part in a training row's leverage, and the row's leave-one-out residuals.

        Leaving a row out takes their product from that set's part in its fit.
        """
        inverse = self.root.T @ self.root
        by_set, residuals = np.empty((len(targets), members.shape[1])), np.empty(targets.shape)
        for start in range(0, len(targets), ROWS_PER_CHUNK):
            rows = slice(start, start + ROWS_PER_CHUNK)
            centred = functions[rows] - self.means
            leverages = centred @ inverse
            leverages *= centred
            by_set[rows] = leverages @ members * masses[rows, None]
            unexplained = np.maximum(1 - leverages.sum(axis=1) * masses[rows], np.finfo(np.float32).eps)
            residuals[rows] = (targets[rows] - centred @ self.coefficients) / unexplained[:, None]
        return by_set, residuals


def fit_trend(basis: Basis, functions: np.ndarray, targets: np.ndarray, masses: np.ndarray) -> Trend:
    """`targets` are centred, with variances that sum to 1.

    Each column has one penalty for its straight functions and one for the rest. MacKay's (1992) updates raise
    the evidence for them, which all but removes a column or a bend that does not help.
    """
    n_rows = len(functions)
    means = masses @ functions / n_rows
    weighted = functions if (masses == 1).all() else functions * np.sqrt(masses)[:, None]
    covariance = weighted.T @ weighted / n_rows - np.outer(means, means)
    gram = covariance * n_rows
    products = functions.T @ (targets * masses[:, None])

    straight = basis.kinds <= Kind.VALUE
    # A slope is penalised in units of its function's deviation, a step as it is.
    units = np.where(straight, np.maximum(covariance.diagonal(), 1 / n_rows), 1)
    kinds = np.where(straight, 0, np.where(basis.kinds == Kind.RAMP, 1, 2))
    groups = basis.owners * 3 + kinds
    pooling = POOLING_ROWS / n_rows
    penalties = np.full(len(means), START_PENALTY)
    root, coefficients = _solve(gram, penalties * units, products)
    for _ in range(UPDATES):
        # How far the data, and not the penalty, decide each coefficient.
        decided = np.maximum(1 - penalties * units * np.einsum("ij,ij->j", root, root), 0)
        explained = np.einsum("ij,ij->", coefficients, 2 * products - gram @ coefficients)
        noise = max(n_rows - explained, 0) / max(n_rows - 1 - decided.sum(), 1)
        squares = np.einsum("ij,ij->i", coefficients, coefficients) * units
        pooled = _totals(kinds, squares) / np.maximum(_totals(kinds, decided), np.finfo(float).eps)
        variances = (_totals(groups, squares) + pooling * pooled) / (_totals(groups, decided) + pooling)
        penalties = np.clip(noise / np.maximum(variances, np.finfo(float).eps), *PENALTY_LIMITS)
        root, coefficients = _solve(gram, penalties * units, products)
    return Trend(means, covariance, coefficients, penalties * units, root)


def _totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the total of its group."""
    return np.bincount(groups, values)[groups]


def _solve(gram: np.ndarray, penalties: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    penalised = np.array(gram.T, order="F")
    np.fill_diagonal(penalised, gram.diagonal() + penalties)
    root = dtrtri(dpotrf(penalised, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
    return root, root.T @ (root @ products)
