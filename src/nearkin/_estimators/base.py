"""What every estimator with an index shares: its parameters, fitting the index, and pickling."""

import copy
import re
import warnings
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.parameters import SearchParameters, check_parameters
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._search.index import Index
from nearkin._tables.encoder import Encoder
from nearkin._votes.batches import Queries

TREES = ("kd_tree", "ball_tree")
NOT_FOR_KD_TREE = ("haversine", "mahalanobis", "seuclidean")
NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class Encoded(NamedTuple):
    """Training rows that a fitted encoder has already turned into a matrix."""

    encoder: Encoder
    matrix: Any


class NeighborsBase(MultiOutputMixin, SearchParameters, VersionedEstimator):
    """An encoder and an index. Fitting gathers the new state first, so a failure changes nothing."""

    _parts: ClassVar = {"_encoder": Encoder}

    def _fit_index(self, X: Any) -> dict[str, Any]:
        """The fitted attributes that depend on X alone."""
        name = type(self).__name__
        check_parameters(name, vars(self))
        metric, params = self._effective_metric()
        if isinstance(X, NeighborsBase):
            check_is_fitted(X)
            encoder, matrix = copy.copy(X._encoder), X._fit_X
        elif isinstance(X, Encoded):
            encoder, matrix = X
        else:
            encoder = Encoder(self.scale, self.categorical, self.feature_weights, metric, owner=name)
            matrix = encoder.fit_transform(sliceable(X, self.metric))
        state = {
            "_encoder": encoder,
            "_index": self._build_index(matrix, metric, params, encoder.index_options()),
            "_allow": None,
            "_dense_tree": self.algorithm in TREES and not issparse(matrix),
            "effective_metric_": metric,
            "effective_metric_params_": params,
            "n_features_in_": encoder.n_features,
            "n_samples_fit_": matrix.shape[0],
        }
        if encoder.feature_names is not None:
            state["feature_names_in_"] = encoder.feature_names
        return state

    def _adopt(self, state: dict[str, Any]) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        params = dict(self.metric_params or {})
        if "p" in params and self.p is not None:
            warnings.warn("`metric_params` has a p, so the parameter `p` is ignored.", SyntaxWarning, 4)
        if self.metric not in ("minkowski", "p"):
            return self.metric, params
        p, w = params.pop("p", self.p or 2), params.pop("w", None)
        if w is None and p in NAMED_POWERS:
            return NAMED_POWERS[p], params
        if p < 1 and self.algorithm in TREES:
            raise ValueError(
                f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        return "minkowski", {**params, "p": p, "w": w}

    def _build_index(
        self, matrix: Any, metric: Any, params: dict[str, Any], options: dict[str, Any]
    ) -> Index:
        params = {name: value for name, value in params.items() if value is not None}
        p = params.pop("p") if metric == "minkowski" else 2
        if isinstance(metric, DistanceMetric):
            metric = _unwrap(metric)
        # The index could do these, but a drop-in refuses what scikit-learn's tests expect it to.
        if self.algorithm == "kd_tree" and (metric in NOT_FOR_KD_TREE or "w" in params):
            raise ValueError(
                f"Metric {metric!r}, as given, is not valid for 'kd_tree'. Use algorithm='auto'."
            )
        if metric == "haversine" and matrix.shape[1] != 2 and self.algorithm == "brute":
            metric = "euclidean"  # Never searched: as in scikit-learn, the first query is refused instead.
        algorithm = "auto" if self.algorithm == "ball_tree" else self.algorithm
        return Index(matrix, metric, p, params or None, algorithm, self.recall, self.n_jobs, **options)

    def _queries(self, X: Any) -> Queries:
        """X encoded; None stands for the training rows."""
        if "_index" not in vars(self):
            check_is_fitted(self)
        if self.metric == "haversine" and self.n_features_in_ != 2:
            raise ValueError("Haversine distance only valid in 2 dimensions: latitude and longitude.")
        self._index.n_jobs = self.n_jobs  # It may be set after fit, as in scikit-learn.
        if X is None:
            return Queries(None, np.arange(self.n_samples_fit_))
        if isinstance(X, Queries):
            return X
        if self._dense_tree and issparse(X):
            raise ValueError(f"algorithm={self.algorithm!r} needs dense queries. Use algorithm='auto'.")
        return Queries(self._encoder.transform(sliceable(X, self.metric)))

    @property
    def _fit_X(self) -> Any:
        """The encoded training rows."""
        return self._index.rows()

    def __sklearn_tags__(self) -> Tags:
        return describe_input(super().__sklearn_tags__(), self.metric)


def sliceable(X: Any, metric: Any) -> Any:
    """Sparse X as CSR. A graph in a format that drops zeros is left for the index to refuse."""
    if issparse(X) and (metric != "precomputed" or X.format in ("coo", "csc", "lil")):
        return X.tocsr()
    return X


def describe_input(tags: Tags, metric: Any) -> Tags:
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    tags.input_tags.allow_nan = metric in ("nan_euclidean", "gower")
    return tags


def _unwrap(metric: DistanceMetric) -> Any:
    """A scikit-learn metric object as a name, where that says it all, or else as a function."""
    plain = re.match("Euclidean|Manhattan|Chebyshev|Haversine", type(metric).__name__)
    return plain[0].lower() if plain else partial(_measure, metric)


def _measure(metric: DistanceMetric, a: np.ndarray, b: np.ndarray) -> float:
    return float(metric.pairwise(np.atleast_2d(a), np.atleast_2d(b))[0, 0])
