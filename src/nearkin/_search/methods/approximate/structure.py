"""What the lists and the graph share: trials that set their depth, and the check of a large batch."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._runtime.lazy import once
from nearkin._search.methods import tuning, work
from nearkin._search.methods.approximate import costs
from nearkin._search.methods.approximate import effort as efforts
from nearkin._search.methods.approximate.calibration import CALIBRATED_K, Calibration, Setting
from nearkin._search.methods.approximate.effort import Outcome, Safeguards
from nearkin._search.methods.approximate.sketches import Arrays, Frame
from nearkin._search.methods.method import Chunked, Request

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, CompiledMetric, RowsWithin, SketchEngine

Effort = Mapping[str, object]  # how far queries look, as a structure's engine takes it
NO_SAFEGUARDS = Safeguards()  # trials and checked batches need none


class Task(NamedTuple):
    """What a structure is for."""

    compiled: "CompiledMetric"
    X: Rows
    target: float  # the recall
    exact: Callable[[Request], tuple[Floats, Ids]]  # searches the same rows

    @property
    def is_euclidean(self) -> bool:
        """Whether the metric is of the kind that estimates are."""
        return self.compiled.embedded_norm not in ("L1", "LINF")


class Structure(Chunked):
    """Finds each query's shortlist by the rows' sketches. One number, the *depth*, says how far it looks."""

    longest_chunk = tuning.MOST_QUERIES
    engine: "SketchEngine"
    frame: Frame
    checks = True  # whether it checks large batches

    def __init__(self, task: Task, arrays: Arrays) -> None:
        super().__init__(0)  # a query that would read most rows is left to exact search
        self.task = task
        self.count = len(task.X.values)
        self.seconds = tuning.SKETCH_SECONDS + costs.exact_cost(task.X) * tuning.SMALL_SHARE
        self._calibration = Calibration(arrays)
        self._unchecked: dict[int, Effort] = {}  # by k

    @abstractmethod
    def _effort(self, depth: float, k: int, safeguards: Safeguards = NO_SAFEGUARDS) -> Effort: ...

    @abstractmethod
    def _cost(self, counters: Ids) -> float:
        """That of a query, on average over these counters."""

    @abstractmethod
    def without_near_copies(self, request: Request) -> Request:
        """The request of some stored rows, with each one's near copies left out of its answer."""

    def _deviations(self, trials: Request, depth: float) -> float:
        """See `Safeguards`."""
        return 0

    def _trial_target(self) -> float:
        return self.task.target

    def _trial_effort(self, depth: float, k: int) -> Effort:
        return self._effort(depth, k)

    def _search(self, batch: "Batch", effort: Effort, numbers: Ids, alone: bool) -> list[int]:
        """With `alone`, each query gets what it would in a call of its own."""
        return self.engine.search(batch, effort, numbers)

    def _order(self, request: Request) -> Ids:
        """The queries' numbers, in the order in which they are answered soonest."""
        return np.arange(request.size)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What a file holds of it."""
        return self.frame._asdict() | self._calibration.arrays()

    def setting(self, k: int, threads: int) -> Setting | None:
        return self._calibration.setting(k, partial(self._calibrate, threads))

    def prepare(self, threads: int) -> None:
        for k in CALIBRATED_K:
            self.setting(k, threads)
            self._calibration.safeguards(k, partial(self._fit_safeguards, threads))

    def nearest_one(self, Q: object, k: int, allowed: Mask | None) -> tuple[Floats, Ids] | None:
        """See `Approximate.nearest_one`."""
        if (effort := self._unchecked.get(k)) is None:
            return None
        return self.engine.search_one(Q, k, None if allowed is None else allowed.view(np.uint8), effort)

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        k, threads = request.k, request.threads
        setting = self.setting(k, threads)
        assert setting is not None  # or else `Approximate` would have searched exactly
        if self.checks and efforts.can_check(request.size):
            self._fill_checked(request, batch, setting.depth)
        else:
            safeguards = self._calibration.safeguards(k, partial(self._fit_safeguards, threads))
            effort = once(self._unchecked, k, partial(self._effort, setting.depth, k, safeguards))
            self._fill_exactly(
                request, batch, self._answer(request, batch, effort, self._order(request), True)
            )
        return []

    def _answer(
        self, request: Request, batch: "Batch", effort: Effort, numbers: Ids, alone: bool = False
    ) -> Ids:
        """Answer the queries with these numbers, in this order. Return those that need exact search."""

        def search(start: int, end: int) -> list[int]:
            return self._search(batch, effort, numbers[start:end], alone)

        return np.array([number for left in self._run(request, batch, search) for number in left], np.int64)

    def _fill_exactly(self, request: Request, batch: "Batch", numbers: Ids) -> None:
        if len(numbers):
            batch.distances[numbers], batch.rows[numbers] = self.task.exact(request.take(numbers))

    def _attempt(
        self,
        sample: Request,
        exact_distances: Floats,
        effort_at: Callable[[float, int], Effort],
        depth: float,
    ) -> Outcome:
        counters = work.new_counters(sample.size)
        batch = self._batch(sample, counters)
        left = self._answer(sample, batch, effort_at(depth, sample.k), np.arange(sample.size))
        batch.distances[left] = exact_distances[left]
        cost = self._cost(counters) + costs.exact_cost(self.task.X) * len(left) / sample.size
        return efforts.outcome_of(depth, batch.distances, exact_distances, cost)

    def _trials(self, size: int, k: int, threads: int) -> Request:
        """Stored rows stand for new queries. Their near copies would make them too easy."""
        own = np.random.default_rng(1).choice(self.count, min(size, self.count), replace=False)
        return self.without_near_copies(Request(self.task.X.take(own), k, threads, own=own))

    def _calibrate(self, threads: int, k: int) -> Setting:
        target = self._trial_target()
        trials = self._trials(tuning.TRIALS_PER_SAMPLE * efforts.sample_size(target, k), k, threads)
        outcome = efforts.least_depth(
            partial(self._attempt, trials, self.task.exact(trials)[0], self._trial_effort),
            partial(efforts.passes_trials, target),
            efforts.first_depth(target),
            tuning.LOWEST_DEPTH,
            costs.exact_cost(self.task.X, 1),
        )
        return Setting() if outcome is None else Setting(outcome.depth, outcome.recall, outcome.cost)

    def _fit_safeguards(self, threads: int, k: int) -> Safeguards:
        if (setting := self.setting(k, threads)) is None:
            return NO_SAFEGUARDS
        trials = self._trials(tuning.LEAST_SAMPLE, k, threads)
        batch = self._batch(trials, work.new_counters(trials.size))
        remoteness = self.engine.remoteness(batch, self._trial_effort(setting.depth, k))
        lower, upper = np.quantile(remoteness, [0.25, 0.75], method="nearest")
        return Safeguards(
            self._deviations(trials, setting.depth),
            float(1 + np.median(self.engine.tail_shares(batch))) / 2,
            float(upper + tuning.REMOTE_FENCE * (upper - lower)),
        )

    def _fill_checked(self, request: Request, batch: "Batch", depth: float) -> None:
        """Answer a sample of the batch exactly, and the rest with as much effort as the sample needs."""
        target, k = self.task.target, request.k
        drawn = np.random.default_rng(2).choice(
            request.size, efforts.check_size(target, k, request.size), replace=False
        )
        self._fill_exactly(request, batch, drawn)
        attempt = cache(partial(self._attempt, request.take(drawn), batch.distances[drawn], self._effort))
        eases = efforts.pays_to_ease(target, request.size, attempt(depth))

        def passes(outcome: Outcome) -> bool:
            """Below the calibrated depth, the sample must reach the target outright."""
            is_enough = outcome.depth >= depth or outcome.recall >= target
            return is_enough and efforts.passes_check(target, k, request.size, outcome)

        lowest = tuning.LOWEST_DEPTH if eases else depth
        outcome = efforts.least_depth(attempt, passes, depth, lowest, costs.exact_cost(self.task.X))
        undrawn = np.ones(request.size, bool)
        undrawn[drawn] = False
        if outcome is None:
            left = np.flatnonzero(undrawn)
        else:
            order = self._order(request)
            left = self._answer(request, batch, self._effort(outcome.depth, k), order[undrawn[order]])
        self._fill_exactly(request, batch, left)
