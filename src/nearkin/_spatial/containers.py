"""The answers of searches by radius, in the containers that other libraries return."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.tree.containers import Integers
from nearkin._input import Floats, Ids
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._spatial.ranges import Found, Pairs

ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
MATRIX_TYPES = ("dok_array", "coo_array", "dok_matrix", "coo_matrix", "dict", "ndarray")


def as_lists(parts: list[Found], row_count: int) -> list[list[int]]:
    """A list of rows for each query."""
    integers = Integers(row_count, sum(len(found.rows) for found in parts))
    return integers.lists(parts, sum(len(found.queries) for found in parts))


def as_arrays(parts: list[Found], field: str) -> NDArray[np.object_]:
    """An array of its "rows" or "distances" for each query."""
    arrays = np.empty(sum(len(found.queries) for found in parts), object)
    for found in parts:
        offsets = found.offsets.tolist()
        views = map(getattr(found, field).__getitem__, map(slice, offsets, offsets[1:]))
        arrays[found.queries] = np.fromiter(views, object, len(found.queries))
    return arrays


def as_set(parts: list[Pairs], row_count: int) -> set[tuple[int, int]]:
    integers = Integers(row_count, sum(pairs.size for pairs in parts))
    found: set[tuple[int, int]] = set()
    for pairs in parts:
        integers.add_pairs(found, pairs)
    return found


def as_pair_array(parts: list[Pairs], threads: int) -> Ids:
    edges = [0, *accumulate(map(len, parts))]
    pairs = np.empty((edges[-1], 2), np.int64)

    def fill(part: int, _: int) -> None:
        pairs[edges[part] : edges[part + 1]] = parts[part]

    in_chunks(fill, len(parts), 1, threads if len(pairs) > tuning.TASK_VALUES else 1)
    return pairs


def _fill_entries(
    parts: list[Found], queries: NDArray[Any], rows: NDArray[Any], distances: Floats, threads: int
) -> None:
    """Write the query, the row and the distance of each pair."""
    edges = [0, *accumulate(len(found.rows) for found in parts)]

    def fill(part: int, _: int) -> None:
        found, span = parts[part], slice(edges[part], edges[part + 1])
        queries[span] = found.query_of_each_row()
        rows[span] = found.rows
        distances[span] = found.distances

    in_chunks(fill, len(parts), 1, threads if len(rows) > tuning.TASK_VALUES else 1)


def as_matrix(
    parts: list[Found], shape: tuple[int, int], output_type: str, threads: int, swapped: bool
) -> Any:
    """One of the `MATRIX_TYPES`, with each pair's distance. If `swapped`, its columns are the queries."""
    count = sum(len(found.rows) for found in parts)
    if output_type == "ndarray":
        entries = np.empty(count, ENTRY)
        by_query, by_row = ("j", "i") if swapped else ("i", "j")
        _fill_entries(parts, entries[by_query], entries[by_row], entries["v"], threads)
        return entries
    queries, rows, distances = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    _fill_entries(parts, queries, rows, distances, threads)
    if swapped:
        queries, rows = rows, queries
    if output_type == "dict":
        return Integers(max(shape), 2 * count).entries(queries, rows, distances.tolist())

    import scipy.sparse  # slow to import, and the other searches do without it

    container = getattr(scipy.sparse, output_type)
    if output_type.startswith("coo"):
        return container((distances, (queries, rows)), shape=shape)
    matrix = scipy.sparse.dok_matrix(shape)  # only this class has |=, which does not check each key
    matrix |= Integers(max(shape), 2 * count).entries(queries, rows, distances)
    return container(matrix)
