"""Judge a way of filling by hiding known cells. Cells are chosen by content, never by position."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin._estimators.impute.training import TrainingTable
from nearkin._holdout.fingerprints import fingerprints
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._tables.scaling import summarise_columns
from nearkin._votes.rules import Nearest

TRIAL_CELLS = 400
TRIAL_COLUMNS = 4  # those with the most missing values; each costs an index
FEWEST_CELLS = 40
HIDDEN_SHARE = 0.25  # of a column's values, at most
# With this many columns, and no row that lacks more than this share of their variance, every pair of rows
# has plenty to be compared by, and no trial is made.
MANY_COLUMNS = 32
LACKING_SHARE = 1 / 3
# A metric is clearly worse if its RMSE is this many times the other's, with some standard errors to spare.
CLEARLY_WORSE = 1.15
STANDARD_ERRORS = 1.5
ROUNDING = 1e-20  # a squared error, in variances, that rounding alone may cause


def _sampled(row_keys: np.ndarray, column_key: np.uint64, rows: np.ndarray, count: int) -> np.ndarray:
    """About `count` of `rows`, as if at random, and others for each column. Copies go together."""
    # Only the high bits are free of the columns' order. An odd factor shuffles them, modulo 2**64.
    keys = (row_keys[rows] >> np.uint64(32)) * (column_key | np.uint64(1))
    return rows[keys <= np.partition(keys, count - 1)[count - 1]] if count else rows[:0]


def error_ratio(
    table: TrainingTable, other: Callable[[], Index], rule: Nearest, median: bool
) -> tuple[float, Index] | None:
    """The ratio of RMSEs and the `other` index, if `table` fills hidden cells clearly worse than that."""
    hidden = _cells_to_hide(table)
    if hidden is None:
        return None
    rows, columns, weights = hidden
    truth = table.columns[columns, rows]
    visible = table.columns.copy()
    visible[columns, rows] = np.nan
    wanted = np.zeros((len(rows), len(visible)), bool)
    wanted[np.arange(len(rows)), columns] = True
    queries = np.where(wanted, np.nan, table.index.rows(rows))
    spreads = np.zeros(len(visible))
    for column in np.unique(columns):
        spreads[column] = np.nanstd(table.columns[column]) or 1

    def losses(index: Index) -> np.ndarray:
        estimates = replace(table, index=index, columns=visible).estimate(queries, wanted, rule, median)
        return weights * ((estimates - truth) / spreads[columns]) ** 2

    ours, theirs = losses(table.index), losses(index := other())
    excess = ours - CLEARLY_WORSE**2 * theirs
    if excess.mean() > STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)) and ours.mean() > ROUNDING:
        return float(np.sqrt(ours.sum() / theirs.sum())) if theirs.any() else np.inf, index
    return None


def _amply_comparable(table: TrainingTable) -> bool:
    if len(table.columns) < MANY_COLUMNS:
        return False
    index = table.index
    deviations = summarise_columns(np.asarray(index.rows()), thread_count(index.n_jobs))[-1]
    variances = np.square(deviations / (deviations.max() or 1))
    if index.metric.feature_weights is not None:
        variances *= index.metric.feature_weights
    held = np.einsum("j,ji->i", variances, table.donors.present)
    return bool(held.min() >= (1 - LACKING_SHARE) * variances.sum())


def _cells_to_hide(table: TrainingTable) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Their rows and columns, and how many missing cells each stands for. None if no trial is worth it."""
    n_rows, counts = len(table.index), table.donors.counts
    missing = np.where(counts > 0, n_rows - counts, 0)
    if not missing.any() or len(counts) < 2 or _amply_comparable(table):
        return None
    row_keys, column_keys = fingerprints(table.columns.T, None, 0, thread_count(table.index.n_jobs))
    last = np.lexsort((column_keys, -missing))[:TRIAL_COLUMNS][-1]
    tried = (missing > missing[last]) | ((missing == missing[last]) & (column_keys <= column_keys[last]))
    cells = []
    for column in np.flatnonzero(tried & (missing > 0)):
        count = min(TRIAL_CELLS * missing[column] // missing[tried].sum(), int(HIDDEN_SHARE * counts[column]))
        rows = _sampled(row_keys, column_keys[column], np.flatnonzero(table.donors.present[column]), count)
        # Copies can swell a sample, and would leave the column without donors.
        if 0 < len(rows) <= min(2 * count, counts[column] - 1):
            cells.append((rows, np.full(len(rows), column), np.full(len(rows), missing[column] / len(rows))))
    if sum(len(rows) for rows, _, _ in cells) < FEWEST_CELLS:
        return None
    rows, columns, weights = map(np.concatenate, zip(*cells, strict=True))
    return rows, columns, weights
