"""Metrics without a kernel: distances come from SciPy, or from the user, a bounded block at a time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._input import Floats, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import POLL_SECONDS, in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.method import Batched, Request
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, RowsWithin


def _cdist(Q: Any, X: Any, metric: Any, **params: Any) -> Floats:
    from scipy.spatial.distance import cdist  # slow to import, and the kernels do without it

    return cdist(Q, X, metric, **params)


def _braycurtis(Q: Floats, X: Floats, w: Floats | None = None) -> Floats:
    """As in scikit-learn, the divisor is the sum of |q| + |x|. SciPy's is the sum of |q + x|."""
    origin = np.zeros((1, Q.shape[1]))
    divisors = _cdist(Q, origin, "cityblock", w=w) + _cdist(origin, X, "cityblock", w=w)
    return _cdist(Q, X, "cityblock", w=w) / np.where(divisors > 0, divisors, 1)


class Pairwise(Batched):
    """Offers every query its distance to every row."""

    def __init__(self, metric: Metric, X: Rows) -> None:
        self._metric = metric
        self._X = X.values
        self._count, columns = X.values.shape
        rows = max(tuning.FEW_ROWS, tuning.CHUNK_VALUES // (np.dtype(float).itemsize * columns))
        self._width = min(self._count, rows)

    def _distances(self, Q: Any, start: int, end: int) -> Floats:
        """From each of these queries to rows `start` to `end`, as a C-ordered array."""
        metric = self._metric
        queries, rows = (self._copy(values) for values in (Q, self._X[start:end]))
        if metric.name == "braycurtis":
            distances = _braycurtis(queries, rows, **metric.params)
        elif isinstance(metric.name, str):
            name = "braycurtis" if metric.name == "signed_braycurtis" else metric.name
            params = {key: value for key, value in metric.params.items() if key != "packed"}
            distances = _cdist(queries, rows, name, **params)
        elif callable(metric.name):
            distances = _cdist(queries, rows, metric.name, **metric.params)
        else:
            distances = np.array(metric.name.pairwise(queries, rows), np.float64, order="C")
        if metric.name == "mahalanobis" and np.isnan(distances).any():
            raise ValueError("VI gives a negative squared distance. Pass a positive semi-definite matrix.")
        # From a function, NaN means nothing to compare. From SciPy it is 0 / 0, between two rows of zeros.
        distances[np.isnan(distances)] = np.inf if metric.traits.function else 0
        return distances

    def _copy(self, values: Any) -> Any:
        """In the type that the metric reads. A user's function may write to it."""
        dtype = bool if self._metric.traits.boolean else np.float64
        return values.astype(dtype) if hasattr(values, "tocsr") else np.array(values, dtype)

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        def search(start: int, end: int) -> "RowsWithin":
            selection = simd.kernels.Selection(batch, start, end)
            queries = request.Q.values[start:end]
            for first in range(0, self._count, self._width):
                selection.offer(self._distances(queries, first, min(first + self._width, self._count)), first)
            return selection.finish()

        # The user's own code holds the GIL, and may not be safe in threads.
        threads = 1 if self._metric.traits.function else request.threads
        if callable(self._metric.name):
            size = tuning.TASK_VALUES // self._count
        else:
            brief = int(POLL_SECONDS / scan_seconds(1, self._X.size, quantised=False))  # enough for Ctrl-C
            size = min(tuning.CHUNK_VALUES // self._width, brief, -(-request.size // threads))
        return in_chunks(search, request.size, max(1, size), threads)
