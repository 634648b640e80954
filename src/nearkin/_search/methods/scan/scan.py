"""The scan, for many columns: rows are screened by 8-bit codes, once enough queries repay those."""

from functools import partial
from math import inf
from typing import Any, cast

from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy, once
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Method, Request
from nearkin._search.methods.scan.cells import CellStage
from nearkin._search.methods.scan.plan import Form, Planner, spare_bytes
from nearkin._search.methods.scan.stage import Stage, compiled_of
from nearkin._search.methods.scan.wide import WideStage
from nearkin._search.metrics.metric import Metric


class Scan(Method):
    """Builds nothing at first, and then each stage when the queries asked so far would have paid for it.

    Wide Euclidean rows, and inner products, get codes and then whatever the `Planner` finds best.
    All other rows get cells, which also answer a large k, and any query that the codes leave unsettled.

    All stages give the same answers. Each is put in place whole and never changes, so a search takes no lock.
    """

    screens = True

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        self._metric = metric
        self._X = X
        self._threads = threads
        self._count = len(X.values)
        self._width = compiled_of(metric).embedded
        norm = compiled_of(metric).embedded_norm if metric.quantises(X) else None
        self._has_cells = norm is not None
        self._has_products = norm == "PRODUCT"  # whose codes gain from taking long rows first, however narrow
        # Category slots only bound the distance, and shortlists need an estimate of it.
        self._has_codes = (
            norm in ("L2", "PRODUCT")
            and not metric.mixed
            and self._width <= simd.kernels.MOST_WIDE_COLUMNS
            and self._count >= (tuning.FEW_ROWS // 2 if self._has_products else tuning.WIDE_FROM_ROWS)
        )
        self._joins_itself = compiled_of(metric).symmetric and self._width >= tuning.SELF_JOIN_FROM_COLUMNS
        self._keeps_codes = self._has_products or (
            self._width >= tuning.WIDE_FROM_COLUMNS and spare_bytes(X, self._width) >= 0
        )
        self._most_wide_k = min(tuning.WIDE_UP_TO_K, self._count * tuning.SMALL_SHARE)

        self.stages: dict[Form, Stage] = {}
        self._best_forms: dict[tuple[bool, bool, bool], Form] = {}  # by the arguments of `Planner.best_form`
        self._serving: Stage | None = None  # that answers small calls, once no other will replace it
        # Queries asked so far. Threads may lose each other's counts, which only delays a stage.
        self._cell_demand = self._wide_demand = self._small_calls = 0.0

    def prepare(self, threads: int) -> None:
        self._cell_demand = self._wide_demand = self._small_calls = inf
        self._cells_for(0)
        if self._has_codes and self._keeps_codes:
            self._stage(self._form_after(inf, self_join=False))

    def prepare_sparingly(self, threads: int) -> None:
        """Cells alone answer every request."""
        self._has_codes, self._serving = False, None
        self.prepare(threads)
        for form in Form.CODES, Form.HEADS:
            self.stages.pop(form, None)

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        if len(Q) > tuning.QUERIES_PER_CALL or k > self._most_wide_k:
            return None
        return None if self._serving is None else self._serving.nearest_at_once(Q, k, n_jobs)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        self_join = request.Q.values is self._X.values and self._joins_itself
        is_short = request.size <= tuning.QUERIES_PER_CALL and request.needed <= self._most_wide_k
        if is_short and type(self._serving) is CellStage:
            return self._serving.nearest(request)
        wide = self._wide_for(request, self_join)
        if is_short:
            self._note_serving(request, wide)
        if wide is None:
            return self._cells_for(request.size).nearest(request)
        distances, rows, unsettled = cast(WideStage, wide).attempt(request, self_join)
        if len(unsettled):
            rest = request.take(unsettled)
            distances[unsettled], rows[unsettled] = self._cells_for(rest.size).nearest(rest)
        return distances, rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return (self._wide_for(request, False) or self._cells_for(request.size)).within(request)

    def _note_serving(self, request: Request, wide: Stage | None) -> None:
        if not (self._has_codes and self._keeps_codes):
            self._serving = self.stages.get(Form.CELLS)
        elif self._small_calls >= tuning.PLAN_FROM_QUERIES and self._metric.quantises(request.Q):
            self._serving = wide or self.stages.get(Form.CELLS)

    @lazy
    def _planner(self) -> Planner:
        return Planner(self._metric, self._X, self._threads)

    def _stage(self, form: Form) -> Stage:
        return self.stages.get(form) or once(self.stages, form, partial(self._build, form))

    def _build(self, form: Form) -> Stage:
        if form in (Form.PLAIN, Form.CELLS):
            self.stages.pop(Form.PLAIN, None)
            return CellStage(self._metric, self._X, self._threads, quantised=form is Form.CELLS)
        built = map(self.stages.get, (Form.CODES, Form.HEADS))
        codes = next((cast(WideStage, stage).codes for stage in built if stage), None)
        head = self._planner.head if form is Form.HEADS else None
        return WideStage(self._metric, self._X, self._threads, self._planner.quantiser, codes, head)

    def _cells_for(self, queries: int) -> Stage:
        self._cell_demand += queries + tuning.QUERIES_PER_CALL
        repaid = self._has_cells and self._cell_demand >= tuning.CELLS_FROM_QUERIES
        return self._stage(Form.CELLS if repaid else Form.PLAIN)

    def _wide_for(self, request: Request, self_join: bool) -> Stage | None:
        """None if cells are better."""
        if not self._has_codes or request.needed > self._most_wide_k:
            return None
        if not self._metric.quantises(request.Q):
            return None
        if not self._keeps_codes:  # but taking each pair once may pay for codes that are not kept
            form = self._form_after(request.size, self_join) if self_join else Form.CELLS
            return None if form is Form.CELLS else self._build(form)

        self._wide_demand += request.size + tuning.QUERIES_PER_CALL
        is_small = request.size < tuning.FEW_QUERIES
        self._small_calls += is_small
        is_served = self._small_calls >= tuning.PLAN_FROM_QUERIES
        if self._wide_demand < tuning.CODES_FROM_QUERIES:
            return None
        form = self._form_after(inf if is_served else self._wide_demand, self_join)
        # Codes are laid out for the tile in every call, and cells only once. Only a head makes up for that.
        if form is Form.CELLS or (form is Form.CODES and is_small and is_served and not self._has_products):
            if Form.CELLS not in self.stages and not self_join:
                self.stages.pop(Form.CODES, None)  # a later batch that wants them makes them again
            self._cell_demand = inf
            return None
        if request.size >= tuning.PLAN_FROM_QUERIES and not self._planner.suits_codes(request.Q):
            return None
        return self._stage(form)

    def _form_after(self, queries: float, self_join: bool) -> Form:
        """The best form that so many queries repay finding."""
        if queries < tuning.PLAN_FROM_QUERIES:
            return Form.CODES
        beyond = queries - tuning.HEAD_FROM_QUERIES
        case = self_join, beyond >= tuning.HEAD_FROM_PAIRS / self._count, beyond < 0
        return once(self._best_forms, case, partial(self._planner.best_form, *case))
