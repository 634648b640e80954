"""What every estimator with an index shares: encoding rows, building the index, and reading queries."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators import quirks
from nearkin._estimators.parameters import SearchParameters, check_parameters, learns_weights
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._input import read
from nearkin._runtime.records import State
from nearkin._search.index import Index
from nearkin._search.metrics.table import traits_of
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._votes.neighborhoods import Queries


class Encoded(NamedTuple):
    """Training rows as a matrix, with the encoder that made it. `fit` takes this in place of X.

    `source` is what the user passed. `is_scaled` says that the encoder's scaling has been applied.
    """

    encoder: Encoder
    matrix: Any
    source: Any = None
    is_scaled: bool = False

    def scaled(self, n_jobs: int | None) -> "Encoded":
        if self.is_scaled:
            return self
        return Encoded(self.encoder, self.encoder.scaled(self.matrix, n_jobs), self.source, True)


def encode(given: SearchParameters, X: Any, metric: Any, scale: str | None) -> Encoded:
    """Learn the columns of X, for an estimator with the `given` parameters."""
    params: Mapping[str, Any] = (given.metric_params or {}) if traits_of(metric).missing else {}
    encoder, matrix = fit_encoder(
        quirks.sliceable(X, metric),
        type(given).__name__,
        scale=scale,
        metric=metric,
        categorical=given.categorical,
        feature_weights=None if learns_weights(given) else given.feature_weights,
        missing_values=params.get("missing_values"),
        n_jobs=given.n_jobs,
    )
    return Encoded(encoder, matrix, X)


class NeighborsBase(MultiOutputMixin, SearchParameters, VersionedEstimator):
    """An encoder and an index. Fitting gathers the new state first, so a failure changes nothing."""

    _parts: ClassVar = {"_encoder": Encoder}

    def _encoded(self, X: Any) -> Encoded:
        """The first step of `fit`: check the parameters, and encode and scale X."""
        check_parameters(type(self).__name__, vars(self))
        if isinstance(X, NeighborsBase):
            rows = quirks.rows_of(X)
            return Encoded(X._encoder, rows, X, is_scaled=True)
        if quirks.is_fitted_search(X):
            rows, given = quirks.rows_of(X), quirks.with_metric_of(self, X)
            quirks.warn_if_overruled(self, given)
            X = encode(given, rows, given.metric, self.scale)._replace(source=X)
        elif not isinstance(X, Encoded):
            X = encode(self, X, self.metric, self.scale)
        return X.scaled(self.n_jobs)

    def _fit(self, rows: Encoded, **further: Any) -> Self:
        """The last step: index the rows, and adopt the result with any `further` fitted attributes."""
        encoder, matrix, source, _ = rows
        if learns_weights(self) and encoder.weights is None:
            raise ValueError("feature_weights='learn' needs y. Pass a fitted predictor's `feature_weights_`.")
        given = quirks.with_metric_of(self, source) if quirks.is_fitted_search(source) else self
        metric, params = quirks.effective_metric(given)
        if quirks.refusal_waits_for_a_query(given, matrix.shape[1]):
            return self._adopt({"n_features_in_": matrix.shape[1]}, dropping=("_index",))
        arguments = quirks.index_arguments(metric, params, self.algorithm, encoder.scaler)
        # Only a search for a number of neighbours can be approximate.
        recall = self.recall if hasattr(self, "n_neighbors") else None
        # Scaling made a new matrix, which the index need not copy again.
        stored: Any = matrix if encoder.scaler.spread is None else read(matrix, "X", self.n_jobs)
        state = {
            "_encoder": encoder,
            "_index": Index(
                stored, **arguments, recall=recall, n_jobs=self.n_jobs, **encoder.index_options()
            ),
            "_allow": None,
            "_dense_tree": self.algorithm in quirks.TREES and not issparse(matrix),
            "effective_metric_": metric,
            "effective_metric_params_": params,
            "n_features_in_": encoder.n_features,
            "n_samples_fit_": matrix.shape[0],
        }
        if encoder.feature_names is not None:
            state["feature_names_in_"] = encoder.feature_names
        if encoder.weights is not None:
            state["feature_weights_"] = encoder.weights
        return self._adopt(state | further, dropping=("feature_names_in_", "feature_weights_"))

    def _adopt(self, state: State, dropping: tuple[str, ...] = ()) -> Self:
        """Take on new fitted attributes in one step, which no interruption can cut in two."""
        kept = dict(vars(self))
        for name in dropping:
            kept.pop(name, None)
        self.__dict__ = kept | state
        return self

    def _queries(self, X: Any) -> Queries:
        """X encoded; None stands for the training rows."""
        if "_index" not in self.__dict__:
            check_is_fitted(self, "n_features_in_")
            raise quirks.late_refusal(self.n_features_in_)
        self._index.n_jobs = self.n_jobs  # It may be set after fit, as in scikit-learn.
        if X is None:
            return Queries(None, np.arange(self.n_samples_fit_))
        if isinstance(X, Queries):
            return X
        if type(X) is not np.ndarray:
            if self._dense_tree and issparse(X):
                raise ValueError(f"algorithm={self.algorithm!r} needs dense queries. Use algorithm='auto'.")
            X = quirks.sliceable(X, self._index.metric)
        return Queries(self._encoder.transform(X, self.n_jobs))

    @property
    def _fit_X(self) -> Any:
        """The encoded and scaled training rows."""
        return self._index.rows()

    def __sklearn_tags__(self) -> Tags:
        return describe_input(super().__sklearn_tags__(), self.metric)


def describe_input(tags: Tags, metric: Any) -> Tags:
    traits = traits_of(metric)
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = traits.precomputed
    tags.input_tags.positive_only = traits.precomputed
    tags.input_tags.allow_nan = traits.missing
    return tags
