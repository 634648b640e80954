"""Approximate search: rows are clustered into lists, and a query scans only the lists nearest to it.

Every step is an exact search or a seeded draw, so the lists, and the answers, are the same everywhere.
"""

from functools import cached_property

import numpy as np

from nearkin.search import simd
from nearkin.search.method import Compiled, Request, joined
from nearkin.search.metrics import Metric
from nearkin.search.rows import Floats, Ids, Rows
from nearkin.search.scan import Scan, fill_cells
from nearkin.search.segment import Block, Builder

ROWS_PER_CENTRE = 16  # in the sample that k-means sees
ITERATIONS = 2
TRIALS = 400  # held-out rows on which recall is measured


def _k_means(metric: Metric, sample: Rows, count: int, threads: int) -> Rows:
    centres = sample.take(slice(count))
    for _ in range(ITERATIONS):
        labels = _nearest(Scan(metric, centres, threads), sample, 1, threads).ravel()
        totals, sizes = np.zeros(centres.values.shape), np.bincount(labels, minlength=len(centres.values))
        simd.kernels.add_by_label(sample.values, labels, totals)
        means = totals[sizes > 0] / sizes[sizes > 0, None]
        centres = Rows(means.astype(sample.values.dtype), sample.extent, tame=False)
    # Number near centres together, by the nearest of a few.
    regions = _nearest(Scan(metric, centres.take(slice(16)), threads), centres, 1, threads)
    return centres.take(regions.ravel().argsort(kind="stable"))


def _nearest(centres: Scan, rows: Rows, k: int, threads: int) -> Ids:
    return centres.nearest(Request(rows, k, threads))[1]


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
        labels = _nearest(Scan(metric, centres, threads), X, 1, threads).ravel()
        sizes = np.bincount(labels, minlength=len(centres.values))
        self._labels = (np.cumsum(sizes > 0) - 1).astype(np.int16)[labels]
        self._centres = Scan(metric, centres.take(sizes > 0), threads)

        self.engine = simd.kernels.Scan(metric.measure, X.values, X.extent, 0)
        rows = self._labels.argsort(kind="stable").astype(np.int32)
        partition = simd.kernels.Partition(count, 0, False)
        self.engine.load(partition, rows, 0, count)
        fill_cells(self.engine, partition, np.r_[0, sizes[sizes > 0].cumsum()], True, threads)
        self.engine.seal()
        self.seconds = 2e-6 + count * width * 2e-13
        self.longest_chunk = max(48, min(4096, (1 << 19) // (width + lists // 8)))
        self._plans: dict[int, tuple[int, float]] = {}

    @cached_property
    def _exact(self) -> Block:
        return Block(self._X, self._build_exact, mapped=True)  # the rows may lie in a file

    def _plan(self, k: int, threads: int) -> tuple[int, float]:
        """How many lists to scan, and the recall that gave. 0 lists: exact search is as fast."""
        if k not in self._plans:
            self._plans[k] = self._measure(k, threads) if k < len(self._labels) // 64 else (0, 1.0)
        return self._plans[k]

    def _measure(self, k: int, threads: int) -> tuple[int, float]:
        trials, lists = self._X.take(self._trials), self.engine.count
        _, truth = super().nearest(Request(trials, k, threads, own=self._trials))
        deepest = max(1, lists // 4)
        ranks = np.full((TRIALS, lists), deepest, np.int16)
        np.put_along_axis(ranks, _nearest(self._centres, trials, deepest, threads), np.arange(deepest), 1)
        needed = np.take_along_axis(ranks, self._labels[truth], 1)  # the depth that finds each neighbour
        cells = needed + (deepest + 1) * np.arange(TRIALS)[:, None]
        found = np.bincount(cells.ravel(), minlength=TRIALS * (deepest + 1)).reshape(TRIALS, -1)
        recalls = found[:, :deepest].cumsum(1) / k
        # Ask for a standard error to spare, since the trials are only a sample.
        enough = recalls.mean(0) - recalls.std(0) / TRIALS**0.5 >= self._target
        depth = int(enough.argmax())
        return (depth + 1, float(recalls[:, depth].mean())) if enough.any() else (0, 1.0)

    def recall(self, k: int, threads: int) -> float:
        return self._plan(k, threads)[1]

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        count, depth = len(self._labels), 0
        eligible = count if request.allowed is None else int(np.count_nonzero(request.allowed))
        if 2 * eligible >= count:  # with rows left out, the k nearest lie as far as more would
            depth, _ = self._plan(round(request.k * count / eligible), request.threads)
        if not depth:
            return self._exact.nearest(request, eligible)
        queries, size = len(request.Q.values), (1 << 22) // depth
        return joined([self._probe(request.take(slice(i, i + size)), depth) for i in range(0, queries, size)])

    def _probe(self, request: Request, depth: int) -> tuple[Floats, Ids]:
        batch, probes = self._batch(request), _nearest(self._centres, request.Q, depth, request.threads)
        order = probes[:, 0].astype(np.int16).argsort(kind="stable")  # so that a chunk needs few lists

        def search(start: int, end: int) -> None:
            self.engine.probe(batch, order[start:end], probes[order[start:end]].astype(np.int32))

        self._run(request, batch, search)
        if (short := np.flatnonzero(batch.rows[:, -1] < 0)).size:
            batch.distances[short], batch.rows[short] = super().nearest(request.take(short))
        return batch.distances, batch.rows

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self._exact.method.within(request)
