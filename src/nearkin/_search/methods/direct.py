"""Direct search: rows are read where they lie, so that nothing has to be built or skipped."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Ids, Rows
from nearkin._runtime import simd
from nearkin._search.methods.method import Compiled
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import DirectSearch

SECONDS_PER_VALUE = 3e-10
SCREENED_SECONDS_PER_VALUE = 6e-11


class Direct(Compiled):
    """Searches the listed `rows` of X, or with None all. The kernel explains `unchecked`."""

    engine: "DirectSearch"
    heap_up_to = 1
    shortest_chunk, longest_chunk = 16, 1 << 16  # the kernel fetches each row once for 16 queries

    def __init__(self, metric: Metric, X: Rows, rows: Ids | None, unchecked: bool = False) -> None:
        super().__init__(metric, X)
        assert metric.compiled is not None
        listed = None if rows is None else rows.astype(np.int32)
        self.engine = simd.kernels.DirectSearch(metric.compiled, X.values, X.extent, listed, unchecked)
        self._values_met = len(X.values if rows is None else rows) * metric.columns
        self.seconds = self._values_met * (
            SCREENED_SECONDS_PER_VALUE if self.engine.screens else SECONDS_PER_VALUE
        )
