"""What the stages of the scan share."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Ids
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

    def _threads_share_rows(self, request: Request) -> bool:
        """Whether there are too few queries to share out."""
        return (
            request.threads > 1
            and request.size < tuning.QUERIES_PER_CALL * request.threads
            and tuning.THREADS_FROM_SECONDS < self.seconds < POLL_SECONDS  # or else Ctrl-C must stop it
        )
