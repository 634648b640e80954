"""The learnt space: a map from a table's rows to points, between which plain distance predicts well.

Its coordinates are each column's warp or flags, the strongest columns' parts in the trend, and the trend
itself. All are linear in the basis, so once their weights are learnt one matrix holds the whole map.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nearkin._holdout.splits import Matrix
from nearkin._learning.basis import Basis, Kind, fit_basis
from nearkin._learning.batches import in_batches
from nearkin._learning.derived import Derived, fit_derived
from nearkin._learning.descent import NEIGHBORS, Schedule, learn_weights, weighted_index
from nearkin._learning.forecast import Forecaster, fit_forecaster
from nearkin._learning.reduction import Reduction, dense, fit_reduction, is_wide
from nearkin._learning.targets import of_first
from nearkin._learning.trend import Trend, fit_trend

# The values in this file are measured by `make bench ARGS=accuracy`.
# The variance of a coordinate before its weight is learnt, beside about 1 for a warp.
PART_VARIANCE = 0.5
TREND_VARIANCE_PER_COLUMN = 0.1
# A warp's variance starts at this times its deviation, so one that seldom leaves 0 counts for less.
WARP_VARIANCE = 4.0
FLAG_WEIGHT = 1.5
# This share of a column's starting weight goes by the variance of its part in the trend, to this power.
STRENGTH_SHARE = 0.75
STRENGTH_POWER = 0.7
# With several targets, a column's part in the trend and the trend itself have this many coordinates at most.
PART_RANK = 2
TREND_RANK = 12
MOST_PARTS = 16
# The least coordinates are dropped while their variances add up to less than this share of the squared
# distance to a neighbour, as measured on this many rows.
DROPPED_SHARE = 0.04
MEASURED_ROWS = 32
# Rows are mapped this many values at a time.
VALUES_PER_CHUNK = 1 << 20


class Placed(NamedTuple):
    """Rows as points in a learnt space, and what its trend forecasts for each."""

    points: np.ndarray
    forecasts: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Placed]") -> Self:
        return cls(*map(np.vstack, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class LearntSpace:
    """A row is reduced if wide, gains derived columns, is expanded in the basis and multiplied by `axes`."""

    reduction: Reduction | None
    basis: Basis
    axes: np.ndarray
    forecaster: Forecaster
    derived: Derived | None = None

    def place(self, matrix: Matrix) -> Placed:
        size = max(1, VALUES_PER_CHUNK // max(len(self.axes), matrix.size // matrix.shape[0], 1))
        return in_batches(self._place, matrix, size, Placed.joined)

    def _place(self, matrix: Matrix) -> Placed:
        functions = self.functions(matrix)
        return Placed(functions.dot(self.axes).astype(np.float32), self.forecaster.forecast(functions))

    def functions(self, matrix: Matrix) -> np.ndarray:
        matrix = dense(matrix) if self.reduction is None else self.reduction.apply(matrix)
        return self.basis.expand(matrix if self.derived is None else self.derived.apply(matrix))

    def shares(self, differences: np.ndarray) -> np.ndarray:
        """For differences of rows' functions, each of the basis's columns' share of the squared distance.

        A column that works against the others in the trend gets none. Shares sum to 1, unless all are 0.
        """
        by_function = differences @ self.axes @ self.axes.T * differences
        members = self.basis.owners[:, None] == np.arange(len(self.basis.layouts))
        parts = np.maximum(by_function @ members, 0)
        totals = parts.sum(axis=1, keepdims=True)
        return parts / np.where(totals > 0, totals, 1)

    def credit(self, shares: np.ndarray, n_columns: int) -> np.ndarray:
        """`shares` as shares of the table's columns."""
        shares = shares if self.derived is None else self.derived.credit(shares)
        return shares if self.reduction is None else self.reduction.credit(shares, n_columns)


class Projections(NamedTuple):
    """Coordinates from the trend: each sums the fit of its `members`, along a direction."""

    members: np.ndarray  # of shape (functions, coordinates)
    directions: np.ndarray  # of shape (targets, coordinates)
    start: np.ndarray  # weights


def fit_space(
    matrix: Matrix,
    categorical: np.ndarray,
    dates: np.ndarray,
    targets: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray | None,
    n_sampled: int,
    schedule: Schedule,
    n_jobs: int | None,
) -> tuple[LearntSpace, Placed]:
    """The space for rows in random order, and their places in it. The arguments are as in `learn_weights`.

    Rows after the first `n_sampled` teach only the derived columns.
    """
    reduction, prominence = None, np.ones(matrix.shape[1])
    if is_wide(matrix):
        reduction, matrix = fit_reduction(matrix, categorical, dates, targets, masses)
        prominence = reduction.prominence
        mixtures = 0, reduction.loadings.shape[1]
        categorical, dates = (np.pad(mask[reduction.kept], mixtures) for mask in (categorical, dates))
    derived, matrix = fit_derived(dense(matrix), categorical, dates, targets, masses, groups, n_sampled)
    if derived is not None:
        prominence = np.append(prominence, prominence[derived.sources])
        categorical = np.pad(categorical, (0, len(derived.sources)))
    targets, masses = of_first(n_sampled, targets, masses)
    groups = None if groups is None else groups[:n_sampled]
    space, placed = _fit_axes(
        matrix[:n_sampled], categorical, prominence, targets, masses, groups, schedule, n_jobs
    )
    if n_sampled < len(matrix):
        placed = Placed.joined([placed, space.place(matrix[n_sampled:])])
    return replace(space, reduction=reduction, derived=derived), placed


def _fit_axes(
    matrix: np.ndarray,
    categorical: np.ndarray,
    prominence: np.ndarray,
    targets: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray | None,
    schedule: Schedule,
    n_jobs: int | None,
) -> tuple[LearntSpace, Placed]:
    """For rows that need no reducing, and have their derived columns."""
    basis, functions = fit_basis(matrix, categorical)
    if not len(basis.kinds):  # no column varies
        zeros = np.zeros((len(functions), 1), np.float32)
        blank = Forecaster(np.zeros((0, 1)), np.zeros(1), False)
        return LearntSpace(None, basis, np.zeros((0, 1)), blank), Placed(zeros, zeros)
    trend = fit_trend(basis, functions, targets, masses)

    plain = np.flatnonzero(np.isin(basis.kinds, (Kind.WARP, Kind.FLAG)))
    deviations = np.sqrt(np.maximum(trend.covariance.diagonal()[plain], 1 / len(functions)))
    start = np.where(basis.kinds[plain] == Kind.WARP, WARP_VARIANCE / deviations, FLAG_WEIGHT)
    parts = _parts(basis, trend)
    strengths = np.maximum(parts.trace(axis1=1, axis2=2), np.finfo(float).eps) ** STRENGTH_POWER
    prominence = prominence * (1 - STRENGTH_SHARE + STRENGTH_SHARE * strengths / strengths.mean())
    members, directions, projection_start = _projections(basis, trend, parts, prominence)
    projecting = trend.coefficients @ directions * members
    start = np.concatenate([start * prominence[basis.owners[plain]], projection_start])
    points = np.hstack([functions[:, plain], functions @ projecting])

    # A row's own target has moved its trend. As a query it stands where the other rows would put it.
    asked = slice(schedule.rounds * schedule.queries)
    leverages, residuals = trend.left_out(functions[asked], targets[asked], masses[asked], members)
    stand_ins = points[asked].copy()
    stand_ins[:, len(plain) :] -= leverages * (residuals @ directions)
    weights = learn_weights(
        points, targets, masses, start, schedule, stand_ins=stand_ins, groups=groups, n_jobs=n_jobs
    )

    variances = weights * points.var(axis=0)
    index = weighted_index(points, weights, None, 2, n_jobs)
    near = np.median(index.search(points[:MEASURED_ROWS], min(NEIGHBORS, len(points))).distances[:, -1]) ** 2
    ascending = variances.argsort(kind="stable")
    n_dropped = variances[ascending[:-1]].cumsum().searchsorted(DROPPED_SHARE * near)
    kept = np.sort(ascending[n_dropped:])
    scales = np.sqrt(weights[kept] / (variances.sum() or 1))
    axes = np.hstack([np.arange(len(basis.kinds))[:, None] == plain, projecting])[:, kept] * scales
    forecaster = fit_forecaster(trend, functions, targets, masses)
    placed = Placed(
        np.ascontiguousarray(points[:, kept] * scales, np.float32), forecaster.forecast(functions)
    )
    return LearntSpace(None, basis, axes, forecaster), placed


def _parts(basis: Basis, trend: Trend) -> np.ndarray:
    """For each column, the covariance between the targets of its part in the trend."""
    owners, coefficients = basis.owners, trend.coefficients
    within = (trend.covariance * (owners[:, None] == owners)) @ coefficients
    columns, firsts = np.unique(owners, return_index=True)
    parts = np.zeros((len(basis.layouts), coefficients.shape[1], coefficients.shape[1]))
    parts[columns] = np.add.reduceat(coefficients[:, :, None] * within[:, None], firsts)
    return parts


def _projections(basis: Basis, trend: Trend, parts: np.ndarray, prominence: np.ndarray) -> Projections:
    owners, coefficients = basis.owners, trend.coefficients
    # One or two functions leave a part no shape of its own.
    columns = np.flatnonzero(np.bincount(owners) > 2)
    variances, directions = np.linalg.eigh(
        [*parts[columns], coefficients.T @ trend.covariance @ coefficients]
    )
    variances = np.maximum(variances, np.finfo(float).eps)

    leading = variances[:-1, -PART_RANK:]
    part, rank = np.unravel_index(np.argsort(-leading, None, "stable")[:MOST_PARTS], leading.shape)
    whole = directions[-1][:, -TREND_RANK:]
    whole_weight = TREND_VARIANCE_PER_COLUMN * prominence.sum() / variances[-1].sum()
    return Projections(
        np.hstack([owners[:, None] == columns[part], np.ones((len(owners), whole.shape[1]))]),
        np.hstack([directions[part, :, rank - leading.shape[1]].T, whole]),
        np.append(
            PART_VARIANCE * prominence[columns[part]] / leading.sum(axis=1)[part],
            [whole_weight] * whole.shape[1],
        ),
    )
