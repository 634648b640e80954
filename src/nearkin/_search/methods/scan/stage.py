"""What the stages of the scan share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids
from nearkin._runtime import simd
from nearkin._runtime.threads import POLL_SECONDS
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Compiled, Request, crew_for
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, CompiledMetric
    from nearkin._core.team import Crew

RowNumbers = NDArray[np.int32]


def compiled_of(metric: Metric) -> "CompiledMetric":
    """The scan is only ever given a metric that has one."""
    assert metric.compiled is not None
    return metric.compiled


class Stage(Compiled):
    """One of the forms in which the scan holds its rows. It never changes once built."""

    def _batch(self, request: Request, counters: Ids | None = None) -> "Batch":
        return super()._batch(request, counters_for("Scan", request.size) if counters is None else counters)

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        if (seconds := self._call_seconds(len(Q))) > POLL_SECONDS:
            return None
        _, missing, squares_fit = simd.kernels.survey(Q)
        if missing or not squares_fit:
            return None
        batch = simd.kernels.Batch(
            Q,
            k,
            squares_fit=self._rows_fit,
            work=counters_for("Scan", len(Q)),
            patience=k // tuning.K_PER_ROW_OF_LAG,
        )
        is_settled = self._settles(batch, len(Q), k, crew_for(seconds, tuning.CALL_SECONDS, n_jobs))
        return (batch.distances, batch.rows) if is_settled else None

    @abstractmethod
    def _settles(self, batch: "Batch", count: int, k: int, crew: "Crew | None") -> bool:
        """Answer all queries in one call. Return whether the answers are proven."""

    def _call_seconds(self, queries: int) -> float:
        return self.seconds * max(queries, tuning.QUERIES_PER_CALL)

    def _crew(self, request: Request) -> "Crew | None":
        """To share out the rows, where there are too few queries to. Ctrl-C waits for it."""
        seconds, threads = self._call_seconds(request.size), request.threads
        is_few = request.size < tuning.QUERIES_PER_CALL * threads and seconds < POLL_SECONDS * threads
        return crew_for(seconds, tuning.CALL_SECONDS, threads) if is_few else None
