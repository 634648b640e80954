"""Approximate search: rows are clustered into lists, and a query scans only the lists nearest to it.

Every step is an exact search or a seeded draw, so the lists, and the answers, are the same everywhere.
"""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin._runtime import simd
from nearkin._search.methods.method import Compiled, Request, joined
from nearkin._search.methods.scan import Scan, fill_cells
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Floats, Ids, Mask, Rows
from nearkin._search.store.segment import Block, Builder

ROWS_PER_CENTRE = 16  # in the sample that k-means sees
ITERATIONS = 2
TRIALS = 400  # held-out rows on which recall is measured


class Plan(NamedTuple):
    """Which lists a query scans, and the recall that gave in the trials."""

    depth: int  # at most this many ...
    spread: float  # ... whose centres are no more than this much farther than the nearest
    recall: float


EXACT = Plan(0, 0, 1.0)  # exact search is as fast


def _spreads(distances: Floats) -> Floats:
    """How much farther each centre is than the nearest, from 0 to 1."""
    sizes = distances.clip(1e-300, 1e300)
    return 1 - sizes[:, :1] / sizes


def _k_means(metric: Metric, sample: Rows, count: int, threads: int) -> Rows:
    centres = sample.take(slice(count))
    for _ in range(ITERATIONS):
        labels = _assign(metric, centres, sample, threads)
        totals, sizes = np.zeros(centres.values.shape), np.bincount(labels, minlength=len(centres.values))
        simd.kernels.add_by_label(sample.values, labels, totals)
        means = totals[sizes > 0] / sizes[sizes > 0, None]
        centres = Rows(means.astype(sample.values.dtype), sample.extent, squares_fit=False)
    # Number near centres together, by the nearest of a few.
    regions = _assign(metric, centres.take(slice(16)), centres, threads)
    return centres.take(regions.argsort(kind="stable"))


def _assign(metric: Metric, centres: Rows, rows: Rows, threads: int) -> Ids:
    return Scan(metric, centres, threads).nearest(Request(rows, 1, threads))[1].ravel()


class Lists(Compiled):
    screens = False  # a shortcut chosen by the size of the batch would change the answers
    shortest_chunk = 1024

    def __init__(self, metric: Metric, X: Rows, threads: int, target: float, exact: Builder) -> None:
        super().__init__(metric, X)
        self._X, self._target, self._build_exact = X, target, exact
        count, width = X.values.shape
        lists = min(4096, int(1.3 * count**0.5))
        drawn = np.random.default_rng(0).choice(count, TRIALS + ROWS_PER_CENTRE * lists, replace=False)
        self._trials = drawn[:TRIALS]
        centres = _k_means(metric, X.take(drawn[TRIALS:]), lists, threads)
        labels = _assign(metric, centres, X, threads)
        sizes = np.bincount(labels, minlength=len(centres.values))
        self._labels = (np.cumsum(sizes > 0) - 1).astype(np.int16)[labels]
        self._centres = Scan(metric, centres.take(sizes > 0), threads)

        self.engine = simd.kernels.Scan(metric.compiled, X.values, X.extent, 0)
        rows = self._labels.argsort(kind="stable").astype(np.int32)
        partition = simd.kernels.Partition(count, 0, False)
        self.engine.load(partition, rows, 0, count)
        fill_cells(self.engine, partition, np.r_[0, sizes[sizes > 0].cumsum()], True, threads)
        self.engine.seal()
        self.seconds = 2e-6 + count * width * 2e-13
        self.longest_chunk = max(48, min(4096, (1 << 19) // (width + lists // 8)))
        self._plans: dict[int, Plan] = {}

    @cached_property
    def _exact(self) -> Block:
        return Block(self._X, self._build_exact, mapped=True)  # the rows may lie in a file

    def _plan(self, k: int, threads: int) -> Plan:
        if k not in self._plans:
            self._plans[k] = self._measure(k, threads) if k < len(self._labels) // 64 else EXACT
        return self._plans[k]

    def _measure(self, k: int, threads: int) -> Plan:
        trials, lists = self._X.take(self._trials), self.engine.count
        _, truth = super().nearest(Request(trials, k, threads, own=self._trials))
        deepest = max(1, lists // 4)
        distances, order = self._centres.nearest(Request(trials, deepest, threads))
        ranks = np.full((TRIALS, lists), deepest, np.int16)
        np.put_along_axis(ranks, order, np.arange(deepest), 1)
        # For each true neighbour, the place of its list in the query's order, and how far off that is.
        places = np.take_along_axis(ranks, self._labels[truth], 1)
        spreads = np.take_along_axis(_spreads(distances), np.minimum(places, deepest - 1), 1)

        def enough(found: Mask) -> bool:
            """With a standard error to spare, since the trials are only a sample."""
            recalls = found.mean(1)
            return bool(recalls.mean() - recalls.std() / TRIALS**0.5 >= self._target)

        depth = bisect_left(range(deepest + 1), True, key=lambda depth: enough(places < depth))
        if depth > deepest:
            return EXACT
        # A whole number of lists overshoots, so drop those that are much farther than the first.
        choices = np.unique(spreads)
        spread = choices[bisect_left(choices, True, key=lambda s: enough((places < depth) & (spreads <= s)))]
        return Plan(depth, float(spread), float(((places < depth) & (spreads <= spread)).mean()))

    def recall(self, k: int, threads: int) -> float:
        return self._plan(k, threads).recall

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        count, plan = len(self._labels), EXACT
        eligible = count if request.allowed is None else int(np.count_nonzero(request.allowed))
        if 2 * eligible >= count:  # with rows left out, the k nearest lie as far as more would
            plan = self._plan(round(request.k * count / eligible), request.threads)
        if plan is EXACT:
            return self._exact.nearest(request, eligible)
        queries, size = len(request.Q.values), (1 << 22) // plan.depth
        return joined([self._probe(request.take(slice(i, i + size)), plan) for i in range(0, queries, size)])

    def _probe(self, request: Request, plan: Plan) -> tuple[Floats, Ids]:
        batch = self._batch(request)
        distances, probes = self._centres.nearest(Request(request.Q, plan.depth, request.threads))
        order = probes[:, 0].astype(np.int16).argsort(kind="stable")  # so that a chunk needs few lists

        def search(start: int, end: int) -> None:
            mine = order[start:end]
            wanted = np.where(_spreads(distances[mine]) <= plan.spread, probes[mine], self.engine.count)
            self.engine.probe(batch, mine, wanted.astype(np.int32))

        self._run(request, batch, search)
        if (short := np.flatnonzero(batch.rows[:, -1] < 0)).size:
            batch.distances[short], batch.rows[short] = super().nearest(request.take(short))
        return batch.distances, batch.rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self._exact.method.within(request)
