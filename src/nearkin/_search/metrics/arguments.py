"""A metric's arguments, checked, and the check of rows against them. Nothing here is learnt from rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import frexp, inf, log10
from numbers import Real
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from nearkin._input import LARGEST, Bits, Floats, Mask, Rows, as_array, cells_of, refuse, with_missing
from nearkin._input.types import ArrayInput
from nearkin._runtime import simd
from nearkin._search.metrics import invalid
from nearkin._search.metrics.space import LEAST_NORMAL, Params
from nearkin._search.metrics.table import ALIASES, FUNCTION, TABLE, Traits, names_with

# "Range" in docs/exactness.md: products of values from the inverse of this up to it can be summed safely.
LARGEST_FACTOR = 1e140
LEAST_P = 1e-3
_LARGEST_SHARE = 1e100  # a mean divides by the shares, so they must be far from both ends of the range
FLOAT_TYPES = (np.dtype(np.float32), np.dtype(np.float64))  # in this machine's byte order
_FLAGS = ("packed", "squared", "wrap")


class PairwiseMetric(Protocol):
    """An object that measures whole blocks of rows, such as scikit-learn's `DistanceMetric`."""

    def pairwise(self, Q: Any, X: Any, /) -> Any: ...


def per_column(values: ArrayInput, columns: int, what: str, zero: bool = True) -> Floats:
    """One finite number for each column, none negative, and with `zero` some but not all of them 0."""
    values = as_array(values, np.float64).copy()
    if values.shape != (columns,):
        raise ValueError(
            f"{what} needs one value for each of the {columns} columns, got shape {values.shape}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and (values.any() if zero else values.all())):
        kind = "non-negative, and not all 0" if zero else "positive"
        raise ValueError(f"{what} must be finite and {kind}, got {values}.")
    return values


def near_one(weights: Floats) -> Floats:
    """The weights times a power of 4, so that the largest is near 1. It changes no digit, even of a root."""
    return np.ldexp(weights, -2 * (frexp(weights.max())[1] // 2))


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(map(repr, names[:-1]))} or {names[-1]!r}"


class MetricArguments:
    """What the user asked for. `nearkin._search.metrics.metric.fitted` completes it from the first rows."""

    guessed = False  # whether its scale was to be learnt from rows that were all the same
    takes_any_query = (
        False  # whether `check` passes any floats whose squares fit, and leaves them as they are
    )

    def __init__(
        self,
        metric: str | Callable[..., float] | PairwiseMetric,
        p: float | None,
        params: Params | None,
        n_features: int,
        feature_weights: ArrayInput | None = None,
        categorical: ArrayInput | None = None,
        names: Sequence[object] | None = None,
    ) -> None:
        self.params = {key: value for key, value in (params or {}).items() if value is not None}
        if metric == "pyfunc" and "func" in self.params:
            metric = self.params.pop("func")
        self.name = ALIASES.get(metric, metric) if isinstance(metric, str) else metric
        self.traits = self._look_up()
        self.p = self._power(p)
        self.n_features = n_features  # the width of the rows as they are given
        self.packed = self.flag("packed")
        self.columns = 8 * n_features if self.packed else n_features
        self.names = names
        self.feature_weights = self._weights(feature_weights)
        self.categorical = self._categories(categorical)
        self.mixed = (
            categorical is not None and bool(as_array(categorical).size) and bool(self.categorical.any())
        )
        if self.params and not self.traits.function:
            self._check_parameters()
        if self.traits.formula == "HAVERSINE" and self.columns != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions (latitude and longitude, in radians), "
                f"got {self.columns}."
            )

    def _has(self, key: str) -> bool:
        """Whether this parameter was given, and not as a keyword for the user's own function."""
        return key in self.params and isinstance(self.name, str)

    def flag(self, key: str) -> bool:
        """Whether this parameter was given, and is true."""
        return self._has(key) and bool(self.params[key])

    def _look_up(self) -> Traits:
        if callable(self.name) or hasattr(self.name, "pairwise"):
            return FUNCTION
        if not isinstance(self.name, str) or self.name not in TABLE:
            raise ValueError(
                f"Unknown metric {self.name!r}. Pass a function, or one of: {', '.join(sorted(TABLE))}."
            )
        traits = TABLE[self.name]
        if self.params and (unknown := self.params.keys() - {*traits.parameters, "p"}):
            raise ValueError(
                f"The {self.name} metric takes {traits.parameters} in metric_params, not {unknown}."
            )
        return replace(traits, formula="SQUARE") if self.flag("squared") else traits

    def _power(self, p: float | None) -> float:
        if not self.traits.function:
            p = self.params.pop("p", p)
        if self.traits.p is not None:
            return float(self.traits.p)
        if not (isinstance(p, Real) and float(p) >= LEAST_P):
            raise ValueError(
                f"p must be greater than 0 (at least {LEAST_P}) for the {self.name} metric, got {p!r}."
            )
        return float(p)

    def _weights(self, feature_weights: ArrayInput | None) -> Floats | None:
        if feature_weights is None:
            return None
        if not self.traits.takes_weights:
            raise ValueError(f"feature_weights have no meaning for the {self.name} metric.")
        return per_column(feature_weights, self.columns, "feature_weights")

    def _categories(self, positions: ArrayInput | None) -> Mask:
        if positions is None or not (positions := as_array(positions)).size:
            return np.zeros(self.columns, bool)  # never read for sparse rows, which may have billions
        if not self.traits.takes_categories:
            raise ValueError(
                f"The {self.name} metric cannot compare categories. Use 'euclidean', 'manhattan' or 'gower'."
            )
        categorical = np.zeros(self.columns, bool)
        try:
            categorical[positions] = True
        except IndexError as error:
            raise ValueError(
                f"categorical must hold positions among {self.columns} columns: {error}"
            ) from error
        return categorical

    def _check_parameters(self) -> None:
        """Give each parameter one form, in which it can be saved."""
        params, columns = self.params, self.columns
        params.pop("copy", None)  # scikit-learn's; rows are never written to
        params |= {key: self.flag(key) for key in _FLAGS if key in params}
        params |= {key: as_array(params[key], np.float64).copy() for key in ("V", "ranges") if key in params}
        if "w" in params:
            params["w"] = per_column(params["w"], columns, "w")
        if "missing_values" in params:
            placeholder = np.ravel(params["missing_values"])
            if placeholder.size != 1 or placeholder.dtype.kind not in "iuf":
                raise ValueError(f"missing_values must be a number, got {params['missing_values']!r}.")
            params["missing_values"] = float(placeholder[0])
        if "boxsize" in params:
            sizes = params["boxsize"] if np.ndim(params["boxsize"]) else np.full(columns, params["boxsize"])
            params["boxsize"] = per_column(sizes, columns, "boxsize") if np.any(sizes) else np.zeros(columns)
            if params["boxsize"][self.categorical].any():
                raise ValueError("A categorical column cannot wrap round. Give it a boxsize of 0.")
        if "boxstart" in params:
            starts = as_array(params["boxstart"], np.float64)
            if (
                "boxsize" not in params
                or starts.shape not in ((), (columns,))
                or not np.isfinite(starts).all()
            ):
                raise ValueError(f"boxstart goes with boxsize, and is a finite number or {columns} of them.")
            params["boxstart"] = np.full(columns, starts)

    def column_shares(self) -> Floats:
        """What each column counts for: `feature_weights` times the parameter w."""
        shares = np.ones(self.columns) if self.feature_weights is None else self.feature_weights
        if "w" in self.params:
            w = self.params["w"] > 0 if self.p == inf else self.params["w"]  # the limit of w ** (1 / p)
            with np.errstate(over="ignore"):
                product = per_column(shares * w, self.columns, "w times feature_weights")
            if self.feature_weights is not None and (product[(shares > 0) & (w > 0)] < LEAST_NORMAL).any():
                raise ValueError(
                    "w times feature_weights underflows. Multiply one of them by a large number."
                )
            shares = product
        if (self.traits.missing or self.traits.formula in ("MEAN", "CORRELATION", None)) and not (
            1 / _LARGEST_SHARE <= shares[shares > 0].min() <= shares.max() <= _LARGEST_SHARE
        ):
            raise ValueError(
                f"Under the {self.name} metric a weight must be 0, or from {1 / _LARGEST_SHARE} to "
                f"{_LARGEST_SHARE}. Multiply them all by one number."
            )
        return near_one(shares) if self.traits.relative_weights else shares

    def largest(self, rows: Rows) -> float:
        """The largest magnitude that the rows may have if no distance is to overflow."""
        if not 0 < self.p < 1:
            return LARGEST_FACTOR if self.traits.multiplies else LARGEST
        terms = self.columns
        if rows.sparse:  # two rows differ in no more columns than they store
            terms = min(terms, 2 * np.diff(rows.values.indptr).max(initial=1))
        return float(10 ** (log10(LARGEST) - log10(terms) / self.p))

    def check(self, rows: Rows, what: str) -> Rows:
        """The rows as the metric reads them, or an error that points at a value that it cannot take."""
        is_ordinary = self.takes_any_query and rows.squares_fit and not rows.missing
        if is_ordinary and type(rows.values) is np.ndarray and rows.values.shape[1] == self.columns:
            return rows
        if self.packed and isinstance(rows.values, Bits) and rows.values.columns == self.columns:
            return rows  # checked before
        if rows.values.shape == (0, 0):  # an empty column of vectors does not say how long they are
            rows = Rows(np.empty((0, self.n_features), np.uint8))
        if rows.values.shape[1] != self.n_features:
            raise ValueError(
                f"{what} has {rows.values.shape[1]} features, but the index has {self.n_features}."
            )
        if self.packed:
            return self._as_packed(rows, what)
        if self.params and self._has("missing_values") and not rows.sparse:
            rows = with_missing(rows, self.params["missing_values"])
        self._check_range(rows, what)
        self._check_meaning(rows, what)
        return rows

    def takes_unchecked(self, Q: object) -> TypeGuard[NDArray[Any]]:
        """Whether a kernel that gives up on extreme values can take these queries as they are."""
        return self.takes_any_query and simd.kernels.plain_columns(Q) == self.columns

    def as_given(self, rows: Rows) -> Any:
        """The values of checked rows, in the form that the user passes them."""
        if not isinstance(rows.values, Bits):
            return rows.values
        return rows.values.packed if self.packed else np.asarray(rows.values)

    def _refuse_any(self, rows: Rows, marked: Mask, what: str, advice: str) -> None:
        if marked.any():
            raise refuse(rows.values, marked, what, self.names, advice)

    def _as_packed(self, rows: Rows, what: str) -> Rows:
        advice = "With packed=True, pass the bytes that np.packbits(rows, axis=1) gives."
        if rows.sparse or isinstance(rows.values, Bits):
            raise ValueError(f"{what} is {'sparse' if rows.sparse else 'boolean'}. {advice}")
        if rows.values.dtype == np.int8:  # as binary embeddings are exported: each byte less 128
            return Rows(Bits(rows.values.view(np.uint8) ^ np.uint8(128), self.columns), 1.0)
        with np.errstate(invalid="ignore"):
            packed = rows.values.astype(np.uint8, copy=False)
        if packed is not rows.values:
            self._refuse_any(rows, packed != rows.values, what, advice)
        return Rows(Bits(packed, self.columns), 1.0)

    def _check_range(self, rows: Rows, what: str) -> None:
        if rows.missing and not self.traits.missing and not self.traits.function:
            advice = f"Use metric={_listed(names_with('missing'))}, fill it with KNNImputer, or drop the row."
            self._refuse_any(rows, np.isnan(cells_of(rows.values)), what, advice)
        if rows.extent > (largest := self.largest(rows)):
            advice = f"Values must be finite and within {largest:.0e} of 0, or distances overflow."
            advice += " Raise p." if 0 < self.p < 1 else ""
            self._refuse_any(rows, np.abs(cells_of(rows.values)) > np.float64(largest), what, advice)

    def _check_meaning(self, rows: Rows, what: str) -> None:
        """Refuse numbers that cannot be what the metric takes them for."""
        if self.mixed:
            advice = "A categorical column must hold integer codes."
            self._refuse_any(rows, invalid.not_codes(rows, self.categorical), what, advice)
        if self.traits.precomputed:
            advice = "Negative values in data passed to precomputed distance matrix."
            self._refuse_any(rows, cells_of(rows.values) < 0, what, advice)
        if self.traits.formula == "HAVERSINE" and not self.flag("wrap") and not rows.sparse:
            advice = (
                "The haversine metric takes latitude, then longitude, in radians: within pi / 2 and 2 pi "
                "of 0. Convert degrees with np.radians."
            )
            self._refuse_any(rows, invalid.not_radians(rows), what, advice)
        if self.params and self._has("boxsize"):
            if rows.sparse:
                raise ValueError("Sparse rows cannot wrap round. Leave out boxsize, or pass X.toarray().")
            starts = self.params.get("boxstart")
            advice = "A column that wraps round must be at least 0 and below its boxsize. Use np.mod."
            if starts is not None:
                advice = "A column that wraps round must lie within one boxsize of its start. Use np.mod."
            self._refuse_any(rows, invalid.outside_box(rows, self.params["boxsize"], starts), what, advice)
