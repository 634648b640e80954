"""Neighbour queries and neighbour graphs, in scikit-learn's forms."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from nearkin._estimators.base import NeighborsBase
from nearkin._estimators.parameters import NeighborCount
from nearkin._input.types import ArrayInput, TableInput
from nearkin._runtime.public import public
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import as_mask
from nearkin._search.index import Index
from nearkin._search.methods.method import order_by_row
from nearkin._votes.neighborhoods import Queries


class KNeighborsMixin:
    """Queries for a number of neighbours, for a `NeighborsBase`."""

    n_neighbors: Any
    n_samples_fit_: int
    _index: Index
    _allow: np.ndarray | None
    _queries: Callable[[Any], Queries]

    def kneighbors(
        self,
        X: TableInput | Queries | None = None,
        n_neighbors: NeighborCount | None = None,
        return_distance: bool = True,
        *,
        exclude: tuple[Any, Any] | None = None,
    ) -> Any:
        """Find each query's nearest training rows, ordered by (distance, row).

        Parameters
        ----------
        X : table, array, sparse matrix or None
            The queries. None stands for the training rows, each left out of its own result.
        n_neighbors : int or "all", optional
            By default, the estimator's.
        return_distance : bool, default=True
        exclude : (row_groups, query_groups), optional
            A label for each training row and each query. No row of a query's own group is returned.
            With `X=None`, `query_groups` may be None.

        Returns
        -------
        distances : ndarray of shape (queries, n_neighbors)
            Only with `return_distance`.
        indices : ndarray of shape (queries, n_neighbors)
        """
        queries = self._queries(X)
        k = self._count(self.n_neighbors if n_neighbors is None else n_neighbors, queries)
        distances, indices = self._index.search(queries.matrix, k, self._allow, exclude=exclude)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: TableInput | Queries | None = None,
        n_neighbors: NeighborCount | None = None,
        mode: str = "connectivity",
    ) -> Any:
        """The result of `kneighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones for `mode="connectivity"` and distances for `mode="distance"`.
        """
        _check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return _graph(distances.ravel(), indices.ravel(), offsets, self.n_samples_fit_, mode)

    def measured_recall(
        self,
        n_neighbors: int | None = None,
        X: TableInput | Queries | None = None,
        allow: ArrayInput | None = None,
    ) -> float:
        """The share of the true neighbours that the search finds; 1 if exact.

        Parameters
        ----------
        n_neighbors : int, optional
            By default, the estimator's.
        X : table, array or sparse matrix, optional
            Measure on these queries, by also searching exactly. By default training rows stand in for them.
        allow : array of bool of shape (training rows,), optional
            Count only these rows as neighbours.
        """
        queries = self._queries(X)
        if (k := self.n_neighbors if n_neighbors is None else n_neighbors) == "all":
            return 1.0
        if self._allow is not None:
            allow = self._allow if allow is None else self._allow & as_mask(allow, self.n_samples_fit_)
        return self._index.measured_recall(k, queries.matrix, allow)

    def _count(self, k: Any, queries: Queries) -> int:
        eligible = self.n_samples_fit_ if self._allow is None else int(np.count_nonzero(self._allow))
        return checked_k(k, eligible, self.n_samples_fit_, queries)


def checked_k(k: Any, eligible: int, n_rows: int, queries: Queries) -> int:
    """`n_neighbors` as a number, if `eligible` of the `n_rows` training rows can supply that many."""
    available = eligible - (queries.matrix is None)
    if type(k) is int and 0 < k <= available:
        return k
    if isinstance(k, str) and k == "all":
        k = max(available, 1)
    if not isinstance(k, int | np.integer):
        raise TypeError(f"n_neighbors must be an integer or 'all', got {k!r}.")
    if k < 1:
        raise ValueError(f"Expected n_neighbors > 0, got {k}.")
    if k > available:
        sign = "<" if queries.matrix is None else "<="
        asked = n_rows if queries.matrix is None else queries.size
        counted = "" if eligible == n_rows else f", of which {available} can be neighbours"
        raise ValueError(
            f"Expected n_neighbors {sign} n_samples_fit, but n_neighbors = {k}, n_samples_fit = "
            f"{n_rows}, n_samples = {asked}{counted}. Ask for fewer neighbours, or fit more rows."
        )
    return int(k)


class RadiusNeighborsMixin:
    """Queries for the neighbours within a distance, for a `NeighborsBase`."""

    radius: Any
    n_jobs: int | None
    n_samples_fit_: int
    _index: Index
    _allow: np.ndarray | None
    _queries: Callable[[Any], Queries]

    def radius_neighbors(
        self,
        X: TableInput | Queries | None = None,
        radius: ArrayInput | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a distance of each query, the boundary included.

        Parameters
        ----------
        X : table, array, sparse matrix or None
            The queries. None stands for the training rows, each left out of its own result.
        radius : float or array of shape (queries,), optional
            By default, the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order each result by (distance, row). Otherwise it is in order of row.

        Returns
        -------
        distances : object ndarray of shape (queries,)
            An array for each query. Only with `return_distance`.
        indices : object ndarray of shape (queries,)
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices, offsets = self._within(X, radius)
        if not sort_results:
            order_by_row(distances, indices, offsets, thread_count(self.n_jobs))
        spans = [slice(start, end) for start, end in pairwise(offsets.tolist())]

        def split(flat: np.ndarray) -> np.ndarray:
            return np.fromiter(map(flat.__getitem__, spans), object, len(spans))

        return (split(distances), split(indices)) if return_distance else split(indices)

    def radius_neighbors_graph(
        self,
        X: TableInput | Queries | None = None,
        radius: ArrayInput | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones for `mode="connectivity"` and distances for `mode="distance"`. Each row is stored
        nearest first, whatever `sort_results` says.
        """
        _check_mode(mode)
        distances, indices, offsets = self._within(X, radius)
        return _graph(distances, indices, offsets, self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: Any) -> Any:
        queries = self._queries(X)
        return self._index.within(queries.matrix, self.radius if radius is None else radius, self._allow)


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, NeighborsBase):
    """Neighbour search without outcomes.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Changes the speed, never the answer. "ball_tree" means "auto".
    leaf_size : int, default=30
        Accepted, and not used.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's names, "expected_euclidean", "gower", "inner_product" or "precomputed".
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads. None uses the available cores.
    scale : {"auto", "standard", "minmax", "robust"} or None, default="auto"
        Learnt from the training rows. "auto" is "standard" for a table with categories or dates.
    categorical : list of names or positions, optional
        Further columns whose values differ by 0 or 1, as text and category columns do.
    feature_weights : dict or array, optional
        A weight for each column's term in the distance.
    recall : float, optional
        Search approximately, to find this share of the true neighbours. None is exact.

    Attributes
    ----------
    n_features_in_, n_samples_fit_ : int
    feature_names_in_ : ndarray of str
        Only if X has names.
    effective_metric_ : str or callable
    effective_metric_params_ : dict

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]]).kneighbors([[4]])
    (array([[1., 4.]]), array([[1, 0]]))
    """

    n_neighbors: NeighborCount = 5
    radius: float = 1.0

    def fit(self, X: TableInput, y: object = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored."""
        return self._fit(self._encoded(X))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead.'
        )


def _graph(distances: np.ndarray, indices: np.ndarray, offsets: np.ndarray, n_rows: int, mode: str) -> Any:
    data = distances if mode == "distance" else np.ones(len(indices))
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return container((data, indices, offsets), shape=(len(offsets) - 1, n_rows))
