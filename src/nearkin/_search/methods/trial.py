"""Finds out whether the tree beats the scan, by counting the rows that it measures for a few queries.

The columns alone cannot tell: rows on a surface, or in tight groups, suit a tree in any number of them.
"""

from nearkin._input import Rows
from nearkin._search.methods import missing, tuning
from nearkin._search.methods.method import Request
from nearkin._search.methods.tree import Tree, spread_sample
from nearkin._search.metrics.metric import Metric


def tree_if_faster(metric: Metric, X: Rows, threads: int) -> Tree | None:
    assert metric.compiled is not None
    count, columns = len(X.values), metric.compiled.transformed
    if columns <= tuning.ALWAYS_TREE_COLUMNS:
        return Tree(metric, X, threads)
    if count <= tuning.FEW_ROWS:
        return Tree(metric, X, threads) if columns < tuning.EXACT_SUM_COLUMNS else None
    if columns > (tuning.MOST_TREE_COLUMNS if metric.quantises(X) else tuning.MOST_TREE_COLUMNS_UNQUANTISED):
        return None

    affordable = _rows_in_a_scans_time(metric, X, columns, metric.compiled.embedded)
    size = max(tuning.SAMPLE_TREE_LEAST_ROWS, count // tuning.SAMPLE_TREE_DIVISOR)
    sample = spread_sample(count, tuning.TRIAL_QUERIES + size)
    trial = Request(X.take(sample[size:]), tuning.TRIAL_K, 1)
    if (
        count > tuning.SAMPLE_TREE_FROM_ROWS
    ):  # the whole tree would measure more, so this may save building it
        measured = Tree(metric, X.take(sample[:size]), 1).rows_measured(trial)
        if tuning.WHOLE_TREE_FACTOR * measured > affordable or measured > tuning.HOPELESS_SHARE * size:
            return None
    tree = Tree(metric, X, threads)
    return tree if tree.rows_measured(trial) < tuning.BUILT_TREE_ALLOWANCE * affordable else None


def _rows_in_a_scans_time(metric: Metric, X: Rows, columns: int, width: int) -> float:
    """How many rows the tree can measure while the scan answers one query."""
    count = len(X.values)
    row_ns = tuning.TREE_ROW_NS + tuning.TREE_VALUE_NS * columns
    if columns >= tuning.EXACT_SUM_COLUMNS or metric.traits.skips_missing:
        row_ns *= tuning.VERIFYING_FACTOR
    if metric.quantises(X):
        scan_ns = tuning.SCAN_QUERY_NS + tuning.SCAN_ROOT_NS * count**0.5
        scan_ns *= max(1, width / tuning.SCAN_BASE_WIDTH) ** tuning.SCAN_WIDTH_POWER
    elif missing.suits(metric, X):
        scan_ns = tuning.MASKED_QUERY_NS + count * (tuning.MASKED_ROW_NS + tuning.MASKED_VALUE_NS * columns)
    else:
        scan_ns = tuning.UNQUANTISED_SCAN_SHARE * count * row_ns
    return scan_ns * (tuning.CATEGORIES_FACTOR if metric.mixed else 1) / row_ns
