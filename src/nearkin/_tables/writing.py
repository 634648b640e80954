"""Rows and values put back into the kind of container that the user gave, with its dtypes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import (
    is_pandas_dataframe,
    is_pandas_series,
    is_pyarrow_chunked_array,
    is_pyarrow_table,
)
from scipy.sparse import csr_array, issparse, vstack

from nearkin._input.frames import FrameTable
from nearkin._input.parsing import spelt, spelt_like
from nearkin._input.table import Table, as_table
from nearkin._input.tensors import as_array, holds_tensors
from nearkin._tables.encoding import Encoder
from nearkin._tables.filling import arrow_take, pandas_with, rounded, series_with, set_in_array


class Change(NamedTuple):
    """New values for some rows of a column, as `Column.decode` gives them, or as a matrix of vectors."""

    column: int
    rows: np.ndarray | None  # None for all of them, in the type of the values and not that of the column
    values: np.ndarray


def decoded(encoder: Encoder, column: int, matrix: Any, rows: np.ndarray | slice) -> np.ndarray:
    """What some rows of an encoded matrix hold for one of the table's columns."""
    place = encoder.places[column]
    return (
        matrix[rows, place]
        if isinstance(place, slice)
        else encoder.columns[place].decode(matrix[rows, place])
    )


def _frame(X: Any) -> nw.DataFrame[Any]:
    return nw.from_native(X, eager_only=True)


def as_records(rows: np.ndarray, labels: list[Any]) -> list[dict[Any, Any]]:
    return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]


def take(data: Any, rows: np.ndarray, renumber: bool = False) -> Any:
    """Some rows of a table or a column. A pandas index goes with them, unless `renumber` is set.

    Those of a tensor come as a NumPy array.
    """
    if holds_tensors(data):
        return as_array(data).take(rows, axis=0)
    if is_pandas_dataframe(data) or is_pandas_series(data):
        return data.take(rows).reset_index(drop=True) if renumber else data.take(rows)
    if issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if isinstance(data, list | tuple):
        return [
            data[row].copy() if isinstance(data[row], list | dict) else data[row] for row in rows.tolist()
        ]
    if is_pyarrow_table(data):
        return data.from_arrays([arrow_take(column, rows) for column in data.columns], schema=data.schema)
    if is_pyarrow_chunked_array(data):
        return arrow_take(data, rows)
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    # Given a matrix, a `take` of unknown origin may read the flattened values.
    if isinstance(data, np.ndarray) or not hasattr(data, "take") or getattr(data, "ndim", 1) > 1:
        return np.asanyarray(data).take(rows, axis=0)
    return data.take(rows)


def with_values(X: Any, changes: Iterable[Change]) -> Any:
    """A copy of X with some cells replaced. No other cell is converted, so none can change."""
    table = as_table(X)
    changes = (_spelt_as_column(table, change) for change in changes)
    if is_pandas_dataframe(X):
        result = X.copy()
        for column, rows, values in changes:
            result.isetitem(column, values if rows is None else pandas_with(X.iloc[:, column], rows, values))
        return result
    if isinstance(table, FrameTable):
        columns = [series_with(_frame(X)[:, column], rows, values) for column, rows, values in changes]
        return _frame(X).with_columns(*columns).to_native()
    is_list = isinstance(X, list | tuple) and table.labels is None
    result = np.array(X, dtype=object) if is_list else (X if np.ma.isMaskedArray(X) else table.data).copy()
    if result.dtype.kind in "US":
        result = result.astype(object)
    for column, rows, values in changes:
        set_in_array(result, column, np.arange(len(result)) if rows is None else rows, values)
    return as_records(result, table.labels) if table.labels else result.tolist() if is_list else result


def _spelt_as_column(table: Table, change: Change) -> Change:
    """Numbers and dates go into a column of text as text. Labels make text of a column read as numbers."""
    column, rows, values = change
    if rows is None or not 0 < len(rows) < table.shape[0] or values.ndim > 1:
        return change
    if isinstance(values[0], str):
        if table.holds_numbers(column):
            numbers = table.column(column).numbers().tolist()
            texts = np.array([None if each != each else spelt(each) for each in numbers], object)
            texts[rows] = values
            return Change(column, None, texts)
    elif not table.holds_numbers(column):
        held = table.column(column)
        if held.kind == "text" and all(isinstance(level, str) for level in held.levels or ()):
            return Change(column, rows, spelt_like(held, values))
    return change


def with_rows(X: Any, encoder: Encoder, rows: np.ndarray, blocks: list[Any]) -> Any:
    """X followed by the encoded rows in `blocks`. `rows` gives each result row's origin in X."""
    if not blocks:
        return take(X, rows, renumber=True)
    if not encoder.columns:
        new = vstack([csr_array(block) for block in blocks])
        if issparse(X):
            return type(X)(vstack([X, new if X.dtype.kind == "f" else new.rint()]).astype(X.dtype))
        changes = _sparse_changes(new.tocsc(), len(rows))
    elif encoder.numeric and (joined := _with_block(X, blocks)) is not None:
        return joined
    else:
        changes = _dense_changes(X, encoder, np.concatenate(blocks), len(rows))
    return with_values(take(X, rows, renumber=True), changes)


def _sparse_changes(new: Any, n_rows: int) -> Iterator[Change]:
    """Those that put `new` in the last of `n_rows` rows of a sparse frame."""
    rows = np.arange(n_rows - new.shape[0], n_rows)
    return (Change(column, rows, new[:, [column]].toarray().ravel()) for column in range(new.shape[1]))


def _dense_changes(X: Any, encoder: Encoder, new: np.ndarray, n_rows: int) -> Iterator[Change]:
    """Those that put `new` in the last of `n_rows` rows, which keep their own missing values."""
    table = as_table(X)
    for column, place in enumerate(encoder.places):
        known = np.flatnonzero(~np.isnan(new[:, place]).reshape(len(new), -1).all(axis=1))
        if not len(known):
            continue
        values = decoded(encoder, column, new, known)
        if isinstance(place, int) and encoder.columns[place].kind == "integer":
            as_objects = isinstance(X, list | tuple) or table.column(column).levels
            values = np.array([*map(round, values.tolist())], object) if as_objects else np.rint(values)
        yield Change(column, n_rows - len(new) + known, values)


def _with_block(X: Any, blocks: list[np.ndarray]) -> Any:
    """X followed by the rows in `blocks`, in one step, if it holds a single type of number; else None."""
    table = as_table(X)
    old = None if isinstance(X, list | tuple) or np.ma.isMaskedArray(X) else table.block()
    if old is None:
        return None
    if old.dtype.kind != "f":
        blocks = [rounded(block, old.dtype) for block in blocks]
    if table.labels is None:
        return np.concatenate([old, *blocks], dtype=old.dtype)
    # Frames are stored by column.
    joined = np.empty((len(old) + sum(map(len, blocks)), old.shape[1]), old.dtype, order="F")
    np.concatenate([old, *blocks], out=joined)
    if is_pandas_dataframe(X):
        return type(X)(joined, columns=X.columns, copy=False)
    if np.isnan(joined).any():  # null and NaN can no longer be told apart
        return None
    named = dict(zip(table.labels, joined.T, strict=True))
    return nw.from_dict(named, backend=_frame(X).implementation).to_native()


def with_columns(X: Any, kept: np.ndarray, names: list[str], added: np.ndarray) -> Any:
    """The columns of X at the positions `kept`, followed by those of `added` under `names`."""
    table = as_table(X)
    if table.labels is None:
        return np.hstack([table.data[:, kept], added])
    if taken := {table.labels[column] for column in kept} & {*names}:
        raise ValueError(
            f"X already has a column named {min(taken)!r}, which would be overwritten. Rename it."
        )
    if is_pandas_dataframe(X):
        return X.iloc[:, kept].assign(**dict(zip(names, added.T, strict=True)))
    frame = _frame(X)
    backend = frame.implementation
    new = [nw.new_series(name, values, backend=backend) for name, values in zip(names, added.T, strict=True)]
    return frame[:, kept.tolist()].with_columns(*new).to_native()


def in_library(X: Any, library: str, names: list[str]) -> Any:
    """A table as a "pandas" or "polars" frame with these column names, each column keeping its type."""
    table = as_table(X)
    if table.labels is None:
        columns = dict(zip(names, table.data.T.tolist(), strict=True))
        if library == "polars":
            import polars as pl

            return pl.DataFrame(columns, strict=False)  # a mean may stand among integers
        return nw.from_dict(columns, backend="pandas").to_native()
    frame = _frame(X.set_axis(names, axis=1) if is_pandas_dataframe(X) else X)
    return frame.to_pandas() if library == "pandas" else frame.to_polars()
