"""What the stages of the scan share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Compiled, Request, merge
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, CompiledMetric

T = TypeVar("T")
RowNumbers = NDArray[np.int32]


def compiled_of(metric: Metric) -> "CompiledMetric":
    """The scan is only ever given a metric that has one."""
    assert metric.compiled is not None
    return metric.compiled


def for_width(choices: Sequence[tuple[float, T]], columns: int) -> T:
    """The first choice whose number of columns is above this one."""
    return next(choice for below, choice in choices if columns < below)


def building_threads(values: int, threads: int) -> int:
    return threads if values > tuning.QUANTISE_IN_THREADS_FROM_VALUES else 1


def seconds_for(rows: int, columns: int, quantised: bool) -> float:
    """Roughly, for one query."""
    per_column = tuning.CODE_SECONDS if quantised else tuning.FLOAT_SECONDS
    return tuning.SCAN_SECONDS + rows * (columns + tuning.SCAN_EXTRA_COLUMNS) * per_column


class Stage(Compiled):
    """One of the forms in which the scan holds its rows. It never changes once built."""

    def _batch(self, request: Request, counters: Ids | None = None) -> "Batch":
        return super()._batch(request, counters_for("Scan", request.size) if counters is None else counters)

    def _threads_share_rows(self, request: Request) -> bool:
        """Whether there are too few queries to share out."""
        return (
            request.threads > 1
            and request.size < tuning.SHARED_ROWS_BELOW_QUERIES * request.threads
            and tuning.THREADS_FROM_SECONDS < self.seconds < tuning.SHARED_ROWS_BELOW_SECONDS
        )

    def _in_parts(
        self, request: Request, parts: int, search: Callable[["Batch", int, int, int, int], object]
    ) -> tuple[Floats, Ids]:
        """Call `search(batch, start, end, part, parts)` in a thread for each part of the rows."""

        def search_part(part: int, _: int) -> tuple[Floats, Ids]:
            batch = self._batch(request)
            search(batch, 0, request.size, part, parts)
            return batch.distances, batch.rows

        return merge(in_chunks(search_part, parts, 1, parts), request.k)
