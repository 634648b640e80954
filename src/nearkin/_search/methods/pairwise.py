"""Metrics without a kernel: distances come from SciPy, or from the user, a bounded block at a time."""

from collections.abc import Iterator

import numpy as np

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods.method import Method, Request, joined, merge
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Floats, Ids, Rows


class Blocks(Method):
    def __init__(self, metric: Metric, X: Rows) -> None:
        self._metric, self._X = metric, X.values
        self._count, columns = X.values.shape
        self._width = min(self._count, max(256, (1 << 17) // columns))

    def _distances(self, Q: Floats, start: int, end: int) -> Floats:
        from scipy.spatial.distance import cdist

        metric = self._metric
        dtype = bool if metric.entry.boolean else np.float64
        distances = cdist(Q.astype(dtype), self._X[start:end].astype(dtype), metric.name, **metric.params)
        if metric.name == "mahalanobis" and np.isnan(distances).any():
            raise ValueError("VI gives a negative squared distance. Pass a positive semi-definite matrix.")
        # From a function, NaN means nothing to compare. From SciPy it is 0 / 0, between two rows of zeros.
        distances[np.isnan(distances)] = np.inf if callable(metric.name) else 0
        return distances

    def _blocks(self, request: Request) -> Iterator[tuple[Floats, Ids]]:
        """Distances to successive rows, and those rows: -1 where a query may not have one."""
        for start in range(0, self._count, self._width):
            end = min(start + self._width, self._count)
            distances, rows = (
                self._distances(request.Q.values, start, end),
                np.arange(start, end, dtype=np.int64),
            )
            if request.allowed is not None:
                rows[~request.allowed[start:end]] = -1
            if request.own is not None:
                rows = np.where(rows == request.own[:, None], -1, rows)
            yield distances, np.broadcast_to(rows, distances.shape)

    def _chunking(self, request: Request) -> tuple[int, int, int]:
        count = request.Q.values.shape[0]
        if callable(self._metric.name):  # it holds the GIL, and may not be safe in threads
            return count, max(1, (1 << 16) // self._count), 1
        size = min((1 << 19) // self._width, (1 << 28) // (self._X.size + 1), -(-count // request.threads))
        return count, max(1, size), request.threads

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        def search(start: int, end: int) -> tuple[Floats, Ids]:
            best: list[tuple[Floats, Ids]] = []
            for distances, rows in self._blocks(request.take(slice(start, end))):
                best.append(simd.kernels.select(distances, rows, min(request.k, distances.shape[1])))
                if sum(part[0].shape[1] for part in best) > 8 * request.k:
                    best = [merge(best, request.k)]
            return merge(best, request.k)

        return joined(in_chunks(search, *self._chunking(request)))

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        def search(start: int, end: int) -> tuple[Floats, Ids, Ids]:
            chunk, found = request.take(slice(start, end)), []
            assert chunk.radii is not None
            for distances, rows in self._blocks(chunk):
                near = np.nonzero((distances <= chunk.radii[:, None]) & (rows >= 0))
                found.append((distances[near], rows[near], near[0]))
            distances, rows, queries = joined(found)
            return by_query(distances, rows, queries, end - start)

        return joined(in_chunks(search, *self._chunking(request)))


def by_query(distances: Floats, rows: Ids, queries: Ids, count: int) -> tuple[Floats, Ids, Ids]:
    """Put pairs in the order that `within` gives them."""
    order = np.lexsort((rows, distances, queries))
    return distances[order], rows[order], np.bincount(queries, minlength=count)
