"""A metric fitted to rows: its arguments, what it has learnt, and its description to the kernels."""

from functools import lru_cache
from math import inf
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._input import Floats, Ids, Rows
from nearkin._input.numbers import quieted
from nearkin._runtime import simd
from nearkin._search.metrics.arguments import LARGEST_FACTOR, MetricArguments, near_one, per_column
from nearkin._search.metrics.space import LARGEST_SAFE_WEIGHT, LEAST_NORMAL, MOST_SLOTS, Space, weighted_sum
from nearkin._search.metrics.table import FORMULAS

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric

QUANTISED_NORMS = ("L1", "L2", "LINF", "PRODUCT")  # those that the 8-bit screen has a bound for
# Under these nothing is learnt, and no row is refused whose squares fit.
PLAIN_METRICS = ("euclidean", "minkowski", "sqeuclidean", "inner_product", "cosine", "manhattan", "chebyshev")
MOST_QUANTISED_COLUMNS = 1 << 19  # past this, even the coarsest codes could overflow a score
_WEIGHING_PARAMETERS = ("w", "V", "ranges")
# Sections "The one distance" and "Range" of docs/exactness.md explain these.
_LEAST_SAFE_WEIGHT = 1e-6  # keeps the least squared difference that `Rows.squares_fit` allows above 1e-280
_LEAST_TRUSTED = 1e-290  # as a divisor or a weighted value: near the end of the range, digits are lost
_LARGEST_SCALE_DIGITS = 250  # of a weight ** (1 / p), before or after the point


def fitted(metric: MetricArguments, X: Rows) -> "Metric":
    """The metric with all that it needs to search X, which it has checked. Nothing is learnt twice."""
    if isinstance(metric, Metric) and (metric.compiled is not None or X.sparse):
        return metric
    return Metric(metric, X)


def is_plain_metric(name: object, p: object, params: object) -> bool:
    return type(name) is str and name in PLAIN_METRICS and type(p) is int and p == 2 and not params


def plain_metric(name: str, p: float, columns: int, boxsize: tuple[float, ...] | None = None) -> "Metric":
    """A metric that learns nothing. It takes longer to make than a small search, so recent ones are kept."""
    return _plain_metric(name, p, columns, boxsize, simd.kernels)


@lru_cache(maxsize=32)
def _plain_metric(
    name: str, p: float, columns: int, boxsize: tuple[float, ...] | None, kernels: ModuleType
) -> "Metric":
    return Metric(MetricArguments(name, p, {"boxsize": boxsize}, columns), Rows(np.empty((0, columns))))


class Metric(MetricArguments):
    """A metric with all its `params`. `compiled` is None where no dense kernel computes the distance."""

    def __init__(self, arguments: MetricArguments, X: Rows) -> None:
        vars(self).update(vars(arguments))  # they have been checked
        if self.traits.learn is not None and not X.sparse:
            self.params = dict(self.traits.learn(X, self.params, self.categorical))
            if self.params.keys() - arguments.params.keys() - {"VI", "root"} and not self.categorical.all():
                self.guessed = _are_one_row(X)
        # Sparse rows need only the weights' range, and without weights they may have billions of columns.
        unweighted_sparse = X.sparse and self.feature_weights is None and "w" not in self.params
        self._space = space = None if unweighted_sparse else self._describe(X)
        scale = self._largest_scale()
        self._gain = max(1.0, scale) if space is None else space.gain
        self.compiled: CompiledMetric | None = None
        if space is not None and not X.sparse:
            self.compiled = simd.kernels.CompiledMetric(space)
        self._check_scale(X, scale)
        self.screens_directly = self.compiled is not None and simd.kernels.screens_directly(self.compiled)
        self.takes_any_query = self.compiled is not None and not (
            self.params or self.mixed or self.p < 1 or self._gain > 1 or self.traits.formula == "HAVERSINE"
        )

    def _largest_scale(self) -> float:
        """The most that a weight multiplies a difference by."""
        if (space := self._space) is not None:
            return float(space.scales.max()) if space.weighted and self.p else 1.0
        weighs_values = self.traits.formula is None and self._has("w")
        return float(self.column_shares().max()) if weighs_values else 1.0

    def _check_scale(self, X: Rows, scale: float) -> None:
        """Refuse what would overflow or underflow, now that the weights are known."""
        self._check_range(X, "X")
        space = self._space
        least = 1 / LARGEST_FACTOR if self.traits.multiplies else _LEAST_TRUSTED if scale < 1 else 0
        if X.extent and X.extent * scale < least:
            raise ValueError(
                f"No value of X is farther than {X.extent:.0e} from 0, so {self.name} distances "
                "underflow. Multiply the rows or the weights by a large number."
            )
        moments = None if space is None else space.moments
        if moments and np.max([np.abs(moments.means), np.sqrt(moments.variances)]) > self.largest(X):
            raise ValueError("With these means and variances, distances overflow. Rescale the columns.")

    def check_learnt(self) -> None:
        """Refuse to carry over to more rows a scale that the first ones could not show."""
        if self.guessed:
            raise ValueError(
                f"The {self.name} metric learns the scale of each column from the first rows, and one row "
                "has no spread. Start with a sample of the rows, or give the scale in metric_params."
            )

    def largest(self, rows: Rows) -> float:
        return super().largest(rows) / self._gain

    def weigh(self) -> tuple[Floats, Floats]:
        """What each column's term is multiplied by, and what the column counts for in a mean."""
        weights = shares = self.column_shares()
        for key in {"V", "ranges"} & self.params.keys():
            given = per_column(self.params[key], self.columns, key, zero=False)
            divisors = np.where(self.categorical, 1, given)
            if (divisors < _LEAST_TRUSTED * shares).any():
                raise ValueError(
                    f"{key} is too small to divide by, at {divisors.min()}. Rescale that column."
                )
            weights = shares / divisors
            if (weights[shares > 0] < LEAST_NORMAL).any():
                raise ValueError(
                    f"{key} is too large to divide by, at {divisors.max()}. Rescale that column."
                )
        # A norm takes only the ratio of all shares to those of the columns present.
        return weights, near_one(shares) if self.traits.skips_missing else shares

    def _describe(self, X: Rows) -> Space | None:
        if self.traits.formula is None:
            return None
        weights, shares = self.weigh()
        if 0 < self.p < 1 and np.abs(np.log10(weights[weights > 0])).max() > _LARGEST_SCALE_DIGITS * self.p:
            raise ValueError(
                f"With p = {self.p}, weights this far from 1 overflow. Rescale the columns instead."
            )
        sizes = self.params.get("boxsize")
        periods = np.where(sizes > 0, sizes, inf) if sizes is not None and sizes.any() else None
        formula = FORMULAS[self.traits.formula]
        given = self.feature_weights is not None or not self.params.keys().isdisjoint(_WEIGHING_PARAMETERS)
        plain = weighted_sum(
            formula.operations,
            self.p,
            weights,
            shares,
            self.categorical,
            self.mixed or (given and bool((weights != 1).any() or (shares != 1).any())),
            self._slots(X),
            self.traits.skips_missing,
            periods,
        )
        return plain if formula.adapt is None else formula.adapt(plain, self.params)

    def _slots(self, X: Rows) -> Ids:
        """A number has one embedded coordinate, and a category one for each code if those are few."""
        slots = np.ones(self.columns, np.int64)
        if self.mixed:
            codes = quieted(np.asarray(X.values)[:, self.categorical]).astype(np.float64, copy=False)
            slots[self.categorical] = np.clip(np.fmax.reduce(codes, initial=0) + 1, 2, MOST_SLOTS)
        return slots

    def quantises(self, X: Rows) -> bool:
        """Whether the 8-bit screen can search these rows."""
        space = self._space
        return (
            space is not None
            and space.norm in QUANTISED_NORMS
            and space.periods is None
            and self.columns <= MOST_QUANTISED_COLUMNS
            and not (X.missing and space.skips_missing)
        )

    @property
    def has_means(self) -> bool:
        """Whether the mean of some rows can stand for them, with these arguments."""
        return self.traits.has_means and not self.mixed and "boxsize" not in self.params

    @property
    def squares_fit(self) -> bool:
        """Whether the weights keep a sum in range, given rows whose own squares are."""
        if self._space is None or not self._space.weighted:
            return True
        weights = self._space.weights
        return bool(weights.max() < LARGEST_SAFE_WEIGHT and weights[weights > 0].min() > _LEAST_SAFE_WEIGHT)

    def shares(self, Q: Any, X: Any) -> Floats:
        """Each column's share of the distance between paired rows: they sum to 1, or are all 0.

        NaN for a metric that is not a sum over columns.
        """
        if not self.traits.takes_weights:
            return np.full(np.broadcast_shapes(np.shape(Q), np.shape(X)), np.nan)
        if not self.flag("packed"):
            return self._shares(Q, X)
        by_bit = self._shares(*(np.unpackbits(np.asarray(rows, np.uint8), axis=-1) for rows in (Q, X)))
        return by_bit.reshape(*by_bit.shape[:-1], self.n_features, -1).sum(axis=-1)

    def _shares(self, Q: Any, X: Any) -> Floats:
        weights, _ = self.weigh()
        sizes = self._sizes(np.asarray(Q, np.float64), np.asarray(X, np.float64), weights)
        sizes *= weights ** (1 / self.p) if 0 < self.p < inf else weights
        terms = _ratio(sizes, sizes.max(-1, keepdims=True)) ** (self.p or 1)
        return _ratio(terms, terms.sum(-1, keepdims=True))

    def _sizes(self, Q: Floats, X: Floats, weights: Floats) -> Floats:
        """How far apart paired rows are in each column, before its weight."""
        if self.traits.formula == "CORRELATION":
            Q, X = (rows - np.average(rows, -1, weights, keepdims=True) for rows in (Q, X))
        if self.traits.angular:
            Q, X = (
                _ratio(rows, np.linalg.norm(rows * weights**0.5, axis=-1, keepdims=True)) for rows in (Q, X)
            )
        sizes = np.abs(Q - X)
        missing = np.isnan(sizes)
        sizes = np.where(self.categorical | (self.p == 0), sizes > 0, np.nan_to_num(sizes))
        space = self._space
        if space is not None and space.periods is not None:
            sizes = np.minimum(sizes, space.periods - sizes)
        if space is not None and space.moments is not None:
            sizes = np.where(missing, np.sqrt(space.moments.terms_against(np.fmax(Q, X))), sizes)
        return sizes


def _are_one_row(X: Rows) -> bool:
    values = np.asarray(X.values)
    return len(values) == 1 or bool((values[-1] == values[0]).all() and (values == values[0]).all())


def _ratio(values: Floats, divisors: Floats) -> Floats:
    return values / np.where(divisors > 0, divisors, 1)
