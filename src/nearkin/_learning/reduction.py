"""Wide tables, dense or sparse, cut down to their most telling columns and their principal components."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.extmath import randomized_svd

# The values in this file are measured by `make bench ARGS=accuracy`.
COMPONENTS = 40
POWER_ITERATIONS = 2
# Up to one column is kept for this many rows, within these limits.
ROWS_PER_COLUMN = 32
KEPT_LIMITS = (40, 128)
# Fewer are kept if the rest do no better than chance, down to this many.
FEWEST_KEPT = 4
# Before weights are learnt, a kept column counts this much beside the mean component: from the first value if
# the components hold all the variance, as in a spectrum, to the second if they hold none.
KEPT_PROMINENCE = (0.05, 2.0)
# A category with more levels than this is always kept, and never mixed: its codes say nothing as numbers.
MOST_LEVELS = 3
# The components and the choice of columns are learnt from about this many values.
SAMPLE_VALUES = 1 << 22


class Reduction(NamedTuple):
    """The `kept` columns, followed by the product of the `mixed` columns with `loadings`."""

    kept: np.ndarray
    mixed: np.ndarray
    fills: np.ndarray  # for the missing values of the mixed columns
    ranges: np.ndarray  # their units
    loadings: np.ndarray
    prominence: np.ndarray  # how much each resulting column counts before its weight is learnt

    def apply(self, matrix: Any) -> np.ndarray:
        mixed = _scaled(matrix[:, self.mixed], self.fills, self.ranges)
        return np.hstack([dense(matrix[:, self.kept]), mixed @ self.loadings])

    def credit(self, shares: np.ndarray, n_columns: int) -> np.ndarray:
        """Shares of the resulting columns as shares of the table's: a component's by its squared loadings."""
        credited = np.zeros((len(shares), n_columns))
        credited[:, self.mixed] = shares[:, len(self.kept) :] @ (self.loadings**2).T
        credited[:, self.kept] += shares[:, : len(self.kept)]
        return credited


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if issparse(matrix) else matrix


def fit_reduction(
    matrix: Any, categorical: np.ndarray, targets: np.ndarray, masses: np.ndarray
) -> Reduction | None:
    """None if the table is narrow enough. The rows are in random order, and `targets` are centred."""
    n_rows, n_columns = matrix.shape
    n_kept = int(np.clip(n_rows // ROWS_PER_COLUMN, *KEPT_LIMITS))
    if n_columns <= n_kept + COMPONENTS:
        return None
    count = max(2 * COMPONENTS, SAMPLE_VALUES * n_rows // max(matrix.size, 1))
    sample = matrix[:count].astype(np.float64)
    lows, highs = (dense(ends(axis=0)).ravel() for ends in _extremes(sample))
    many_levels = categorical & (highs >= MOST_LEVELS)
    mixed = np.flatnonzero((highs > lows) & ~many_levels)
    if not len(mixed):
        mixed = np.arange(1)
    sample = sample[:, mixed]
    fills = np.zeros(len(mixed)) if issparse(sample) else np.nan_to_num(_means(sample))
    # In units of the range and not the deviation, a pixel that is nearly always blank stays unimportant.
    ranges = np.where(highs > lows, highs - lows, 1)[mixed]
    sample = _scaled(sample, fills, ranges)

    weighted = (targets * masses[:, None])[:count]
    weighted -= weighted.mean(axis=0)
    # The size of a deviation tells where its sign does not, as in a ring.
    relevance = np.maximum(_explained(sample, weighted), _explained(abs(sample), weighted))
    # A column that owes its place to chance would look as good as a real one to all that is learnt later.
    # The best of many noise columns explains about twice the log of their number, and less with more targets.
    by_chance = 1 + (2 * np.log(len(mixed)) - 1) / np.sqrt(targets.shape[1])
    n_kept = int(np.clip(np.count_nonzero(relevance > by_chance), FEWEST_KEPT, n_kept))
    kept = np.union1d(mixed[np.argsort(-relevance, kind="stable")[:n_kept]], np.flatnonzero(many_levels))
    rank = min(COMPONENTS, *sample.shape)
    _, spreads, axes = randomized_svd(
        sample.astype(np.float32), rank, n_iter=POWER_ITERATIONS, random_state=0
    )
    variances = spreads.astype(np.float64) ** 2 + np.finfo(float).tiny
    left_over = 1 - variances.sum() / max((sample * sample).sum(), variances.sum())
    kept_prominence = np.interp(left_over, (0, 1), KEPT_PROMINENCE)
    prominence = np.concatenate([np.full(len(kept), kept_prominence), variances / variances.mean()])
    return Reduction(kept, mixed, fills, ranges, np.ascontiguousarray(axes.T, np.float64), prominence)


def _extremes(matrix: Any) -> tuple[Any, Any]:
    if issparse(matrix):
        return matrix.nanmin, matrix.nanmax
    return (lambda axis: np.fmin.reduce(matrix, axis)), (lambda axis: np.fmax.reduce(matrix, axis))


def _means(matrix: np.ndarray) -> np.ndarray:
    return np.nansum(matrix, axis=0) / np.maximum((matrix == matrix).sum(axis=0), 1)


def _scaled(matrix: Any, fills: np.ndarray, ranges: np.ndarray) -> Any:
    """Less `fills`, which are 0 for sparse rows, and within one range of them. A missing value is 0."""
    if issparse(matrix) and not fills.any():
        values = np.nan_to_num(matrix.data / ranges[matrix.indices]).clip(-1, 1)
        return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    scaled = dense(matrix) - fills
    scaled /= ranges
    scaled[np.isnan(scaled)] = 0
    return scaled.clip(-1, 1, out=scaled)


def _explained(matrix: Any, centred: np.ndarray) -> np.ndarray:
    """The sum of squares of `centred` that each column explains by itself."""
    variation = (matrix * matrix).sum(axis=0) - matrix.sum(axis=0) ** 2 / len(centred)
    return ((matrix.T @ centred) ** 2).sum(axis=1) / np.maximum(variation, np.finfo(float).eps)
