"""Rows and values put back into the kind of container that the user gave, with its dtypes."""

import datetime
from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from scipy.sparse import csr_array, issparse, vstack

from nearkin.tables.cells import EPOCH
from nearkin.tables.columns import Column
from nearkin.tables.reading import as_table

# A column's position, some of its rows, and their new values as `Column.decode` gives them.
Change = tuple[int, np.ndarray, np.ndarray]


def take(data: Any, rows: np.ndarray, renumber: bool = False) -> Any:
    """Some rows of a table or a column. A pandas index goes with them, unless `renumber` is set."""
    if is_pandas_dataframe(data) or is_pandas_series(data):
        return data.take(rows).reset_index(drop=True) if renumber else data.take(rows)
    if issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if isinstance(data, list | tuple):
        return [list(data[row]) if isinstance(data[row], list) else data[row] for row in rows.tolist()]
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    if isinstance(data, np.ndarray) or not hasattr(data, "take"):
        return np.asanyarray(data).take(rows, axis=0)
    return data.take(rows)


def with_values(X: Any, changes: Iterable[Change]) -> Any:
    """A copy of X with some cells replaced. No other cell is converted, so none can change."""
    table = as_table(X)
    if is_pandas_dataframe(X):
        result = X.copy()
        for column, rows, values in changes:
            result.isetitem(column, _pandas_with(X.iloc[:, column], rows, values))
        return result
    if table.labels is None:
        result = np.array(X, dtype=object) if isinstance(X, list | tuple) else table.data.copy()
        if result.dtype.kind in "US":
            result = result.astype(object)
        for column, rows, values in changes:
            result[rows, column] = _like(result[:, column], values)
        return result.tolist() if isinstance(X, list | tuple) else result
    columns = [_series_with(table.data[:, column], rows, values) for column, rows, values in changes]
    return table.data.with_columns(*columns).to_native()


def with_rows(X: Any, columns: list[Column], rows: np.ndarray, blocks: list[Any]) -> Any:
    """X followed by the encoded rows in `blocks`. `rows` gives each result row's origin in X."""
    if not blocks:
        return take(X, rows, renumber=True)
    if issparse(X) or (
        isinstance(X, np.ndarray) and X.dtype.kind in "fiub" and not any(c.codes for c in columns)
    ):
        if X.dtype.kind != "f":
            blocks = [_rounded(block, X.dtype) for block in blocks]
        if issparse(X):
            return type(X)(vstack([X, *map(csr_array, blocks)]).astype(X.dtype))
        return np.concatenate([X, *blocks], dtype=X.dtype, casting="unsafe")
    new = np.concatenate(blocks)
    changes = []
    for j, column in enumerate(columns):
        if len(known := np.flatnonzero(~np.isnan(new[:, j]))):
            values = column.decode(new[known, j])
            values = np.rint(values).astype(np.int64) if column.kind == "integer" else values
            changes.append((j, len(rows) - len(new) + known, values))
    return with_values(take(X, rows, renumber=True), changes)


def with_columns(X: Any, kept: np.ndarray, names: list[str], added: np.ndarray) -> Any:
    """The columns of X at the positions `kept`, followed by those of `added` under `names`."""
    table = as_table(X)
    if table.labels is None:
        return np.hstack([table.data[:, kept], added])
    if is_pandas_dataframe(X):
        return X.iloc[:, kept].assign(**dict(zip(names, added.T, strict=True)))
    backend = table.data.implementation
    new = [nw.new_series(name, values, backend=backend) for name, values in zip(names, added.T, strict=True)]
    return table.data.select(*(table.labels[column] for column in kept), *new).to_native()


def _rounded(values: Any, dtype: np.dtype) -> Any:
    """The nearest values that a type of whole numbers holds."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.rint() if issparse(values) else np.rint(values).clip(low, high)


def _days(times: np.ndarray) -> np.ndarray:
    return (times + np.timedelta64(12, "h")).astype("M8[D]")


def _appended(length: int, rows: np.ndarray) -> np.ndarray:
    """Where to gather a column from, once its new values are appended. Not every dtype can scatter."""
    order = np.arange(length)
    order[rows] = length + np.arange(len(rows))
    return order


def _like(column: np.ndarray, values: np.ndarray) -> Any:
    """`values` as a NumPy column can hold them."""
    if column.dtype.kind in "iu" and values.dtype.kind in "fi":
        return _rounded(values, column.dtype)
    if column.dtype == "M8[D]":
        return _days(values)
    if column.dtype.kind != "O" or values.dtype.kind not in "mM":
        return values
    times = values.tolist()
    example = next((v for v in column if isinstance(v, datetime.date | datetime.time) and v == v), None)
    if isinstance(example, datetime.time):
        return [(EPOCH + time).time() for time in times]
    if type(example) is datetime.date:
        return _days(values).tolist()
    if isinstance(example, datetime.datetime) and example.tzinfo is not None:
        return [time.replace(tzinfo=datetime.UTC).astimezone(example.tzinfo) for time in times]
    return times


def _pandas_with(series: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        arrow = nw.from_native(series.array.__arrow_array__(), series_only=True)
        return pd.arrays.ArrowExtensionArray(_series_with(arrow, rows, values).to_native())
    if isinstance(dtype, pd.CategoricalDtype):
        array = series.array.add_categories(pd.Index(pd.unique(values).tolist()).difference(dtype.categories))
        array[rows] = values
        return array
    if isinstance(dtype, np.dtype):
        # A gap makes a float column of one that held text or flags at fit.
        fits = (
            dtype.kind != "f" or values.dtype.kind in "fi" or all(isinstance(v, int | float) for v in values)
        )
        array = series.to_numpy(dtype if fits else object, copy=True)
        array[rows] = _like(array, values)
        return pd.Series(array, index=series.index, dtype=array.dtype, copy=False)
    new = pd.Series(np.rint(values) if dtype.kind in "iu" and values.dtype.kind == "f" else values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        new = new.dt.tz_localize("UTC")
    return pd.concat([series, new.astype(dtype)], ignore_index=True).array.take(_appended(len(series), rows))


def _series_with(series: nw.Series[Any], rows: np.ndarray, values: np.ndarray) -> nw.Series[Any]:
    if series.dtype.is_integer() and values.dtype.kind == "f":
        values = np.rint(values)
    elif series.dtype == nw.Date:
        values = _days(values)
    elif series.dtype == nw.Time:
        values = np.array([(EPOCH + time).time() for time in values.tolist()])
    new = values.tolist() if values.dtype == object else values
    native = series.to_native()
    # A column without values may have any dtype, whatever it held at fit.
    untyped = series.dtype == nw.Unknown or (series.dtype.is_float() and values.dtype.kind != "f")
    if untyped and len(rows) == len(series):
        return nw.new_series(series.name, new, backend=series.implementation)
    if series.implementation.is_pyarrow():
        import pyarrow as pa

        tail = pa.array(new)
        dtype = native.type
        tail = (tail.dictionary_encode() if pa.types.is_dictionary(dtype) else tail).cast(dtype, safe=False)
        joined = pa.chunked_array([*native.chunks, tail])
    else:
        import polars as pl

        joined = pl.concat([native, pl.Series(new).cast(native.dtype)])
    return nw.from_native(joined, series_only=True)[_appended(len(series), rows)].alias(series.name)
