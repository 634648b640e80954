"""The scan, for many columns: cells of 8-bit codes, screened against many queries at once."""

from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods.method import THREADS_FROM, Compiled, Request, merge
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Floats, Ids, Rows

ROUNDS = 8


def _divide(partition: Any, count: int, size: int, threads: int) -> Ids:
    """Cut the points into ranges of at most `size`, or less where a cut is obvious. Return the edges."""

    def cut(start: int, end: int, most: int, least: int) -> list[int]:
        ends, waiting = [], [end]
        while waiting:
            end = waiting[-1]
            middle = partition.split(start, end, end - start <= most) if end - start > least else end
            if middle < end:
                waiting.append(middle)
            else:
                ends.append(start := waiting.pop())
        return ends

    def cut_each(edges: list[int], most: int, least: int) -> list[int]:
        cuts = in_chunks(lambda i, _: cut(edges[i], edges[i + 1], most, least), len(edges) - 1, 1, threads)
        return [0, *(edge for ends in cuts for edge in ends)]

    edges, share = [0, count], count * 3 // 4
    while threads > 1 and len(edges) <= threads and share > size:  # until every thread has a range
        edges, share = cut_each(edges, share, share), share // 2
    return np.array(cut_each(edges, size, max(size // 8, 400)), np.int64)


def fill_cells(engine: Any, partition: Any, edges: Ids, cover: bool, threads: int) -> NDArray[np.int32]:
    """Make and code a cell for each range. Return the rows that lie too far out for their cell's grid."""
    engine.add(partition, edges, True)
    cells = len(edges) - 1
    size = min(16, ceil(cells / (4 * threads))) if threads > 1 else 16
    strays = np.concatenate(in_chunks(partial(engine.fill, partition, edges, cover), cells, size, threads))
    if len(strays) > edges[-1] // 8:
        engine.trim(cells)
    return strays


class Scan(Compiled):
    shortest_chunk = 384

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        super().__init__(metric, X)
        count, width = len(X.values), metric.compiled.embedded
        coded = metric.coded and not X.missing
        # Smaller cells are skipped more often, but each costs a query some work.
        size = max(1600, int(count**0.5 * (10 if width < 256 else 5)))
        axes = min(width, 12 if width <= 12 and not metric.mixed else 8) if coded and count > size else 0
        self.engine = simd.kernels.Scan(metric.compiled, X.values, X.extent, axes)
        rows = np.arange(count, dtype=np.int32)
        for rounds_left in reversed(range(ROUNDS)):
            helpers = threads if len(rows) * width > 2e5 else 1
            partition, edges = self._cut(rows, size, helpers)
            if not coded:
                self.engine.add(partition, edges, False)
                break
            rows = fill_cells(self.engine, partition, edges, not rounds_left or len(rows) < 256, helpers)
            if not len(rows):
                break
        self.engine.seal()
        self.seconds = 1e-6 + count * (width + 8) * (3e-12 if coded else 2e-10)
        # A chunk holds its queries in float64, and the gap from each to every cell.
        self.longest_chunk = max(48, min(4096, (1 << 20) // (width + self.engine.count)))

    def _cut(self, rows: NDArray[np.int32], size: int, threads: int) -> tuple[Any, Ids]:
        engine, count = self.engine, len(rows)
        partition = simd.kernels.Partition(count, engine.axis_count, False)
        if not engine.axis_count:
            engine.load(partition, rows, 0, count)
            return partition, np.minimum(np.arange(0, count + 8192, 8192, dtype=np.int64), count)
        in_chunks(partial(engine.load, partition, rows), count, min(1 << 15, ceil(count / threads)), threads)
        return partition, _divide(partition, count, size, threads if count > 20_000 else 1)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        count, parts = len(request.Q.values), min(request.threads, self.engine.count)
        # Past the upper time, Ctrl-C needs the usual route.
        if count >= 6 * parts or parts == 1 or not THREADS_FROM < self.seconds < 0.05:
            return super().nearest(request)

        # Too few queries to share out, so the threads share the cells.
        def search(part: int, _: int) -> tuple[Floats, Ids]:
            batch = self._batch(request)
            self.engine.search(batch, 0, count, part, parts)
            return batch.distances, batch.rows

        return merge(in_chunks(search, parts, 1, parts), request.k)
