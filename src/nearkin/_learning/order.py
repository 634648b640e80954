"""An order of rows and columns that follows from their content alone.

Learning samples rows, descends on them in turn and rounds sums over columns. Done in this order, it gives the
same result however the table was arranged.
"""

from typing import Any

import numpy as np

from nearkin._holdout.fingerprints import fingerprints


def content_order(
    matrix: Any, known: np.ndarray, masses: np.ndarray | None = None, threads: int = 1, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in an order that looks random, so that any first few are a fair sample, and the columns.

    `matrix` is an array or CSR, `known` holds the rows' outcomes as numbers, and `masses` their weights.
    """
    row_fingerprints, column_keys = fingerprints(matrix, known, 0, threads)
    columns = np.argsort(column_keys, kind="stable")
    if len(columns) < matrix.shape[1]:  # only those in use have keys
        used = np.unique(matrix.indices)[columns]
        columns = np.append(used, np.delete(np.arange(matrix.shape[1]), used))
    rows = row_fingerprints.argsort() if masses is None else np.lexsort((masses, row_fingerprints))
    # Sorting leaves identical rows side by side.
    return rows[np.random.default_rng(seed).permutation(len(rows))], columns
