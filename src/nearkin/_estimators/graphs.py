"""Neighbour graphs as transformers and as functions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.base import NeighborsBase
from nearkin._estimators.neighbors import KNeighborsMixin, NearestNeighbors, RadiusNeighborsMixin
from nearkin._estimators.parameters import Metric, is_count
from nearkin._input.types import TableInput
from nearkin._runtime.public import public
from nearkin._votes.neighborhoods import Queries


@dataclass(eq=False, repr=False, kw_only=True)
class GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """Has an output column for each training row."""

    mode: str = "distance"

    def fit(self, X: TableInput, y: object = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored."""
        rows = self._encoded(X)
        return self._fit(rows, _n_features_out=rows.matrix.shape[0])


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsTransformer(KNeighborsMixin, GraphTransformer):
    """Turn rows into a sparse graph of their nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    n_neighbors : int, default=5
        "distance" stores one more, since a training row is its own first neighbour.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [10]]).toarray()
    array([[0., 3., 0.],
           [3., 0., 0.],
           [0., 7., 0.]])
    """

    n_neighbors: int = 5

    def transform(self, X: TableInput) -> Any:
        """The graph from the rows of X to the training rows, in CSR format."""
        k = self.n_neighbors
        return self.kneighbors_graph(X, k + (self.mode == "distance") if is_count(k) else k, self.mode)


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsTransformer(RadiusNeighborsMixin, GraphTransformer):
    """Turn rows into a sparse graph of the training rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    radius : float, default=1.0
    algorithm, leaf_size, metric, p, metric_params, n_jobs, scale, categorical, feature_weights, recall
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=4).fit([[0], [3], [10]]).transform([[1]]).toarray()
    array([[1., 2., 0.]])
    """

    radius: float = 1.0

    def transform(self, X: TableInput) -> Any:
        """The graph from the rows of X to the training rows, in CSR format."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph from each row of X to its nearest rows, in CSR format.

    Parameters
    ----------
    X : table, array, sparse matrix or fitted estimator
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" means only for "connectivity".
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [10]], 1).indices.tolist()
    [1, 0, 1]
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_own_rows(model, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph from each row of X to the rows within `radius`, in CSR format.

    The other parameters are those of `kneighbors_graph`.

    Examples
    --------
    >>> from nearkin import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [3], [10]], 4).indices.tolist()
    [1, 0]
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_own_rows(model, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, **metric: Any) -> Any:
    if not isinstance(X, NeighborsBase):  # it may be scikit-learn's, whose rows are then indexed again
        return NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    check_is_fitted(X)
    for name, value in metric.items():
        if value != getattr(X, name):
            raise ValueError(f"Got {name}={value!r}, but the estimator has {getattr(X, name)!r}. Pass that.")
    return X


def _own_rows(model: NeighborsBase, include_self: bool | str, mode: str) -> Queries | None:
    if include_self == "auto":
        include_self = mode == "connectivity"
    if not isinstance(include_self, bool | np.bool_):
        raise ValueError(f"include_self must be True, False or 'auto', got {include_self!r}.")
    return Queries(model._fit_X) if include_self else None
