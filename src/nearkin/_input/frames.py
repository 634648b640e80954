"""Data frames as tables. Only this file of the reader needs narwhals, so it is imported with the first."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_polars_dataframe, is_pyarrow_table

from nearkin._core.distinct import number_objects
from nearkin._input.numbers import may_be_rounded, quieted
from nearkin._input.table import Table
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
from nearkin._input.vectors import width_of
from nearkin._input.zones import name_of
from nearkin._runtime.lazy import lazy

# Below this, a Python dict numbers the levels sooner than a query engine starts.
FEW_ROWS = 2000
TOO_WIDE = (nw.Int128, nw.UInt128)  # for NumPy


def wrap_frame(data: Any) -> Table | None:
    """None for a frame of an unknown library, which may yet be array-like."""
    if is_pandas_dataframe(data):
        return PandasTable(data, data.columns.tolist())
    if is_polars_dataframe(data):
        types: set[Any] = set(map(type, data.dtypes))
        is_floats = len(types) == 1 and types.pop().is_float()
        return (FloatTable if is_floats else FrameTable)(data, data.columns)
    if is_pyarrow_table(data):
        types = set(data.schema.types)
        is_floats = len(types) == 1 and str(types.pop()) in ("float", "double")
        return (FloatTable if is_floats else FrameTable)(data, data.column_names)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Call its collect() or compute() first.")
    if isinstance(frame, nw.DataFrame):
        return FrameTable(frame, frame.columns)
    is_batch = hasattr(data, "__arrow_c_array__")
    return wrap_frame(nw.from_arrow(data, backend="pyarrow").to_native()) if is_batch else None


class PandasTable(Table):
    """Read without narwhals, which guesses at object columns and cannot factorise."""

    @lazy
    def _dtypes(self) -> list[Any]:
        return self.data.dtypes.tolist()

    @lazy
    def _series(self) -> list[Any]:
        return [series for _, series in self.data.items()]

    def widths(self) -> dict[int, int]:
        nested = [j for j, dtype in enumerate(self._dtypes) if dtype.kind == "O"]
        return {j: width for j in nested if (width := width_of(self._series[j])) is not None}

    def block(self, merge: bool = False) -> Any:
        dtypes = set(self._dtypes)
        if not dtypes:
            return np.empty(self.shape)
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return self.data.to_numpy() if len(dtypes) == 1 else self.data.to_numpy(np.float64) if merge else None

    def number_kinds(self) -> list[Kind]:
        return [KIND_OF_DTYPE[dtype.kind] for dtype in self._dtypes]

    def holds_numbers(self, column: int) -> bool:
        return bool(self._dtypes[column].kind in "fiu")

    def select(self, columns: list[int]) -> Any:
        return self.data.iloc[:, columns]

    def objects(self) -> Table:
        return Table(self.data.to_numpy(object), self.labels)

    def sparse_block(self) -> Any:
        from scipy.sparse import csc_array

        dtypes = self._dtypes
        is_sparse = [dtype.name.startswith("Sparse") and dtype.fill_value == 0 for dtype in dtypes]
        if 2 * sum(is_sparse) <= len(dtypes) or not all(dtype.kind in "fiub" for dtype in dtypes):
            return None
        rows, values = [], []
        for j, series in enumerate(self._series):
            dense = None if is_sparse[j] else self.column(j).numbers()
            rows.append(series.array.sp_index.indices if dense is None else np.flatnonzero(dense))
            values.append(series.array.sp_values if dense is None else dense[rows[-1]])
        starts = np.cumsum([0, *map(len, rows)])
        return csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=self.shape).tocsr()

    def column(self, column: int) -> ColumnValues:
        series = self._series[column]
        dtype = series.dtype
        if isinstance(dtype, np.dtype):
            return from_array(series.to_numpy(), self.name(column))
        if dtype.name == "category":
            return from_categories(series.array.codes, dtype.categories.tolist(), dtype.ordered)
        if dtype.kind in "fiub":
            if series.hasnans:
                floats = series.to_numpy(
                    np.asarray(series[:0]).dtype if dtype.kind == "f" else float, na_value=np.nan
                )
                return _from_floats(KIND_OF_DTYPE[dtype.kind], floats, series, self.name(column))
            return from_array(np.asarray(series), self.name(column))
        if dtype.name.startswith("period"):
            return from_array(series.dt.start_time.to_numpy(), self.name(column))
        if dtype.name.startswith("datetime64"):
            if (zone := name_of(dtype.tz)) is None:
                return from_objects(series.tolist(), self.name(column))
            in_utc = from_array(series.dt.tz_convert(None).to_numpy(), self.name(column))
            return in_utc._replace(zoned=True, zone=zone)
        if hasattr(dtype, "pyarrow_dtype"):
            return _series_values(
                nw.from_native(series.array.__arrow_array__(), series_only=True), self.name(column)
            )
        codes, levels = series.array.factorize()
        return from_levels(codes, levels.tolist(), self.name(column))


class FrameTable(Table):
    """An Arrow table, or any other frame that narwhals knows."""

    @lazy
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.data, eager_only=True)

    @lazy
    def _dtypes(self) -> list[Any]:
        return self._frame.schema.dtypes()

    def widths(self) -> dict[int, int]:
        nested = [j for j, dtype in enumerate(self._dtypes) if not dtype.is_numeric()]
        return {j: width for j in nested if (width := width_of(self._series(j).to_native())) is not None}

    def holds_numbers(self, column: int) -> bool:
        return bool(self._dtypes[column].is_numeric())

    def select(self, columns: list[int]) -> Any:
        return self._frame[:, columns].to_native()

    def objects(self) -> Table:
        cells = np.fromiter((cell for row in self._frame.rows() for cell in row), object)
        return Table(cells.reshape(self.shape), self.labels)

    def block(self, merge: bool = False) -> Any:
        dtypes = set(self._dtypes)
        if not all(dtype.is_float() or (dtype.is_integer() and dtype not in TOO_WIDE) for dtype in dtypes):
            return None
        if len(dtypes) != 1:
            return self._frame.to_numpy() if merge and nw.Float64() in dtypes else None
        is_whole = dtypes.pop().is_float() or not any(self._frame.null_count().row(0))
        return self._frame.to_numpy() if is_whole else None

    def number_kinds(self) -> list[Kind]:
        return ["number" if dtype.is_float() else "integer" for dtype in self._dtypes]

    def column(self, column: int) -> ColumnValues:
        return _series_values(self._series(column), self.name(column))

    def _series(self, column: int) -> nw.Series[Any]:
        assert self.labels is not None
        return self._frame.get_column(self.labels[column])


class FloatTable(FrameTable):
    """A frame of one type of float. Asking narwhals about it would cost more than a small search."""

    def widths(self) -> dict[int, int]:
        return {}

    def block(self, merge: bool = False) -> Any:
        return np.asarray(self.data)


def _from_floats(kind: Kind, floats: np.ndarray, series: Any, name: str) -> ColumnValues:
    """A column that became `floats` to hold NaN. Integers that this may have rounded are read again."""
    if kind == "integer" and may_be_rounded(floats):
        return from_objects(series.to_list(), name)
    return ColumnValues(kind, floats)


def _series_values(series: nw.Series[Any], name: str) -> ColumnValues:
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        kind: Kind = "number" if dtype.is_float() else "integer" if dtype.is_integer() else "boolean"
        if kind == "number" or not (series.null_count() or dtype in TOO_WIDE):
            return ColumnValues(kind, quieted(series.to_numpy()))
        # Arrow refuses to cast an integer that would be rounded.
        floats = (
            series if kind == "integer" and series.implementation.is_pyarrow() else series.cast(nw.Float64)
        )
        return _from_floats(kind, floats.to_numpy(), series, name)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        zone = dtype.time_zone if isinstance(dtype, nw.Datetime) else None
        return from_array(series.to_numpy(), name)._replace(zoned=zone is not None, zone=zone)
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
