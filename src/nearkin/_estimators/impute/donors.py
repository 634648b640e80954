"""For each gap in a table, the nearest rows that have a value in its column."""

from collections.abc import Iterator
from math import ceil, sqrt

import numpy as np

from nearkin._search.index import Index

# Below this share of rows with a value, a column is cheaper to search on its own.
WELL_FILLED = 0.5


def find_donors(
    index: Index, present: np.ndarray, queries: np.ndarray, gaps: np.ndarray, k: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each column that has gaps, their rows, and the distances and ids of up to k donors for each.

    `present` marks the values of the indexed rows, and `gaps` the cells of `queries` to fill. One
    search, a little wider than k, serves nearly all of a row's gaps; the rest get a search among donors.
    """
    columns = np.flatnonzero(gaps.any(axis=0))
    counts = np.count_nonzero(present, axis=0)
    shared = columns[counts[columns] >= WELL_FILLED * len(present)]
    if len(shared) < 2:
        shared = shared[:0]
    else:
        searched = gaps[:, shared].any(axis=1)
        place = np.cumsum(searched) - 1
        width = _width(k, counts[shared].min() / len(present))
        wide_distances, wide_indices = index.search(queries[searched], min(width, len(present)))
    for column in columns.tolist():
        rows = np.flatnonzero(gaps[:, column])
        has_value, wanted = present[:, column], min(k, int(counts[column]))
        distances, indices = np.empty((len(rows), wanted)), np.empty((len(rows), wanted), np.int64)
        served = np.zeros(len(rows), bool)
        if column in shared:
            neighbors = wide_indices[place[rows]]
            usable = has_value[neighbors]
            rank = usable.cumsum(axis=1, dtype=np.int32)
            served = rank[:, -1] >= wanted
            chosen = usable & (rank <= wanted) & served[:, None]
            distances[served] = wide_distances[place[rows]][chosen].reshape(-1, wanted)
            indices[served] = neighbors[chosen].reshape(-1, wanted)
        if not served.all():
            distances[~served], indices[~served] = _among(
                index, present, queries[rows[~served]], wanted, has_value
            )
        yield column, rows, distances, indices


def _among(
    index: Index, present: np.ndarray, queries: np.ndarray, k: int, donors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Search the rows marked in `donors`. A query that shares no column with any would measure them all."""
    comparable = ~np.isnan(queries) @ (donors @ present) | callable(index.metric.name)
    distances, indices = np.full((len(queries), k), np.inf), np.full((len(queries), k), donors.argmax())
    if comparable.any():
        distances[comparable], indices[comparable] = index.search(queries[comparable], k, donors)
    return distances, indices


def _width(k: int, share: float) -> int:
    """Neighbours enough to hold k donors nearly always, and the row itself, which may be indexed."""
    return ceil((k + 7 * sqrt(k * (1 - share))) / share) + 1
