"""The kd-tree, for few columns."""

from functools import partial
from math import ceil, inf
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning, work
from nearkin._search.methods.estimates import tree_seconds, verifying_seconds
from nearkin._search.methods.method import Compiled, Request
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core import kernels

GOLDEN_RATIO = (1 + 5**0.5) / 2


def spread_sample(count: int, size: int) -> Ids:
    """`size` rows from all over range(count). Unlike a fixed stride, this follows no period of the data."""
    return (np.arange(size) * GOLDEN_RATIO % 1 * count).astype(np.int64)


class Tree(Compiled):
    """`squares_fit` says that no squared difference between its rows overflows or underflows."""

    engine: "kernels.Tree"
    shortest_chunk = tuning.MANY_QUERIES
    heap_up_to = 1

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        super().__init__(metric, X)
        assert metric.compiled is not None
        self.squares_fit = X.squares_fit and metric.squares_fit
        count, columns = X.values.shape
        self.seconds = tree_seconds(columns, 0)
        # A chunk's queries are sorted to sweep the tree, so they gain from being nearly as dense as the rows.
        self.longest_chunk = max(tuning.MOST_QUERIES, count // tuning.CHUNKS_PER_THREAD)
        shape = tuning.TREE_SHAPE
        if columns > tuning.FEW_COLUMNS:  # boxes rule less out
            shape = shape | {"leaf_size": 2 * shape["leaf_size"]}
        self.engine = simd.kernels.Tree(metric.compiled, X.values, X.extent, shape, tuning.THRESHOLD_GUESSING)
        threads = min(threads, 2 + count // tuning.MANY_ROWS)  # smaller parts cost more to plan
        if threads == 1 or count * columns < tuning.TASK_VALUES:
            self.engine.build()
        else:
            self._build_in_threads(count, columns, threads)

    def _build_in_threads(self, count: int, columns: int, threads: int) -> None:
        # A part has from half of PART_SAMPLE to all of it.
        sample = spread_sample(count, threads * tuning.CHUNKS_PER_THREAD * tuning.PART_SAMPLE * 3 // 4)
        blocks = threads * ceil(count * columns * np.dtype(float).itemsize / tuning.CHUNK_VALUES / threads)
        block_size = ceil(count / blocks)
        builder = simd.kernels.TreeBuilder(self.engine, sample, tuning.PART_SAMPLE, block_size)
        in_chunks(builder.deal, count, block_size, threads)
        parts = builder.place()
        in_chunks(lambda i, _: builder.grow(parts[i]), len(parts), 1, threads)
        builder.finish()

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        if not self.squares_fit or len(Q) * (self.seconds + verifying_seconds(k, 0)) > tuning.SETUP_SECONDS:
            return None
        return self.engine.nearest(Q, k, inf, work.counters_for("Tree", len(Q)))

    def _fill(self, request: Request, batch: "kernels.Batch") -> list["kernels.RowsWithin"]:
        search = partial(self.engine.search, batch)
        if request.groups is not None and self._repays_ordering(request.groups):
            search = partial(search, groups=self.engine.in_leaf_order(request.groups[0]))
        return self._run(request, batch, search)

    @staticmethod
    def _repays_ordering(groups: tuple[Ids, Ids]) -> bool:
        """Whether to put the rows' groups in the order of the leaves, where vectors can compare them."""
        rows, queries = map(len, groups)
        if queries < rows * tuning.TINY_SHARE:
            return False
        words = np.iinfo(np.int32)
        return all(words.min <= each.min() and each.max() <= words.max for each in groups)

    def rows_measured(self, request: Request) -> float:
        """How many rows a query of this request has to measure, on average."""
        counters = work.new_counters(request.size)
        self.engine.search(self._batch(request, counters), 0, request.size)
        return float(counters[:, work.SCREENED].mean())
