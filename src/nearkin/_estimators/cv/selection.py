"""The grid search behind the CV estimators."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.base import Encoded, describe_input, encode
from nearkin._estimators.cv.evaluation import Evaluation
from nearkin._estimators.cv.grid import INDEX_KEYS, SEARCHED, ParameterGrid, k_as_number
from nearkin._estimators.cv.models import Models
from nearkin._estimators.cv.results import Results
from nearkin._estimators.cv.row_scores import RowScore
from nearkin._estimators.cv.scorers import Scorer
from nearkin._estimators.parameters import SearchParameters, learns_weights
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._holdout.splits import (
    fewest_places,
    has_repeated_rows,
    make_splits,
    row_keys,
    warn_of_repeated_rows,
)
from nearkin._runtime.threads import thread_count
from nearkin._search.metrics.table import traits_of

# What `metric="auto"` means for a table with missing values, and for one without.
METRIC_IF_MISSING = "expected_euclidean"
METRIC_IF_COMPLETE = "minkowski"


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsCV(MultiOutputMixin, SearchParameters, VersionedEstimator, metaclass=ABCMeta):
    """Searches once for each split, metric and scale, and scores every k and weighting from that."""

    n_neighbors: Any = field(default="auto", kw_only=False)
    weights: Any = "uniform"
    metric: Any = "auto"
    p: Any = 2
    scale: Any = "by_metric"
    cv: Any = 5
    scoring: Any = None
    selection: str = "best"
    random_state: Any = 0
    bandwidth: Any = 1.0
    degree: Any = 0
    include_ties: bool | str = "share"

    _model_class: ClassVar[Any]

    @abstractmethod
    def _row_score(self, outcomes: Any) -> RowScore[Any] | None:
        """`scoring`, if it is one that each row has by itself."""

    def _calibrate(self, best: Any, evaluation: Evaluation) -> None:
        """Tell the chosen model what it should know of the splits."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Score every candidate, then fit the chosen one on all rows.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Weighs each row's vote, and its part in the score.
        groups : array of shape (rows,), optional
            For a splitter that keeps groups together, such as `GroupKFold`.
        """
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer, by name or as a function, got {self.scoring!r}.")
        grid, whole = self._grid_and_rows(X)
        models = Models(self._model, whole, y, sample_weight, grid.settings(INDEX_KEYS))
        outcomes = models.outcomes
        keys = row_keys(whole.matrix, outcomes, self.random_state, self.n_jobs)
        repeated = has_repeated_rows(whole.matrix, outcomes, keys)
        splits = make_splits(self.cv, X, outcomes, groups, keys, repeated)
        if splits is None and learns_weights(self):
            raise ValueError(
                "feature_weights='learn' would flatter leave-one-out, as every row helps to choose the "
                "weights. Pass a number of folds as `cv`."
            )
        if repeated:
            warn_of_repeated_rows(keys, splits, self.cv)
        scoring = self._row_score(outcomes) or Scorer(self.scoring, X, outcomes, keys)
        evaluation = Evaluation(models, splits, scoring, thread_count(self.n_jobs))
        grid, results = _search(grid, evaluation)
        chosen = results.choose(self.selection)
        setting = grid.settings(tuple(sorted(SEARCHED)))[chosen]
        best = models.of_all_rows({key: setting[key] for key in INDEX_KEYS})
        vars(best).update(setting)
        self._calibrate(best, evaluation)
        self.__dict__.update(results.attributes(chosen), best_estimator_=best)
        return self

    def _grid_and_rows(self, X: Any) -> tuple[ParameterGrid, Encoded]:
        """X encoded, and the candidates with the defaults that depend on it."""
        given = ParameterGrid.read(type(self).__name__, self.__dict__)
        grid = given.with_default_metric(METRIC_IF_COMPLETE)
        whole = encode(self, X, metric := grid.values["metric"][0], None)
        if issparse(whole.matrix):
            # A graph holds only so many neighbours.
            return replace(grid, widens=grid.widens and not traits_of(metric).precomputed), whole
        euclidean = grid.values["p"] == [2] and "p" not in (self.metric_params or {})
        if euclidean and whole.matrix.dtype.kind == "f" and np.isnan(whole.matrix.max()):
            grid = given.with_default_metric(METRIC_IF_MISSING)
        return grid, whole

    def _model(self, **searched: Any) -> Any:
        shared = (item.name for item in fields(self._model_class) if item.name not in SEARCHED)
        return self._model_class(**{name: getattr(self, name) for name in shared} | searched)

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best.feature_names_in_

    @property
    def feature_weights_(self) -> np.ndarray:
        return self._best.feature_weights_

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: Any = None,
        return_distance: bool = True,
        *,
        exclude: tuple[Any, Any] | None = None,
    ) -> Any:
        """The chosen model's `kneighbors`."""
        return self._best.kneighbors(X, n_neighbors, return_distance, exclude=exclude)

    def kneighbors_graph(self, X: Any = None, n_neighbors: Any = None, mode: str = "connectivity") -> Any:
        """The chosen model's `kneighbors_graph`."""
        return self._best.kneighbors_graph(X, n_neighbors, mode)

    def measured_recall(self, n_neighbors: int | None = None, X: Any = None, allow: Any = None) -> float:
        """The chosen model's `measured_recall`."""
        return self._best.measured_recall(n_neighbors, X, allow)

    def explain(self, X: Any) -> Any:
        """The chosen model's `explain`."""
        return self._best.explain(X)

    def __sklearn_tags__(self) -> Tags:
        metric = self.metric if isinstance(self.metric, str) else None
        return describe_input(super().__sklearn_tags__(), METRIC_IF_MISSING if metric == "auto" else metric)


def _search(grid: ParameterGrid, evaluation: Evaluation) -> tuple[ParameterGrid, Results]:
    """Score the candidates that every split allows, and then any that the grid widens to."""
    most = fewest_places(evaluation.models.outcomes, evaluation.splits)

    def allowed(ks: list[Any]) -> list[Any]:
        return [k for k in ks if k_as_number(k) <= most or k == "all"]

    if not (ks := allowed(grid.values["n_neighbors"])):
        raise ValueError(
            f"No candidate fits a fold: the smallest n_neighbors is {grid.ks[0]}, and there are only "
            f"{most} rows to choose from. Try smaller numbers."
        )
    grid = grid.with_values(n_neighbors=ks)
    records = evaluation.records(grid)
    while True:
        results = Results(
            grid.settings(grid.listed),
            grid.in_order(records),
            evaluation.over_rows,
            evaluation.scoring.negligible,
            evaluation.scoring.exponent,
        )
        best_k = results.params[results.choose("best")]["n_neighbors"]
        if grid.ks[-1] == most or not (further := allowed(grid.further_ks(best_k))):
            return grid, results
        records = np.concatenate([records, evaluation.records(grid.with_values(n_neighbors=further))], axis=1)
        grid = grid.with_values(n_neighbors=grid.ks + further)
