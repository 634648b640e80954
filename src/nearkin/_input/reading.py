"""Turns what users pass into `Rows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.frames import column_names, is_frame, matrix_of_frame
from nearkin._input.matrix import MOST_SPARSE_COLUMNS, Rows, cells_of, check_count
from nearkin._input.numbers import (
    EXACT_INTEGERS,
    check_integers,
    check_real,
    from_objects,
    may_be_rounded,
)
from nearkin._input.stored import NAME_OF_SCALAR, Bits, as_bits, common_type, dtype_named, type_for
from nearkin._input.structure import check_structure
from nearkin._input.tensors import array_of, is_tensor
from nearkin._input.vectors import vectors_of
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks, thread_count

# Refit with the "overheads" suite.
READ_IN_THREADS_FROM_VALUES = 1 << 19  # fewer values are read faster than a thread wakes
VALUES_READ_AT_ONCE = 1 << 23  # short enough for Ctrl-C
VALUES_CONVERTED_AT_ONCE = 1 << 17  # transposing a column-major frame is quick only a cache's worth at a time


def read(data: Any, what: str, n_jobs: int | None, copy: bool = False) -> Rows:
    """The same numbers in a stored type. Without `copy`, they may share memory with `data`.

    `Rows` are never copied: whoever passes them hands them over.
    """
    if type(data) is np.ndarray and data.ndim == 2:
        return _read_array(data, data, what, n_jobs, copy)
    if type(data) is Rows:
        return data
    if hasattr(type(data), "tocsr") and not is_tensor(data):
        return _read_sparse(data, what, n_jobs)
    if isinstance(data, Bits):
        return Rows(Bits(data.packed.copy(), data.columns) if copy else data, 1.0)
    values = _as_array(data, what)
    if values.ndim == 1 and values.dtype.kind == "O":
        values = _without_vectors(values, what)
    if values.ndim != 2:
        raise _not_a_matrix(values, what)
    return _read_array(values, data, what, n_jobs, copy)


def with_missing(rows: Rows, placeholder: float) -> Rows:
    """The same dense rows, with NaN wherever they hold the placeholder as their type would round it."""
    cells = cells_of(rows.values)
    with np.errstate(over="ignore"):
        found = cells == placeholder
    return read(np.where(found, np.float32("nan"), cells), "X", 1) if found.any() else rows


def _as_array(data: Any, what: str) -> NDArray[Any]:
    if is_tensor(data):
        return array_of(data)
    if is_frame(data):
        return matrix_of_frame(data, what)
    if hasattr(data, "filled") and isinstance(data, np.ma.MaskedArray):
        return _unmasked(data, what)
    if isinstance(data, list | tuple):
        try:
            values = array_of(data)
        except ValueError:  # ragged
            if (vectors := vectors_of(data, what)) is None:
                raise
            return vectors
        return np.array(data, object) if may_be_rounded(values) else values
    vectors = vectors_of(data, what)
    return array_of(data) if vectors is None else vectors


def _without_vectors(cells: NDArray[Any], what: str) -> NDArray[Any]:
    """A column of objects in which none were found: it may be empty, or hold what was meant as vectors."""
    if not len(cells):
        return np.empty((0, 0))
    if isinstance(cells[0], str) or getattr(cells[0], "ndim", 0) > 1:
        found = "text" if isinstance(cells[0], str) else f"an array of shape {tuple(cells[0].shape)}"
        raise ValueError(
            f"Expected 2D array or a column of vectors for {what}, but row 0 holds {found}. "
            "Make each cell a 1D array of numbers."
        )
    return cells


def _unmasked(data: Any, what: str) -> NDArray[Any]:
    check_real(data.dtype, what)
    if not np.ma.is_masked(data):
        return np.asarray(data)
    values = data.astype(object if data.dtype.kind == "O" else _float_for(data.dtype)).filled(np.nan)
    return data.astype(object).filled(np.nan) if may_be_rounded(values) else values


def _read_array(values: NDArray[Any], data: Any, what: str, n_jobs: int | None, copy: bool) -> Rows:
    """`values` were taken from `data`, which may have names for the columns."""
    if copy:
        check_count(len(values))
    dtype = values.dtype
    if dtype.kind == "b":
        return Rows(as_bits(values), 1.0)
    is_stored = dtype.type.__name__ in NAME_OF_SCALAR and dtype.isnative
    if is_stored and values.flags.c_contiguous and values.flags.aligned:
        return _survey(values, np.empty_like(values) if copy else values, n_jobs)
    check_real(dtype, what)
    if dtype.kind == "O":
        floats = from_objects(values, what, column_names(data))
        return _survey(floats, floats, n_jobs)
    rows = _survey(values, np.empty(values.shape, dtype_named(type_for(dtype))), n_jobs, convert=True)
    if dtype.kind in "iu" and rows.extent >= EXACT_INTEGERS:
        check_integers(values, rows.values, what, column_names(data))
    return rows


def _read_sparse(data: Any, what: str, n_jobs: int | None) -> Rows:
    """A copy as CSR, with each row's columns ascending and none twice. Stored zeros are kept."""
    if data.ndim != 2:
        raise _not_a_matrix(data, what)
    if data.shape[1] > MOST_SPARSE_COLUMNS:
        raise ValueError(f"Sparse {what} may have {MOST_SPARSE_COLUMNS} columns, not {data.shape[1]}.")
    check_structure(data, what)
    check_real(data.dtype, what)
    given = data.tocsr()
    values = type(given)((given.data, given.indices, given.indptr), shape=given.shape, copy=True)
    values.sum_duplicates()
    exact = values.data
    values.data = exact.astype(_float_for(exact.dtype), copy=False)
    column = values.data[:, None]
    rows = _survey(column, column, n_jobs)._replace(values=values)
    if exact.dtype.kind in "iu" and rows.extent >= EXACT_INTEGERS:
        check_integers(exact, values, what, None)
    return rows


def _float_for(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype_named(common_type([type_for(dtype), "float32"]))


def _not_a_matrix(values: Any, what: str) -> ValueError:
    return ValueError(
        f"Expected 2D array, got {values.ndim}D array for {what}. Reshape your data with "
        "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
    )


def _survey(values: NDArray[Any], kept: NDArray[Any], n_jobs: int | None, convert: bool = False) -> Rows:
    """Look at every value once, and unless `kept` is `values`, fill it in the same pass."""
    copy = None if kept is values else kept
    if values.size < READ_IN_THREADS_FROM_VALUES:
        return Rows(kept, *_survey_part(values, copy, convert))

    def survey_rows(start: int, end: int) -> tuple[float, bool, bool]:
        return _survey_part(values[start:end], None if copy is None else copy[start:end], convert)

    threads = thread_count(n_jobs)
    least, most = VALUES_CONVERTED_AT_ONCE, VALUES_READ_AT_ONCE
    at_once = least if convert else min(max(least, values.size // threads // 2), most)
    found = in_chunks(survey_rows, len(values), max(1, at_once // values.shape[1]), threads)
    extents, missing, squares_fit = zip(*found, strict=True)
    return Rows(kept, max(extents), any(missing), all(squares_fit))


def _survey_part(values: NDArray[Any], copy: NDArray[Any] | None, convert: bool) -> tuple[float, bool, bool]:
    if convert and copy is not None:
        copy[:] = values
        return simd.kernels.survey(copy, None)
    return simd.kernels.survey(values, copy)
