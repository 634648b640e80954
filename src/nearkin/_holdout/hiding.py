"""Known cells to hide, so that a way of filling can be judged by how well it brings them back."""

from typing import NamedTuple

import numpy as np

from nearkin._holdout.fingerprints import fingerprints
from nearkin._input import Floats, Ids, Mask

FOLDS = 4  # so a column never has more than a quarter of its values hidden


class HiddenCells(NamedTuple):
    """Each cell's row and column, and how many missing cells it stands for."""

    rows: Ids
    columns: Ids
    weights: Floats


def hidden_folds(known: Mask, enough: int) -> list[tuple[Mask, Ids]]:
    """For a column of rows in random order: the donors and the hidden rows, until `enough` are hidden."""
    rows = np.flatnonzero(known)
    count = min(FOLDS, len(rows), -(-enough * FOLDS // len(rows))) if len(rows) > 1 else 0
    hidden = [rows[fold::FOLDS][:enough] for fold in range(count)]
    return [(known & ~np.isin(np.arange(len(known)), each), each) for each in hidden]


def hidden_cells(matrix: np.ndarray, counts: Ids, n_cells: int, n_columns: int, threads: int) -> HiddenCells:
    """About `n_cells`, in the `n_columns` that lack most values. `counts` says how many values each has.

    Cells are chosen by content, never by position.
    """
    missing = np.where(counts > 0, len(matrix) - counts, 0)
    row_fingerprints, column_keys = fingerprints(matrix, None, 0, threads)
    last = np.lexsort((column_keys, -missing))[:n_columns][-1]
    tried = (missing > missing[last]) | ((missing == missing[last]) & (column_keys <= column_keys[last]))
    cells = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for column in np.flatnonzero(tried & (missing > 0)):
        count = min(n_cells * missing[column] // missing[tried].sum(), counts[column] // FOLDS)
        rows = _sampled(
            row_fingerprints, column_keys[column], np.flatnonzero(~np.isnan(matrix[:, column])), count
        )
        # Copies can swell a sample, and would leave the column without donors.
        if 0 < len(rows) <= min(2 * count, counts[column] - 1):
            cells.append((rows, np.full(len(rows), column), np.full(len(rows), missing[column] / len(rows))))
    return HiddenCells(*map(np.concatenate, zip(*cells, strict=True)))


def _sampled(row_fingerprints: np.ndarray, column_key: np.uint64, rows: Ids, count: int) -> Ids:
    """About `count` of `rows`, as if at random, and others for each column. Copies go together."""
    # Only the high bits are free of the columns' order. An odd factor shuffles them, modulo 2**64.
    keys = (row_fingerprints[rows] >> np.uint64(32)) * (column_key | np.uint64(1))
    return rows[keys <= np.partition(keys, count - 1)[count - 1]] if count else rows[:0]
