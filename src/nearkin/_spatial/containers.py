"""The answers of searches by radius, in the containers that other libraries return."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.tree.containers import Integers
from nearkin._runtime.threads import in_chunks
from nearkin._search.rows import Ids
from nearkin._spatial.ranges import Found

ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")


def as_lists(parts: list[Found], row_count: int) -> list[list[int]]:
    """A list of rows for each query."""
    integers = Integers(row_count, sum(len(found.rows) for found in parts))
    lists: list[list[int]] = [[]] * sum(len(found.queries) for found in parts)
    for found in parts:
        integers.fill_lists(lists, found.queries, found.offsets, found.rows)
    return lists


def as_arrays(parts: list[Found], field: str) -> NDArray[np.object_]:
    """An array of its "rows" or "distances" for each query."""
    arrays = np.empty(sum(len(found.queries) for found in parts), object)
    for found in parts:
        offsets = found.offsets.tolist()
        views = map(getattr(found, field).__getitem__, map(slice, offsets, offsets[1:]))
        arrays[found.queries] = np.fromiter(views, object, len(found.queries))
    return arrays


def as_set(parts: list[Ids], row_count: int) -> set[tuple[int, int]]:
    integers = Integers(row_count, sum(pairs.size for pairs in parts))
    found: set[tuple[int, int]] = set()
    for pairs in parts:
        integers.add_pairs(found, pairs)
    return found


def _as_entries(parts: list[Found], threads: int) -> NDArray[Any]:
    """A record of the query, the row and their distance for each pair."""
    edges = [0, *accumulate(len(found.rows) for found in parts)]
    entries = np.empty(edges[-1], ENTRY)

    def fill(part: int, _: int) -> None:
        found, some = parts[part], entries[edges[part] : edges[part + 1]]
        some["i"] = found.query_of_each_row()
        some["j"] = found.rows
        some["v"] = found.distances

    in_chunks(fill, len(parts), 1, threads)
    return entries


def as_matrix(parts: list[Found], shape: tuple[int, int], output_type: str, threads: int) -> Any:
    """One of the `MATRIX_TYPES`, with the distance of each pair."""
    entries = _as_entries(parts, threads)
    if output_type == "ndarray":
        return entries
    if output_type == "dict":
        return Integers(max(shape), 2 * len(entries)).entries(entries["i"], entries["j"], entries["v"])
    import scipy.sparse  # slow to import, and the other searches do without it

    coo_type = scipy.sparse.coo_array if output_type.endswith("array") else scipy.sparse.coo_matrix
    matrix = coo_type((entries["v"], (entries["i"], entries["j"])), shape=shape, copy=True)
    if output_type.startswith("coo"):
        return matrix
    matrix.has_canonical_format = (
        True  # spares `todok` a sort to find repeated pairs, of which there are none
    )
    return matrix.todok()
