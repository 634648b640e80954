"""What the Auto classifier and regressor share: from a table and its splits to a learnt `Model`."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._core.learning.smoothers import Shape
from nearkin._estimators.parameters import check_parameters
from nearkin._estimators.pickling import State, VersionedEstimator
from nearkin._estimators.predict.explain import (
    VALUES_PER_BATCH,
    ListedVotes,
    explanation,
    frame_backend,
    row_labels,
)
from nearkin._estimators.splits import (
    DEFAULT_FOLDS,
    has_repeated_rows,
    is_splitter,
    make_splits,
    row_keys,
    warn_of_repeated_rows,
)
from nearkin._learning.copies import Originals, has_many_copies, merge_copies
from nearkin._learning.model import Model
from nearkin._learning.targets import counted_rows
from nearkin._learning.training import Split, learn_and_test
from nearkin._tables.encoding import Encoder, fit_encoder
from nearkin._tables.values import is_missing
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights


@dataclass(eq=False, repr=False, kw_only=True)
class AutoKNN(MultiOutputMixin, VersionedEstimator, metaclass=ABCMeta):
    """Encodes a table, and leaves the rest to `nearkin._learning`."""

    cv: Any = None
    categorical: Any = None
    n_jobs: int | None = None

    _parts: ClassVar = {"_encoder": Encoder, "_model": Model}
    # By default, no further fold is fitted once this many rows have been held out.
    _enough_held_out: ClassVar[int]

    @abstractmethod
    def _read(self, y: Any, n_rows: int, weights: RowWeights) -> Outcomes:
        """The outcomes in y, with their weights."""

    @abstractmethod
    def _describe(self, model: Model) -> State:
        """The fitted attributes that depend on the kind of outcome."""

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
        model = self._learn(X, encoder, matrix, outcomes, groups)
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
            "best_params_": _parameters(model.smoothers),
            **self._describe(model),
        }
        if encoder.feature_names is not None:
            state["feature_names_in_"] = encoder.feature_names
        self.__dict__ = {
            key: value for key, value in vars(self).items() if key != "feature_names_in_"
        } | state
        return self

    def _learn(self, X: Any, encoder: Encoder, matrix: Any, outcomes: Outcomes, groups: Any) -> Model:
        learn = partial(learn_and_test, matrix, encoder.category_columns, n_jobs=self.n_jobs)
        if groups is None and not is_splitter(self.cv):
            merged = merge_copies(matrix, outcomes)
            model = learn(merged, partial(self._splits, X, merged, None))[0]
            if has_many_copies(outcomes, merged):
                return replace(model, originals=Originals.of(matrix[model.rows]))
            return model
        numbers = None if groups is None else _numbered(groups, len(outcomes))
        splits = self._splits(X, outcomes, numbers, np.arange(len(outcomes)))
        if numbers is not None and any(
            np.isin(numbers[test], numbers[train]).any() for train, test in splits
        ):
            raise ValueError("`cv` splits the groups. Leave it out, or pass GroupKFold() or the like.")
        if has_repeated_rows(matrix, outcomes, keys := row_keys(matrix, outcomes, 0, self.n_jobs)):
            warn_of_repeated_rows(keys, splits, splits)
        return learn(merge_copies(matrix, outcomes, splits), lambda places: splits, numbers)[0]

    def _splits(
        self, X: Any, outcomes: Outcomes, groups: np.ndarray | None, places: np.ndarray
    ) -> list[Split]:
        cv = self.cv
        if cv is None:
            cv = min(DEFAULT_FOLDS, len(counted_rows(outcomes) if groups is None else np.unique(groups)))
            if cv < 2:
                what = "n_samples=1" if groups is None else "one group"
                raise ValueError(f"{type(self).__name__} learns by holding rows out, and cannot with {what}.")
        if groups is not None and isinstance(cv, Integral):
            cv = GroupKFold(cv)
        splits = make_splits(cv, X, outcomes, groups, places)
        if splits is None:
            raise ValueError(
                "Leave-one-out would learn the metric again for every row. Pass a number of folds."
            )
        if self.cv is not None:
            return splits
        held_out = np.cumsum([len(test) for _, test in splits])
        return splits[: held_out.searchsorted(self._enough_held_out) + 1]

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
            to 1, and may be negative where a plane is fitted.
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


def _numbered(groups: Any, n_rows: int) -> np.ndarray:
    """In sorted order, which splitters go by."""
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"`groups` needs one label for each of {n_rows} rows, but has shape {labels.shape}.")
    if any(map(is_missing, set(labels.ravel().tolist()))):
        raise ValueError("`groups` has missing values. Give every row a group.")
    return np.unique(labels.ravel(), return_inverse=True)[1]


def _checked(encoder: Encoder, matrix: Any) -> Any:
    """Without infinities, and sparse rows as CSR with one entry to a cell."""
    if issparse(matrix):
        matrix = matrix.tocsr().astype(np.float64)
        matrix.sum_duplicates()
    encoder.check_finite(matrix, allow_nan=True)
    return matrix


def _parameters(smoothers: np.ndarray) -> dict[str, Any]:
    blend = [
        {
            "n_neighbors": k,
            "weights": Shape(shape).name.lower(),
            "degree": int(ridge > 0),
            "ridge": ridge,
            "share": share,
        }
        for k, shape, ridge, share in sorted(smoothers.tolist(), key=lambda smoother: -smoother[-1])
    ]
    return {name: blend[0][name] for name in ("n_neighbors", "weights", "degree")} | {"blend": blend}
