"""Arrays, lists and data frames behind one small interface."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse

from nearkin._search.structure import check_structure
from nearkin._tables.cells import (
    EXACT_INTEGERS,
    KIND_OF_DTYPE,
    Cells,
    Kind,
    from_array,
    from_levels,
    from_objects,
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

    def cells(self, column: int) -> Cells:
        return from_array(self.data[:, column], self.name(column))


class PandasTable(Table):
    """Read without narwhals, which guesses at object columns and cannot factorise."""

    def block(self, merge: bool = False) -> Any:
        dtypes = set(self.data.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return self.data.to_numpy() if len(dtypes) == 1 else self.data.to_numpy(np.float64) if merge else None

    def cells(self, column: int) -> Cells:
        assert self.labels is not None
        series = self.data[self.labels[column]]
        dtype = series.dtype
        if dtype.name == "category":
            kind = "ordered" if dtype.ordered else "category"
            return Cells(kind, series.array.codes, dtype.categories.tolist())  # type: ignore[arg-type]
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
            return from_array(series.dt.tz_convert(None).to_numpy(), self.name(column))
        if hasattr(dtype, "pyarrow_dtype"):
            return _series_cells(
                nw.from_native(series.array.__arrow_array__(), series_only=True), self.name(column)
            )
        codes, levels = series.array.factorize()
        return from_levels(codes, levels.tolist(), self.name(column))


class FrameTable(Table):
    """A polars frame or an Arrow table."""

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

    def cells(self, column: int) -> Cells:
        assert self.labels is not None
        return _series_cells(self.data.get_column(self.labels[column]), self.name(column))


class PlaceholderTable(Table):
    """Another table, in which a value such as -1 or "?" stands for a missing one."""

    def __init__(self, table: Table, placeholder: Any) -> None:
        super().__init__(table.data, table.labels)
        self.table, self.placeholder = table, placeholder

    def block(self, merge: bool = False) -> Any:
        block = self.table.block(merge)
        return None if block is None else self._with_gaps(block)

    def cells(self, column: int) -> Cells:
        cells = self.table.cells(column)
        if cells.levels is not None:
            levels = [None if level == self.placeholder else level for level in cells.levels]
            found = from_levels(cells.values, levels, self.name(column))
            return found._replace(kind=cells.kind) if cells.kind in ("category", "ordered") else found
        return (
            cells._replace(values=self._with_gaps(cells.values))
            if cells.kind in ("number", "integer")
            else cells
        )

    def _with_gaps(self, numbers: np.ndarray) -> np.ndarray:
        if isinstance(self.placeholder, str):
            return numbers
        if np.isnan(numbers).any():
            raise ValueError(
                f"Input X contains NaN, but missing_values is {self.placeholder!r}. Mark all gaps in one way."
            )
        return np.where(numbers == self.placeholder, np.nan, numbers)


def _from_floats(kind: Kind, floats: np.ndarray, series: Any, name: str) -> Cells:
    """A column that became `floats` to hold its gaps. Integers that this may have rounded are read again."""
    if kind == "integer" and (np.abs(floats) >= EXACT_INTEGERS).any():
        return from_objects(series.to_list(), name)
    return Cells(kind, floats)


def _series_cells(series: nw.Series[Any], name: str) -> Cells:
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        kind: Kind = "number" if dtype.is_float() else "integer" if dtype.is_integer() else "boolean"
        if not series.null_count() and dtype not in TOO_WIDE:
            return Cells(kind, series.to_numpy())
        # Arrow refuses to cast an integer that would be rounded.
        floats = (
            series if kind == "integer" and series.implementation.is_pyarrow() else series.cast(nw.Float64)
        )
        return _from_floats(kind, floats.to_numpy(), series, name)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return from_array(series.to_numpy(), name)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_objects(series.to_list(), name)
    ordered = dtype != nw.String and nw.is_ordered_categorical(series)
    if len(series) < FEW_ROWS and not ordered and (dtype == nw.String or series.implementation.is_polars()):
        cells = from_objects(series.to_list(), name)
    else:
        factorise = _arrow_levels if series.implementation.is_pyarrow() else _polars_levels
        cells = from_levels(*factorise(series.to_native()), name)
    return cells if dtype == nw.String else cells._replace(kind="ordered" if ordered else "category")


def _arrow_levels(column: Any) -> tuple[np.ndarray, list[Any]]:
    merged = column.dictionary_encode().combine_chunks()
    return merged.indices.cast("int64").fill_null(-1).to_numpy(), merged.dictionary.to_pylist()


def _polars_levels(column: Any) -> tuple[np.ndarray, list[Any]]:
    import polars as pl

    column = column.alias("")  # polars would read a name such as "^a.*$" as a pattern
    if column.dtype != pl.Enum:
        column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), column.dtype.categories.to_list()


def as_table(X: Any) -> Table:
    """Wrap X, after checking that it has rows and columns. Error wording follows scikit-learn's."""
    table = _wrap(X)
    for size, unit in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    if table.labels is not None and len(set(table.labels)) < len(table.labels):
        repeated = sorted({repr(label) for label in table.labels if table.labels.count(label) > 1})
        raise ValueError(f"Expected unique column names, but X repeats {', '.join(repeated)}. Rename them.")
    return table


def _wrap(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if is_pandas_dataframe(X):
        return PandasTable(X, X.columns.tolist())
    if not isinstance(X, np.ndarray | list | tuple) and not issparse(X):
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
            "X holds records or a dict of columns. Make a data frame of it, as pandas.DataFrame(X) does."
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
    if np.ma.is_masked(X):
        gap: Any = np.nan if X.dtype.kind in "fiub" else None
        return np.where(X.mask, gap, X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"Each row of X must have the same number of single values: {error}") from error
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        # NumPy has turned the numbers that stood beside text into text.
        return np.array(X, dtype=object)
    return array
