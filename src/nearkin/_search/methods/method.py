"""What every way of searching a block of rows offers, and how the compiled ones share out their work."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import crew, in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import verifying_seconds
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, RowsWithin
    from nearkin._core.team import Crew

T = TypeVar("T")


class TieRule(NamedTuple):
    """A search needs only its first `k` rows and those that tie with the k-th. Later ones may be left out.

    So a search with room for a tie rules out as many rows as one for k does.
    """

    k: int
    tolerance: float  # distances that differ by this share tie ...
    floor: float = 0.0  # ... as do those that differ by this much


def tie_limits(distances: Floats, tolerance: float, floor: float = 0.0) -> Floats:
    """The greatest distance that ties with each. See `TieRule`."""
    with np.errstate(over="ignore"):
        return distances + tolerance * np.abs(distances) + floor


class Request(NamedTuple):
    """Queries, and what they want. Rows are positions in the block searched. Arrays are contiguous."""

    Q: Rows
    k: int  # 0: every row within the radius
    threads: int
    radii: Floats | None = None  # only rows this near are wanted
    allowed: Mask | None = None
    own: Ids | None = None  # the row to leave out of each query's answer, or -1
    groups: tuple[Ids, Ids] | None = None  # each row's and each query's; a query gets no row of its group
    ties: TieRule | None = None  # with a k below the request's; only for a `Block` that is searched exactly

    @property
    def size(self) -> int:
        """How many queries there are."""
        count: int = self.Q.values.shape[0]
        return count

    @property
    def needed(self) -> int:
        """How many rows a query gets at the least, if there are so many."""
        return self.k if self.ties is None else self.ties.k

    def take(self, which: slice | Ids | Mask) -> "Request":
        """The same for some of the queries."""
        return self._replace(
            Q=self.Q.take(which),
            radii=None if self.radii is None else self.radii[which],
            own=None if self.own is None else self.own[which],
            groups=None if self.groups is None else (self.groups[0], self.groups[1][which]),
        )


class Method(ABC):
    """Answers come in order of (distance, row)."""

    screens = False  # whether it gains from a tight limit, and works on any subset of its rows

    @abstractmethod
    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        """Arrays of shape (queries, k). A query with fewer rows to give gets blanks: row -1, at infinity."""

    @abstractmethod
    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        """The distances and rows of all queries end to end, and how many each query has."""

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        """`nearest` in one compiled call, for queries that the metric `takes_unchecked`, and enough rows.

        None if there is no such call, or it would take long, or a query must be checked after all.
        """
        return None

    def recall(self, k: int, threads: int) -> float:
        """The share of the true k nearest that `nearest` finds."""
        return 1.0

    def prepare(self, threads: int) -> None:  # noqa: B027  most methods build all at once
        """Build now whatever a search would build later."""

    def prepare_sparingly(self, threads: int) -> None:
        """Likewise, for rare searches: in the least time and memory."""
        self.prepare(threads)


def joined(parts: list[tuple[Any, ...]]) -> Any:
    """The answers of consecutive chunks of queries as one."""
    return (
        parts[0] if len(parts) == 1 else tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    )


def crew_for(seconds: float, part_seconds: float, n_jobs: int | None) -> "Crew | None":
    """Each thread's part takes `part_seconds` to set up, so the best number goes as the root of the work."""
    return None if seconds < 4 * part_seconds else crew(n_jobs, int(sqrt(seconds / part_seconds)))


def most_candidates(k: int, rows: int) -> int:
    """With more, a query does better to give its screen up."""
    return tuning.CANDIDATES_PER_K * k + int(tuning.TINY_SHARE * rows)


def build_in_chunks(
    work: Callable[[int, int], T], count: int, values: int, threads: int, unit: int = 1
) -> list[T]:
    """`in_chunks` of whole `unit`s, in as many threads as pay for items that have so many values in all."""
    worthwhile = 1 + values // max(tuning.TASK_VALUES, 1)
    threads = min(threads, worthwhile)
    each = max(
        ceil(values / tuning.CHUNK_VALUES / threads), min(tuning.CHUNKS_PER_THREAD, worthwhile // threads)
    )
    return in_chunks(work, count, ceil(count / (each * threads * unit)) * unit, threads)


def order_by_row(distances: Floats, rows: Ids, offsets: Ids, threads: int) -> None:
    """Reorder the answers to radius queries in place."""

    def work(start: int, end: int) -> None:
        simd.kernels.order_by_row(distances, rows, offsets[start : end + 1])

    size = max(1, len(offsets) * tuning.TASK_VALUES // (len(rows) + 1))
    in_chunks(work, len(offsets) - 1, size, threads)


class Batched(Method):
    """A method that fills in a kernel's `Batch`, a chunk of queries at a time."""

    heap_up_to = 1  # the largest k for which the collectors are heaps

    @abstractmethod
    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        """Answer all queries. Return what the kernel returned for each chunk, in order."""

    def _batch(self, request: Request, counters: Ids | None = None) -> "Batch":
        """With `counters`, from `work.new_counters`, the work is counted there and nowhere else."""
        count, needed = request.size, request.needed
        return simd.kernels.Batch(
            request.Q.values,
            request.k,
            request.radii,
            request.allowed,
            request.own,
            self._squares_fit(request),
            request.groups,
            counters_for(type(self).__name__, count) if counters is None else counters,
            request.ties is None and 0 < needed <= self.heap_up_to,
            needed // tuning.K_PER_ROW_OF_LAG,
            request.ties,
        )

    def _squares_fit(self, request: Request) -> bool:
        """Whether it is known that no squared difference overflows or underflows."""
        return False

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        batch = self._batch(request)
        self._fill(request, batch)
        return batch.distances, batch.rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        batch = self._batch(request)
        chunks = self._fill(request, batch)
        edges = [0, *accumulate([chunk.count for chunk in chunks])]
        distances, rows = np.empty(edges[-1]), np.empty(edges[-1], np.int64)

        def move(start: int, end: int) -> None:
            for i in range(start, end):
                chunks[i].move_to(batch, distances, rows, edges[i])

        size = 1 if len(rows) > tuning.TASK_VALUES else len(chunks)
        in_chunks(move, len(chunks), size, request.threads)
        return distances, rows, batch.counts


class Chunked(Batched):
    """A method whose kernel runs without the GIL, so that threads can share the queries."""

    seconds = verifying_seconds(tuning.SCAN_QUERY_ROWS, 0)  # roughly, for one query
    shortest_chunk, longest_chunk = tuning.FEW_QUERIES, tuning.MANY_QUERIES
    chunk_unit = 1  # queries that take as long as any fewer

    def __init__(self, values_met: int) -> None:
        """`values_met` is how many stored values a query may have to read."""
        self._values_met = values_met

    def _run(self, request: Request, batch: "Batch", search: Callable[[int, int], T]) -> list[T]:
        """Call `search(start, end)` on chunks of the queries, in as many threads as pay."""
        if request.k:
            return self._share_out(request, batch, search)
        # Nothing tells beforehand how many rows a radius holds, so chunks shrink when they find too many.
        batch.limit_chunks(tuning.RADIUS_PAIRS_PER_CHUNK)
        longest = request.size

        def in_pieces(start: int, end: int) -> list[T]:
            nonlocal longest
            pieces = []
            while start < end:
                size = min(longest, end - start)
                try:
                    pieces.append(search(start, start + size))
                    start += size
                except simd.kernels.OverBudget:  # never raised for one query
                    longest = ceil(size / tuning.CHUNKS_PER_THREAD)
            return pieces

        return [piece for pieces in self._share_out(request, batch, in_pieces) for piece in pieces]

    def _share_out(self, request: Request, batch: "Batch", search: Callable[[int, int], T]) -> list[T]:
        count, threads = request.size, request.threads
        seconds = count * (self.seconds + verifying_seconds(request.needed, 0))
        worst = self._values_met * tuning.CODE_SECONDS  # awkward rows may outlast the estimate
        if seconds < tuning.SETUP_SECONDS and worst * count < tuning.STOPPABLE_FROM_SECONDS:
            return [search(0, count)]
        size = max(ceil(count / (tuning.CHUNKS_PER_THREAD * threads)), self.shortest_chunk)
        size = min(size, self.longest_chunk, 1 + tuning.CHUNK_VALUES // (request.k + 1))
        size = ceil(count / (ceil(count / size / threads) * threads))  # each thread gets as many chunks
        size += -size % self.chunk_unit
        slow = max(seconds, worst * size) > tuning.STOPPABLE_FROM_SECONDS
        return in_chunks(search, count, size, threads, batch.stop if slow else None)


class Searcher(Protocol):
    """A compiled engine for dense rows."""

    def search(self, batch: "Batch", start: int, end: int, /) -> "RowsWithin":
        """Answer queries `start` to `end`, without the GIL."""


class Compiled(Chunked):
    """A method that verifies dense rows by the compiled metric. A subclass sets and narrows `engine`."""

    screens = True
    heap_up_to = 0  # rows come a panel at a time, or in a burst from a screen
    engine: Searcher

    def __init__(self, metric: Metric, X: Rows) -> None:
        super().__init__(X.values.size)
        self._rows_fit = X.squares_fit and metric.squares_fit

    def _squares_fit(self, request: Request) -> bool:
        return self._rows_fit and request.Q.squares_fit

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        return self._run(request, batch, partial(self.engine.search, batch))
