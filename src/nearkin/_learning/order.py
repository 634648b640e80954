"""An order of rows and columns that follows from their content alone.

Learning samples rows, descends on them in turn and rounds sums over columns. Done in this order, it gives the
same result however the table was arranged.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

# The finaliser of SplitMix64, which scatters the bits of a number and keeps 0 as 0.
MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
# Columns are told apart by their rows and rows by their columns, this many times over.
REFINEMENTS = 2


def content_order(matrix: Any, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in an order that looks random, so that any first few are a fair sample, and the columns.

    `matrix` is an array or CSR, and `outcomes` holds all else that is known of each row, as numbers.
    """
    cells = _cells(matrix)
    outcome_keys = _mixed(row_hashes(outcomes))
    row_keys = outcome_keys
    for _ in range(REFINEMENTS):
        column_keys = _mixed(cells.T @ (_mixed(row_keys) | 1))
        row_keys = cells @ (column_keys | 1) + outcome_keys
    columns = np.argsort(column_keys, kind="stable")
    # Columns that mirror each other have one key, and only their places can tell their rows apart.
    row_keys = _mixed(cells @ _by_place(columns.argsort()) + outcome_keys)
    # Sorting leaves identical rows side by side.
    return np.argsort(row_keys)[np.random.default_rng(0).permutation(len(row_keys))], columns


def row_hashes(matrix: Any) -> np.ndarray:
    """A number for each row, the same for identical rows."""
    return _cells(matrix) @ _by_place(np.arange(matrix.shape[1]))


def _by_place(places: np.ndarray) -> np.ndarray:
    return _hashed(places + 1) | 1


def _cells(matrix: Any) -> Any:
    if issparse(matrix):
        return type(matrix)((_hashed(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return _hashed(matrix)


def _hashed(numbers: np.ndarray) -> np.ndarray:
    # One NaN of the many, and 0.0 for -0.0.
    numbers = np.add(np.where(np.isnan(numbers), np.nan, numbers), 0.0, dtype=np.float64)
    return _mixed(numbers.view(np.uint64))


def _mixed(keys: np.ndarray) -> np.ndarray:
    for shift, factor in MIXING:
        keys = keys ^ (keys >> shift)
        keys *= np.uint64(factor)
    return keys
