"""What the imputers share: reading a table, and handing it back with its missing values filled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Bunch, Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin._core.distinct import number_rows
from nearkin._estimators.parameters import Seed
from nearkin._estimators.table_estimator import TableEstimator
from nearkin._input import Mask
from nearkin._input.numbers import is_missing
from nearkin._input.parsing import spelt_like
from nearkin._input.table import as_table, is_records
from nearkin._input.types import ArrayInput, ColumnChoice, TableInput
from nearkin._input.values import NUMERIC, ColumnValues
from nearkin._runtime.lazy import once
from nearkin._tables import doubts
from nearkin._tables.dummies import dummy_sets, flag_columns
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._tables.writing import Change, as_records, decoded, in_library, with_columns, with_values
from nearkin._votes.row_weights import RowWeights
from nearkin._warnings import MissingValuesWarning, warn


class Training(NamedTuple):
    """The rows of weight above 0, encoded but not scaled. `incomplete` columns lack a value in any row."""

    encoder: Encoder
    matrix: np.ndarray
    weights: RowWeights
    incomplete: Mask


class Imputer(TransformerMixin, TableEstimator, ABC):
    """A subclass fits on what `_read` returns, ends with `_adopt_columns`, and estimates cells."""

    missing_values: object
    copy: bool
    add_indicator: bool
    keep_empty_features: bool
    categorical: ColumnChoice | None
    sample_posterior: bool
    random_state: Seed
    n_jobs: int | None

    @abstractmethod
    def _estimate(self, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A value for each true cell of `wanted`, in row order. `rows` are encoded but not scaled."""

    @abstractmethod
    def _draw(self, rows: np.ndarray, columns: list[int], random: RandomState) -> np.ndarray:
        """For each row, the values in `columns` of one donor, which has a value in the first of them."""

    def _matched(self, X: TableInput) -> TableInput:
        """X, with the columns of the fit."""
        return X

    def _read(self, X: TableInput, sample_weight: ArrayInput | None, **options: Any) -> Training:
        """The encoder is fitted with these further options."""
        self._refuse_sparse(X)
        options |= {"categorical": self.categorical, "missing_values": self.missing_values}
        encoder, matrix = fit_encoder(X, type(self).__name__, n_jobs=self.n_jobs, **options)
        encoder.check_finite(matrix, allow_nan=True)
        for doubt in _placeholders(encoder, matrix):
            doubt.warn()
        weights, incomplete = RowWeights.read(sample_weight, len(matrix)), np.isnan(matrix).any(axis=0)
        if (counted := weights.allow) is not None:
            matrix, weights = matrix[counted], weights.take(counted)
        return Training(encoder, matrix, weights, incomplete)

    def _adopt_columns(
        self, encoder: Encoder, no_donor: Mask, lacking: Mask, dummies: list[list[int]]
    ) -> None:
        """The masks are of the matrix's columns: those without any value, and those that lacked one."""
        starts = encoder.origins.searchsorted(np.arange(encoder.n_features))
        empty = np.logical_and.reduceat(no_donor, starts)
        incomplete = np.logical_or.reduceat(lacking, starts)
        if empty.any() and not self.keep_empty_features:
            warn(
                f"{type(self).__name__} drops the columns that have no value at all: "
                f"{', '.join(map(encoder.name, starts[empty].tolist()))}. "
                "Set keep_empty_features=True to keep them.",
                MissingValuesWarning,
            )
        self._empty = no_donor
        self._streams: dict[int, RandomState] = {}
        self._dummies = dummies
        self._kept = np.flatnonzero(~empty | bool(self.keep_empty_features))
        self._indicated = np.flatnonzero(incomplete & bool(self.add_indicator))
        self.indicator_ = Bunch(features_=self._indicated) if self.add_indicator else None
        self._adopt(encoder)

    def transform(self, X: TableInput) -> Any:
        """X with its missing values filled. Observed values are never changed."""
        check_is_fitted(self)
        self._refuse_sparse(X)
        X = self._matched(X)
        matrix = self._encoder.encode(X, self.n_jobs)
        self._encoder.check_finite(matrix, allow_nan=True)
        missing = np.isnan(matrix)
        in_place = not self.copy and matrix.flags.writeable and matrix is X
        filled = matrix.astype(matrix.dtype if matrix.dtype.kind == "f" else np.float64, copy=not in_place)
        self._fill(filled, missing & ~self._empty if self._empty.any() else missing)
        if not self._encoder.numeric:
            return self._as_table(X, filled, missing)
        if self._empty.any():
            filled[missing & self._empty] = 0
            filled = filled[:, self._kept]
        return np.hstack([filled, missing[:, self._indicated]]) if len(self._indicated) else filled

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

    def _refuse_sparse(self, X: Any) -> None:
        if issparse(X):
            raise TypeError(f"{type(self).__name__} needs dense data, not a sparse matrix. Pass X.toarray().")

    def _fill(self, matrix: np.ndarray, wanted: np.ndarray) -> None:
        """Fill each cell in `wanted`, in place. Identical rows are estimated once, but drawn apart."""
        incomplete = np.flatnonzero(wanted.any(axis=1))
        if not len(incomplete):
            return
        rows = np.ascontiguousarray(matrix[incomplete])
        if self.sample_posterior:
            matrix[incomplete] = self._drawn(rows, wanted[incomplete])
            return
        copies, first = number_rows(rows)
        if repeats := len(first) < len(rows):
            rows = rows[first]
        cells = wanted[incomplete[first]]
        rows[cells] = self._estimate(rows, cells)
        for columns in self._dummies:
            _set_one(rows, cells, columns)
        if repeats:
            np.copyto(filled := matrix[incomplete], rows[copies], where=wanted[incomplete])
            rows = filled
        matrix[incomplete] = rows

    def _drawn(self, rows: np.ndarray, wanted: Mask) -> np.ndarray:
        """Each column is drawn given those drawn before it, so that values missing together stay related."""
        random, encoder = self._random(), self._encoder
        dummies = {column: columns for columns in self._dummies for column in columns}
        for column in random.permutation(np.flatnonzero(wanted.any(axis=0))).tolist():
            if len(asked := np.flatnonzero(np.isnan(rows[:, column]))):
                # A vector, or a set of dummies, comes whole from one donor.
                whole = (
                    dummies.get(column) or np.flatnonzero(encoder.origins == encoder.origins[column]).tolist()
                )
                columns = [column, *(each for each in whole if each != column)]
                known = rows[cells := np.ix_(asked, np.array(columns))]
                rows[cells] = np.where(np.isnan(known), self._draw(rows[asked], columns, random), known)
        for columns in self._dummies:
            _set_one(rows, wanted, columns)
        return rows

    def _random(self) -> RandomState:
        """A seed starts a stream at fit. If each call started it again, multiple imputations would be one."""
        if not isinstance(seed := self.random_state, Integral):
            return check_random_state(seed)
        return once(vars(self).setdefault("_streams", {}), int(seed), lambda: RandomState(int(seed)))

    def _as_table(self, X: Any, filled: np.ndarray, missing: np.ndarray) -> Any:
        encoder, names = self._encoder, self.get_feature_names_out().tolist()
        table = as_table(X, encoder.labels)
        starts = encoder.origins.searchsorted(np.arange(encoder.n_features))
        incomplete = np.logical_or.reduceat(missing, starts, axis=1) if encoder.widths else missing
        result = X if table.labels and not is_records(X) else table.data
        result = with_values(result, self._changes(X, filled, incomplete))
        result = with_columns(result, self._kept, names[len(self._kept) :], incomplete[:, self._indicated])
        # scikit-learn's own conversion goes through an array, which loses the dtypes.
        library = getattr(self, "_library", get_config()["transform_output"])
        if library in ("pandas", "polars"):
            return in_library(result, library, names)
        return as_records(result, names) if is_records(X) else result

    def _changes(self, X: Any, filled: np.ndarray, incomplete: np.ndarray) -> Iterator[Change]:
        encoder, table = self._encoder, as_table(X, self._encoder.labels)
        for column, place in enumerate(encoder.places):
            rows = np.flatnonzero(incomplete[:, column])
            if self._empty[place].all():
                if len(rows) and self.keep_empty_features and table.column(column).kind in NUMERIC:
                    yield Change(column, rows, np.zeros(len(rows)))
                continue
            values = decoded(encoder, column, filled, rows)
            held_fractions = isinstance(place, int) and encoder.columns[place].kind == "number"
            if held_fractions and (len(rows) or encoder.placeholder is not None):
                # The column's type must not round what had fractions at fit, nor keep numbers as text.
                kind = table.column(column).kind
                if kind == "text" or (kind == "integer" and (values % 1).any()):
                    yield Change(column, None, filled[:, place])
                    continue
            example = encoder.columns[place].example if isinstance(place, int) else None
            if example and len(rows) == len(filled) and table.column(column).kind not in ("date", "duration"):
                # No other cell shows how the column is spelt.
                values = spelt_like(ColumnValues("text", np.zeros(1, np.intp), [example]), values)
            if len(rows):
                yield Change(column, rows, values)

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        return clone.set_output(transform=getattr(self, "_library", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = is_missing(self.missing_values)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def votes_on(encoder: Encoder, matrix: np.ndarray, float_flags: bool) -> tuple[np.ndarray, list[list[int]]]:
    """Each column's number of levels, or 0 if it is averaged; and the sets of dummies.

    Dummies are averaged, to compare their shares. With `float_flags`, any column of 0 and 1 is a flag.
    """
    kinds = ("boolean", "integer", "number") if float_flags else ("boolean", "integer")
    dummies = dummy_sets(encoder, matrix, kinds)
    n_levels = np.array([column.n_levels for column in encoder.columns])
    n_levels[flag_columns(encoder, matrix, kinds) if float_flags else []] = 2
    n_levels[[column for columns in dummies for column in columns]] = 0
    return n_levels, dummies


def _set_one(rows: np.ndarray, estimated: np.ndarray, columns: list[int]) -> None:
    """Turn the estimated shares of a set of dummies into flags, of which one is set."""
    chosen = np.flatnonzero(estimated[:, columns].any(axis=1))
    block = np.ix_(chosen, np.array(columns))
    shares, known = rows[block], ~estimated[block]
    # Rounding makes equal shares equal, so that the first of them wins in any row order.
    winners = np.where(known, np.where(shares == 1, np.inf, -np.inf), shares.round(9)).argmax(axis=1)
    rows[block] = np.where(known, shares, np.arange(len(columns)) == winners[:, None])


def _placeholders(encoder: Encoder, matrix: np.ndarray) -> Iterator[doubts.Doubt]:
    """A predictor can take "?" as a level, and an array as it is. An imputer would leave them unfilled."""
    for j in encoder.category_columns:
        yield from doubts.placeholder_level(encoder.columns[j], encoder.name(j))
    if encoder.labels is None and encoder.numeric and len(matrix) >= doubts.FEWEST_ROWS:
        for j in np.flatnonzero(doubts.sentinel_columns(doubts.sample_of(matrix))).tolist():
            yield from doubts.sentinel(matrix[:, j], encoder.name(j))
