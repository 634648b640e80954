"""The inverted file of some rows."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning, work
from nearkin._search.methods.approximate.costs import lists_cost
from nearkin._search.methods.approximate.model import Clustering, learn, sketched
from nearkin._search.methods.method import Request, build_in_chunks

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric


class InvertedLists:
    """Built from a model, which is learnt first if there is none."""

    def __init__(self, compiled: "CompiledMetric", X: Rows, model: Clustering | None, threads: int) -> None:
        self.model, sketches = learn(compiled, X, threads) if model is None else (model, None)
        origin, unit, basis, centres, labels = self.model
        self._sketcher = simd.kernels.Sketcher(compiled, origin, unit[0], basis)
        codes, steps, tails = sketches or sketched(self._sketcher, X, threads)
        store = simd.kernels.ListStore(
            self._sketcher, X.values, X.extent, centres, labels, tuning.TAIL_WEIGHT, tuning.SPREAD_WEIGHT
        )
        build_in_chunks(partial(store.fill, codes, steps, tails), len(centres), codes.size, threads)
        self.engine = simd.kernels.ListEngine(store, tuning.BATCHED_QUERIES, tuning.BATCHED_BLOCKS)
        self._X = X

    def cost(self, counters: Ids) -> float:
        """That of a query, on average over these counters."""
        totals = counters.sum(axis=0) / len(counters)
        return lists_cost(self._X, self._sketcher.width, totals[work.SCREENED], totals[work.VERIFIED])

    def order(self, request: Request) -> Ids:
        """The queries' numbers. Stored rows of one list come together, since they probe the same lists."""
        return np.arange(request.size) if request.own is None else self.model.labels[request.own].argsort()

    def without_near_copies(self, request: Request) -> Request:
        """The request of some stored rows, with each one's near copies left out of its answer."""
        groups = np.full(len(self.model.labels), -1, np.int64)
        groups[request.own] = np.arange(request.size)
        batch = simd.kernels.Batch(request.Q.values, 1)
        self.engine.mark_near_copies(batch, tuning.FIRST_LISTS, tuning.NEAR_COPY_SHARE, groups)
        return request._replace(groups=(groups, groups[request.own]))
