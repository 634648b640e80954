"""Fill the gaps in a table from the nearest rows."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted, check_scalar

from nearkin._core.distinct import number_rows
from nearkin._core.votes.aggregate import Votes
from nearkin._estimators.impute.donors import find_donors
from nearkin._estimators.parameters import check_parameters
from nearkin._estimators.table_estimator import TableEstimator
from nearkin._runtime.progress import Progress
from nearkin._runtime.public import public
from nearkin._search.index import Index
from nearkin._tables.encoding import fit_encoder
from nearkin._tables.placeholders import PlaceholderTable
from nearkin._tables.reading import Table, as_table
from nearkin._tables.values import NUMERIC, is_missing
from nearkin._tables.writing import in_library, with_columns, with_values
from nearkin._votes.weights import TAPERING, Neighborhoods, Weights, weigh

NEIGHBORS_PER_CHUNK = 2**18
GAP_METRICS = ("nan_euclidean", "gower")
MEDIAN = np.array([0.5])


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNNImputer(TransformerMixin, TableEstimator):
    """Fill each missing value from the nearest training rows that have one in that column.

    Numbers and dates get the donors' mean or median, categories and flags their vote. Distances use
    observed values only. A row that shares no column with any donor is filled from all of them alike.

    A table of numbers and flags comes back as an array, as from scikit-learn. Any other table comes back
    as the same kind of frame, with its index and dtypes, so whole-number columns are rounded.

    Parameters
    ----------
    missing_values : number, str or None, default=np.nan
        What marks a gap. NaN, None and NA stand for each other and for NaT.
    n_neighbors : int, default=5
        Donors per gap.
    weights : str or callable, default="uniform"
        Any choice that `KNeighborsRegressor` takes.
    metric : {"nan_euclidean", "gower"} or callable, default="nan_euclidean"
        A callable gets two rows, with NaN in their gaps, and the keyword `missing_values`.
    copy : bool, default=True
        If False, a writable float array is filled in place.
    add_indicator : bool, default=False
        Append a column of flags for each column that had gaps at fit.
    keep_empty_features : bool, default=False
        Keep the columns that had no value at fit, filling numeric ones with 0, instead of dropping them.
    statistic : {"mean", "median"}, default="mean"
        How the donors' numbers are combined.
    bandwidth : float, default=1.0
        The distance scale of the "exponential" and "gaussian" weights.
    scale : {"auto", "standard", "minmax", "robust"} or None, default="auto"
        Scaling for distances; the result stays in the original units. "auto" is "standard" if a column is
        categorical, and None otherwise.
    categorical : list of str or int, optional
        Further columns to treat as categories, by name or position.
    feature_weights : dict or array-like, optional
        Each column's weight in the distance.
    recall : float, optional
        The share of true neighbours to find; exact by default.
    n_jobs : int, optional
        Threads; all usable cores by default.

    Attributes
    ----------
    indicator_ : Bunch or None
        With `add_indicator`, its `features_` are the positions of the columns that get one.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the columns have names.

    Examples
    --------
    >>> from nearkin import KNNImputer
    >>> rows = [[1.0, "ash"], [2.0, "ash"], [9.0, "oak"], [1.5, None], [None, "oak"]]
    >>> KNNImputer(n_neighbors=1).fit_transform(rows)[3:].tolist()
    [[1.5, 'ash'], [9.0, 'oak']]
    """

    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: Weights = "uniform"
    metric: Any = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    statistic: str = "mean"
    bandwidth: float = 1.0
    scale: str | None = "auto"
    categorical: Any = None
    feature_weights: Any = None
    recall: float | None = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X as donors. `y` is ignored."""
        self._check_parameters()
        metric = partial(self.metric, missing_values=np.nan) if callable(self.metric) else self.metric
        encoder, matrix = fit_encoder(
            self._table(X),
            "KNNImputer",
            scale=self.scale,
            metric=metric,
            categorical=self.categorical,
            feature_weights=self.feature_weights,
        )
        encoder.check_finite(matrix, allow_nan=True)
        options = {"recall": self.recall, "n_jobs": self.n_jobs, **encoder.index_options()}
        index = Index(encoder.scaler.apply(matrix), metric, **options)
        values = np.array(matrix, dtype=np.float64, order="F")
        present = ~np.isnan(values)
        counts = present.sum(axis=0)
        empty = counts == 0
        if empty.any() and not self.keep_empty_features:
            names = ", ".join(encoder.name(column) for column in np.flatnonzero(empty).tolist())
            warnings.warn(
                f"KNNImputer drops the columns that have no value at all: {names}. "
                "Set keep_empty_features=True to keep them.",
                stacklevel=2,
            )
        self._index = index
        self._values, self._present, self._empty = values, present, empty
        self._kept = np.flatnonzero(~empty | bool(self.keep_empty_features))
        self._indicated = np.flatnonzero((counts < len(values)) & bool(self.add_indicator))
        self.indicator_ = Bunch(features_=self._indicated) if self.add_indicator else None
        self._adopt(encoder)
        return self

    def transform(self, X: Any) -> Any:
        """X with its gaps filled. Observed values are never changed."""
        check_is_fitted(self)
        table = self._table(X)
        matrix = self._encoder.encode(table)
        self._encoder.check_finite(matrix, allow_nan=True)
        gaps = np.isnan(matrix)
        in_place = not self.copy and matrix is X and matrix.flags.writeable
        filled = matrix.astype(matrix.dtype if matrix.dtype.kind == "f" else np.float64, copy=not in_place)
        self._fill(filled, gaps & ~self._empty)
        if not self._encoder.numeric:
            return self._as_table(X, table, filled, gaps)
        if self._empty.any():
            filled[gaps & self._empty] = 0
            filled = filled[:, self._kept]
        return np.hstack([filled, gaps[:, self._indicated]]) if len(self._indicated) else filled

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns: "pandas", "polars" or "default"."""
        if transform is not None:
            self._library = transform
        return super().set_output(transform=transform)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the kept columns, then those of the indicators."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        indicators = [f"missingindicator_{name}" for name in names[self._indicated]]
        return np.array([*names[self._kept], *indicators], dtype=object)

    def _as_table(self, X: Any, table: Table, filled: np.ndarray, gaps: np.ndarray) -> Any:
        names = self.get_feature_names_out().tolist()
        result = with_values(X if table.labels else table.data, self._changes(table, filled, gaps))
        result = with_columns(result, self._kept, names[len(self._kept) :], gaps[:, self._indicated])
        # scikit-learn's own conversion goes through an array, which loses the dtypes.
        library = getattr(self, "_library", get_config()["transform_output"])
        return in_library(result, library, names) if library in ("pandas", "polars") else result

    def _check_parameters(self) -> None:
        check_parameters("KNNImputer", vars(self))
        check_scalar(self.n_neighbors, "n_neighbors", Integral)
        marker = self.missing_values
        if not (isinstance(marker, Real | str) or is_missing(marker)):
            raise ValueError(f"missing_values must be one number or string, or None, got {marker!r}.")
        if self.statistic not in ("mean", "median"):
            raise ValueError(f"statistic must be 'mean' or 'median', got {self.statistic!r}.")
        if not (callable(self.metric) or self.metric in GAP_METRICS):
            raise ValueError(f"metric must be one of {GAP_METRICS} or a function, got {self.metric!r}.")

    def _table(self, X: Any) -> Table:
        if issparse(X):
            raise TypeError("KNNImputer needs dense data, not a sparse matrix. Pass X.toarray().")
        return PlaceholderTable(as_table(X), self.missing_values) if self._has_placeholder() else as_table(X)

    def _has_placeholder(self) -> bool:
        return isinstance(self.missing_values, Real | str) and self.missing_values == self.missing_values

    def _fill(self, matrix: np.ndarray, gaps: np.ndarray) -> None:
        """Give each of `gaps` a value, in place. Identical rows share one search."""
        incomplete = np.flatnonzero(gaps.any(axis=1))
        groups, first = number_rows(np.ascontiguousarray(matrix[incomplete]))
        distinct = incomplete[first]
        k = self.n_neighbors + (self.weights in TAPERING)
        size = max(1, NEIGHBORS_PER_CHUNK // min(k, len(self._index)))
        with Progress(len(distinct), "rows") as progress:
            for start in range(0, len(distinct), size):
                chunk = distinct[start : start + size]
                # A copy, taken before these rows are filled.
                queries = self._encoder.scaler.apply(matrix[chunk])
                for column, rows, *donors in find_donors(self._index, self._present, queries, gaps[chunk], k):
                    matrix[chunk[rows], column] = self._estimate(column, *donors)
                progress.advance(len(chunk))
        if len(distinct) < len(incomplete):
            matrix[incomplete] = matrix[distinct[groups]]

    def _estimate(self, column: int, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        found = Neighborhoods.nearest(distances, indices, min(self.n_neighbors, distances.shape[1]))
        votes = weigh(found, self.weights, self.bandwidth)
        values = self._combine(column, votes)
        if votes.n_silent:
            everyone = np.flatnonzero(self._present[:, column])[None]
            alike = Neighborhoods.nearest(np.zeros(everyone.shape), everyone, everyone.size)
            values[votes.silent()] = self._combine(column, weigh(alike))
        return values

    def _combine(self, column: int, votes: Votes) -> np.ndarray:
        values = self._values[:, column : column + 1]
        if n_levels := self._encoder.columns[column].n_levels:
            return votes.winners(np.nan_to_num(values[:, 0]).astype(np.int32), n_levels)
        return (votes.means(values) if self.statistic == "mean" else votes.quantiles(values, MEDIAN)).ravel()

    def _changes(
        self, table: Table, filled: np.ndarray, gaps: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            rows = np.flatnonzero(gaps[:, column])
            if not self._empty[column]:
                yield column, rows, self._encoder.columns[column].decode(filled[rows, column])
            elif self.keep_empty_features and table.column(column).kind in NUMERIC:
                yield column, rows, np.zeros(len(rows))

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        return clone.set_output(transform=getattr(self, "_library", None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self._has_placeholder()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
