"""Rows in cells, each with a grid of 8-bit codes and a box that lets a query skip it."""

from functools import partial
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Request
from nearkin._search.methods.scan.stage import (
    RowNumbers,
    Stage,
    building_threads,
    compiled_of,
    for_width,
    seconds_for,
)
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import CellScan, Partition


class CellStage(Stage):
    """Unless `quantised`, the cells are just runs of rows, and take no time to build."""

    engine: "CellScan"
    shortest_chunk = tuning.SHORTEST_CELL_CHUNK

    def __init__(self, metric: Metric, X: Rows, threads: int, quantised: bool) -> None:
        super().__init__(metric, X)
        count = len(X.values)
        self._width = compiled_of(metric).embedded
        self._cell_rows = max(
            tuning.LEAST_CELL_ROWS, int(count**0.5 * for_width(tuning.CELL_ROWS_PER_ROOT, self._width))
        )
        axes = 0
        if quantised and count > self._cell_rows:
            axes = (
                self._width if self._width <= tuning.ALL_AXES_UP_TO and not metric.mixed else tuning.CELL_AXES
            )
        visits = for_width(tuning.VISITS, self._width)
        self.engine = simd.kernels.CellScan(
            compiled_of(metric), X.values, X.extent, axes, tuning.AXES, visits
        )

        rows = np.arange(count, dtype=np.int32)
        if quantised:
            self._add_quantised(rows, threads)
        else:
            self.engine.add(*self._cut(rows, 1), False)
        self.engine.seal()
        self.seconds = seconds_for(count, self._width, quantised)
        least, most = tuning.LONGEST_CELL_CHUNKS
        self.longest_chunk = max(
            least, min(most, tuning.CELL_CHUNK_DOUBLES // (self._width + self.engine.count))
        )

    def _add_quantised(self, rows: RowNumbers, threads: int) -> None:
        """Rows that lie too far out for their cell's grid get cells of their own in the next round."""
        for rounds_left in reversed(range(tuning.CELL_ROUNDS)):
            threads = building_threads(len(rows) * self._width, threads)
            last = not rounds_left or len(rows) < tuning.LAST_ROUND_BELOW_ROWS
            grid = None if last else for_width(tuning.GRIDS, self._width)
            rows = _fill_cells(self.engine, *self._cut(rows, threads), grid, threads)
            if not len(rows):
                break

    def _cut(self, rows: RowNumbers, threads: int) -> tuple["Partition", Ids]:
        """The rows in the order of their cells, and the edges between those."""
        count = len(rows)
        partition = simd.kernels.Partition(count, self.engine.axis_count, False)
        if not self.engine.axis_count:
            self.engine.load(partition, rows, 0, count)
            return partition, np.array([*range(0, count, tuning.BOXLESS_CELL_ROWS), count], np.int64)
        size = min(tuning.LOADED_ROWS_PER_TASK, ceil(count / threads))
        in_chunks(partial(self.engine.load, partition, rows), count, size, threads)
        return partition, _divide(
            partition, count, self._cell_rows, threads if count > tuning.CUT_THREADS_FROM_ROWS else 1
        )

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        if self.engine.count > 1 and self._threads_share_rows(request):
            return self._in_parts(request, min(request.threads, self.engine.count), self.engine.search)
        return super().nearest(request)


def _divide(partition: "Partition", count: int, size: int, threads: int) -> Ids:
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
        return [0, *chain.from_iterable(cuts)]

    edges = [0, count]
    share = int(count * tuning.FIRST_CUT_SHARE)
    while threads > 1 and len(edges) <= threads and share > size:  # until every thread has a range
        edges = cut_each(edges, share, share)
        share //= 2
    least = max(int(size * tuning.OBVIOUS_CUT_SHARE), tuning.OBVIOUS_CUT_ROWS)
    return np.array(cut_each(edges, size, least), np.int64)


def _fill_cells(
    engine: "CellScan", partition: "Partition", edges: Ids, grid: dict[str, float] | None, threads: int
) -> RowNumbers:
    """Make and quantise a cell for each range. Return the outliers; without `grid` there are none."""
    engine.add(partition, edges, True)
    cells = len(edges) - 1
    size = min(
        tuning.CELLS_PER_TASK, ceil(cells / (tuning.TASKS_PER_THREAD * threads)) if threads > 1 else cells
    )
    outliers = np.concatenate(in_chunks(partial(engine.fill, partition, edges, grid), cells, size, threads))
    if len(outliers) > edges[-1] * tuning.TRIM_FROM_SHARE:
        engine.trim(cells)
    return outliers
