"""scikit-learn's tree classes. They are not estimators, and import nothing of scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin._input import Floats, Ids, as_array, read
from nearkin._runtime.formats import FORMAT, check_format
from nearkin._runtime.lazy import lazy
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import as_radii
from nearkin._search.index import Index
from nearkin._search.metrics.table import ALIASES, TABLE
from nearkin._spatial import arguments, containers
from nearkin._spatial.arguments import Coordinates
from nearkin._spatial.points import PointSet
from nearkin._spatial.ranges import Found


@public("nearkin")
class KDTree:
    """scikit-learn's `KDTree`, as a layer on `Index`, which chooses the quickest exact method for the rows.

    The estimators' `fit` takes one in place of X.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    leaf_size : int, default=40
        Accepted and not used.
    metric : str or callable, default="minkowski"
        Any of `valid_metrics`, or a function of two rows.
    sample_weight : array-like of shape (n_samples,), optional
        Kept. As in scikit-learn, it changes no search and no count.
    **kwargs
        The metric's parameters, such as `p`, `w`, `V` or `VI`.

    Attributes
    ----------
    data : float64 array of shape (n_samples, n_features)
    sample_weight : float64 array of shape (n_samples,), or None
    sum_weight : float
    index : Index
        What it searches. Not to be edited.

    Examples
    --------
    >>> from nearkin import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([[0, 4]], k=2)
    (array([[3., 4.]]), array([[1, 0]]))
    >>> tree.query_radius([[0, 0], [3, 4]], r=5, count_only=True)
    array([2, 3])
    """

    valid_metrics = sorted({*TABLE, *ALIASES, "pyfunc"} - {"precomputed"})
    _copies = True  # or else it borrows X

    def __init__(
        self,
        X: ArrayLike,
        leaf_size: int = 40,
        metric: str | Callable[..., float] = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        if leaf_size < 1:
            raise ValueError(f"leaf_size must be at least 1, got {leaf_size!r}.")
        if metric == "precomputed":
            raise ValueError("A tree needs rows, not precomputed distances. Use NearestNeighbors.")
        self._points = PointSet.of(Index(_as_matrix(X), metric, metric_params=kwargs, copy=self._copies))
        self.sample_weight = arguments.as_weights(sample_weight, len(self.index), "sample_weight")

    @property
    def sum_weight(self) -> float:
        return float(len(self.index) if self.sample_weight is None else self.sample_weight.sum())

    @property
    def index(self) -> Index:
        return self._points.index

    @lazy
    def data(self) -> Floats:
        return np.asarray(self.index.rows(), np.float64)

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> tuple[Floats, Ids] | Ids:
        """The distances and indices of each query's k nearest rows, in order, or only the indices.

        `dualtree`, `breadth_first` and `sort_results` are accepted and not used.
        """
        distances, indices = self.index.search(X, k)
        return (distances, indices) if return_distance else indices

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows at a distance of at most r from each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        r : float or array-like of shape (n_queries,)
        return_distance : bool, default=False
        count_only : bool, default=False
            Count the rows, without listing them.
        sort_results : bool, default=False
            Put the nearest first. It needs `return_distance`.

        Returns
        -------
        indices, or (indices, distances) : arrays of shape (n_queries,)
            Each element is an array. With `count_only`, one array of integers.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        Q, threads = _as_matrix(X), thread_count(None)
        radii = as_radii(as_array(r).squeeze(), len(Q))
        if count_only:
            return self._points.ranges(read(Q, "X", None)).counts(Q, radii, threads)
        if sort_results:
            parts = [Found.of_all(self.index.within(Q, radii))]
        else:
            parts = self._points.ranges(read(Q, "X", None)).within(Q, radii, threads, False, return_distance)
        indices = containers.as_arrays(parts, "rows")
        return (indices, containers.as_arrays(parts, "distances")) if return_distance else indices

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> Floats | Ids:
        """For each radius, the number of pairs of a query and a row that lie within it."""
        return self._points.count_pairs(read(_as_matrix(X), "X", None), arguments.as_radii(r, "r").ravel())

    def __getstate__(self) -> dict[str, Any]:
        return {"version": FORMAT, "index": self.index, "sample_weight": self.sample_weight}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["version"], "This pickle")
        self._points = PointSet.of(state["index"])
        self.sample_weight = state.get("sample_weight")  # earlier formats have none


@public("nearkin")
class BallTree(KDTree):
    """scikit-learn's `BallTree`. It is the same as `KDTree`, which takes every metric."""


def _as_matrix(X: ArrayLike) -> Coordinates:
    if hasattr(X, "tocsr"):
        raise TypeError("A tree takes dense rows. Use NearestNeighbors for a sparse matrix.")
    return np.ascontiguousarray(arguments.as_coordinates(X, "X"))
