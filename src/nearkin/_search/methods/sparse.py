"""Methods for sparse rows."""

from functools import partial
from math import ceil, inf
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._input import Floats, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.bits import formula_of
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.method import Chunked, Method, Request
from nearkin._search.methods.pairwise import Pairwise
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.metrics.metric import Metric
from nearkin._search.metrics.table import names_with

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from nearkin._core.kernels import Batch, InvertedFile, Lines, RowsWithin


def check_metric(metric: MetricArguments) -> None:
    if not metric.traits.sparse:
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. "
            f"Pass X.toarray(), or use a function or one of: {', '.join(sorted(names_with('sparse')))}."
        )
    if metric.mixed:
        raise ValueError("Sparse input cannot have categorical columns. Pass X.toarray(), or one-hot codes.")
    taken = {"w"} if metric.traits.takes_weights else set()
    if not metric.traits.function and (refused := sorted(metric.params.keys() - taken)):
        raise ValueError(
            f"With sparse input, the {metric.name} metric cannot take {refused}. Pass X.toarray()."
        )


def build(metric: Metric, X: Rows, threads: int) -> Method:
    if not metric.traits.function:
        return InvertedIndex(metric, X, threads)
    return (
        SparseFunction(metric, X) if callable(metric.name) else Pairwise(metric, X)
    )  # an object with `pairwise`


class InvertedIndex(Chunked):
    """Inverted files, each of a range of rows."""

    shortest_chunk = 1

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        super().__init__(X.values.nnz)
        count, columns = X.values.shape
        kernels, formulas = simd.kernels, simd.kernels.SparseFormula
        weights = metric.weigh()[0] if metric.feature_weights is not None or metric.params else None
        self._scales = None  # for each column, applied to the values themselves
        self._p = metric.p
        if metric.traits.boolean:
            self._formula = formulas.SPARSE_BOOLEAN
            self._metric = kernels.SparseMetric(self._formula, columns, boolean_formula=formula_of(metric))
        elif metric.traits.formula == "PRODUCT":
            self._formula = formulas.SPARSE_PRODUCT
            self._metric = kernels.SparseMetric(self._formula, columns)
        elif metric.traits.formula == "COSINE":
            self._formula = formulas.SPARSE_COSINE
            self._metric = kernels.SparseMetric(self._formula, columns)
            if weights is not None:  # dividing by a power of two rules out overflow, and rounds nothing
                self._scales = np.ldexp(weights**0.5, -np.frexp(weights.max() ** 0.5)[1])
        else:
            shares = columns if weights is None else weights.sum()
            divisor = {"SQUARE": 1, "MEAN": shares}.get(str(metric.traits.formula), 0)
            self._formula = formulas.SPARSE_MAX if metric.p == inf else formulas.SPARSE_SUM
            self._metric = kernels.SparseMetric(self._formula, columns, metric.p, weights, divisor)
        size = ceil(count / threads) if X.values.nnz > tuning.TASK_VALUES else count
        size = min(size, 2 * tuning.TASK_VALUES)  # rows, short enough for Ctrl-C
        self._files = in_chunks(partial(self._invert, X.values), count, size, threads)
        self.seconds = scan_seconds(count, 0, quantised=False)

    def _prepared(self, matrix: "csr_array", start: int, end: int) -> tuple[Any, Any, Floats]:
        """The starts, columns and values of these rows, as the formula takes them."""
        formulas = simd.kernels.SparseFormula
        first, last = matrix.indptr[start], matrix.indptr[end]
        starts = (matrix.indptr[start : end + 1] - first).astype(np.int64)
        columns = matrix.indices[first:last].astype(np.int32, copy=False)
        values = matrix.data[first:last]
        if self._formula == formulas.SPARSE_BOOLEAN:
            values = values != 0
        values = values.astype(np.float64, copy=self._formula == formulas.SPARSE_COSINE)
        if self._scales is not None:
            values *= self._scales[columns]
        if self._formula == formulas.SPARSE_COSINE:
            self._metric.normalise(starts, columns, values)
        return starts, columns, values

    def _invert(self, matrix: "csr_array", start: int, end: int) -> "InvertedFile":
        starts, columns, values = self._prepared(matrix, start, end)
        count, width = end - start, matrix.shape[1]
        vocabulary, lists = None, columns
        if width > len(values):
            # Column 0 is added so that the vocabulary is never empty.
            vocabulary, numbers = np.unique(np.append(columns, np.int32(0)), return_inverse=True)
            lists, width = numbers[:-1], len(vocabulary)
        postings = type(matrix)((values, lists, starts), shape=(count, width)).tocsc()

        long = np.diff(postings.indptr) > (count + tuning.FEW_ROWS) * tuning.DENSE_LIST_SHARE
        common = np.flatnonzero(long & (self._p in (1, 2)))
        dense_at = np.full(width, -1, np.int32)
        dense_at[common] = np.arange(len(common))
        dense = postings[:, common].T.toarray() if len(common) else np.empty((0, count))
        rows = simd.kernels.Lines(starts, columns, values)
        return simd.kernels.InvertedFile(
            self._metric, rows, lines_of(postings), start, vocabulary, dense, dense_at
        )

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        queries = simd.kernels.Lines(*self._prepared(request.Q.values, 0, request.size))
        search = partial(
            simd.kernels.search_sparse, self._files, round(1 / tuning.SMALL_SHARE), batch, queries
        )
        return self._run(request, batch, search)


def lines_of(matrix: "csr_array") -> "Lines":
    """The rows of a CSR matrix, or the columns of a CSC one."""
    return simd.kernels.Lines(matrix.indptr, matrix.indices, matrix.data)


class SparseFunction(Pairwise):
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
