"""New values put into one column of any library, in the column's own dtype."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin._input.frames import TOO_WIDE
from nearkin._input.values import EPOCH


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values that a type of whole numbers holds."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # As a float, the largest 64-bit integer rounds up and out of its type.
    return np.rint(values).clip(low, np.nextafter(high + 1.0, 0)).astype(dtype)


def set_in_array(array: np.ndarray, column: int, rows: np.ndarray, values: np.ndarray) -> None:
    """Set `rows` of a column of a NumPy array in place."""
    if values.ndim == 2:
        values = _vectors_like(array[:, column], values)
    elif array.dtype.kind in "iu" and values.dtype.kind == "f":
        values = rounded(values, array.dtype)
    elif array.dtype == "M8[D]":
        values = _days(values)
    is_time = array.dtype.kind == "O" and values.dtype.kind in "mM"
    array[rows, column] = _times_like(array[:, column], values) if is_time else values


def pandas_with(series: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    """A copy of a pandas column with `rows` set."""
    import pandas as pd

    dtype = series.dtype
    if len(rows) == len(series) and not _holds(nw.from_native(series, series_only=True).dtype, values):
        return pd.Series(list(values) if values.ndim == 2 else values, index=series.index).infer_objects()
    if isinstance(dtype, pd.ArrowDtype):
        arrow = nw.from_native(series.array.__arrow_array__(), series_only=True)
        return pd.arrays.ArrowExtensionArray(series_with(arrow, rows, values).to_native())
    if isinstance(dtype, pd.CategoricalDtype):
        array = series.array.add_categories(pd.Index(pd.unique(values).tolist()).difference(dtype.categories))
        array[rows] = values
        return array
    if isinstance(dtype, np.dtype):
        array = series.to_numpy(copy=True)
        set_in_array(array[:, None], 0, rows, values)
        return pd.Series(array, index=series.index, dtype=dtype, copy=False)
    if dtype.kind in "iub" and values.dtype.kind == "f":
        values = rounded(values, np.asarray(series.array[:0]).dtype)
    new = pd.Series(values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        new = new.dt.tz_localize("UTC")
    return pd.concat([series, new.astype(dtype)], ignore_index=True).array.take(_appended(len(series), rows))


def series_with(series: nw.Series[Any], rows: np.ndarray | None, values: np.ndarray) -> nw.Series[Any]:
    """A copy of a polars or Arrow column with `rows` set, or a new one if they are None."""
    dtype = series.dtype
    if rows is None or (len(rows) == len(series) and not _holds(dtype, values)):
        return nw.new_series(series.name, _plain(values), backend=series.implementation)
    if isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_integer():
        values = np.rint(values)
    elif dtype.is_integer() and values.dtype.kind == "f":
        values = np.rint(values) if dtype in TOO_WIDE else rounded(values, np.dtype(str(dtype).lower()))
    elif dtype == nw.Date:
        values = _days(values)
    elif dtype == nw.Time:
        values = np.array(_times_of_day(values))
    new, order = _plain(values), _appended(len(series), rows)
    if series.implementation.is_pyarrow():
        joined = arrow_take(_arrow_append(series.to_native(), new), order)
    else:
        joined = _polars_append(series.to_native().alias(""), new).gather(order)
    return nw.from_native(joined, series_only=True).alias(series.name)


def arrow_take(column: Any, rows: np.ndarray) -> Any:
    """Arrow cannot take from string views, which is how it gets text from polars."""
    return (
        (column.cast("large_string") if column.type == "string_view" else column).take(rows).cast(column.type)
    )


def _arrow_append(column: Any, values: Any) -> Any:
    import pyarrow as pa

    tail = pa.array(values)
    if pa.types.is_dictionary(column.type):
        tail = tail.dictionary_encode()
        if any(chunk.dictionary.null_count for chunk in column.chunks):  # Arrow cannot join such levels
            column = column.cast(column.type.value_type).dictionary_encode().cast(column.type)
    return pa.chunked_array([*column.chunks, tail.cast(column.type, safe=False)])


def _polars_append(column: Any, values: Any) -> Any:
    import polars as pl

    if isinstance(column.dtype, pl.Enum):
        # A donor may have a level that this frame does not declare.
        column = column.cast(pl.Enum(list(dict.fromkeys([*column.dtype.categories, *values]))))
    tail = pl.Series(list(values), dtype=pl.Object) if column.dtype == pl.Object else pl.Series(values)
    return pl.concat([column, tail.cast(column.dtype)])


def _holds(dtype: Any, values: np.ndarray) -> bool:
    """A column without a value may have been read as any dtype, whatever it held at fit."""
    example = values[0]
    if dtype in (nw.Categorical, nw.Enum, nw.Object):
        return True
    if values.ndim == 2:
        return dtype in (nw.List, nw.Array)
    if values.dtype.kind in "mM":
        return dtype.is_temporal()
    if isinstance(example, bool | np.bool_):
        return dtype == nw.Boolean
    return dtype.is_numeric() if isinstance(example, Real | Decimal) else dtype in (nw.String, nw.Binary)


def _plain(values: np.ndarray) -> Any:
    return values.tolist() if values.dtype == object or values.ndim == 2 else values


def _appended(length: int, rows: np.ndarray) -> np.ndarray:
    """Where to gather a column from, once its new values are appended. Not every dtype can scatter."""
    order = np.arange(length)
    order[rows] = length + np.arange(len(rows))
    return order


def _days(times: np.ndarray) -> np.ndarray:
    return (times + np.timedelta64(12, "h")).astype("M8[D]")


def _times_of_day(durations: np.ndarray) -> list[datetime.time]:
    return [(EPOCH + duration).time() for duration in durations.tolist()]


def _vectors_like(column: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The rows of `vectors`, each as the kind of object that the column holds."""
    example = next((cell for cell in column if isinstance(cell, np.ndarray | list | tuple)), vectors[0])
    if not isinstance(example, np.ndarray):
        return np.fromiter(map(type(example), vectors.tolist()), object)
    typed = rounded(vectors, example.dtype) if example.dtype.kind in "iub" else vectors.astype(example.dtype)
    return np.fromiter(typed, object)


def _times_like(column: np.ndarray, times: np.ndarray) -> list[Any]:
    """NumPy times as the kind of Python object that the column holds."""
    example = next((v for v in column if isinstance(v, datetime.date | datetime.time) and v == v), None)
    if isinstance(example, datetime.time):
        return _times_of_day(times)
    if type(example) is datetime.date:
        return _days(times).tolist()
    if isinstance(example, datetime.datetime) and example.tzinfo is not None:
        return [time.replace(tzinfo=datetime.UTC).astimezone(example.tzinfo) for time in times.tolist()]
    return times.tolist()
