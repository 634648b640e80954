"""The scan, for many columns: cells of 8-bit codes, screened against many queries at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search import simd
from nearkin.search.method import THREADS_FROM, Compiled, Request, merge
from nearkin.search.metrics import Metric
from nearkin.search.rows import Floats, Ids, Rows
from nearkin.search.threads import in_chunks

ROUNDS = 4
TUNE: dict[str, Any] = {}


def _divide(partition: Any, count: int, size: int, threads: int) -> Ids:
    """Cut the points into ranges of at most `size`, and further where that is plainly good. Return the edges."""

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


class Scan(Compiled):
    shortest_chunk = 384

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        super().__init__(metric, X)
        count, width = len(X.values), metric.measure.embedded
        coded = metric.coded and not X.gaps
        cell = max(1024, int(count**0.5 * (10 if width < 256 else 5)))
        axes = (width if width <= 12 else 8) if coded and count > cell else 0
        self.engine = simd.kernels.Scan(metric.measure, X.values, X.extent, axes)
        rows = np.arange(count, dtype=np.int32)
        if not self.engine.axis_count:
            cell = 8192
        for rounds_left in reversed(range(ROUNDS)):
            rows = self._add_cells(
                rows,
                cell,
                coded,
                not rounds_left or len(rows) < 256,
                threads if len(rows) * width > 2e5 else 1,
            )
            if not len(rows):
                break
        self.engine.seal()
        self.seconds = 1e-6 + count * (width + 8) * (3e-12 if coded else 1e-10)
        # A chunk holds its queries in float64, and the gap from each to every cell.
        self.longest_chunk = max(48, min(4096, (1 << 21) // (width + self.engine.count)))

    def _add_cells(
        self, rows: NDArray[np.int32], size: int, coded: bool, cover: bool, threads: int
    ) -> NDArray[np.int32]:
        """Put the rows in cells. Return those that lie too far out for their cell's grid."""
        engine, count = self.engine, len(rows)
        partition = simd.kernels.Partition(count, engine.axis_count, False)
        loaders = threads if engine.axis_count else 1
        in_chunks(
            lambda start, end: engine.load(partition, rows, start, end),
            count,
            min(1 << 15, -(-count // loaders)),
            loaders,
        )
        if engine.axis_count:
            edges = _divide(partition, count, size, threads if count > 50_000 else 1)
        else:
            edges = np.minimum(np.arange(0, count + size, size, np.int64), count)
        engine.add(partition, edges, coded)
        if not coded:
            return rows[:0]
        cells = len(edges) - 1
        return np.concatenate(
            in_chunks(
                lambda first, last: engine.fill(partition, edges, first, last, cover),
                cells,
                min(16, -(-cells // (4 * threads))) if threads > 1 else 16,
                threads,
            )
        )

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        count, parts = len(request.Q.values), min(request.threads, self.engine.count)
        if count >= 6 * parts or parts == 1 or not 3 * THREADS_FROM < 4 * self.seconds < 0.1:
            return super().nearest(request)

        # Too few queries to share out, so the threads share the cells.
        def search(part: int, _: int) -> tuple[Floats, Ids]:
            batch = self._batch(request)
            self.engine.search(batch, 0, count, part, parts)
            return batch.distances, batch.rows

        return merge(in_chunks(search, parts, 1, parts), request.k)
