"""What the Auto classifier and regressor share: encoding a table, searching, and explaining."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.auto.folds import DefaultFolds, Folding
from nearkin._estimators.parameters import check_parameters
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._estimators.predict.explain import (
    VALUES_PER_BATCH,
    ListedVotes,
    explanation,
    frame_backend,
    row_labels,
)
from nearkin._learning.model import Model
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
from nearkin._votes.row_weights import RowWeights


@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNN(MultiOutputMixin, VersionedEstimator, metaclass=ABCMeta):
    """Encodes a table, and leaves the rest to `search_blend`."""

    cv: Any = None
    categorical: Any = None
    n_jobs: int | None = None

    _parts: ClassVar = {"_encoder": Encoder, "_model": Model}
    _default_folds: ClassVar[DefaultFolds]

    @abstractmethod
    def _read(self, y: Any, n_rows: int, weights: RowWeights) -> Outcomes:
        """The outcomes in y, with their weights."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn a metric, and choose how to combine neighbours by cross-validation.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's vote, and its part in the learning and the score.
        groups : array of shape (rows,), optional
            Rows of one group, such as a patient's visits, are never used to predict each other.
        """
        name = type(self).__name__
        check_parameters(name, vars(self))
        encoder, matrix = fit_encoder(X, name, categorical=self.categorical, n_jobs=self.n_jobs)
        matrix = _checked(encoder, matrix)
        outcomes = self._read(y, encoder.n_rows, RowWeights.read(sample_weight, encoder.n_rows))
        folding = Folding(name, self.cv, self._default_folds, X)
        search = folding.search(matrix, encoder.category_columns, outcomes, groups, self.n_jobs)
        model = search.model
        state = {
            "_encoder": encoder,
            "_model": model,
            # Only to explain distances by column, which is not done for sparse rows.
            "_matrix": None if issparse(matrix) else np.array(matrix),
            "_row_labels": row_labels(X),
            "_backend": frame_backend(X),
            "n_features_in_": encoder.n_features,
            "n_samples_fit_": encoder.n_rows,
            "feature_importances_": np.bincount(encoder.origins, model.importances),
            **search.attributes(),
        }
        if isinstance(outcomes, LabelOutcomes):
            state["classes_"] = outcomes.classes if len(outcomes.classes) > 1 else outcomes.classes[0]
        if encoder.feature_names is not None:
            state["feature_names_in_"] = encoder.feature_names
        self.__dict__ = {
            key: value for key, value in vars(self).items() if key != "feature_names_in_"
        } | state
        return self

    def _encoded(self, X: Any) -> Any:
        if "_model" not in vars(self):
            check_is_fitted(self)
        self._model.index.n_jobs = self.n_jobs
        return _checked(self._encoder, self._encoder.encode(X, self.n_jobs))

    def explain(self, X: Any) -> Any:
        """A table of the neighbours behind each prediction, one line for each query and neighbour.

        Returns
        -------
        table : a frame of the kind of X, or a NumPy record array
            As from `KNeighborsClassifier.explain`. `distance` is in the learnt metric. A query's weights sum
            to 1, and may be negative where a plane is fitted or kriging used.
        """
        matrix = self._encoded(X)
        model, encoder = self._model, self._encoder
        distances, found, (weights,) = model.weigh(matrix)
        queries, ranks = weights.nonzero()
        neighbors = found[queries, ranks]
        votes = ListedVotes(
            queries, model.rows[neighbors], distances[queries, ranks], weights[queries, ranks]
        )
        shares = {}
        if self._matrix is not None and not issparse(matrix):
            count = 1 + len(queries) * max(matrix.shape[1], len(model.space.axes)) // VALUES_PER_BATCH
            batches = zip(np.array_split(queries, count), np.array_split(votes.rows, count), strict=True)
            parts = [model.distance_shares(matrix[asked], self._matrix[rows]) for asked, rows in batches]
            names = encoder.matrix_labels or [f"x{j}" for j in range(matrix.shape[1])]
            shares = dict(zip(names, np.vstack(parts).T, strict=True))
        return explanation(
            votes,
            model.outcomes.columns(neighbors),
            shares,
            query_labels=row_labels(X),
            neighbor_labels=self._row_labels,
            backend=frame_backend(X) or self._backend,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


def _checked(encoder: Encoder, matrix: Any) -> Any:
    """Without infinities, and sparse rows as CSR with one entry to a cell."""
    if issparse(matrix):
        matrix = matrix.tocsr().astype(np.float64)
        matrix.sum_duplicates()
    encoder.check_finite(matrix, allow_nan=True)
    return matrix
