"""scikit-learn's neighbour estimators and imputer. They fit and vote as ever, and search through nearkin."""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import sklearn.impute
import sklearn.neighbors
from scipy.sparse import issparse
from sklearn.base import TransformerMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import validate_data

from nearkin._estimators.impute.donors import Donors
from nearkin._estimators.trees import KDTree
from nearkin._patching.replacement import (
    REFUSALS,
    Replacement,
    is_large,
    metric_arguments,
    replace_method,
)
from nearkin._patching.trees import Deferred
from nearkin._search.index import Index
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest

T = TypeVar("T")

# What nearkin has built for each estimator. It is kept outside, so that pickles and copies hold none of it.
_built: WeakKeyDictionary[object, tuple[object, object, Any]] = WeakKeyDictionary()


def _built_for(estimator: Any, mark: str, build: Callable[[Any], T | None]) -> T | None:
    """`build(estimator)`, once for each fit. `mark` names an attribute that every fit makes anew."""
    rows, fit = getattr(estimator, "_fit_X", None), getattr(estimator, mark, None)
    if fit is None or not (isinstance(rows, np.ndarray) or issparse(rows)) or not is_large(rows):
        return None
    known = _built.get(estimator)
    if known is None or known[0] is not rows or known[1] is not fit:
        known = rows, fit, None
        with suppress(*REFUSALS):
            known = rows, fit, build(estimator)
        _built[estimator] = known
    return known[2]


class _BorrowingTree(KDTree):
    """scikit-learn borrows the rows too, and copying them can take longer than its search for one query."""

    _copies = False


def _has_metric(tree: Any, metric: str, params: dict[str, Any]) -> bool:
    """A tree shows its metric only in its state, and metrics can be compared only as pickles."""
    own = [pickle.dumps(each) for each in tree.__getstate__() if isinstance(each, DistanceMetric)]
    return own == [pickle.dumps(DistanceMetric.get_metric(metric, **params))]


def _make_search(estimator: Any) -> KDTree | Index | None:
    """A tree that was given to `fit` searches by its own metric, whatever the estimator's."""
    if isinstance(tree := estimator._tree, Deferred):
        return tree._ours
    metric, params = estimator.effective_metric_, estimator.effective_metric_params_
    arguments = metric_arguments(metric, params)
    if arguments is None or not (tree is None or _has_metric(tree, metric, params)):
        return None
    return (Index if issparse(estimator._fit_X) else _BorrowingTree)(estimator._fit_X, **arguments)


def _search_of(estimator: Any) -> KDTree | Index | None:
    return _built_for(estimator, "effective_metric_params_", _make_search)


def _queries(estimator: Any, X: Any) -> Any:
    sparse = "csr" if estimator._fit_method == "brute" else False  # scikit-learn's trees refuse it
    return validate_data(estimator, X, accept_sparse=sparse, reset=False, order="C")


def _distance_type(estimator: Any, Q: Any) -> type:
    """scikit-learn's distances are float64, but for the cosines of float32 rows."""
    single = all(each.dtype == np.float32 for each in (estimator._fit_X, Q) if each is not None)
    return np.float32 if single and estimator.effective_metric_ == "cosine" else np.float64


def _kneighbors(self: Any, X: Any = None, n_neighbors: Any = None, return_distance: bool = True) -> Any:
    if (search := _search_of(self)) is None:
        return NotImplemented
    index = search if isinstance(search, Index) else search.index
    index.n_jobs = self.n_jobs
    Q = None if X is None else _queries(self, X)
    distances, indices = index.search(Q, self.n_neighbors if n_neighbors is None else n_neighbors)
    return (distances.astype(_distance_type(self, Q), copy=False), indices) if return_distance else indices


def _radius_neighbors(
    self: Any, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
) -> Any:
    if not isinstance(tree := _search_of(self), KDTree):
        return NotImplemented
    Q = self._fit_X if X is None else _queries(self, X)
    found = tree.query_radius(
        Q, self.radius if radius is None else radius, return_distance, False, sort_results
    )
    indices, distances = found if return_distance else (found, None)
    kind = _distance_type(self, Q)
    if X is None or (return_distance and kind is not np.float64):
        for row, neighbors in enumerate(indices):
            kept = neighbors != row if X is None else slice(None)
            indices[row] = neighbors[kept]
            if distances is not None:
                distances[row] = distances[row][kept].astype(kind, copy=False)
    return (distances, indices) if return_distance else indices


def _voting_by(classifier: type, search: str) -> Replacement:
    """By brute force, a classifier has a search of its own. With a tree, it calls the method `search`."""
    original = classifier.predict_proba  # type: ignore[attr-defined]

    @wraps(original)
    def predict_proba(self: Any, X: Any) -> Any:
        if getattr(self, "_fit_method", None) != "brute" or _search_of(self) is None:
            return original(self, X)
        twin = copy.copy(self)
        vars(twin).update({"_fit_method": "kd_tree", search: getattr(self, search)})
        return original(twin, X)

    return Replacement(classifier, "predict_proba", predict_proba)


def _make_donors(imputer: Any) -> Donors | None:
    marks_by_nan = isinstance(imputer.missing_values, float) and np.isnan(imputer.missing_values)
    if imputer.metric != "nan_euclidean" or not marks_by_nan or not imputer._valid_mask.all():
        return None
    columns = np.array(imputer._fit_X.T, np.float64, order="C")
    index = Index(imputer._fit_X, "nan_euclidean")
    return Donors(index, columns, np.zeros(len(columns), np.intp), RowWeights.of(None))


def _transform(self: Any, X: Any) -> Any:
    donors = _built_for(self, "_mask_fit_X", _make_donors)
    if donors is None or self.weights not in ("uniform", "distance"):
        return NotImplemented
    options = {"force_writeable": True, "ensure_all_finite": "allow-nan", "copy": self.copy, "reset": False}
    X = validate_data(self, X, dtype=(np.float64, np.float32, np.float16), **options)
    missing = np.isnan(X)
    if (incomplete := missing.any(axis=1)).any():
        rule = Nearest(self.n_neighbors, self.weights, include_ties=False)
        X[missing] = donors.estimate(X[incomplete], missing[incomplete], rule, median=False)
    return self._concatenate_indicator(X, self._transform_indicator(missing))


def _imputing() -> Replacement:
    replacement = replace_method(sklearn.impute.KNNImputer, "transform", _transform)

    class Wrapped(TransformerMixin):  # which makes `transform` obey `set_output`
        transform = replacement.value

    return replacement._replace(value=Wrapped.transform)


def replacements() -> Iterator[Replacement]:
    for owner in (getattr(sklearn.neighbors, name) for name in sklearn.neighbors.__all__):
        for name, ours in ("kneighbors", _kneighbors), ("radius_neighbors", _radius_neighbors):
            if hasattr(owner, name):
                yield replace_method(owner, name, ours)
    yield _voting_by(sklearn.neighbors.KNeighborsClassifier, "kneighbors")
    yield _voting_by(sklearn.neighbors.RadiusNeighborsClassifier, "radius_neighbors")
    yield _imputing()
