"""Searches by radius whose answers need not be in order of distance: listing, counting and pairing rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._search.methods.method import order_by_row
from nearkin._search.methods.tree import Tree
from nearkin._search.searchable import RadiusNeighbors
from nearkin._search.store.snapshot import NO_IDS
from nearkin._spatial.arguments import Coordinates, with_jobs

T = TypeVar("T")
Pairs = NDArray[np.int32]  # two columns of rows

CHUNKS = 64  # enough for any number of threads to share; weighted sums then do not depend on that number
CHUNK_LIMITS = (256, 1 << 12)  # queries
STOPPABLE_FROM_PAIRS = 1 << 24  # in a chunk: at worst a tenth of a second, which Ctrl-C need not wait for
PAIRS_PER_BATCH = 1 << 21  # about how many are held at a time, where the tree cannot count them


class Found(NamedTuple):
    """What some of a batch's queries found: `queries[i]` has `rows[offsets[i]:offsets[i + 1]]`."""

    queries: Ids
    offsets: Ids
    rows: Ids
    distances: Floats  # may be empty, unless they were asked for

    @classmethod
    def of_all(cls, found: RadiusNeighbors) -> "Found":
        return cls(np.arange(len(found.offsets) - 1), found.offsets, found.indices, found.distances)

    @classmethod
    def by_row(cls, parts: list["Found"], row_count: int) -> "Found":
        """The same pairs the other way round: each row has the queries that found it, ascending."""
        rows = np.concatenate([NO_IDS, *(found.rows for found in parts)])
        queries = np.concatenate([NO_IDS, *(found.query_of_each_row() for found in parts)])
        offsets = np.concatenate([[0], np.bincount(rows, minlength=row_count).cumsum()])
        return cls(np.arange(row_count), offsets, queries[np.lexsort((queries, rows))], np.empty(0))

    def query_of_each_row(self) -> Ids:
        return self.queries.repeat(self.offsets[1:] - self.offsets[:-1])


class Ranges(ABC):
    """Queries are C-ordered and checked, and `radii` are at least 0."""

    @abstractmethod
    def within(
        self, Q: Coordinates, radii: Floats, threads: int, by_row: bool, distances: bool
    ) -> list[Found]:
        """The rows within each query's radius, in ascending order if `by_row`."""

    @abstractmethod
    def counts(self, Q: Coordinates, radii: Floats, threads: int) -> Ids:
        """How many rows lie within each query's radius."""

    @abstractmethod
    def histogram(
        self,
        Q: Coordinates,
        edges: Floats,
        threads: int,
        query_weights: Floats | None,
        row_weights: Floats | None,
    ) -> Floats:
        """The weight of the pairs whose distance is at most each ascending edge, and above the one before."""

    @abstractmethod
    def pairs(self, radius: float, threads: int) -> list[Pairs]:
        """Each pair of rows within the radius, as (lower, higher)."""


class TreeRanges(Ranges):
    """By the tree itself, where its sums bound the distances from both sides. It takes whole nodes."""

    def __init__(self, tree: Tree, count: int) -> None:
        self.tree = tree
        self.count = count
        self.kernel = simd.kernels.RangeSearch(tree.engine)

    def _in_chunks(self, work: Callable[[bytearray, int, int], T], count: int, threads: int) -> list[T]:
        """`work(stop, start, end)` for chunks of the queries."""
        least, most = CHUNK_LIMITS
        size, stop = min(max(least, count // CHUNKS), most), bytearray(1)
        may_be_slow = min(size, count) * self.count > STOPPABLE_FROM_PAIRS
        return in_chunks(partial(work, stop), count, size, threads, stop if may_be_slow else None)

    def within(
        self, Q: Coordinates, radii: Floats, threads: int, by_row: bool, distances: bool
    ) -> list[Found]:
        def work(stop: bytearray, start: int, end: int) -> list[Found]:
            parts = self.kernel.rows_within(Q[start:end], radii[start:end], by_row, distances, stop)
            return [Found(part[0] + start, *part[1:]) for part in parts]

        return [found for parts in self._in_chunks(work, len(Q), threads) for found in parts]

    def counts(self, Q: Coordinates, radii: Floats, threads: int) -> Ids:
        counts = np.empty(len(Q), np.int64)

        def work(stop: bytearray, start: int, end: int) -> None:
            counts[start:end] = self.kernel.counts(Q[start:end], radii[start:end], stop)

        self._in_chunks(work, len(Q), threads)
        return counts

    def histogram(
        self,
        Q: Coordinates,
        edges: Floats,
        threads: int,
        query_weights: Floats | None,
        row_weights: Floats | None,
    ) -> Floats:
        weights = None if row_weights is None else simd.kernels.PointWeights(self.tree.engine, row_weights)

        def work(stop: bytearray, start: int, end: int) -> Floats:
            some_weights = None if query_weights is None else query_weights[start:end]
            return self.kernel.histogram(Q[start:end], edges, some_weights, weights, stop)[0]

        return sum(self._in_chunks(work, len(Q), threads), np.zeros(len(edges)))

    def pairs(self, radius: float, threads: int) -> list[Pairs]:
        return self._in_chunks(partial(self.kernel.pairs_within, radius), self.count, threads)


class IndexRanges(Ranges):
    """By `Index.within`, for any metric. It holds the pairs of only one batch at a time."""

    def __init__(self, index: Index) -> None:
        self.index = index

    def _batches(self, Q: Coordinates, radii: Floats, threads: int) -> Iterator[Found]:
        index = with_jobs(self.index, threads)
        # In random order, the pairs of one batch tell how many the next will have.
        waiting = np.random.default_rng(0).permutation(len(Q))
        size = 1 + PAIRS_PER_BATCH // (len(index) + 1)
        while len(waiting):
            queries, waiting = waiting[:size], waiting[size:]
            distances, rows, offsets = index.within(Q[queries], radii[queries])
            yield Found(queries, offsets, rows, distances)
            size = 1 + min(4 * size, size * PAIRS_PER_BATCH // (len(rows) + 1))

    def within(
        self, Q: Coordinates, radii: Floats, threads: int, by_row: bool, distances: bool
    ) -> list[Found]:
        found = with_jobs(self.index, threads).within(Q, radii)
        if by_row:
            order_by_row(*found, threads)
        return [Found.of_all(found)]

    def counts(self, Q: Coordinates, radii: Floats, threads: int) -> Ids:
        counts = np.empty(len(Q), np.int64)
        for found in self._batches(Q, radii, threads):
            counts[found.queries] = np.diff(found.offsets)
        return counts

    def histogram(
        self,
        Q: Coordinates,
        edges: Floats,
        threads: int,
        query_weights: Floats | None,
        row_weights: Floats | None,
    ) -> Floats:
        bins = np.zeros(len(edges))
        for found in self._batches(Q, np.full(len(Q), edges[-1]), threads):
            weights = np.ones(len(found.rows)) if row_weights is None else row_weights[found.rows]
            if query_weights is not None:
                weights *= query_weights[found.query_of_each_row()]
            bins += np.bincount(edges.searchsorted(found.distances), weights, len(edges))
        return bins

    def pairs(self, radius: float, threads: int) -> list[Pairs]:
        X, parts = self.index.rows(), []
        for found in self._batches(X, np.full(len(X), radius), threads):
            pairs = np.column_stack([found.query_of_each_row(), found.rows])
            parts.append(pairs[pairs[:, 0] < pairs[:, 1]].astype(np.int32))
        return parts
