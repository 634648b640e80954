"""Rough seconds on one thread, which choose between direct search and a method that must be built.

They are for metrics that `screens_directly`.
"""

from math import log1p

from nearkin._search.methods import tuning
from nearkin._search.metrics.metric import Metric

GROUP = 32  # queries that fill the lanes of the widest kernel
STRIP = 1024  # rows, of which it verifies the best before it reads on


def direct_seconds(rows: int, columns: int, queries: int, k: int) -> float:
    each = tuning.READING_SECONDS + queries * tuning.SINGLE_SECONDS
    verified = queries * k * (1 + log1p(rows / STRIP)) * (columns + tuning.VERIFIED_COLUMNS)
    return rows * (columns + tuning.SCREENED_COLUMNS) * each + verified * tuning.READING_SECONDS


def is_tree_likely(metric: Metric) -> bool:
    """Boxes rule out little under an inner product."""
    return metric.columns <= (tuning.FEW_COLUMNS if metric.traits.negative else tuning.LIKELY_TREE_COLUMNS)


def method_seconds(rows: int, columns: int, queries: int, k: int, tree: bool, share: float = 1.0) -> float:
    """Once built: the scan, or the `tree` if quicker. A mask may allow only a `share` of the rows."""
    coded = tuning.CODED_SHARE * direct_seconds(rows, columns, queries, 0)
    candidates = k * tuning.SCAN_ROWS_PER_K + tuning.SCAN_QUERY_ROWS
    verified = queries * candidates * (columns + tuning.VERIFIED_COLUMNS)
    scan = tuning.CALL_SECONDS + coded + verified * tuning.READING_SECONDS
    if not tree:
        return scan
    each = (
        tuning.TREE_VALUE_SECONDS * columns * columns
        + (k + tuning.TREE_QUERY_ROWS) * tuning.NEIGHBOUR_SECONDS
    )
    return min(scan, queries * each / share)


def building_seconds(rows: int, columns: int, tree: bool) -> float:
    setup = tuning.CALL_SECONDS if columns <= tuning.FEW_COLUMNS else tuning.TRIAL_SECONDS
    if tree:
        return setup + rows * (columns + tuning.FEW_COLUMNS) * tuning.TREE_BUILDING_SECONDS
    planned = columns * min(rows, tuning.LARGE_SAMPLE)
    return setup + (rows * (columns + tuning.VERIFIED_COLUMNS) + planned) * tuning.SCAN_BUILDING_SECONDS


def one_use_seconds(metric: Metric, rows: int, queries: int, k: int) -> float:
    """To build a method and search it once."""
    columns, tree = metric.columns, is_tree_likely(metric)
    return building_seconds(rows, columns, tree) + method_seconds(rows, columns, queries, k, tree)
