"""What the Auto classifier and regressor share: encoding a table, searching, and explaining."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, MultiOutputMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.auto.explain import listed_votes, points_of
from nearkin._estimators.auto.folds import DefaultFolds, Folding
from nearkin._estimators.auto.results import attributes_of
from nearkin._estimators.neighbors import checked_k
from nearkin._estimators.parameters import Folds, Seed, check_parameters
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._estimators.predict.explain import explanation, frame_backend, row_labels
from nearkin._holdout.forward import date_columns
from nearkin._holdout.splits import Matrix
from nearkin._input.numbers import quieted
from nearkin._input.types import ArrayInput, ColumnChoice, Frame, TableInput, TargetInput
from nearkin._learning.blending import width_of
from nearkin._learning.importances import importances
from nearkin._learning.model import Model
from nearkin._learning.novelty import Novelty
from nearkin._runtime.lazy import lazy
from nearkin._runtime.records import State
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, Outcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._warnings import MissingValuesWarning, warn


@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNN(
    MultiOutputMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, VersionedEstimator, metaclass=ABCMeta
):
    """Encodes a table, and leaves the rest to `search_blend`."""

    cv: Folds = None
    categorical: ColumnChoice | None = None
    random_state: Seed = 0
    n_jobs: int | None = None

    _parts: ClassVar = {"_encoder": Encoder, "_model": Model}
    _default_folds: ClassVar[DefaultFolds]

    @abstractmethod
    def _read(self, y: TargetInput, n_rows: int, weights: RowWeights) -> Outcomes:
        """The outcomes in y, with their weights."""

    def fit(
        self,
        X: TableInput,
        y: TargetInput,
        sample_weight: ArrayInput | None = None,
        *,
        groups: ArrayInput | None = None,
    ) -> Self:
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
        matrix = _checked(encoder, _in_local_time(encoder, matrix))
        outcomes = self._read(y, encoder.n_rows, RowWeights.read(sample_weight, encoder.n_rows))
        folding = Folding(name, self.cv, self._default_folds, X, self.random_state)
        search = folding.search(encoder, matrix, outcomes, groups, self.n_jobs)
        state = {
            "_encoder": encoder,
            "_model": search.model,
            "_matrix": None if issparse(matrix) else np.array(matrix),
            "_row_labels": row_labels(X),
            "_backend": frame_backend(X),
            "n_features_in_": encoder.n_features,
            "n_samples_fit_": encoder.n_rows,
            **attributes_of(search),
        }
        if isinstance(outcomes, LabelOutcomes):
            state["classes_"] = outcomes.classes if len(outcomes.classes) > 1 else outcomes.classes[0]
        if encoder.feature_names is not None:
            state["feature_names_in_"] = encoder.feature_names
        stale = ("feature_names_in_", "feature_importances_")
        self.__dict__ = {key: value for key, value in vars(self).items() if key not in stale} | _with_novelty(
            state
        )
        return self

    def __getstate__(self) -> State:
        return {name: value for name, value in super().__getstate__().items() if name != "_novelty"}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self.__dict__ = _with_novelty(self.__dict__)

    @lazy
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        by_column = importances(self._model, self._matrix, self._novelty, width_of(self._outcomes))
        return np.bincount(self._encoder.origins, by_column)

    @property
    def _outcomes(self) -> Outcomes:
        return self._model.learnt.outcomes

    @property
    def _n_features_out(self) -> int:
        return self._model.learnt.index.n_features

    def _encoded(self, X: TableInput) -> Matrix:
        if "_model" not in vars(self):
            check_is_fitted(self)
        self._model.learnt.index.n_jobs = self.n_jobs
        encoder = self._encoder
        matrix = _checked(encoder, _in_local_time(encoder, encoder.encode(X, self.n_jobs, by_name=True)))
        for column in self._novelty.swollen_gaps(matrix):
            warn(
                f"Column {encoder.name(column)} is missing in most of these rows, and was in few at fit. "
                "They are predicted to be like those few. If it is now missing for another reason, fit "
                "without it.",
                MissingValuesWarning,
            )
        return matrix

    def transform(self, X: TableInput) -> np.ndarray:
        """The rows' coordinates in the learnt space, where plain distance predicts well, as float32."""
        matrix = self._encoded(X)
        return points_of(self._model, self._novelty, matrix)

    def kneighbors(
        self, X: TableInput, n_neighbors: int = 5, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find each query's nearest training rows in the learnt space.

        Rows of weight 0 are left out, and so are all but the first of a row's copies.

        Parameters
        ----------
        X : table, array or sparse matrix
        n_neighbors : int, default=5
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (queries, n_neighbors)
            Only with `return_distance`. As in `explain`, they count how far a query is beyond the range.
        indices : ndarray of shape (queries, n_neighbors)
            Positions among the training rows.
        """
        matrix = self._encoded(X)
        model = self._model
        k = checked_k(n_neighbors, len(model.rows), self.n_samples_fit_, Queries(matrix))
        distances, places = model.learnt.index.search(points_of(model, self._novelty, matrix), k)
        beyond = np.hypot.reduce(self._novelty.distances_beyond(matrix), axis=1, initial=0)
        return (
            (np.hypot(distances, beyond[:, None]), model.rows[places])
            if return_distance
            else model.rows[places]
        )

    def explain(self, X: TableInput, top: int | None = None) -> Frame | np.recarray:
        """A table of the neighbours behind each prediction, one line for each query and neighbour.

        Parameters
        ----------
        X : table, array or sparse matrix
        top : int, optional
            List only so many neighbours, those of most weight, and then one line for the rest. It has no
            `neighbor`, their total `weight` and, for a regressor, their weighted mean `outcome`.

        Returns
        -------
        table : a frame of the kind of X, or a NumPy record array
            As from `KNeighborsClassifier.explain`. `distance` is in the learnt metric. A query's weights sum
            to 1, and may be negative where a plane is fitted or kriging used.
        """
        matrix = self._encoded(X)
        votes, shares = listed_votes(self._model, self._novelty, self._matrix, matrix)
        names = self._encoder.matrix_labels or (f"x{j}" for j in range(matrix.shape[1]))
        return explanation(
            votes._replace(rows=self._model.rows[votes.rows]),
            self._outcomes.columns(votes.rows),
            {} if shares is None else dict(zip(names, shares.T, strict=True)),
            query_labels=row_labels(X),
            neighbor_labels=self._row_labels,
            backend=frame_backend(X) or self._backend,
            top=top,
            averages=not isinstance(self._outcomes, LabelOutcomes),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags


def _with_novelty(state: State) -> State:
    model: Model = state["_model"]
    novelty = Novelty(
        quieted(state["_matrix"]),  # format 2 kept the values as they came
        model.learnt.outcomes,
        model.rows,
        model.columns,
        state["_encoder"].category_columns,
        model.column_shares,
        None if model.later is None else model.later.timeline,
        learns_gaps=True,
    )
    return state | {"_novelty": novelty}


def _in_local_time(encoder: Encoder, matrix: Matrix) -> Matrix:
    """Hours and weekdays follow the clock on the wall."""
    if zoned := [j for j in date_columns(encoder) if encoder.columns[j].zone]:
        matrix = matrix.copy()
        for j in zoned:
            matrix[:, j] = encoder.columns[j].local_seconds(matrix[:, j])
    return matrix


def _checked(encoder: Encoder, matrix: Matrix) -> Matrix:
    """Without infinities, and sparse rows as CSR with one entry to a cell."""
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.tocsr().astype(np.float64)
        matrix.sum_duplicates()
    encoder.check_finite(matrix, allow_nan=True)
    return matrix
