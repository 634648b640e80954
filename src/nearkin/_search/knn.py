"""`knn`: one search, with no index to keep."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Rows, read
from nearkin._input.types import MatrixInput
from nearkin._runtime.threads import thread_count
from nearkin._search.index import Index
from nearkin._search.methods.direct import Direct
from nearkin._search.methods.method import Request
from nearkin._search.metrics.metric import plain_metric
from nearkin._search.searchable import Neighbors

# Under these nothing is learnt, and no row is refused whose squares fit.
DIRECT_METRICS = ("euclidean", "sqeuclidean", "inner_product", "cosine", "manhattan", "chebyshev")
FEW_QUERIES = 16  # too few to repay building anything
# Measuring a row takes as long as this many more columns would, and setting up an index as this many values.
ROW_VALUES = 48
INDEX_VALUES = 400_000


def knn(
    X: MatrixInput,
    Q: MatrixInput | None,
    k: int,
    metric: str | Callable[..., float] = "euclidean",
    p: float | None = 2,
    metric_params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Neighbors:
    """Find each query's k nearest rows of X, exactly, without copying X or keeping anything.

    The answer is that of ``Index(X, metric, p, metric_params).search(Q, k)``. To search the same rows again,
    keep an `Index`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
    Q : {array-like, sparse matrix} of shape (n_queries, n_features), or None
        None asks for the neighbours of the rows of X, each left out of its own answer.
    k : int
    metric, p, metric_params, n_jobs
        As in `Index`.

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
    algorithm = "auto"
    if type(X) is np.ndarray and type(Q) is np.ndarray and X.ndim == Q.ndim == 2:
        is_plain = metric_params is None and isinstance(metric, str) and metric in DIRECT_METRICS
        if is_plain and type(k) is int and (found := _directly(X, Q, k, str(metric), n_jobs)) is not None:
            return found
        algorithm = "brute" if len(Q) <= FEW_QUERIES else algorithm
    return Index(X, metric, p, metric_params, algorithm, n_jobs=n_jobs, copy=False).search(Q, k)


def _directly(X: NDArray[Any], Q: NDArray[Any], k: int, name: str, n_jobs: int | None) -> Neighbors | None:
    """None if an index would be quicker, or must say what is wrong."""
    count, columns = X.shape
    if not (0 < k <= count and Q.size and Q.shape[1] == columns):
        return None
    metric = plain_metric(name, 2, columns)
    is_small = len(Q) * count * (columns + ROW_VALUES) <= INDEX_VALUES
    method = None
    is_stored = X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned
    if is_stored and (is_small or len(Q) <= FEW_QUERIES):
        method = Direct(metric, Rows(X), None, unchecked=True)  # its screen reads every value anyway
    if method is None or not method.engine.screens:
        if not is_small or not _is_ordinary(rows := read(X, "X", n_jobs)):
            return None
        method = Direct(metric, rows, None)
    if not _is_ordinary(queries := read(Q, "Q", n_jobs)):
        return None
    found = method.nearest(Request(queries, k, 1 if is_small and n_jobs is None else thread_count(n_jobs)))
    return None if method.engine.gave_up else Neighbors(*found)


def _is_ordinary(rows: Rows) -> bool:
    return rows.squares_fit and not rows.missing
