"""Direct search: rows are read where they lie, so that nothing has to be built or skipped."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import POLL_SECONDS
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import PACKET, direct_seconds
from nearkin._search.methods.method import Compiled, Request, crew_for
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import DirectSearch


class Direct(Compiled):
    """Searches the listed `rows` of X, or with None all. `unchecked` ones have had no survey."""

    engine: "DirectSearch"
    heap_up_to = 1
    shortest_chunk = chunk_unit = PACKET
    longest_chunk = tuning.MOST_QUERIES * PACKET

    def __init__(self, metric: Metric, X: Rows, rows: Ids | None = None, unchecked: bool = False) -> None:
        super().__init__(metric, X)
        assert metric.compiled is not None
        listed = None if rows is None else np.ascontiguousarray(rows, np.int64)
        self.engine = simd.kernels.DirectSearch(metric.compiled, X.values, X.extent, listed, unchecked)
        self._metric = metric
        self._count = len(X.values if rows is None else rows)
        self._values_met = self._count * metric.columns
        self.seconds = self._seconds_for(PACKET) / PACKET

    def _seconds_for(self, queries: int, k: int = 1) -> float:
        return direct_seconds(self._count, self._metric.columns, queries, k, self._metric.screens_directly)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        """A search that is short, or has too few queries for chunks, is shared out by the kernel."""
        seconds, threads = self._seconds_for(request.size, request.k), request.threads
        is_few = request.size <= PACKET * threads and seconds < POLL_SECONDS * threads
        if not (is_few or seconds < tuning.STOPPABLE_FROM_SECONDS):
            return super().nearest(request)
        batch = self._batch(request)
        self.engine.search(batch, 0, request.size, crew_for(seconds, tuning.PART_SECONDS, threads))
        return batch.distances, batch.rows
