"""What every way of searching a block of rows offers, and how the compiled ones share out their work."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Floats, Ids, Mask, Rows

THREADS_FROM = 1.5e-4  # seconds of work that pay for waking another thread


class Request(NamedTuple):
    """A batch of queries. Rows are positions in the block that is searched."""

    Q: Rows
    k: int  # 0: every row within the radius
    threads: int
    radii: Floats | None = None  # only rows this near are wanted
    allowed: Mask | None = None
    own: Ids | None = None  # the row to leave out of each query's answer, or -1

    def take(self, which: Any) -> "Request":
        radii, own = (None if values is None else values[which] for values in (self.radii, self.own))
        return self._replace(Q=self.Q.take(which), radii=radii, own=own)


class Method(ABC):
    """Answers come in order of (distance, row)."""

    screens = False  # whether it gains from a tight limit, and works on any subset of its rows

    @abstractmethod
    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        """Arrays of shape (queries, k). A query with fewer rows to give gets blanks: row -1, at infinity."""

    @abstractmethod
    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        """The distances and rows of all queries end to end, and how many each query has."""

    def recall(self, k: int, threads: int) -> float:
        """The share of the true k nearest that `nearest` finds."""
        return 1.0


def joined(parts: list[tuple[Any, ...]]) -> Any:
    """The answers of consecutive chunks of queries as one."""
    return (
        parts[0] if len(parts) == 1 else tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    )


def merge(parts: list[tuple[Floats, Ids]], k: int) -> tuple[Floats, Ids]:
    """The k nearest among several answers to the same queries."""
    return simd.kernels.select(
        np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts]), k
    )


def order_by_row(distances: Floats, rows: Ids, offsets: Ids, threads: int) -> None:
    """Reorder the answers to radius queries in place."""

    def work(start: int, end: int) -> None:
        simd.kernels.order_by_row(distances, rows, offsets[start : end + 1])

    in_chunks(work, len(offsets) - 1, max(1, (len(offsets) << 16) // (len(rows) + 1)), threads)


class Compiled(Method):
    """A method whose `engine` fills in a batch, a chunk of queries at a time."""

    screens = True
    engine: Any
    seconds: float  # roughly, for one query
    longest_chunk: int
    shortest_chunk: int

    def __init__(self, metric: Metric, X: Rows) -> None:
        self._squares_fit = X.squares_fit and metric.squares_fit
        self._size = X.values.size

    def _batch(self, request: Request) -> Any:
        Q, k, _, radii, allowed, own = request
        mask = None if allowed is None else allowed.view(np.uint8)
        return simd.kernels.Batch(Q.values, k, radii, mask, own, self._squares_fit and Q.squares_fit)

    def _run(
        self, request: Request, batch: Any, search: Callable[[int, int], Any] | None = None
    ) -> list[Any]:
        count, threads = len(request.Q.values), request.threads
        search = search or partial(self.engine.search, batch)
        seconds = count * (self.seconds + 2e-8 * request.k)
        if seconds < THREADS_FROM and self._size * count < 1e8:
            return [search(0, count)]
        # Several chunks a thread even out the load. Each thread gets the same number.
        size = min(max(count // (4 * threads), self.shortest_chunk), self.longest_chunk)
        size = min(size, 1 + (1 << 21) // (request.k + 1))
        size = ceil(count / (ceil(count / size / threads) * threads))
        # Awkward data can take far longer than `seconds`, so the size of the job counts too.
        slow = seconds > 5e-3 or self._size * size > 2e9
        return in_chunks(search, count, size, threads, batch.stop if slow else None)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        batch = self._batch(request)
        self._run(request, batch)
        return batch.distances, batch.rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        batch = self._batch(request)
        distances, rows = joined(self._run(request, batch))
        return distances, rows, batch.counts
