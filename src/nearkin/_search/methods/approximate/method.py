"""When approximate search builds, calibrates, checks a batch, or leaves it to exact search."""

from bisect import bisect
from collections.abc import Callable, Mapping
from functools import cache, partial
from math import isqrt
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._runtime.lazy import lazy, once
from nearkin._search.methods import tuning, work
from nearkin._search.methods.approximate import costs
from nearkin._search.methods.approximate import effort as efforts
from nearkin._search.methods.approximate.effort import Effort, Outcome, Safeguards
from nearkin._search.methods.approximate.lists import InvertedLists
from nearkin._search.methods.approximate.model import checked
from nearkin._search.methods.method import Chunked, Request
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, RowsWithin

NO_SAFEGUARDS = Safeguards()  # a checked batch needs none


class Exact(Protocol):
    """Exact search of the same rows."""

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request's mask allows."""

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]: ...


def suits(metric: Metric, algorithm: str, recall: float | None, X: Rows) -> bool:
    """Whether these rows get approximate search. Neither their values nor where they are stored counts."""
    if recall is None or recall == 1 or algorithm == "kd_tree" or X.sparse or metric.compiled is None:
        return False
    count, columns = X.values.shape
    return (
        metric.has_means
        and not metric.traits.skips_missing
        and metric.quantises(X)
        and count >= tuning.APPROXIMATE_FROM_ROWS
        and columns >= tuning.APPROXIMATE_FROM_COLUMNS
        and count * columns >= tuning.APPROXIMATE_FROM_VALUES
    )


class Approximate(Chunked):
    """Finds `target` of the k nearest rows, on average. Nothing is built until it is needed."""

    longest_chunk = tuning.MOST_QUERIES

    def __init__(
        self,
        metric: Metric,
        X: Rows,
        target: float,
        exact: Callable[[], Exact],
        learnt: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        super().__init__(0)  # a query that would read most rows is left to exact search
        assert metric.compiled is not None  # see `suits`
        self._compiled = metric.compiled
        self._has_placeholder = "missing_values" in metric.params  # which only a full check replaces
        self._X = X
        self._count = len(X.values)
        self._euclidean = metric.compiled.embedded_norm not in ("L1", "LINF")  # as the estimates are
        self._target = target
        self._build_exact = exact
        self._model = checked(learnt, metric.compiled, X) if learnt else None
        self._exact_cost = costs.exact_cost(X)
        self.seconds = (tuning.QUERY_COST + self._exact_cost * tuning.SMALL_SHARE) / 1e9
        self._mask_sample = np.random.default_rng(3).integers(self._count, size=tuning.FEW_ROWS)
        self._built: dict[str, Any] = {}  # the difficulty and the lists
        self._outcomes: dict[int, Outcome | None] = {}  # for each k, of calibration
        self._safeguards: dict[int, Safeguards] = {}  # likewise
        self._unchecked: dict[int, Effort] = {}  # for each k, for batches too small to check

    @lazy
    def exact(self) -> Exact:
        return self._build_exact()

    def learnt(self, threads: int) -> dict[str, NDArray[Any]]:
        """What spares another `Approximate` of the same rows most of its build."""
        if self._model is None and not self._is_promising(1, threads):
            return {}
        return (self._model or self._lists(threads).model)._asdict()

    def recall(self, k: int, threads: int) -> float:
        outcome = self._calibrated(k, 1, threads)
        return 1.0 if outcome is None else outcome.recall

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self.exact.within(request)

    def nearest_one(self, Q: object, k: object, allowed: Mask | None = None) -> tuple[Floats, Ids] | None:
        """`nearest` for one plain query, in one compiled call. None for any other Q or k, valid or not."""
        if type(k) is not int or self._has_placeholder:
            return None
        if (effort := self._unchecked.get(k)) is None:
            return None
        if not self._allows_enough(allowed):
            return None
        mask = None if allowed is None else allowed.view(np.uint8)
        return self._lists(1).engine.search_one(Q, k, mask, effort)

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        k, threads = request.k, request.threads
        is_checked = request.size >= 2 * tuning.LEAST_SAMPLE
        # Under other norms the estimates do not show that a query is missing neighbours. Only a check does.
        may_probe = (is_checked or self._euclidean) and self._allows_enough(request.allowed)
        outcome = self._calibrated(k, request.size, threads) if may_probe else None
        if outcome is None:
            self._fill_exactly(request, batch, slice(None))
        elif is_checked:
            self._fill_checked(request, batch, outcome.depth)
        else:
            effort = once(self._unchecked, k, partial(self._unchecked_effort, request, outcome.depth))
            left = self._probe(request, batch, effort, np.arange(request.size), alone=True)
            self._fill_exactly(request, batch, left)
        return []

    def _allows_enough(self, allowed: Mask | None) -> bool:
        """By a sample, since counting a whole mask can take longer than one query."""
        least = tuning.APPROXIMATE_ALLOWED_SHARE * tuning.FEW_ROWS
        return allowed is None or bool(np.count_nonzero(allowed[self._mask_sample]) >= least)

    def _difficulty(self, threads: int) -> costs.Difficulty:
        def estimate() -> costs.Difficulty:
            count, k = tuning.TRIAL_QUERIES, tuning.TRIAL_K
            size = count + isqrt(self._count)
            drawn = np.random.default_rng(4).choice(self._count, size, replace=False)
            own, centres = drawn[:count], drawn[count:]
            _, neighbours = self.exact.nearest(Request(self._X.take(own), k, threads, own=own), self._count)
            return costs.difficulty(self._compiled, self._X, own, neighbours, centres)

        return cast(costs.Difficulty, once(self._built, "difficulty", estimate))

    def _is_promising(self, queries: int, threads: int) -> bool:
        """Whether lists are likely to be clearly faster than exact search, for batches of this size."""
        difficulty = self._difficulty(threads)
        most_cost = tuning.PROMISING_SHARE * self._most_cost(queries)
        return not difficulty.is_noise and difficulty.cost(self._X, self._target) <= most_cost

    def _lists(self, threads: int) -> InvertedLists:
        build = partial(InvertedLists, self._compiled, self._X, self._model, threads)
        return cast(InvertedLists, once(self._built, "lists", build))

    def _effort(self, request: Request, depth: float, safeguards: Safeguards = NO_SAFEGUARDS) -> Effort:
        miss = efforts.log_miss(self._target) + (0 if self._euclidean else tuning.LOG_MISS_BEYOND_L2)
        width = len(self._lists(request.threads).model.basis)
        return efforts.effort_at(depth, request.k, self._count, miss, width, safeguards)

    def _most_cost(self, queries: int) -> float:
        """What exact search costs each of so many queries."""
        return self._exact_cost * max(1, tuning.QUERIES_PER_CALL / queries)

    def _probe(
        self, request: Request, batch: "Batch", effort: Effort, numbers: Ids, alone: bool = False
    ) -> Ids:
        """Answer the queries with these numbers, in this order. Return those that need exact search."""
        engine = self._lists(request.threads).engine
        # Under other norms most queries verify too many rows to probe together.
        together = self._euclidean and not alone

        def search(start: int, end: int) -> list[int]:
            chunk = numbers[start:end]
            left = engine.search_together(batch, effort, chunk) if together else chunk
            return engine.search(batch, effort, left)

        return np.array([number for left in self._run(request, batch, search) for number in left], np.int64)

    def _fill_exactly(self, request: Request, batch: "Batch", which: Ids | slice) -> None:
        if isinstance(which, slice) or len(which):
            eligible = self._count if request.allowed is None else int(np.count_nonzero(request.allowed))
            batch.distances[which], batch.rows[which] = self.exact.nearest(request.take(which), eligible)

    def _attempt(self, sample: Request, exact_distances: Floats, depth: float) -> Outcome:
        counters = work.new_counters(sample.size)
        batch = self._batch(sample, counters)
        left = self._probe(sample, batch, self._effort(sample, depth), np.arange(sample.size))
        batch.distances[left] = exact_distances[left]
        cost = self._lists(sample.threads).cost(counters) + self._exact_cost * len(left) / sample.size
        return efforts.outcome_of(depth, batch.distances, exact_distances, cost)

    def _calibrated(self, k: int, queries: int, threads: int) -> Outcome | None:
        """None where exact search is as fast, for batches of this size."""
        is_small = k * tuning.APPROXIMATE_ROWS_PER_NEIGHBOUR <= self._count
        if not is_small or not self._is_promising(queries, threads):
            return None
        outcome = once(self._outcomes, k, partial(self._calibrate, k, threads))
        return outcome if outcome and outcome.cost <= self._most_cost(queries) else None

    def _trials(self, size: int, k: int, threads: int) -> Request:
        """Stored rows stand for new queries. Their near copies would make them too easy."""
        own = np.random.default_rng(1).choice(self._count, min(size, self._count), replace=False)
        return self._lists(threads).without_near_copies(Request(self._X.take(own), k, threads, own=own))

    def _calibrate(self, k: int, threads: int) -> Outcome | None:
        trials = self._trials(tuning.TRIALS_PER_SAMPLE * efforts.sample_size(self._target, k), k, threads)
        return efforts.least_depth(
            partial(self._attempt, trials, self.exact.nearest(trials, self._count)[0]),
            partial(efforts.passes_trials, self._target),
            efforts.first_depth(self._target),
            tuning.LOWEST_DEPTH,
            self._most_cost(1),
        )

    def _unchecked_effort(self, request: Request, depth: float) -> Effort:
        k, threads = request.k, request.threads
        return self._effort(
            request, depth, once(self._safeguards, k, partial(self._fit_safeguards, k, threads, depth))
        )

    def _fit_safeguards(self, k: int, threads: int, depth: float) -> Safeguards:
        """The strongest that cost a typical query little."""
        trials, lists = self._trials(tuning.LEAST_SAMPLE, k, threads), self._lists(threads)

        def typical_cost(deviations: float) -> float:
            counters = work.new_counters(trials.size)
            effort = self._effort(trials, depth, Safeguards(deviations))
            self._probe(trials, self._batch(trials, counters), effort, np.arange(trials.size), alone=True)
            return lists.cost(np.median(counters, axis=0, keepdims=True))

        most = tuning.SAFEGUARD_WORK * typical_cost(0)
        choices = np.linspace(0, 2 * tuning.LIKELY_DEVIATIONS, 32)[1:]
        deviations = choices[max(bisect(choices, most, key=typical_cost) - 1, 0)]
        typical_tail = np.median(
            lists.engine.tail_shares(self._batch(trials, work.new_counters(trials.size)))
        )
        return Safeguards(float(deviations), float(1 + typical_tail) / 2)

    def _fill_checked(self, request: Request, batch: "Batch", depth: float) -> None:
        """Answer a sample of the batch exactly, and the rest with as much effort as the sample needs."""
        size = efforts.check_size(self._target, request.k, request.size)
        drawn = np.random.default_rng(2).choice(request.size, size, replace=False)
        self._fill_exactly(request, batch, drawn)
        attempt = cache(partial(self._attempt, request.take(drawn), batch.distances[drawn]))
        eases = efforts.pays_to_ease(self._target, request.size, attempt(depth))

        def passes(outcome: Outcome) -> bool:
            """Below the calibrated depth, the sample must reach the target outright."""
            is_enough = outcome.depth >= depth or outcome.recall >= self._target
            return is_enough and efforts.passes_check(self._target, request.k, request.size, outcome)

        lowest = tuning.LOWEST_DEPTH if eases else depth
        outcome = efforts.least_depth(attempt, passes, depth, lowest, self._exact_cost)
        undrawn = np.ones(request.size, bool)
        undrawn[drawn] = False
        if outcome is None:
            left = np.flatnonzero(undrawn)
        else:
            order = self._lists(request.threads).order(request)
            left = self._probe(request, batch, self._effort(request, outcome.depth), order[undrawn[order]])
        self._fill_exactly(request, batch, left)
