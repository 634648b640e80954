"""Rough seconds on one thread, which choose a route, a number of threads, and whether to approximate.

They come from sizes and counted work, and never from a clock.
"""

from math import log1p

from nearkin._search.methods import tuning
from nearkin._search.metrics.metric import Metric

PACKET = 32  # queries that fill the lanes of the widest direct kernel
STRIP = 1024  # rows, of which it verifies the best before it reads on
BLOCK_COLUMNS = 16  # the kernels' STRANDS: a leaf's sums of fewer need no verifying; codes are padded to it


def verifying_seconds(rows: float, columns: float) -> float:
    """To measure so many exactly, and to collect them."""
    return rows * (columns + tuning.VERIFIED_COLUMNS) * tuning.EXACT_SECONDS


def screening_seconds(rows: float, columns: float, quantised: bool = True) -> float:
    """For one query among many."""
    return (
        rows * (columns + tuning.PAIR_COLUMNS) * (tuning.CODE_SECONDS if quantised else tuning.EXACT_SECONDS)
    )


def scan_seconds(rows: int, columns: float, quantised: bool) -> float:
    """The same, with what any query costs."""
    return screening_seconds(rows, columns, quantised) + verifying_seconds(tuning.SCAN_QUERY_ROWS, 0)


def tree_seconds(columns: int, k: int) -> float:
    """For one query, which collects about twice the rows that it keeps."""
    return tuning.TREE_SECONDS * columns * columns + verifying_seconds(2 * k + columns, 0)


def direct_seconds(rows: int, columns: int, queries: int, k: int, screens: bool = True) -> float:
    """`screens` is the metric's `screens_directly`."""
    if not screens:
        return verifying_seconds(rows * queries, columns)
    each = tuning.READING_SECONDS + queries * tuning.SINGLE_SECONDS
    verified = queries * k * (1 + log1p(rows / STRIP))
    return rows * (columns + tuning.PAIR_COLUMNS) * each + verifying_seconds(verified, columns)


def is_tree_likely(metric: Metric) -> bool:
    """Boxes rule out little under an inner product."""
    return metric.columns <= (tuning.FEW_COLUMNS if metric.traits.negative else BLOCK_COLUMNS)


def method_seconds(rows: int, columns: int, queries: int, k: int, tree: bool, share: float = 1.0) -> float:
    """Once built: the scan, or the `tree` if quicker. A mask may allow only a `share` of the rows."""
    coded = tuning.CODED_SHARE * direct_seconds(rows, columns, queries, 0)
    candidates = k * tuning.SCAN_ROWS_PER_K + tuning.SCAN_QUERY_ROWS
    scan = tuning.CALL_SECONDS + coded + verifying_seconds(queries * candidates, columns)
    return min(scan, queries * tree_seconds(columns, k) / share) if tree else scan


def building_seconds(rows: int, columns: int, tree: bool) -> float:
    setup = tuning.CALL_SECONDS if columns <= tuning.FEW_COLUMNS else tuning.SETUP_SECONDS
    if tree:
        return setup + rows * (columns + tuning.FEW_COLUMNS) * tuning.TREE_BUILDING_SECONDS
    planned = columns * min(rows, tuning.LARGE_SAMPLE)
    return setup + (rows * (columns + tuning.VERIFIED_COLUMNS) + planned) * tuning.SCAN_BUILDING_SECONDS


def one_use_seconds(metric: Metric, rows: int, queries: int, k: int) -> float:
    """To build a method and search it once."""
    columns, tree = metric.columns, is_tree_likely(metric)
    return building_seconds(rows, columns, tree) + method_seconds(rows, columns, queries, k, tree)
