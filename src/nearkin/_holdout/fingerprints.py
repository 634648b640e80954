"""A shuffle of the rows that follows from what they hold, and not from the order that they came in."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin._core.fingerprints import Values
from nearkin._runtime.threads import in_chunks
from nearkin._tables.scaling import VALUES_PER_CHUNK

FEWEST_IN_CHUNK = 2**14  # values, which take as long to hash as a thread takes to wake


class Fingerprints(NamedTuple):
    """A random uint64 for each row and each column. A very sparse matrix lists only the columns in use."""

    rows: np.ndarray
    columns: np.ndarray


def fingerprints(matrix: Any, known: np.ndarray | None, seed: int, threads: int) -> Fingerprints:
    """Numbers that the order of the rows and columns, and their units, do not change.

    Rows get the same one if their values are the same, and so is all else that is `known` of them, in shape
    (rows, facts).
    """
    seeds = np.full(matrix.shape[0], seed, np.uint64)
    if known is not None:
        seeds = _dense(known, seeds, threads).rows
    return _sparse(matrix.tocsr(), seeds) if issparse(matrix) else _dense(matrix, seeds, threads)


def _dense(matrix: np.ndarray, seeds: np.ndarray, threads: int) -> Fingerprints:
    n_rows, n_columns = matrix.shape

    def each_chunk(work: Callable[[slice], Any]) -> list[Any]:
        size = max(1, min(VALUES_PER_CHUNK, max(FEWEST_IN_CHUNK, matrix.size // threads)) // n_columns)
        return in_chunks(lambda start, end: work(slice(start, end)), n_rows, size, threads)

    def extremes(rows: slice) -> np.ndarray:
        # NumPy reduces a few long rows far faster than many short ones.
        columns = np.ascontiguousarray(matrix[rows].T, np.float64)
        return np.array([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])

    ends = np.concatenate(each_chunk(extremes))
    low = np.fmin.reduce(ends)
    scale = _inverse(np.fmax.reduce(ends) - low)

    def values(rows: slice) -> Values:
        flat = np.ascontiguousarray(matrix[rows], np.float64).ravel()
        return Values(flat, np.arange(0, len(flat) + 1, n_columns), None, low, scale)

    salts = reduce(np.add, each_chunk(lambda rows: values(rows).salts(seeds[rows])))
    keys = each_chunk(lambda rows: values(rows).fingerprints(seeds[rows], salts))
    return Fingerprints(np.concatenate(keys), salts)


def _sparse(matrix: Any, seeds: np.ndarray) -> Fingerprints:
    columns, n_columns = matrix.indices.astype(np.int64), matrix.shape[1]
    if n_columns > len(columns):  # There may be billions.
        used, columns = np.unique(columns, return_inverse=True)
        n_columns = len(used)
    data, high = matrix.data.astype(np.float64), np.zeros(n_columns)
    np.maximum.at(high, columns, np.abs(data))
    values = Values(data, matrix.indptr.astype(np.int64), columns, np.zeros(n_columns), _inverse(high))
    salts = values.salts(seeds)
    return Fingerprints(values.fingerprints(seeds, salts), salts)


def _inverse(ranges: np.ndarray) -> np.ndarray:
    return 1 / np.where(ranges >= np.finfo(np.float64).tiny, ranges, 1)
