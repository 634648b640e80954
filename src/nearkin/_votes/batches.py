"""Search a batch at a time and reduce each at once, so that memory never grows as queries x rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin._runtime.progress import Progress
from nearkin._search.arguments import as_radii
from nearkin._search.index import Index
from nearkin._votes.weights import Neighborhoods

# The number of (query, neighbour) pairs to hold at a time.
PAIRS = 1 << 21

# Reduces neighbourhoods to an array with one row for each query.
Answer = Callable[[Neighborhoods], np.ndarray]


class Queries(NamedTuple):
    """Encoded rows or, with `matrix=None`, the stored rows `ids`, each left out of its own result.

    `found` is the result of an earlier search for them, whose first columns serve any smaller k.
    """

    matrix: Any
    ids: np.ndarray | None = None
    found: tuple[np.ndarray, ...] | None = None

    @property
    def size(self) -> int:
        return int((self.matrix if self.ids is None else self.ids).shape[0])

    def take(self, rows: slice | np.ndarray) -> "Queries":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        found = None if self.found is None else tuple(part[rows] for part in self.found)
        if self.ids is None:
            return Queries(self.matrix[rows], None, found)
        return Queries(None, self.ids[rows], found)

    def search(self, index: Index, k: int, allow: np.ndarray | None) -> tuple[np.ndarray, ...]:
        if self.found is not None and k <= self.found[0].shape[1]:
            return tuple(part[:, :k] for part in self.found)
        return index.search(self.matrix, k, allow, ids=self.ids)


def answer_nearest(
    index: Index,
    queries: Queries,
    k: int,
    answer: Answer,
    allow: np.ndarray | None = None,
    look_ahead: bool = False,
    include_ties: bool = False,
) -> np.ndarray:
    """Answer from the k nearest rows. `look_ahead` finds one more, to see edges and ties."""
    total, size = queries.size, max(1, PAIRS // k)
    if total > size:
        return _in_batches(
            index,
            queries,
            lambda rows: answer_nearest(
                index, queries.take(rows), k, answer, allow, look_ahead, include_ties
            ),
            lambda: size,
        )
    distances, indices = queries.search(index, k + look_ahead, allow)
    result = answer(Neighborhoods.nearest(distances, indices, k, queries.ids))
    if include_ties and look_ahead:
        last = distances[:, k - 1]
        tied = np.flatnonzero((last == distances[:, k]) & (last < np.inf))
        if len(tied):
            result[tied] = answer_within(index, queries.take(tied), last[tied], answer, allow)
    return result


def answer_within(
    index: Index, queries: Queries, radius: Any, answer: Answer, allow: np.ndarray | None = None
) -> np.ndarray:
    """Answer from the rows within one radius, or within one radius for each query."""
    radii, unbounded = as_radii(radius, queries.size), np.isinf(radius).all()
    # Assume at first that a query finds every row, then follow what the last batch found.
    size = max(1, PAIRS // len(index))

    def work(rows: slice) -> np.ndarray:
        nonlocal size
        batch, edges = queries.take(rows), radii[rows]
        distances, indices, offsets = index.within(batch.matrix, edges, allow, ids=batch.ids)
        size = max(1, min(32 * size, 1 << 16, PAIRS * batch.size // (len(indices) + 1)))
        return answer(Neighborhoods(distances, indices, offsets, None if unbounded else edges, batch.ids))

    return work(slice(None)) if queries.size <= size else _in_batches(index, queries, work, lambda: size)


def _in_batches(
    index: Index, queries: Queries, work: Callable[[slice], np.ndarray], size: Callable[[], int]
) -> np.ndarray:
    if queries.ids is None and queries.found is None:
        index.check(queries.matrix)  # An error should name a row of the whole, not of a batch.
    result, start = np.empty(0), 0
    with Progress(queries.size) as progress:
        while start < queries.size:
            part = work(slice(start, start + size()))
            if start == 0:
                result = np.empty((queries.size, *part.shape[1:]), part.dtype)
            result[start : start + len(part)] = part
            start += len(part)
            progress.advance(len(part))
    return result
