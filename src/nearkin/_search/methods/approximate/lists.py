"""The inverted file: each row lies in the list of its nearest centre, and a query probes the nearest."""

from bisect import bisect
from functools import partial
from math import isqrt
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Ids
from nearkin._runtime import simd
from nearkin._search.methods import tuning, work
from nearkin._search.methods.approximate.costs import lists_cost
from nearkin._search.methods.approximate.effort import Safeguards, log_miss, verify_depth
from nearkin._search.methods.approximate.sketches import Arrays, Frame, Sketches, checked, sketched
from nearkin._search.methods.approximate.structure import NO_SAFEGUARDS, Effort, Structure, Task
from nearkin._search.methods.learning import Labels, Singles, k_means
from nearkin._search.methods.method import Request, build_in_chunks

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, ListEngine

_BLOCK = 32  # a sketch that is a projection has a multiple of this many columns
_FARTHEST_CENTRE = 1e12  # beyond any sketch, and its square fits single precision


class Probing(TypedDict):
    """The kernels' `Effort`. A list's rank is its place in the order of the centres' distances."""

    shortlist: int  # how many of the rows with the least estimates show where the neighbours lie
    first_lists: int  # probed before anything is known
    depth: float  # lists to probe if the shortlist is all in the first; more as its mean rank grows ...
    least_depth: float  # ... and at least this many times that rank
    least_growth: float  # more lists are probed only if that multiplies their number by this
    squared_cosine: float  # a list is also probed if a residual so near the query's direction would do, ...
    squared_deviations: float  # ... or one so many standard deviations towards it; see `Safeguards`
    most_tail: float  # likewise
    most_remote: float  # likewise
    verify_depth: float  # rows verified beyond k, for each place by which the nearest came late, and one
    rows_per_verified: float  # the fewest rows to estimate for each that is verified
    most_verified: int  # a query that needs more is left to exact search
    most_verified_in_batch: int  # one that needs more than this is answered alone


class Lists(Structure):
    """`arrays` are those of an earlier one of the same rows, which spare most of the build, or else empty."""

    engine: "ListEngine"

    def __init__(self, task: Task, arrays: Arrays, threads: int) -> None:
        super().__init__(task, arrays)
        compiled, X, rng = task.compiled, task.X, np.random.default_rng(0)
        width = max(
            tuning.SKETCH_WHOLE_UP_TO,
            tuning.SKETCH_WIDTH_FACTOR * isqrt(compiled.embedded) // _BLOCK * _BLOCK,
        )
        self.frame = (
            Frame.read(arrays, compiled, X) if arrays else Frame.learn(compiled, X, [width], rng, threads)
        )
        sketcher = self.frame.sketcher(compiled)
        sketches = sketched(sketcher, X, threads)
        self._centres, self._labels = (
            read_lists(arrays, task) if arrays else _clustered(sketches, rng, threads)
        )
        store = simd.kernels.ListStore(
            sketcher,
            X.values,
            X.extent,
            self._centres,
            self._labels,
            tuning.TAIL_WEIGHT,
            tuning.SPREAD_WEIGHT,
        )
        build_in_chunks(partial(store.fill, *sketches), len(self._centres), sketches.codes.size, threads)
        self.engine = simd.kernels.ListEngine(store, tuning.BATCHED_QUERIES, tuning.BATCHED_BLOCKS)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return super().arrays() | {"centres": self._centres, "labels": self._labels}

    def _effort(self, depth: float, k: int, safeguards: Safeguards = NO_SAFEGUARDS) -> Effort:
        miss = log_miss(self.task.target) + (0 if self.task.is_euclidean else tuning.LOG_MISS_BEYOND_L2)
        shortlist = int(tuning.SHORTLIST_BASE + tuning.SHORTLIST_PER_K * k)
        most_verified = int(tuning.TINY_SHARE * self.count)
        return Probing(
            shortlist=shortlist,
            first_lists=max(tuning.FIRST_LISTS, int(depth)),
            depth=depth,
            least_depth=tuning.LEAST_DEPTH + miss,
            least_growth=tuning.LEAST_GROWTH,
            squared_cosine=min(
                tuning.LIKELY_DEVIATIONS**2 / len(self.frame.basis), tuning.MOST_SQUARED_COSINE * miss
            ),
            squared_deviations=safeguards.deviations * safeguards.deviations,
            most_tail=safeguards.most_tail,
            most_remote=safeguards.most_remote,
            verify_depth=verify_depth(depth, miss),
            rows_per_verified=tuning.ROWS_PER_VERIFIED,
            most_verified=most_verified,
            most_verified_in_batch=min(most_verified, tuning.BATCHED_SHORTLISTS * shortlist),
        )

    def _cost(self, counters: Ids) -> float:
        totals = counters.sum(axis=0) / len(counters)
        return lists_cost(self.task.X, len(self.frame.basis), totals[work.SCREENED], totals[work.VERIFIED])

    def _search(self, batch: "Batch", effort: Effort, numbers: Ids, alone: bool) -> list[int]:
        if self.task.is_euclidean and not alone:  # under other norms most queries verify too many rows
            numbers = self.engine.search_together(batch, effort, numbers)
        return self.engine.search(batch, effort, numbers)

    def _order(self, request: Request) -> Ids:
        """Stored rows of one list come together, since they probe the same lists."""
        return np.arange(request.size) if request.own is None else self._labels[request.own].argsort()

    def _deviations(self, trials: Request, depth: float) -> float:
        """The most that cost a typical query little."""

        def typical_cost(deviations: float) -> float:
            counters = work.new_counters(trials.size)
            effort = self._effort(depth, trials.k, Safeguards(deviations))
            self._answer(trials, self._batch(trials, counters), effort, np.arange(trials.size), alone=True)
            return self._cost(np.median(counters, axis=0, keepdims=True))

        most = tuning.SAFEGUARD_WORK * typical_cost(0)
        choices = np.linspace(0, 2 * tuning.LIKELY_DEVIATIONS, 32)[1:]
        return float(choices[max(bisect(choices, most, key=typical_cost) - 1, 0)])

    def without_near_copies(self, request: Request) -> Request:
        groups = np.full(self.count, -1, np.int64)
        groups[request.own] = np.arange(request.size)
        batch = simd.kernels.Batch(request.Q.values, 1)
        self.engine.mark_near_copies(batch, tuning.FIRST_LISTS, tuning.NEAR_COPY_SHARE, groups)
        return request._replace(groups=(groups, groups[request.own]))


def read_lists(arrays: Arrays, task: Task) -> tuple[Singles, Labels]:
    """Copies of the centres, as sketches, and of each row's centre."""
    width = len(Frame.read(arrays, task.compiled, task.X).basis)
    count = max(1, np.size(arrays.get("centres", ())) // width)
    return (
        checked(arrays, "centres", np.float32, (count, width), -_FARTHEST_CENTRE, _FARTHEST_CENTRE).copy(),
        checked(arrays, "labels", np.int32, (len(task.X.values),), 0, count - 1).copy(),
    )


def _assigned(centres: Singles, sketches: Sketches, threads: int) -> Labels:
    """The number of each sketch's nearest centre."""
    count = len(sketches.codes)
    labels = np.empty(count, np.int32)
    coded = simd.kernels.ListCentres(centres)

    def assign(start: int, end: int) -> None:
        coded.assign(sketches.codes[start:end], sketches.steps[start:end], labels[start:end])

    build_in_chunks(assign, count, count * len(centres), threads)
    return labels


def _clustered(sketches: Sketches, rng: np.random.Generator, threads: int) -> tuple[Singles, Labels]:
    """The centres, found from a sample, and the label of each row. No list is empty."""
    count = len(sketches.steps)
    lists = min(tuning.MOST_LISTS, int(tuning.LISTS_FACTOR * isqrt(count)))
    drawn = rng.choice(count, min(count, lists * tuning.ROWS_PER_CENTRE), replace=False)
    sample = sketches.take(drawn)
    centres: Singles = sample.codes[:lists].astype(np.float32) * sample.steps[:lists, None]
    # Lists are numbered by the nearest of a few, so that near ones lie together in memory.
    regions = _assigned(centres[: isqrt(lists)], sample.take(slice(lists)), threads)

    def assign(centres: Singles, start: int) -> Labels:
        return _assigned(centres, sample.take(slice(start, None)), threads)

    centres = k_means(sample.codes, sample.steps, centres[regions.argsort(kind="stable")], assign)
    labels = _assigned(centres, sketches, threads)
    used = np.bincount(labels, minlength=len(centres)) > 0
    return centres[used], (np.cumsum(used, dtype=np.int32) - 1)[labels]
