"""The type that new rows are stored in."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin._input import (
    BATCH_VALUES,
    STORED_TYPES,
    Rows,
    cells_of,
    common_type,
    read,
    refuse,
    type_name,
)
from nearkin._input.stored import NAME_OF_SCALAR, dtype_named
from nearkin._input.types import MatrixInput
from nearkin._search.metrics.arguments import MetricArguments

_SPARSE_TYPES = ("float32", "float64")


def stored_type(dtype: DTypeLike | None, metric: MetricArguments) -> str | None:
    """The key of `STORED_TYPES` for the argument `dtype`."""
    if dtype is None:
        return None
    if metric.packed:
        raise ValueError("Packed rows are stored as bits. Leave out dtype.")
    name = str(dtype).removeprefix("torch.")  # NumPy knows "bfloat16" only once ml_dtypes has been imported
    if name not in NAME_OF_SCALAR and not isinstance(dtype, bool):
        try:
            name = np.dtype(dtype).name
        except TypeError:
            name = repr(dtype)
    if name not in NAME_OF_SCALAR:
        raise ValueError(f"dtype must be one of {', '.join(NAME_OF_SCALAR)}, got {name}.")
    return NAME_OF_SCALAR[name]


def rounded(rows: Rows, name: str, metric: MetricArguments) -> Rows:
    """A checked copy of checked rows in this stored type, each value the nearest that the type has."""
    dtype, cells = dtype_named(name), cells_of(rows.values)
    if rows.sparse and name not in _SPARSE_TYPES:
        raise ValueError(f"Sparse rows are stored as float32 or float64, not as {dtype}. Pass X.toarray().")
    kept, lost = np.empty(cells.shape, dtype), np.zeros(cells.shape, bool)
    step = max(1, BATCH_VALUES // metric.columns) if cells.ndim == 2 else BATCH_VALUES
    with np.errstate(over="ignore", invalid="ignore"):
        for span in (slice(start, start + step) for start in range(0, len(cells), step)):
            given = cells[span]
            kept[span] = nearest = np.rint(given) if dtype.kind in "biu" else given
            if (wrong := kept[span] != nearest if dtype.kind in "biu" else np.isinf(kept[span])).any():
                lost[span] = wrong
                advice = f"dtype={dtype} cannot hold it. Rescale the rows, or choose a wider dtype."
                raise refuse(rows.values, lost, "X", metric.names, advice)
            if dtype.kind in "biu" and (erased := given.any(1) & ~nearest.any(1)).any():
                lost[span] = np.expand_dims(erased, 1) & (given != 0)
                advice = f"dtype={dtype} would round its whole row to 0. Scale or round the rows first."
                raise refuse(rows.values, lost, "X", metric.names, advice)
    if metric.mixed:
        coded = metric.categorical[rows.values.indices] if rows.sparse else metric.categorical
        if (lost := coded & (kept != cells) & (cells == cells)).any():
            advice = f"dtype={dtype} would round it to the code of another category. Choose a wider dtype."
            raise refuse(rows.values, lost, "X", metric.names, advice)
    return metric.check(read(_with_cells(rows, kept), "X", None), "X")


def narrowed(rows: Rows, stored: Rows) -> Rows:
    """The same values in the type of the `stored` rows, or else in float32, if that holds them."""
    if rows.values.dtype == stored.values.dtype:
        return rows
    cells, name = cells_of(rows.values), _type_of(stored)
    if (own := _type_of(rows)) == name:
        return rows
    for narrower in dict.fromkeys([name, common_type([name, "float32"])]):
        if own == narrower or own in STORED_TYPES[narrower].holds:
            return rows
        with np.errstate(over="ignore", invalid="ignore"):
            kept = cells.astype(dtype_named(narrower))
        if ((kept.astype(np.float64) == cells) | ((kept != kept) & (cells != cells))).all():
            return read(_with_cells(rows, kept), "X", None)
    return rows


def _type_of(rows: Rows) -> str:
    return type_name(rows.values.data if rows.sparse else rows.values)


def _with_cells(rows: Rows, cells: NDArray[Any]) -> MatrixInput:
    """The matrix of the rows, with other values for `cells_of` it."""
    matrix = rows.values
    return type(matrix)((cells, matrix.indices, matrix.indptr), shape=matrix.shape) if rows.sparse else cells
