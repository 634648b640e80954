"""Rows in cells, each with a grid of 8-bit codes and a box that lets a query skip it."""

from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.learning import Singles, do_lead, leading_directions, squares_of, variance_held
from nearkin._search.methods.method import Request, build_in_chunks
from nearkin._search.methods.scan.stage import RowNumbers, Stage, compiled_of
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, CellScan, CompiledMetric, Partition, RowsWithin
    from nearkin._core.team import Crew


class CellStage(Stage):
    """Unless `quantised`, the cells are just runs of rows, and take no time to build."""

    engine: "CellScan"
    shortest_chunk = tuning.MANY_QUERIES

    def __init__(self, metric: Metric, X: Rows, threads: int, quantised: bool) -> None:
        super().__init__(metric, X)
        count = len(X.values)
        self._width = compiled_of(metric).embedded
        self._cell_rows = max(tuning.CELL_ROWS, int(count**0.5 * tuning.CELL_ROWS_PER_ROOT))
        has_boxes = quantised and count > self._cell_rows
        settings = {
            "strip_bytes": tuning.CACHE_BYTES,
            # The fewest for which the floating-point screen lays the rows out by column.
            "panel_queries": 2 if self._width < tuning.WIDE_FROM_COLUMNS else tuning.QUERIES_PER_CALL,
        }
        axes = _axes(compiled_of(metric), X, metric.mixed) if has_boxes else []
        self.engine = simd.kernels.CellScan(compiled_of(metric), X.values, X.extent, axes, settings)

        rows = np.arange(count, dtype=np.int32)
        if quantised:
            self._add_quantised(rows, threads)
        else:
            self.engine.add(*self._cut(rows, 1), False)
        self.engine.seal()
        self.seconds = scan_seconds(count, self._width, quantised)
        with_room = tuning.CHUNK_VALUES // (self._width + self.engine.count)  # and a distance to each box
        self.longest_chunk = max(tuning.FEW_QUERIES, min(tuning.MOST_QUERIES, with_room))

    def _add_quantised(self, rows: RowNumbers, threads: int) -> None:
        """Rows that lie too far out for their cell's grid get cells of their own in the next round."""
        for rounds_left in reversed(range(tuning.CELL_ROUNDS)):
            is_last = not rounds_left or len(rows) < tuning.FEW_ROWS
            grid = None if is_last else tuning.GRID  # None leaves no outliers
            partition, edges = self._cut(rows, threads)
            cells = len(edges) - 1
            self.engine.add(partition, edges, True)
            fill = partial(self.engine.fill, partition, edges, grid)
            rows = np.concatenate(build_in_chunks(fill, cells, len(rows) * self._width, threads))
            if len(rows) > edges[-1] * tuning.SMALL_SHARE:
                self.engine.trim(cells)
            if not len(rows):
                break

    def _cut(self, rows: RowNumbers, threads: int) -> tuple["Partition", Ids]:
        """The rows in the order of their cells, and the edges between those."""
        count = len(rows)
        partition = simd.kernels.Partition(count, self.engine.axis_count, False)
        if not self.engine.axis_count:
            self.engine.load(partition, rows, 0, count)
            return partition, np.array([*range(0, count, 2 * tuning.MANY_ROWS), count], np.int64)
        build_in_chunks(partial(self.engine.load, partition, rows), count, count * self._width, threads)
        in_threads = count * self.engine.axis_count > tuning.TASK_VALUES
        return partition, _divide(partition, count, self._cell_rows, threads if in_threads else 1)

    def _settles(self, batch: "Batch", count: int, k: int, crew: "Crew | None") -> bool:
        self.engine.search(batch, 0, count, crew)
        return True

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        if request.k and (crew := self._crew(request)):
            return [self.engine.search(batch, 0, request.size, crew)]
        return super()._fill(request, batch)


def _axes(compiled: "CompiledMetric", X: Rows, mixed: bool) -> Singles | list[int]:
    """Directions, or else embedded columns. There are none if they would hold too little of the spread."""
    columns = compiled.embedded
    if columns <= (tuning.CELL_AXES if mixed else tuning.ALL_AXES_UP_TO):
        return list(range(columns))
    sample = simd.kernels.rounded_differences(compiled, X.values, tuning.SMALL_SAMPLE + tuning.FEW_ROWS)
    if compiled.embedded_norm in ("L2", "PRODUCT"):  # only these survive a rotation
        directions = leading_directions(sample[tuning.FEW_ROWS :], tuning.CELL_AXES, 1)
        return directions if do_lead(variance_held(directions, sample[: tuning.FEW_ROWS]), columns) else []
    squares = squares_of(sample.T)[:columns]
    widest = squares.argsort()[-tuning.CELL_AXES :]
    return widest.tolist() if do_lead(squares[widest] / max(squares.sum(), 1), columns) else []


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
    longest = count - int(count * tuning.SMALL_SHARE)  # so that one cut will mostly do
    while len(edges) <= threads and longest > size:  # until every thread has a range
        edges = cut_each(edges, longest, longest)
        longest //= 2
    return np.array(cut_each(edges, size, max(int(size * tuning.SMALL_SHARE), tuning.FEW_ROWS)), np.int64)
