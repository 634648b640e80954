"""Whether another metric fills hidden known cells clearly better than that of a `KNNImputer`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin._estimators.impute.training import TrainingTable
from nearkin._holdout.hiding import hidden_cells
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._tables.scaling import summarise_columns
from nearkin._votes.rules import Nearest

TRIAL_CELLS = 400
TRIAL_COLUMNS = 4  # those with the most missing values; each costs an index
FEWEST_CELLS = 40
# With this many columns, and no row that lacks more than this share of their variance, every pair of rows
# has plenty to be compared by, and no trial is made.
MANY_COLUMNS = 32
LACKING_SHARE = 1 / 3
# A metric is clearly worse if its RMSE is this many times the other's, with some standard errors to spare.
CLEARLY_WORSE = 1.15
STANDARD_ERRORS = 1.5
ROUNDING = 1e-20  # a squared error, in variances, that rounding alone may cause


def error_ratio(
    table: TrainingTable, other: Callable[[], Index], rule: Nearest, median: bool
) -> tuple[float, Index] | None:
    """The ratio of RMSEs and the `other` index, if `table` fills hidden cells clearly worse than that."""
    counts = table.donors.counts
    if not (counts % len(table.index)).any() or len(counts) < 2 or _amply_comparable(table):
        return None
    threads = thread_count(table.index.n_jobs)
    rows, columns, weights = hidden_cells(table.columns.T, counts, TRIAL_CELLS, TRIAL_COLUMNS, threads)
    if len(rows) < FEWEST_CELLS:
        return None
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
