"""Turn a table into the matrix that an `Index` searches."""

import copy
import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from nearkin._tables.columns import Column, learn
from nearkin._tables.options import column_weights, listed_columns
from nearkin._tables.reading import Table, as_table
from nearkin._tables.scaling import SCALES, Scaler, fit_scaler
from nearkin._tables.values import EXACT_INTEGERS, KIND_OF_DTYPE, NUMERIC

# Gower divides by the range itself; the others read distances, angles or truth values.
UNSCALED_METRICS = (
    *("gower", "precomputed", "haversine", "hamming", "jaccard", "dice", "matching"),
    *("rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"),
)
GAP_METRICS = ("nan_euclidean", "gower")


class Encoder:
    """Learns a table's columns and scaling, and applies them to later tables.

    Missing values become NaN, and `Index` decides whether its metric allows them. A numeric array
    that needs no scaling is returned as it is, so results must not be written to.

    Parameters
    ----------
    scale, categorical, feature_weights, metric
        As the estimators take them.
    owner : str
        The name of the estimator, for error messages.

    Attributes
    ----------
    n_rows, n_features : int
    feature_names : ndarray of str, or None
        The column names, if they are all strings.
    columns : list of Column
        Empty for sparse input.
    category_columns : list of int
        Where the unordered categories are.
    numeric : bool
        Whether the table holds only numbers and flags.
    scaler : Scaler
    """

    def __init__(
        self,
        scale: str | None = "auto",
        categorical: Any = None,
        feature_weights: Any = None,
        metric: Any = "minkowski",
        *,
        owner: str = "the model",
    ) -> None:
        self.scale = scale
        self.categorical = categorical
        self.feature_weights = feature_weights
        self.metric = metric
        self.owner = owner

    def to_state(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "columns" in state:
            state |= {"columns": [vars(column) for column in self.columns], "scaler": vars(self.scaler)}
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        encoder = cls()
        vars(encoder).update(state)
        if "columns" in state:
            encoder.columns = [Column(**column) for column in state["columns"]]
            encoder.scaler = Scaler(**state["scaler"])
        return encoder

    def fit_transform(self, X: Any) -> Any:
        matrix = self.fit_encode(X)
        self.scaler = self.fit_scaler(matrix, self.scale, self.metric)
        return self.scaler.apply(matrix)

    def transform(self, X: Any) -> Any:
        return self.scaler.apply(self.encode(X))

    def fit_layout(self, X: Any) -> Table:
        """Learn the shape and the column names only."""
        table = as_table(X)
        self.n_rows, self.n_features = table.shape
        self.labels = table.labels
        self.feature_names = np.array(table.labels, dtype=object) if _are_names(table.labels) else None
        return table

    def fit_encode(self, X: Any) -> Any:
        """Learn the columns and return them as numbers, unscaled."""
        table = self.fit_layout(X)
        self.scaler = Scaler()
        self._weights = column_weights(self.feature_weights, table)
        listed = listed_columns(self.categorical, table)
        if listed and issparse(table.data):
            raise ValueError("`categorical` needs dense input. Pass X.toarray(), or leave it out.")
        matrix = None if listed else table.block()
        if matrix is not None:
            # Sparse columns are all plain numbers, and there may be billions.
            count = 0 if issparse(matrix) else self.n_features
            self.columns = [Column(KIND_OF_DTYPE[matrix.dtype.kind])] * count
            self.category_columns: list[int] = []
            self.numeric, self._mixed = True, False
            return matrix
        self.columns = []
        matrix = np.empty(table.shape, order="F")
        for j in range(self.n_features):
            cells, name = table.column(j), table.name(j)
            self.columns.append(learn(cells, name, j in listed))
            if self.columns[j].kind == "integer":
                _check_distinguishable(
                    cells.values if cells.levels is None else np.array(cells.levels, object), name
                )
            matrix[:, j] = self.columns[j].encode(cells, name)
        kinds = [column.kind for column in self.columns]
        self.category_columns = [j for j, kind in enumerate(kinds) if kind == "category"]
        self.numeric = {*kinds} <= {*NUMERIC, "empty"}
        self._mixed = "category" in kinds or "ordered" in kinds
        return matrix

    def encode(self, X: Any) -> Any:
        """The columns of X as numbers, unscaled."""
        if (
            type(X) is np.ndarray
            and self.numeric
            and self.feature_names is None
            and X.shape[1:] == (self.n_features,)
            and X.dtype.kind in "fiub"
            and len(X)
        ):
            return X
        table = self.checked(X)
        if self.numeric and (matrix := table.block(merge=True)) is not None:
            return matrix
        if issparse(table.data):
            table = Table(table.data.toarray())
        matrix = np.empty(table.shape, order="F")
        for j, column in enumerate(self.columns or [Column("number")] * self.n_features):
            matrix[:, j] = column.encode(table.column(j), table.name(j))
        return matrix

    def fit_scaler(self, matrix: Any, scale: str | None, metric: Any) -> Scaler:
        """Learn a scaling from encoded rows, such as one fold's. The encoder is not changed."""
        if not isinstance(scale, str | None) or scale not in SCALES:
            raise ValueError(f"The 'scale' parameter must be one of {SCALES}, got {scale!r}.")
        if scale == "auto":
            scale = "standard" if self._mixed else None
        if scale is None or metric in UNSCALED_METRICS:
            return Scaler()
        if not issparse(matrix) and _may_round(matrix):
            for j in range(self.n_features):
                _check_distinguishable(matrix[:, j], self.name(j))
        return fit_scaler(matrix, scale, self.category_columns)

    def extended(self, X: Any) -> Self:
        """A copy that also has codes for the new levels in X, so that X can join the training rows."""
        if not self.category_columns:
            return self
        table, encoder = self.checked(X, warn=False), copy.copy(self)
        encoder.columns = list(self.columns)
        for j in self.category_columns:
            encoder.columns[j] = self.columns[j].extended(table.column(j))
        return encoder

    def index_options(self) -> dict[str, Any]:
        """The keyword arguments that tell an `Index` about the columns."""
        return {
            "categorical": self.category_columns or None,
            "feature_weights": self._weights,
            "feature_names": None if self.labels is None else [str(label) for label in self.labels],
        }

    def checked(self, X: Any, warn: bool = True) -> Table:
        """X as a table with the columns seen at fit. The wording is scikit-learn's."""
        table = as_table(X)
        if table.labels != self.labels:
            fitted, given = self.feature_names is not None, _are_names(table.labels)
            if self.labels and table.labels and ((fitted and given) or {*self.labels} == {*table.labels}):
                raise ValueError(_describe_mismatch(self.labels, table.labels))
            if warn and fitted != given:
                warnings.warn(
                    f"X does not have valid feature names, but {self.owner} was fitted with feature names"
                    if fitted
                    else f"X has feature names, but {self.owner} was fitted without feature names",
                    stacklevel=5,
                )
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {self.owner} is expecting {self.n_features} "
                "features as input."
            )
        return table

    def name(self, column: int) -> str:
        """The column as messages call it."""
        return repr(column if self.labels is None else self.labels[column])

    def check_finite(self, matrix: Any, allow_nan: bool, rows: np.ndarray | None = None) -> None:
        """For encoded rows that an `Index` may not see. `rows` numbers them, if they are a sample."""
        values = matrix.tocsr().data if issparse(matrix) else matrix
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if bad.any():
            first = bad.argmax()
            if issparse(matrix):
                row, column = (int(axis[first]) for axis in matrix.tocsr().tocoo().coords)
            else:
                row, column = divmod(int(first), matrix.shape[1])
            where = f"in column {self.name(column)}, row {row if rows is None else rows[row]}"
            if np.isinf(values.flat[first]):
                raise ValueError(f"Input X contains infinity {where}. Replace it, or drop the row.")
            raise ValueError(
                f"Input X contains NaN {where}. Fill it with KNNImputer, or use metric='gower' or "
                "'nan_euclidean', which understand missing values."
            )


def _are_names(labels: list[Any] | None) -> bool:
    return labels is not None and all(isinstance(label, str) for label in labels)


def _may_round(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" and max(-int(numbers.min()), int(numbers.max())) > EXACT_INTEGERS


def _check_distinguishable(numbers: np.ndarray, name: str) -> None:
    if _may_round(numbers):
        distinct = np.unique(numbers)
        if len(np.unique(distinct.astype(np.float64))) < len(distinct):
            raise ValueError(
                f"Column {name} holds integers so large that float64 cannot tell them apart. Subtract "
                "an offset, or list the column in `categorical` if they are labels."
            )


def _describe_mismatch(fitted: list[Any], given: list[Any]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for title, names in (
        ("Feature names unseen at fit time:", sorted({*given} - {*fitted})),
        ("Feature names seen at fit time, yet now missing:", sorted({*fitted} - {*given})),
    ):
        if names:
            lines += [title, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    if len(lines) == 1:
        moved = [f"- {new} where {old} was" for old, new in zip(fitted, given, strict=True) if old != new]
        lines += ["Feature names must be in the same order as they were in fit.", *moved[:5]]
    return "\n".join(lines) + "\n"
