"""What the estimators do only because scikit-learn does, so that its users can change one import."""

import copy
import re
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.parameters import SearchParameters
from nearkin._search.index import Index
from nearkin._search.metrics.table import ALIASES, traits_of
from nearkin._search.metrics.units import in_scaled_units
from nearkin._tables.scaling import Scaler
from nearkin._warnings import NearkinWarning, warn

TREES = ("kd_tree", "ball_tree")
NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
# An index could search these with its tree, but scikit-learn's tests expect a refusal.
NOT_FOR_KD_TREE = ("haversine", "mahalanobis", "seuclidean")


def effective_metric(given: SearchParameters) -> tuple[Any, dict[str, Any]]:
    """The values of `effective_metric_` and `effective_metric_params_`."""
    params = dict(given.metric_params or {})
    if "p" in params and given.p is not None:
        warn("`metric_params` has a p, so the parameter `p` is ignored.", SyntaxWarning)
    if given.metric not in ("minkowski", "p"):
        return given.metric, params
    p = params.pop("p", given.p or 2)
    w = params.pop("w", None)
    if w is None and p in NAMED_POWERS:
        return NAMED_POWERS[p], params
    if p < 1 and given.algorithm in TREES:
        raise ValueError(
            f'algorithm="{given.algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
            'To resolve this problem either set p >= 1 or algorithm="brute".'
        )
    return "minkowski", {**params, "p": p, "w": w}


def index_arguments(
    metric: Any, params: dict[str, Any], algorithm: str, scaler: Scaler | None = None
) -> dict[str, Any]:
    """An effective metric and an algorithm, as an `Index` takes them whose rows have passed the `scaler`."""
    params = {name: value for name, value in params.items() if value is not None}
    if params and scaler is not None and not traits_of(metric).function:
        params = in_scaled_units(params, scaler.centre, scaler.spread)
    if traits_of(metric).missing:
        params.pop("missing_values", None)  # The encoder has made NaN of it.
    p = params.pop("p") if metric == "minkowski" else 2
    if isinstance(metric, DistanceMetric):
        metric = _unwrap(metric)
    if algorithm == "kd_tree" and (metric in NOT_FOR_KD_TREE or "w" in params):
        raise ValueError(f"Metric {metric!r}, as given, is not valid for 'kd_tree'. Use algorithm='auto'.")
    algorithm = "auto" if algorithm == "ball_tree" else algorithm
    return {"metric": metric, "p": p, "metric_params": params or None, "algorithm": algorithm}


def refusal_waits_for_a_query(given: SearchParameters, n_columns: int) -> bool:
    """By brute force, scikit-learn fits any number of columns to haversine, and refuses the first query."""
    return given.algorithm == "brute" and given.metric == "haversine" and n_columns != 2


def late_refusal(n_columns: int) -> ValueError:
    return ValueError(
        f"Haversine distance only valid in 2 dimensions (latitude and longitude), but X had {n_columns}."
    )


def is_tree(X: Any) -> bool:
    """Whether X is a KDTree or a BallTree, ours or scikit-learn's, which `fit` takes in place of its rows."""
    return hasattr(type(X), "query_radius")


def is_fitted_search(X: Any) -> bool:
    """Whether X is a tree or a neighbours estimator, ours or scikit-learn's."""
    return is_tree(X) or hasattr(type(X), "kneighbors") or hasattr(type(X), "radius_neighbors")


def rows_of(search: Any) -> Any:
    if is_tree(search):
        return np.asarray(search.data)
    check_is_fitted(search)
    return search._fit_X  # no public attribute has them


def with_metric_of(given: SearchParameters, search: Any) -> SearchParameters:
    """The parameters for a fit on a tree, whose metric wins, or an estimator, whose metric is a default."""
    if is_tree(search):
        metric, params = _metric_of_tree(search)
    elif _names_a_metric(given):
        return given
    else:
        metric, params = search.effective_metric_, search.effective_metric_params_
    taken = copy.copy(given)
    taken.metric, taken.p, taken.metric_params = metric, None, params
    return taken


def warn_if_overruled(given: SearchParameters, taken: SearchParameters) -> None:
    def summary(parameters: SearchParameters) -> tuple[Any, Any]:
        metric, params = effective_metric(parameters)
        return ALIASES.get(metric, metric) if isinstance(metric, str) else metric, params.get("p")

    if _names_a_metric(given) and summary(given) != summary(taken):
        warn(
            f"X is a tree with the metric {taken.metric!r}, which is used in place of the estimator's. "
            "To use the estimator's, fit on the tree's `data`.",
            NearkinWarning,
        )


def _names_a_metric(given: SearchParameters) -> bool:
    return given.metric != "minkowski" or given.p not in (2, None) or bool(given.metric_params)


def _metric_of_tree(tree: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(getattr(tree, "index", None), Index):
        metric = tree.index.metric
        return metric.name, metric.params | ({"p": metric.p} if metric.name == "minkowski" else {})
    # scikit-learn's tree shows its metric only in its pickled state.
    (found,) = (part for part in tree.__getstate__() if isinstance(part, DistanceMetric))
    return _unwrap(found), {}


def sliceable(X: Any, metric: Any) -> Any:
    """Sparse X as CSR. A graph in a format that drops zeros is left for the index to refuse."""
    if issparse(X) and (not traits_of(metric).precomputed or X.format in ("coo", "csc", "lil")):
        return X.tocsr()
    return X


def _unwrap(metric: DistanceMetric) -> Any:
    """A scikit-learn metric object as a name, where that says it all."""
    plain = re.match("Euclidean|Manhattan|Chebyshev|Haversine", type(metric).__name__)
    return plain[0].lower() if plain else metric
