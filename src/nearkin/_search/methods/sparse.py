"""Methods for sparse rows."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from nearkin._core.sparse import inverted
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods.method import THREADS_FROM, Method, Request, joined
from nearkin._search.methods.pairwise import Blocks
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Floats, Ids, Rows
from nearkin._search.store.segment import positions

PART = 1 << 18  # the most rows that one thread inverts at a time
METRICS = (
    "chebyshev",
    "cosine",
    "euclidean",
    "hamming",
    "manhattan",
    "minkowski",
    "precomputed",
    "sqeuclidean",
)


def check_metric(metric: Metric) -> None:
    if metric.name not in METRICS and not callable(metric.name):
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. "
            f"Pass X.toarray(), or use a function or one of: {', '.join(METRICS)}."
        )
    if metric.mixed:
        raise ValueError("Sparse input cannot have categorical columns. Pass X.toarray(), or one-hot codes.")


def build(metric: Metric, X: Rows, threads: int) -> Method:
    return Pairs(metric, X) if callable(metric.name) else InvertedIndex(metric, X, threads)


class Collected(Method):
    """A method that offers rows to each query's collector, a chunk of sparse queries at a time."""

    seconds: float  # roughly, for one query
    longest_chunk: int

    @abstractmethod
    def offer(self, Q: Any, wanted: inverted.Wanted) -> None: ...

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        count = request.Q.values.shape[0]
        allowed = None if request.allowed is None else request.allowed.view(np.uint8)

        def search(start: int, end: int) -> tuple[Floats, Ids, Ids]:
            chunk = request if end - start == count else request.take(slice(start, end))
            wanted = inverted.Wanted(end - start, chunk.k, chunk.radii, allowed, chunk.own)
            self.offer(chunk.Q.values, wanted)
            return wanted.take()

        # Slicing a sparse matrix is slow enough that threads pay later than for dense rows.
        threads = request.threads if count * self.seconds > 8 * THREADS_FROM else 1
        size = min(self.longest_chunk, 1 + (1 << 20) // (request.k + 1), -(-count // threads))
        return joined(in_chunks(search, count, size, threads))

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        found, rows, counts = self.within(request)
        filled = np.arange(request.k) < counts[:, None]
        answer = np.full(filled.shape, np.inf), np.full(filled.shape, -1, np.int64)
        answer[0][filled], answer[1][filled] = found, rows
        return answer


class InvertedIndex(Collected):
    """The Minkowski family, and cosine as Euclidean distance between rows of length 1."""

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        count, columns = X.values.shape
        weights = metric.weigh()[0] if metric.feature_weights is not None or metric.params else None
        self._cosine, self._scales = metric.name == "cosine", None
        if self._cosine and weights is not None:
            # Dividing by a power of two rules out overflow, and rounds nothing.
            self._scales, weights = np.ldexp(weights**0.5, -np.frexp(weights.max() ** 0.5)[1]), None
        shares = columns if weights is None else weights.sum()
        divisor = {"SQUARE": 1, "MEAN": shares}.get(str(metric.entry.formula), 0)
        self._norm = inverted.Norm(metric.p, columns, weights, divisor)
        self._p = metric.p
        size = min(PART, -(-count // threads)) if X.values.nnz > 200_000 else count
        self._parts = in_chunks(partial(self._invert, X.values), count, size, threads)
        self.seconds = 2e-6 + 1e-9 * count
        # Short enough for Ctrl-C even if every row has to be measured.
        self.longest_chunk = max(1, min(512, (1 << 28) // (X.values.nnz + count)))

    def _invert(self, matrix: Any, start: int, end: int) -> tuple[inverted.Inverted, Ids | None]:
        """The index of these rows, and the columns that it numbers, unless it takes all as they are."""
        rows, count = self._placed(matrix, start, end), end - start
        vocabulary, terms = None, rows
        if matrix.shape[1] > 4 * rows.nnz:  # hashed features come from a vast range of columns
            vocabulary, numbers = np.unique(np.append(rows.indices, 0), return_inverse=True)
            terms = type(rows)((rows.data, numbers[:-1], rows.indptr), shape=(count, len(vocabulary)))
        postings = terms.tocsc()

        # A term that a quarter of the rows have is quicker to add up for all of them, in vector registers.
        common = np.flatnonzero((np.diff(postings.indptr) > count // 4 + 64) & (self._p in (1, 2)))
        full_at = np.full(postings.shape[1], -1, np.int64)
        full_at[common] = np.arange(len(common))
        full = postings[:, common].T.toarray() if len(common) else np.empty((0, count))
        lines = inverted.Lines(rows), inverted.Lines(postings)
        return inverted.Inverted(self._norm, self._cosine, *lines, full, full_at, start), vocabulary

    def _placed(self, matrix: Any, start: int, end: int) -> Any:
        """These rows as the kernel takes them."""
        starts = matrix.indptr[start : end + 1]
        entries = slice(starts[0], starts[-1])
        values, columns = matrix.data[entries].astype(np.float64, copy=self._cosine), matrix.indices[entries]
        if self._scales is not None:
            values *= self._scales[columns]
        placed = type(matrix)((values, columns, starts - starts[0]), shape=(end - start, matrix.shape[1]))
        if self._cosine:
            self._norm.normalise(placed)
        return placed

    def offer(self, Q: Any, wanted: inverted.Wanted) -> None:
        queries, columns = inverted.Lines(self._placed(Q, 0, Q.shape[0])), Q.indices.astype(np.int64)
        for engine, vocabulary in self._parts:
            engine.search(queries, columns if vocabulary is None else positions(vocabulary, columns), wanted)


class Pairs(Blocks):
    """A user's function, called on each pair of one-row sparse matrices."""

    def _distances(self, Q: Any, start: int, end: int) -> Floats:
        function, params = self._metric.name, self._metric.params
        assert callable(function)
        queries, rows = [Q[i : i + 1] for i in range(Q.shape[0])], range(start, end)
        distances = np.empty((len(queries), len(rows)))
        for column, row in enumerate(rows):
            x = self._X[row : row + 1]
            distances[:, column] = [function(q, x, **params) for q in queries]
        return np.where(np.isnan(distances), np.inf, distances)
