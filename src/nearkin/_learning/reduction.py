"""Wide tables, dense or sparse, cut down to their most telling columns and a few mixtures of them all."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.extmath import randomized_svd

from nearkin._holdout.splits import Matrix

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
# And a score counts this much.
SCORE_PROMINENCE = 1.0
# A date, or a category with more levels than this, is always kept and never mixed.
MOST_LEVELS = 16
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
    levels: np.ndarray | None = None  # if any are categories: the level that each mixed column flags, or NaN

    def apply(self, matrix: Matrix) -> np.ndarray:
        n_rows = matrix.shape[0]
        size = n_rows if issparse(matrix) else max(1, SAMPLE_VALUES // len(self.mixed))
        parts = (
            _to_mix(matrix[start : start + size], self.mixed, self.levels) for start in range(0, n_rows, size)
        )
        mixtures = [_scaled(part, self.fills, self.ranges) @ self.loadings for part in parts]
        return np.hstack([dense(matrix[:, self.kept]), np.vstack(mixtures)])

    def credit(self, shares: np.ndarray, n_columns: int) -> np.ndarray:
        """Shares of the resulting columns as shares of the table's: a mixture's by its squared loadings."""
        credited = np.zeros((len(shares), n_columns))
        np.add.at(credited.T, self.mixed, self.loadings**2 @ shares[:, len(self.kept) :].T)
        credited[:, self.kept] += shares[:, : len(self.kept)]
        return credited


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def is_wide(matrix: Matrix) -> bool:
    return bool(matrix.shape[1] > _most_kept(matrix) + COMPONENTS)


def fit_reduction(
    matrix: Matrix, categorical: np.ndarray, dates: np.ndarray, targets: np.ndarray, masses: np.ndarray
) -> tuple[Reduction, np.ndarray]:
    """The reduction for rows in random order, and the rows reduced as if each had played no part in it.

    The mixtures are the principal components that stand out from noise, and for each target a score that
    gathers the other columns.
    """
    count = max(2 * COMPONENTS, SAMPLE_VALUES * matrix.shape[0] // max(matrix.size, 1))
    sample = matrix[:count].astype(np.float64)
    lows, highs = _extremes(sample)
    whole = dates | (categorical & (highs >= MOST_LEVELS))
    mixed, levels = np.flatnonzero((highs > lows) & ~whole), None
    if not len(mixed):
        mixed = np.arange(1)
    elif (flagged := categorical[mixed] & (highs[mixed] > 1)).any():  # their codes say nothing as numbers
        sizes = np.where(flagged, highs[mixed] + 1, 1).astype(np.intp)
        levels = np.where(flagged.repeat(sizes), np.concatenate([*map(np.arange, sizes)]), np.nan)
        mixed = mixed.repeat(sizes)
        count = max(2 * COMPONENTS, 2 * SAMPLE_VALUES // len(mixed))
    sample = _to_mix(sample[:count], mixed, levels)
    count = sample.shape[0]
    fills = np.zeros(len(mixed)) if issparse(sample) else _means(sample)
    # In units of the range and not the deviation, a pixel that is nearly always blank stays unimportant.
    ranges = np.where(highs > lows, highs - lows, 1)[mixed]
    if levels is not None:
        ranges[~np.isnan(levels)] = 1
    sample = _scaled(sample, fills, ranges)
    centred = (targets * masses[:, None])[:count]
    centred -= centred.mean(axis=0)

    telling = _telling(sample, centred, _most_kept(matrix))
    kept = np.union1d(mixed[telling], np.flatnonzero(whole))
    rank = min(COMPONENTS, *sample.shape)
    _, spreads, axes = randomized_svd(
        sample.astype(np.float32), rank, n_iter=POWER_ITERATIONS, random_state=0
    )
    variances = spreads.astype(np.float64) ** 2 + np.finfo(float).tiny
    total = max((sample * sample).sum(), variances.sum())
    left_over = 1 - variances.sum() / total
    above_noise = variances - _noise_edge(left_over * total, sample.shape, rank)
    axes = axes[above_noise > 0]
    prominence = [
        np.full(len(kept), np.interp(left_over, (0, 1), KEPT_PROMINENCE)),
        above_noise[above_noise > 0] / variances.mean(),
        np.full(targets.shape[1], SCORE_PROMINENCE),
    ]
    scoring, own_parts = _scoring(sample, centred, telling)
    loadings = np.hstack([axes.T, scoring])
    reduction = Reduction(kept, mixed, fills, ranges, loadings, np.concatenate(prominence), levels)
    reduced = reduction.apply(matrix)
    reduced[:count, -targets.shape[1] :] -= own_parts
    return reduction, reduced


def _to_mix(matrix: Matrix, mixed: np.ndarray, levels: np.ndarray | None) -> Matrix:
    columns = matrix[:, mixed]
    return (
        columns
        if levels is None
        else np.where(np.isnan(levels) | np.isnan(columns), columns, columns == levels)
    )


def _noise_edge(left_over: float, shape: tuple[int, int], rank: int) -> float:
    """The largest sum of squares that a component of pure noise would have (Marchenko and Pastur, 1967).

    The noise is what is `left_over` by `rank` components.
    """
    n_rows, n_columns = shape
    variance = left_over / max((n_rows - rank) * (n_columns - rank), 1)
    return float(variance * (n_rows**0.5 + n_columns**0.5) ** 2)


def _most_kept(matrix: Any) -> int:
    return int(np.clip(matrix.shape[0] // ROWS_PER_COLUMN, *KEPT_LIMITS))


def _telling(matrix: Any, centred: np.ndarray, most: int) -> np.ndarray:
    """The columns that explain most by themselves.

    One that owed its place to chance would look as good as a real one to all that is learnt later.
    """
    # The size of a deviation tells where its sign does not, as in a ring.
    explained = [((each.T @ centred) ** 2).sum(axis=1) / _variation(each) for each in (matrix, abs(matrix))]
    relevance = np.maximum(*explained)
    best = np.argsort(-relevance, kind="stable")[:most]
    # The k-th best of d noise columns explains under 2 + 2 log(d / k), and less with more targets.
    ranks = np.arange(1, len(best) + 1)
    by_chance = 1 + (1 + 2 * np.log(len(relevance) / ranks)) / np.sqrt(centred.shape[1])
    return best[: ranks[relevance[best] > by_chance].max(initial=FEWEST_KEPT)]


def _scoring(matrix: Any, centred: np.ndarray, skipped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each target's slopes on single columns, of length 1, and what a row's own targets add to its scores."""
    variation, means = _variation(matrix), matrix.mean(axis=0)
    inverse = 1 / (variation + np.median(variation))  # which holds back columns that hardly vary
    inverse[skipped] = 0
    slopes = inverse[:, None] * (matrix.T @ centred)
    leverages = (matrix * matrix) @ inverse - 2 * (matrix @ (means * inverse)) + means**2 @ inverse
    lengths = np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), np.inf)
    return slopes / lengths, leverages[:, None] * centred / lengths


def _extremes(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    if issparse(matrix):
        return matrix.nanmin(axis=0).toarray().ravel(), matrix.nanmax(axis=0).toarray().ravel()
    return np.fmin.reduce(matrix), np.fmax.reduce(matrix)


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


def _variation(matrix: Any) -> np.ndarray:
    """Each column's sum of squares about its mean."""
    variation = (matrix * matrix).sum(axis=0) - matrix.sum(axis=0) ** 2 / matrix.shape[0]
    return np.maximum(variation, np.finfo(float).eps)
