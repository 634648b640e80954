"""Finds out whether the tree beats the scan, by counting the rows that it measures for a few queries.

The columns alone cannot tell: rows on a surface, or in tight clusters, suit a tree in any number of them.
"""

from math import sqrt

from nearkin._input import Rows
from nearkin._search.methods import missing, tuning
from nearkin._search.methods.estimates import BLOCK_COLUMNS
from nearkin._search.methods.method import Request
from nearkin._search.methods.tree import Tree, spread_sample
from nearkin._search.metrics.metric import Metric


def tree_if_faster(metric: Metric, X: Rows, threads: int) -> Tree | None:
    assert metric.compiled is not None
    count, columns = len(X.values), metric.compiled.transformed
    if columns <= tuning.FEW_COLUMNS:
        return Tree(metric, X, threads)
    if count <= tuning.FEW_ROWS:
        return Tree(metric, X, threads) if columns < BLOCK_COLUMNS else None
    if columns > (tuning.MOST_TREE_COLUMNS if metric.quantises(X) else tuning.MOST_TREE_COLUMNS_UNQUANTISED):
        return None

    affordable = _rows_in_a_scans_time(metric, X, columns, metric.compiled.embedded)
    size = max(2 * tuning.SMALL_SAMPLE, int(count * tuning.TINY_SHARE / 2))
    sample = spread_sample(count, tuning.TRIAL_QUERIES + size)
    trial = Request(X.take(sample[size:]), tuning.TRIAL_K, 1)
    if _saves_a_build(count):
        measured = Tree(metric, X.take(sample[:size]), 1).rows_measured(trial)
        if tuning.WHOLE_TREE_FACTOR * measured > affordable or measured > (1 - tuning.SMALL_SHARE) * size:
            return None
    tree = Tree(metric, X, threads)
    return tree if tree.rows_measured(trial) < affordable else None


def _saves_a_build(count: int) -> bool:
    """Whether a tree of a sample is small beside the whole one, which it may rule out."""
    return count > tuning.MANY_ROWS


def _rows_in_a_scans_time(metric: Metric, X: Rows, columns: int, width: int) -> float:
    """How many rows the tree can measure while the scan answers one query."""
    count = len(X.values)
    row = columns + tuning.FEW_COLUMNS
    verifies = columns >= BLOCK_COLUMNS or metric.traits.skips_missing
    tree_row = row * (tuning.VERIFYING_FACTOR if verifies else 1)
    if metric.quantises(X):
        scan = tuning.SCAN_QUERY_VALUES + tuning.SCAN_ROOT_VALUES * sqrt(count)
        scan *= sqrt(max(1, width / BLOCK_COLUMNS))
    elif missing.suits(metric, X):
        scan = tuning.MASKED_QUERY_VALUES + count * (columns + tuning.PAIR_COLUMNS) * tuning.SMALL_SHARE
    else:
        scan = count * tree_row / tuning.VERIFYING_FACTOR
    return scan * (tuning.CATEGORIES_FACTOR if metric.mixed else 1) / tree_row
