"""Arrays, lists and data frames behind one small interface."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series
from scipy.sparse import csc_array, issparse

from nearkin._core.distinct import number_objects
from nearkin._input.numbers import EXACT_INTEGERS
from nearkin._input.structure import check_structure
from nearkin._input.tensors import as_array, is_tensor
from nearkin._input.values import (
    KIND_OF_DTYPE,
    ColumnValues,
    Kind,
    from_array,
    from_categories,
    from_levels,
    from_objects,
    from_vectors,
)

# Below this, a Python dict numbers the levels sooner than a query engine starts.
FEW_ROWS = 2000
TOO_WIDE = (nw.Int128, nw.UInt128)  # for NumPy


class Table:
    """A NumPy array or a sparse matrix; subclasses hold data frames."""

    def __init__(self, data: Any, labels: list[Any] | None = None) -> None:
        self.data = data
        self.labels = labels
        self.shape: tuple[int, int] = data.shape

    def name(self, column: int) -> str:
        """The column as error messages call it."""
        return repr(column if self.labels is None else self.labels[column])

    def block(self, merge: bool = False) -> Any:
        """The whole table at once if it holds one type of number, or with `merge` several; else None."""
        return self.data if self.data.dtype.kind in "fiub" else None

    def number_kinds(self) -> list[Kind]:
        """Of each column of a table that has a merged `block`."""
        return [KIND_OF_DTYPE[self.data.dtype.kind]] * self.shape[1]

    def objects(self) -> "Table":
        """The same cells as Python objects, which for a few rows of a frame are quicker to read."""
        return self

    def sparse_block(self) -> Any:
        """A frame of mostly sparse columns of numbers as a sparse matrix; else None."""
        return None

    def column(self, column: int) -> ColumnValues:
        return from_array(self.data[:, column], self.name(column))


class RecordTable(Table):
    """A list of dicts. Keys are matched by name, and an absent one is a missing value."""

    def __init__(self, records: Sequence[Mapping[Any, Any]], order: Sequence[Any]) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        labels = list(dict.fromkeys([*(label for label in order if label in keys), *keys]))
        cells = np.fromiter((record.get(label) for record in records for label in labels), object)
        super().__init__(cells.reshape(len(records), len(labels)), labels)


class PandasTable(Table):
    """Read without narwhals, which guesses at object columns and cannot factorise."""

    def block(self, merge: bool = False) -> Any:
        dtypes = set(self.data.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return self.data.to_numpy() if len(dtypes) == 1 else self.data.to_numpy(np.float64) if merge else None

    def number_kinds(self) -> list[Kind]:
        return [KIND_OF_DTYPE[dtype.kind] for dtype in self.data.dtypes.tolist()]

    def objects(self) -> Table:
        return Table(self.data.to_numpy(object), self.labels)

    def sparse_block(self) -> Any:
        dtypes = self.data.dtypes.tolist()
        is_sparse = [dtype.name.startswith("Sparse") and dtype.fill_value == 0 for dtype in dtypes]
        if 2 * sum(is_sparse) <= len(dtypes) or not all(dtype.kind in "fiub" for dtype in dtypes):
            return None
        rows, values = [], []
        for j, (_, series) in enumerate(self.data.items()):
            dense = None if is_sparse[j] else self.column(j).numbers()
            rows.append(series.array.sp_index.indices if dense is None else np.flatnonzero(dense))
            values.append(series.array.sp_values if dense is None else dense[rows[-1]])
        starts = np.cumsum([0, *map(len, rows)])
        return csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=self.shape).tocsr()

    def column(self, column: int) -> ColumnValues:
        assert self.labels is not None
        series = self.data[self.labels[column]]
        dtype = series.dtype
        if dtype.name == "category":
            return from_categories(series.array.codes, dtype.categories.tolist(), dtype.ordered)
        if isinstance(dtype, np.dtype):
            return from_array(series.to_numpy(), self.name(column))
        if dtype.kind in "fiub":
            if series.hasnans:
                floats = series.to_numpy(np.float64, na_value=np.nan)
                return _from_floats(KIND_OF_DTYPE[dtype.kind], floats, series, self.name(column))
            return from_array(np.asarray(series), self.name(column))
        if dtype.name.startswith("period"):
            return from_array(series.dt.start_time.to_numpy(), self.name(column))
        if dtype.name.startswith("datetime64"):
            return from_array(series.dt.tz_convert(None).to_numpy(), self.name(column))._replace(zoned=True)
        if hasattr(dtype, "pyarrow_dtype"):
            return _series_values(
                nw.from_native(series.array.__arrow_array__(), series_only=True), self.name(column)
            )
        codes, levels = series.array.factorize()
        return from_levels(codes, levels.tolist(), self.name(column))


class FrameTable(Table):
    """A polars frame or an Arrow table."""

    def objects(self) -> Table:
        cells = np.fromiter((cell for row in self.data.rows() for cell in row), object)
        return Table(cells.reshape(self.shape), self.labels)

    def block(self, merge: bool = False) -> Any:
        dtypes = set(self.data.schema.dtypes())
        if not all(dtype.is_float() or (dtype.is_integer() and dtype not in TOO_WIDE) for dtype in dtypes):
            return None
        if len(dtypes) > 1:
            return self.data.to_numpy() if merge and nw.Float64() in dtypes else None
        return (
            self.data.to_numpy()
            if dtypes.pop().is_float() or not any(self.data.null_count().row(0))
            else None
        )

    def number_kinds(self) -> list[Kind]:
        return ["number" if dtype.is_float() else "integer" for dtype in self.data.schema.dtypes()]

    def column(self, column: int) -> ColumnValues:
        assert self.labels is not None
        return _series_values(self.data.get_column(self.labels[column]), self.name(column))


def _from_floats(kind: Kind, floats: np.ndarray, series: Any, name: str) -> ColumnValues:
    """A column that became `floats` to hold NaN. Integers that this may have rounded are read again."""
    if kind == "integer" and (np.abs(floats) >= EXACT_INTEGERS).any():
        return from_objects(series.to_list(), name)
    return ColumnValues(kind, floats)


def _series_values(series: nw.Series[Any], name: str) -> ColumnValues:
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        kind: Kind = "number" if dtype.is_float() else "integer" if dtype.is_integer() else "boolean"
        if not series.null_count() and dtype not in TOO_WIDE:
            return ColumnValues(kind, series.to_numpy())
        # Arrow refuses to cast an integer that would be rounded.
        floats = (
            series if kind == "integer" and series.implementation.is_pyarrow() else series.cast(nw.Float64)
        )
        return _from_floats(kind, floats.to_numpy(), series, name)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        zoned = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
        return from_array(series.to_numpy(), name)._replace(zoned=zoned)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_vectors(series.to_native(), name) or from_objects(series.to_list(), name)
    in_polars = series.implementation.is_polars()
    # Before 1.32, polars calls a plain Categorical ordered, by when each level was first met.
    ordered = dtype == nw.Enum if in_polars else dtype != nw.String and nw.is_ordered_categorical(series)
    if len(series) < FEW_ROWS and not ordered and (dtype == nw.String or in_polars):
        codes, levels = number_objects(series.to_list())
    else:
        codes, levels = (_polars_levels if in_polars else _arrow_levels)(series.to_native())
    return from_levels(codes, levels, name) if dtype == nw.String else from_categories(codes, levels, ordered)


def _arrow_levels(column: Any) -> tuple[np.ndarray, list[Any]]:
    merged = column.dictionary_encode().combine_chunks()
    return merged.indices.cast("int64").fill_null(-1).to_numpy(), merged.dictionary.to_pylist()


def _polars_levels(column: Any) -> tuple[np.ndarray, list[Any]]:
    import polars as pl

    column = column.alias("")  # polars would read a name such as "^a.*$" as a pattern
    if column.dtype != pl.Enum:
        column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), column.dtype.categories.to_list()


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, Mapping) for row in X)


def as_table(X: Any, order: Sequence[Any] | None = None) -> Table:
    """Wrap X, after checking that it has rows and columns. Error wording follows scikit-learn's.

    The keys of records have no order of their own, and take that of `order`.
    """
    if order and isinstance(X, list | tuple):
        X = _by_name(X, order)
    table = RecordTable(X, order or ()) if is_records(X) else _wrap(X)
    for size, unit in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    if table.labels is not None and len(set(table.labels)) < len(table.labels):
        repeated = sorted({repr(label) for label in table.labels if table.labels.count(label) > 1})
        raise ValueError(f"Expected unique column names, but X repeats {', '.join(repeated)}. Rename them.")
    return table


def _by_name(rows: Sequence[Any], order: Sequence[Any]) -> Sequence[Any]:
    """The rows, as dicts if they are named tuples or pandas Series with the names in `order`."""
    first = rows[0] if rows else None
    names = first.index if is_pandas_series(first) else getattr(first, "_fields", ())
    if {*names} != {*order} or any(type(row) is not type(first) for row in rows):
        return rows
    return [row.to_dict() if is_pandas_series(row) else row._asdict() for row in rows]


def _wrap(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if not isinstance(X, np.ndarray | list | tuple) and not issparse(X):
        if is_pandas_dataframe(X):
            return PandasTable(X, X.columns.tolist())
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return FrameTable(frame, frame.columns)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Call its collect() or compute() first.")
    array = X if issparse(X) else _as_array(X)
    if (
        array.ndim < 2
        and not issparse(array)
        and (array.dtype.names or (array.size and isinstance(array.flat[0], Mapping)))
    ):
        raise TypeError(
            "X is a dict or a structured array. Make a data frame of it, or pass a dict for each row."
        )
    if array.ndim > 2:
        raise ValueError(f"Found array with dim {array.ndim}, while dim <= 2 is required. Flatten each row.")
    if array.ndim < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if array.ndim else 'scalar'} array instead. Reshape your data "
            "with reshape(-1, 1) if it is a single feature, or reshape(1, -1) if it is a single sample."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass the real and imaginary parts as separate columns.")
    if issparse(array):
        check_structure(array, "X")
    return Table(array)


def _as_array(X: Any) -> np.ndarray:
    if is_tensor(X):
        return as_array(X)
    if isinstance(X, list | tuple) and np.ma.MaskedArray in map(type, X):
        X = np.ma.array(X)
    if np.ma.is_masked(X):
        missing: Any = np.nan if X.dtype.kind in "fiub" else None
        return np.where(X.mask, missing, X.data)
    is_column = not isinstance(X, list | tuple) and getattr(X, "ndim", 1) == 1
    if is_column and (vectors := from_vectors(X, "X")) is not None and vectors.kind == "vector":
        return vectors.values
    try:
        array = as_array(X)
    except ValueError as error:
        raise ValueError(f"Each row of X must have the same number of single values: {error}") from error
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        # NumPy has turned the numbers that stood beside text into text.
        return np.array(X, dtype=object)
    if isinstance(X, list | tuple) and array.dtype.kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any():
        # Or it may have rounded the integers that stood beside floats.
        return np.array(X, dtype=object)
    return array
