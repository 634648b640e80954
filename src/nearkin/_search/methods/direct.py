"""Direct search: a few rows are measured where they lie, so that nothing has to be built or skipped."""

import numpy as np

from nearkin._input import Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Compiled
from nearkin._search.metrics.metric import Metric

SECONDS_PER_VALUE = 3e-10


class Direct(Compiled):
    """Measures each query against the listed `rows` of X, of which there is at least one."""

    heap_up_to = tuning.HEAP_UP_TO_K
    shortest_chunk, longest_chunk = 1, 1 << 16

    def __init__(self, metric: Metric, X: Rows, rows: Ids) -> None:
        super().__init__(metric, X)
        assert metric.compiled is not None
        self._values_met = len(rows) * metric.columns
        self.seconds = self._values_met * SECONDS_PER_VALUE
        self.engine = simd.kernels.DirectSearch(metric.compiled, X.values, X.extent, rows.astype(np.int32))
