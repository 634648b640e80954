"""Turns what users pass into `Rows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input.arrays import as_matrix, check_dimensions
from nearkin._input.matrix import MOST_SPARSE_COLUMNS, Rows, cells_of, check_count
from nearkin._input.numbers import as_floats_if_exact, check_unrounded, is_beyond_integers
from nearkin._input.numeric import column_names, numbers_of
from nearkin._input.stored import NAME_OF_SCALAR, Bits, as_bits, common_type, dtype_named, type_for
from nearkin._input.structure import check_structure, is_sparse
from nearkin._input.table import Table, frame_table
from nearkin._input.types import MatrixInput
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks, thread_count

# Refit with the "overheads" suite.
READ_IN_THREADS_FROM_VALUES = 1 << 19  # fewer values are read faster than a thread wakes
VALUES_READ_AT_ONCE = 1 << 23  # short enough for Ctrl-C
VALUES_CONVERTED_AT_ONCE = 1 << 17  # transposing a column-major frame is quick only a cache's worth at a time


def read(data: MatrixInput | Rows | Bits, what: str, n_jobs: int | None, copy: bool = False) -> Rows:
    """The same numbers in a stored type. Without `copy`, they may share memory with `data`.

    `Rows` are never copied: whoever passes them hands them over.
    """
    if type(data) is np.ndarray and data.ndim == 2:
        return _read_array(data, data, what, n_jobs, copy)
    if type(data) is Rows:
        return data
    if is_sparse(data):
        return _read_sparse(data, what, n_jobs)
    if isinstance(data, Bits):
        return Rows(Bits(data.packed.copy(), data.columns) if copy else data, 1.0)
    table = frame_table(data)
    values = as_matrix(data, what) if table is None else numbers_of(table, what)
    return _read_array(values, data, what, n_jobs, copy)


def with_missing(rows: Rows, placeholder: float) -> Rows:
    """The same dense rows, with NaN wherever they hold the placeholder as their type would round it."""
    cells = cells_of(rows.values)
    with np.errstate(over="ignore"):
        found = cells == placeholder
    return read(np.where(found, np.float32("nan"), cells), "X", 1) if found.any() else rows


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
    if dtype.kind == "O":
        floats = as_floats_if_exact(values)
        numbers = numbers_of(Table(values), what) if floats is None else floats
        return _read_array(numbers, data, what, n_jobs, False)
    _check_real(dtype, what)
    rows = _survey(values, np.empty(values.shape, dtype_named(type_for(dtype))), n_jobs, convert=True)
    if dtype.kind in "iu" and is_beyond_integers(rows.extent):
        check_unrounded(values, rows.values, what, column_names(data))
    return rows


def _read_sparse(data: Any, what: str, n_jobs: int | None) -> Rows:
    """A copy as CSR, with each row's columns ascending and none twice. Stored zeros are kept."""
    check_dimensions(data, what)
    if data.shape[1] > MOST_SPARSE_COLUMNS:
        raise ValueError(f"Sparse {what} may have {MOST_SPARSE_COLUMNS} columns, not {data.shape[1]}.")
    check_structure(data, what)
    _check_real(data.dtype, what)
    given = data.tocsr()
    values = type(given)((given.data, given.indices, given.indptr), shape=given.shape, copy=True)
    values.sum_duplicates()
    exact = values.data
    values.data = exact.astype(_float_for(exact.dtype), copy=False)
    column = values.data[:, None]
    rows = _survey(column, column, n_jobs)._replace(values=values)
    if exact.dtype.kind in "iu" and is_beyond_integers(rows.extent):
        check_unrounded(exact, values, what, None)
    return rows


def _float_for(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype_named(common_type([type_for(dtype), "float32"]))


def _check_real(dtype: np.dtype[Any], what: str) -> None:
    if dtype.kind not in "biuf" and not np.can_cast(dtype, np.float32):
        raise ValueError(f"{what} must hold real numbers, but its dtype is {dtype}.")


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
