"""The scan, for many columns: rows are screened by 8-bit codes, once enough queries repay those."""

import os
from bisect import bisect
from enum import IntEnum
from threading import Lock

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Method, Request
from nearkin._search.methods.scan.cells import CellStage
from nearkin._search.methods.scan.plan import WidePlan, plan, spare_bytes
from nearkin._search.methods.scan.stage import compiled_of
from nearkin._search.methods.scan.wide import WideStage, quantiser_for
from nearkin._search.metrics.metric import Metric


class Effort(IntEnum):
    """How much has been spent on wide rows. Each step may find that cells are better, which is then final."""

    NONE = 0
    CODES = 1
    PLAN = 2
    HEAD = 3


class Scan(Method):
    """Builds nothing at first, and then each stage when the queries asked so far would have paid for it.

    Wide Euclidean rows, and inner products, get codes and then whatever `plan` finds best.
    All other rows get cells, which also answer radius queries and any that the codes leave unsettled.

    All stages give the same answers. Each is put in place whole and never changes, so a search takes no lock.
    """

    screens = True

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        self._metric = metric
        self._X = X
        self._threads = threads
        self._locks: dict[int, Lock] = {}
        self._count = len(X.values)
        self._width = compiled_of(metric).embedded
        norm = compiled_of(metric).embedded_norm if metric.quantises(X) else None
        self._has_cells = norm in ("L1", "L2", "LINF")
        # Category slots only bound the distance, and shortlists need an estimate of it.
        self._has_codes = (
            norm in ("L2", "PRODUCT")
            and not metric.mixed
            and self._width <= simd.kernels.MOST_WIDE_COLUMNS
            and self._count >= (tuning.WIDE_FROM_ROWS if self._has_cells else tuning.PRODUCT_CODES_FROM_ROWS)
        )
        self._meets_in_pairs = compiled_of(metric).symmetric and self._width >= tuning.PAIRS_FROM_COLUMNS
        self._keeps_codes = not self._has_cells or (
            self._width >= tuning.WIDE_FROM_COLUMNS and spare_bytes(X, self._width) >= 0
        )

        self.plain: CellStage | None = None
        self.cells: CellStage | None = None
        self.wide: WideStage | None = None
        self._effort = Effort.NONE
        # Queries asked so far. Threads may lose each other's counts, which only delays a stage.
        self._cell_demand = 0
        self._wide_demand = 0
        self._small_calls = 0

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        mutual = request.Q.values is self._X.values and self._meets_in_pairs
        wide = self._wide_for(request, mutual) if self._has_codes else None
        if wide is None:
            return self._cells_for(request).nearest(request)
        distances, rows, unsettled = wide.attempt(request, mutual)
        if len(unsettled):
            rest = request.take(unsettled)
            distances[unsettled], rows[unsettled] = self._cells_for(rest).nearest(rest)
            if self.cells is not None and rest.size > request.size * tuning.UNSETTLED_SHARE:
                self._give_up_codes()
        return distances, rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self._cells_for(request).within(request)

    def _building(self) -> Lock:
        """One lock for each process: a child forked during a build would wait for ever on its parent's."""
        return self._locks.setdefault(os.getpid(), Lock())

    def _cells_for(self, request: Request) -> CellStage:
        if self.cells is not None:
            return self.cells
        self._cell_demand += request.size + tuning.QUERIES_PER_CALL
        if self._has_cells and self._cell_demand >= tuning.CELLS_FROM_QUERIES:
            with self._building():
                if self.cells is None:
                    self.cells = CellStage(self._metric, self._X, self._threads, quantised=True)
                    self.plain = None
            return self.cells
        plain = self.plain or CellStage(self._metric, self._X, self._threads, quantised=False)
        self.plain = plain
        return plain

    def _wide_for(self, request: Request, mutual: bool) -> WideStage | None:
        if request.needed > min(tuning.WIDE_UP_TO_K, self._count * tuning.WIDE_UP_TO_SHARE):
            return None
        if not self._metric.quantises(request.Q):
            return None
        if self._keeps_codes:
            self._count_wide_demand(request, mutual)
            return self.wide
        # Cells serve other queries, but meeting each pair once may pay for codes that are not kept.
        return self._wide_stage(self._effort_for(request.size), mutual) if mutual else None

    def _count_wide_demand(self, request: Request, mutual: bool) -> None:
        self._wide_demand += request.size + tuning.QUERIES_PER_CALL
        self._small_calls += request.size < tuning.SMALL_CALL_QUERIES
        served = self._small_calls >= tuning.SERVED_FROM_CALLS
        effort = Effort.HEAD if served else self._effort_for(self._wide_demand)
        if effort > self._effort:
            self._advance(effort, mutual)
        # Codes are laid out for the tile in every call, and cells only once. Only a head makes up for that.
        if served and self._has_cells and (wide := self.wide) is not None and wide.head is None:
            self._give_up_codes()

    def _effort_for(self, queries: int) -> Effort:
        head_from = tuning.HEAD_FROM_QUERIES + tuning.HEAD_FROM_PAIRS / self._count
        return Effort(bisect((tuning.CODES_FROM_QUERIES, tuning.PLAN_FROM_QUERIES, head_from), queries))

    def _advance(self, effort: Effort, mutual: bool) -> None:
        with self._building():
            if self._keeps_codes and effort > self._effort:  # or else another thread has seen to it
                self.wide = self._wide_stage(effort, mutual)
                self._effort = effort
                self._keeps_codes = self.wide is not None

    def _wide_stage(self, effort: Effort, mutual: bool) -> WideStage | None:
        """None if cells are better."""
        earlier = self.wide
        quantiser = quantiser_for(self._metric, self._X) if earlier is None else earlier.quantiser
        chosen = WidePlan()
        if effort >= Effort.PLAN:
            chosen = plan(self._metric, self._X, quantiser, mutual, effort == Effort.HEAD, self._threads)
        if chosen.cells:
            return None
        codes = None if earlier is None else earlier.codes
        return WideStage(self._metric, self._X, self._threads, quantiser, codes, chosen.head)

    def _give_up_codes(self) -> None:
        with self._building():
            self._keeps_codes = False
            self.wide = None
