"""A normal distribution fitted to incomplete rows, whose first guesses let rows be compared in full."""

from collections.abc import Iterator

import numpy as np

# The values in this file are measured by `make bench ARGS=imputing`.
ITERATIONS = 12
# Correlations lean towards 0 with the force of this many rows for each column.
PRIOR_ROWS = 1 / 8
# Iterations stop after about this many multiplications, so that a wide table gets fewer.
MOST_WORK = 4e9
VALUES_PER_CHUNK = 2**20


def fit_covariance(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of standardised rows, by expectation-maximisation (Dempster et al., 1977)."""
    n_rows, width = rows.shape
    missing = np.isnan(rows)
    prior_rows = PRIOR_ROWS * width
    prior = prior_rows * np.eye(width)
    mean, filled = np.zeros(width), np.nan_to_num(rows)
    covariance = (filled.T @ filled + np.diag(missing.sum(axis=0)) + prior) / (n_rows + prior_rows)
    work = n_rows * width**2 + width**3 + (missing.sum(axis=1) ** 3.0).sum()
    for _ in range(int(min(ITERATIONS, MOST_WORK // work)) if missing.any() else 0):
        precision = np.linalg.inv(covariance)
        filled = np.nan_to_num(rows - mean)
        unexplained = np.zeros(width * width)
        for chosen, columns, blocks, pulls in _systems(filled, missing, precision):
            inverses = np.linalg.inv(blocks)
            filled[chosen, columns] = -(inverses @ pulls)[..., 0]
            places = columns[:, :, None] * width + columns[:, None]
            unexplained += np.bincount(places.ravel(), inverses.ravel(), width * width)
        mean += (shift := filled.mean(axis=0))
        filled -= shift
        covariance = (filled.T @ filled + unexplained.reshape(width, width) + prior) / (n_rows + prior_rows)
    return mean, covariance


def fit_factors(rows: np.ndarray, most_used: int) -> tuple[np.ndarray, np.ndarray]:
    """The start of `fit_covariance`, as `factors.T @ factors + diag(own)`, for `most_used` columns."""
    prior_rows = PRIOR_ROWS * most_used
    total = len(rows) + prior_rows
    return np.nan_to_num(rows) / np.sqrt(total), (np.isnan(rows).sum(axis=0) + prior_rows) / total


def conditional_means(centred: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The rows, with each missing value replaced by its mean given the row's other values."""
    filled = np.nan_to_num(centred)
    for chosen, columns, blocks, pulls in _systems(filled, np.isnan(centred), precision):
        filled[chosen, columns] = -np.linalg.solve(blocks, pulls)[..., 0]
    return filled


def first_variances(missing: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Each row's variance in its first column, which is missing, given the values that it has."""
    variances = np.empty(len(missing))
    for chosen, _, blocks, _ in _systems(np.zeros(missing.shape), missing, precision):
        variances[chosen[:, 0]] = np.linalg.inv(blocks)[:, 0, 0]
    return variances


def _systems(
    rows: np.ndarray, missing: np.ndarray, precision: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """The equations for missing values, which are 0 in `rows`, for rows that lack equally many at a time.

    Yields those rows, their missing columns, the blocks of `precision` for these, and the right-hand sides.
    """
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        size = max(1, VALUES_PER_CHUNK // max(count**2, len(precision)))
        for start in range(0, len(alike), size):
            chosen = alike[start : start + size]
            columns = missing[chosen].nonzero()[1].reshape(-1, count)
            pulls = np.take_along_axis(rows[chosen] @ precision, columns, axis=1)
            yield chosen[:, None], columns, precision[columns[:, :, None], columns[:, None]], pulls[..., None]
