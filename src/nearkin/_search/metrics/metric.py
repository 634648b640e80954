"""A metric with its parameters: checks them, and describes the metric to the kernels."""

from collections.abc import Callable, Mapping, Sequence
from math import floor, frexp, inf
from numbers import Real
from typing import Any

import numpy as np

from nearkin._runtime import simd
from nearkin._search.metrics.table import ALIASES, TABLE, Entry
from nearkin._search.rows import LARGEST, Floats, Rows, cells_of, refuse

_BY_COLUMN = ("NORM", "SQUARE", "MEAN")  # formulas in which each column has a term of its own


def _per_column(values: Any, columns: int, what: str, zero: bool = True) -> Floats:
    values = np.array(values, np.float64)
    if values.shape != (columns,):
        raise ValueError(
            f"{what} needs one value for each of the {columns} columns, got shape {values.shape}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and (values.any() if zero else values.all())):
        kind = "non-negative, and not all 0" if zero else "positive"
        raise ValueError(f"{what} must be finite and {kind}, got {values}.")
    return values


def _cheap_power(p: float) -> tuple[int, int]:
    """A power just under p, as power / 2**roots, which takes only products and square roots."""
    roots = max(3, 4 - frexp(p)[1])
    power = floor(p * 2**roots)
    while roots and power % 2 == 0:
        power, roots = power // 2, roots - 1
    return power, roots


class Metric:
    """A metric with its parameters checked, and those left out learnt from the first rows."""

    def __init__(
        self,
        metric: str | Callable[..., float],
        p: float | None,
        params: Mapping[str, Any] | None,
        columns: int,
        feature_weights: Any = None,
        categorical: Any = None,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.params = {key: value for key, value in (params or {}).items() if value is not None}
        if metric == "pyfunc" and "func" in self.params:
            metric = self.params.pop("func")
        self.name = ALIASES.get(metric, metric) if isinstance(metric, str) else metric
        if isinstance(self.name, str) and self.name in TABLE:
            self.entry = TABLE[self.name]
            if unknown := self.params.keys() - {*self.entry.parameters, "p"}:
                raise ValueError(
                    f"The {metric} metric takes {self.entry.parameters} in metric_params, not {unknown}."
                )
        elif callable(metric):
            self.entry = Entry()
        else:
            raise ValueError(
                f"Unknown metric {metric!r}. Pass a function, or one of: {', '.join(sorted(TABLE))}."
            )

        if not callable(metric):
            p = self.params.pop("p", p)
        p = self.entry.p if self.entry.p is not None else p
        if self.entry.p is None and not (isinstance(p, Real) and p >= 1e-3):
            raise ValueError(
                f"p must be greater than 0 (at least 0.001) for the minkowski metric, got {p!r}."
            )
        self.p = float(p)  # type: ignore[arg-type]
        if self.name == "haversine" and columns != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions (latitude and longitude, in radians), "
                f"got {columns}."
            )
        self.columns, self.names = columns, names
        self.feature_weights = None
        if feature_weights is not None:
            if self.entry.formula not in (*_BY_COLUMN, "COSINE", "CORRELATION"):
                raise ValueError(f"feature_weights have no meaning for the {metric} metric.")
            self.feature_weights = _per_column(feature_weights, columns, "feature_weights")
        self.categorical = np.zeros(columns, bool)
        if categorical is not None and len(categorical):
            if self.entry.formula not in _BY_COLUMN:
                raise ValueError(
                    f"The {metric} metric cannot compare categories. Use 'euclidean', 'manhattan' or 'gower'."
                )
            try:
                self.categorical[np.asarray(categorical)] = True
            except IndexError as error:
                raise ValueError(
                    f"categorical must hold positions among {columns} columns: {error}"
                ) from error
        self.mixed = bool(self.categorical.any())
        self.largest = LARGEST
        self.compiled: Any = None

    def check(self, rows: Rows, what: str) -> Rows:
        """Return the rows, or raise an error that points at a value the metric cannot take."""
        values, cells = rows.values, cells_of(rows.values)
        if rows.missing and not self.entry.missing and not callable(self.name):
            advice = "Drop those rows, fill them with KNNImputer, or use metric='nan_euclidean' or 'gower'."
            raise refuse(values, np.isnan(cells), what, self.names, advice)
        if rows.extent > self.largest:
            advice = f"Values must be finite and within {self.largest:.0e} of 0."
            raise refuse(values, np.abs(cells) > np.float64(self.largest), what, self.names, advice)
        if self.mixed:
            coded = self.categorical[values.indices] if rows.sparse else np.s_[:, self.categorical]
            codes = cells[coded]
            if (bad := (np.abs(codes - np.rint(codes)) > 0) | (np.abs(codes) > 2**53)).any():
                where = np.zeros(cells.shape, bool)
                where[coded] = bad
                raise refuse(values, where, what, self.names, "A categorical column must hold integer codes.")
        if self.name == "precomputed" and cells.min(initial=0) < 0:
            advice = "Negative values in data passed to precomputed distance matrix."
            raise refuse(values, cells < 0, what, None, advice)
        return rows

    def learn(self, X: Rows) -> None:
        """Fix the parameters, and describe the metric to the kernels as `measure`."""
        if self.compiled is not None or self.entry.formula is None:
            return
        if self.entry.learn is not None:
            self.params = self.entry.learn(X, self.params)
        self.compiled = self._describe(X)
        if X.extent > self.largest:
            self.check(X, "X")

    def weigh(self) -> tuple[Floats, Floats]:
        """What each column's term is multiplied by, and what the column counts for in a mean."""
        d, params = self.columns, self.params
        shares = np.ones(d) if self.feature_weights is None else self.feature_weights
        if "w" in params:
            w = params["w"] = _per_column(params["w"], d, "w")
            shares = shares * (w > 0 if self.p == inf else w)  # the limit of w ** (1 / p), as in SciPy
            shares = _per_column(shares, d, "w times feature_weights")
        weights = shares
        for key in {"V", "ranges"} & params.keys():
            params[key] = _per_column(params[key], d, key, zero=False)
            divisors = np.where(self.categorical, 1, params[key])
            if (divisors < 1e-290 * shares).any():
                raise ValueError(
                    f"{key} is too small to divide by, at {divisors.min()}. Rescale that column."
                )
            weights = shares / divisors
        return weights, shares

    def _root(self) -> Floats | None:
        """A matrix L with L @ L.T = VI, if there is one."""
        VI = self.params["VI"] = np.array(self.params["VI"], np.float64)
        if VI.shape == (self.columns, self.columns) and np.isfinite(VI).all():
            spread = np.sqrt(np.where(VI.diagonal() > 0, VI.diagonal(), 1))
            values, vectors = np.linalg.eigh((VI + VI.T) / 2 / spread / spread[:, None])
            if values[0] >= -1e-9 * values[-1]:
                return spread[:, None] * vectors * np.sqrt(np.maximum(values, 0))
            return None
        raise ValueError(f"VI must be a finite matrix of shape ({self.columns}, {self.columns}).")

    def _describe(self, X: Rows) -> Any:
        kernels, d, p, formula = simd.kernels, self.columns, self.p, self.entry.formula
        weights, shares = self.weigh()
        norm = {0: "L0", 1: "L1", 2: "L2", inf: "LINF"}.get(p, "LP")
        weighted = self.mixed or bool((weights != 1).any() or (shares != 1).any())
        if weighted and 0 < p < 1 and np.abs(np.log10(weights[weights > 0])).max() > 250 * p:
            raise ValueError(f"With p = {p}, weights this far from 1 overflow. Rescale the columns instead.")
        scales = weights ** (1 / p) if weighted and 0 < p < inf else weights
        root = self._root() if formula == "MAHALANOBIS" else np.ones(0)
        if root is None:  # an indefinite VI has no Euclidean form, so SciPy computes it
            return None
        gain = np.abs(root).sum() if root.size else 1.0
        self.largest = LARGEST / max(1, gain, scales.max() if weighted else 1)

        # Room for rounding, and then the factor from a distance to the norm that the screens bound.
        stretch = 1 + (d + 2048) * 2.0**-50 / min(1, p or 1)
        bound, (power, roots) = norm, (0, 0)
        if norm == "LP" and p > 64:
            bound = "LINF"
        elif norm == "LP":
            power, roots = _cheap_power(p)
            stretch *= d ** min(2**roots / power - 1 / p, 15)  # Hölder's inequality
            stretch = stretch if 2**roots / power - 1 / p < 15 else LARGEST
        elif formula == "MEAN":
            stretch *= shares.sum()
        elif formula in ("COSINE", "CORRELATION"):
            stretch *= 2**0.5
        slots = np.ones(d, np.int64)
        if self.mixed:
            slots[self.categorical] = np.clip(
                np.fmax.reduce(X.values[:, self.categorical], initial=0) + 1, 2, 8
            )
        self.coded = norm in ("L1", "L2", "LINF") and d <= 1 << 19
        # Weights far from 1 could make a leaf's sums overflow or underflow.
        self.squares_fit = not weighted or bool(weights.max() < 1e20 and weights[weights > 0].min() > 1e-6)
        return kernels.CompiledMetric(
            kernels.Formula[str(formula)],
            kernels.Norm["L1" if formula == "CORRELATION" else norm],  # it sums a row to find its mean
            p,
            d,
            missing=self.entry.missing,
            weighted=weighted or norm in ("L0", "LP"),
            weights=weights,
            scales=scales,
            caps=np.where(self.categorical, 1, inf),
            shares=shares,
            slots=slots,
            root=root,
            bound_norm=kernels.Norm[bound],
            power=power,
            roots=roots,
            stretch=stretch,
            gain=gain * (d + 8) * 2.0**-50,
        )

    def shares(self, Q: Any, X: Any) -> Floats:
        """Each column's share of the distance between paired rows: they sum to 1, or are all 0.

        NaN for a metric that is not a sum over columns.
        """
        if self.entry.formula not in (*_BY_COLUMN, "COSINE", "CORRELATION"):
            return np.full(np.broadcast_shapes(np.shape(Q), np.shape(X)), np.nan)
        pair = [np.asarray(rows, np.float64) for rows in (Q, X)]
        weights, _ = self.weigh()
        if self.entry.formula == "CORRELATION":
            pair = [rows - np.average(rows, -1, weights, keepdims=True) for rows in pair]
        if self.entry.formula in ("COSINE", "CORRELATION"):
            pair = [
                _ratio(rows, np.linalg.norm(rows * weights**0.5, axis=-1, keepdims=True)) for rows in pair
            ]
        sizes = np.nan_to_num(np.abs(pair[0] - pair[1]))
        sizes = np.where(self.categorical | (self.p == 0), sizes > 0, sizes)
        sizes *= weights ** (1 / self.p) if 0 < self.p < inf else weights
        terms = _ratio(sizes, sizes.max(-1, keepdims=True)) ** (self.p or 1)
        return _ratio(terms, terms.sum(-1, keepdims=True))


def _ratio(values: Floats, divisors: Floats) -> Floats:
    return values / np.where(divisors > 0, divisors, 1)
