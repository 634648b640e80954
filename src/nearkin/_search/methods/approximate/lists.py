"""The inverted file of some rows."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning_approx as tuning
from nearkin._search.methods import work
from nearkin._search.methods.approximate.model import Clustering, assigned, learn, sketched
from nearkin._search.methods.method import Request
from nearkin._search.rows import Ids, Rows

if TYPE_CHECKING:
    from nearkin._core.kernels import CompiledMetric

_BYTES_BESIDE_CODES = 8  # a row's step and bias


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
        size = 1 + len(centres) * tuning.BUILD_CHUNK_CELLS // codes.size
        in_chunks(lambda start, end: store.fill(codes, steps, tails, start, end), len(centres), size, threads)
        self.engine = simd.kernels.ListEngine(store)
        self._screened_cost = len(basis) / 2 + _BYTES_BESIDE_CODES
        self._verified_cost = X.values.shape[1] * tuning.VERIFIED_CELL_COST

    def cost(self, counters: Ids) -> float:
        """That of the queries with these counters, all together."""
        totals = counters.sum(axis=0)
        screening = totals[work.SCREENED] * self._screened_cost
        verifying = totals[work.VERIFIED] * self._verified_cost
        return float(len(counters) * tuning.QUERY_COST + screening + verifying)

    def order(self, request: Request, cost: float) -> Ids:
        """The queries' numbers. Where it pays, near ones come together, to find their lists in the cache."""
        if request.own is not None:
            return self.model.labels[request.own].argsort()
        if cost < tuning.ORDERED_FROM_COST or request.Q.missing:
            return np.arange(request.size)
        sketches = sketched(self._sketcher, request.Q, request.threads)
        return assigned(self.model.centres, sketches, request.threads).argsort()

    def without_near_copies(self, request: Request) -> Request:
        """The request of some stored rows, with each one's near copies left out of its answer."""
        groups = np.full(len(self.model.labels), -1, np.int64)
        groups[request.own] = np.arange(request.size)
        batch = simd.kernels.Batch(request.Q.values, 1)
        self.engine.mark_near_copies(batch, tuning.NEAR_COPY_LISTS, tuning.NEAR_COPY_SHARE, groups)
        return request._replace(groups=(groups, groups[request.own]))
