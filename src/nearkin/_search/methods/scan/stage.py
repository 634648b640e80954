"""What the stages of the scan share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids
from nearkin._runtime import simd
from nearkin._runtime.threads import POLL_SECONDS
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Compiled, Request
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, CompiledMetric

RowNumbers = NDArray[np.int32]


def compiled_of(metric: Metric) -> "CompiledMetric":
    """The scan is only ever given a metric that has one."""
    assert metric.compiled is not None
    return metric.compiled


class Stage(Compiled):
    """One of the forms in which the scan holds its rows. It never changes once built."""

    def _batch(self, request: Request, counters: Ids | None = None) -> "Batch":
        return super()._batch(request, counters_for("Scan", request.size) if counters is None else counters)

    def nearest_at_once(self, Q: NDArray[Any], k: int) -> tuple[Floats, Ids] | None:
        if len(Q) * self.seconds > tuning.THREADS_FROM_SECONDS:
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
        return (batch.distances, batch.rows) if self._settles(batch, len(Q), k) else None

    def _settles(self, batch: "Batch", count: int, k: int) -> bool:
        """Answer all queries in this thread. Return whether the answers are proven."""
        self.engine.search(batch, 0, count)
        return True

    def _threads_share_rows(self, request: Request) -> bool:
        """Whether there are too few queries to share out."""
        return (
            request.threads > 1
            and request.size < tuning.QUERIES_PER_CALL * request.threads
            and tuning.THREADS_FROM_SECONDS < self.seconds < POLL_SECONDS  # or else Ctrl-C must stop it
        )
