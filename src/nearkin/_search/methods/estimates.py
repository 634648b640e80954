"""Rough seconds on one thread, which choose between direct search and a method that must be built.

They are for metrics that `screens_directly`. What both ways spend on verifying is left out.
"""

from math import log1p

from nearkin._search.methods import tuning

GROUP = 16  # queries that share each reading of a row, in the kernel
STRIP = 1024  # rows, of which it verifies the best before it reads on


def direct_seconds(rows: int, columns: int, queries: int, k: int) -> float:
    shared = tuning.GROUP_READINGS * (1 + (queries - 1) // GROUP)
    readings = queries if queries < shared else shared
    screening = readings * rows * (columns + tuning.DIRECT_ROW_COLUMNS) * tuning.READING_SECONDS
    return screening + queries * k * tuning.NEIGHBOUR_SECONDS * (1 + log1p(rows / STRIP))


def method_seconds(rows: int, columns: int, queries: int, k: int, share: float = 1.0) -> float:
    """Once it is built. A mask may allow only a `share` of the rows."""
    each = tuning.SCAN_QUERY_SECONDS + k * tuning.SCAN_NEIGHBOUR_SECONDS
    scan = (
        tuning.CALL_SECONDS
        + tuning.SCANNED_READINGS * direct_seconds(rows, columns, queries, 0)
        + queries * each
    )
    if columns > tuning.LIKELY_TREE_COLUMNS:
        return scan
    tree = tuning.TREE_VALUE_SECONDS * columns * columns + k * tuning.NEIGHBOUR_SECONDS * columns
    return min(scan, queries * tree / share)


def building_seconds(rows: int, columns: int) -> float:
    setup, each = tuning.TREE_BUILDING if columns <= tuning.FEW_COLUMNS else tuning.SCAN_BUILDING
    return setup + rows * (columns + tuning.BUILDING_ROW_COLUMNS) * each
