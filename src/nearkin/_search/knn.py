"""`knn`: one search, with no index to keep."""

from collections.abc import Callable, Mapping
from typing import Any

from nearkin._input import Floats, Ids, Rows, read
from nearkin._input.types import ArrayInput, MatrixInput
from nearkin._runtime import simd
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import DEFAULT_METRIC, as_mask, default_metric
from nearkin._search.index import Index
from nearkin._search.methods import tuning
from nearkin._search.methods.direct import Direct
from nearkin._search.methods.estimates import direct_seconds, one_use_seconds
from nearkin._search.methods.method import Request, crew_for
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.arguments import LARGEST_FACTOR
from nearkin._search.metrics.metric import Metric, is_plain_metric, plain_metric
from nearkin._search.searchable import Neighbors, as_neighbors


def knn(
    X: MatrixInput,
    Q: MatrixInput | None,
    k: int,
    metric: str | Callable[..., float] = DEFAULT_METRIC,
    p: float | None = 2,
    metric_params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    *,
    allow: ArrayInput | None = None,
) -> Neighbors:
    """Find each query's k nearest rows of X, exactly, without copying X or keeping anything.

    The answer is that of ``Index(X, metric, p, metric_params).search(Q, k, allow)``. To search the same rows
    again, keep an `Index`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
    Q : {array-like, sparse matrix} of shape (n_queries, n_features), or None
        None asks for the neighbours of the rows of X, each left out of its own answer.
    k : int
    metric, p, metric_params, n_jobs
        As in `Index`.
    allow : array-like of bool of shape (n_rows,), optional
        Only rows that are flagged True. The others may go unread, and so may a bad value in them.

    Returns
    -------
    distances : float64 array of shape (n_queries, k)
    indices : int64 array of shape (n_queries, k)
        Positions in X.

    Examples
    --------
    >>> from nearkin import knn
    >>> knn([[0, 0], [3, 4], [6, 8]], [[3, 3]], k=2).indices
    array([[1, 0]])
    """
    if metric is DEFAULT_METRIC:
        metric = default_metric(p)
    is_plain = type(k) is int and is_plain_metric(metric, p, metric_params)
    if is_plain and (columns := simd.kernels.plain_columns(X)) == simd.kernels.plain_columns(Q) > 0:
        found = nearest_directly(plain_metric(str(metric), 2, columns), X, Q, k, n_jobs, allow)
        if found:
            return as_neighbors(found)
    return Index(X, metric, p, metric_params, n_jobs=n_jobs, copy=False).search(Q, k, allow)


def nearest_directly(
    metric: Metric, X: Any, Q: Any, k: int, n_jobs: int | None, allow: ArrayInput | None = None
) -> tuple[Floats, Ids] | None:
    """For arrays that have `plain_columns`, in which the screen itself finds bad values.

    None if an index would be quicker, or must say what is wrong.
    """
    rows = None if allow is None else as_mask(allow, len(X)).nonzero()[0]
    count, queries = len(X if rows is None else rows), len(Q)
    if metric.compiled is None or not (metric.screens_directly and 0 < k <= count and queries):
        return None
    if metric.traits.multiplies and X.itemsize == 8 and read(X[:1], "X", 1).extent * LARGEST_FACTOR < 1:
        return None  # all the rows may be too small, which the screen would miss
    seconds = direct_seconds(count, metric.columns, queries, k)
    if seconds > tuning.CALL_SECONDS and seconds > one_use_seconds(metric, count, queries, k):
        return None
    if seconds < tuning.STOPPABLE_FROM_SECONDS:
        engine = simd.kernels.DirectSearch(metric.compiled, X, 0, rows)
        crew = crew_for(seconds, tuning.PART_SECONDS, n_jobs if n_jobs is None else thread_count(n_jobs))
        return engine.nearest(Q, k, counters_for("Direct", queries), crew)
    method = Direct(metric, Rows(X), rows, unchecked=True)
    found = method.nearest(Request(Rows(Q), k, thread_count(n_jobs)))
    return None if method.engine.gave_up else found
