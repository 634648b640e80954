"""The grid search behind the CV estimators."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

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
from nearkin._estimators.cv.stand_ins import METRIC_IF_COMPLETE, METRIC_IF_MISSING, Answer, StandIns
from nearkin._estimators.parameters import (
    Folds,
    Metric,
    NeighborCount,
    SearchParameters,
    Seed,
    learns_weights,
)
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._estimators.predict.explain import ListedVotes
from nearkin._estimators.predict.predictor import QueryInput, Weights
from nearkin._holdout.forward import date_columns, forward_folds
from nearkin._holdout.repeats import has_many_copies, warn_of_copies
from nearkin._holdout.splits import (
    fewest_places,
    is_splitter,
    make_splits,
    row_fingerprints,
)
from nearkin._holdout.subjects import find_subjects
from nearkin._input.numbers import quieted
from nearkin._input.types import ArrayInput, Frame, TableInput, TargetInput
from nearkin._learning.targets import counted_rows
from nearkin._runtime.records import State
from nearkin._runtime.threads import thread_count
from nearkin._search.metrics.table import traits_of
from nearkin._votes.neighborhoods import Queries


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsCV(MultiOutputMixin, SearchParameters, VersionedEstimator, metaclass=ABCMeta):
    """Searches once for each split, metric and scale, and scores every k and weighting from that."""

    n_neighbors: NeighborCount | Literal["auto"] | Iterable[NeighborCount] = field(
        default="auto", kw_only=False
    )
    weights: Weights | Sequence[Weights] = "uniform"
    metric: Metric | Sequence[Metric] = "auto"  # type: ignore[assignment]
    p: float | Sequence[float] = 2  # type: ignore[assignment]
    scale: str | Sequence[str | None] | None = "by_metric"  # type: ignore[assignment]
    cv: Folds | Literal["loo"] = 5
    scoring: str | Callable[..., float] | None = None
    selection: str = "best"
    random_state: Seed = 0
    bandwidth: float | Sequence[float] = 1.0
    degree: int | Sequence[int] = 0
    include_ties: bool | str = "share"

    _model_class: ClassVar[Any]
    _parts: ClassVar = {"_stand_ins": StandIns}

    @abstractmethod
    def _row_score(self, outcomes: Any) -> RowScore[Any] | None:
        """`scoring`, if it is one that each row has by itself."""

    def _calibrate(self, best: Any, evaluation: Evaluation) -> None:
        """Tell the chosen model what it should know of the splits."""

    def fit(
        self,
        X: TableInput,
        y: TargetInput,
        sample_weight: ArrayInput | None = None,
        *,
        groups: ArrayInput | None = None,
    ) -> Self:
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
        keys = row_fingerprints(whole.matrix, outcomes, self.random_state, self.n_jobs)
        repeated = has_many_copies(whole.matrix, outcomes, keys, whole.encoder.category_columns)
        subjects = (
            None
            if is_splitter(self.cv)
            else find_subjects(whole.matrix, outcomes, keys, whole.encoder.category_columns)
        )
        places = keys if subjects is None else subjects.numbers
        splits = make_splits(self.cv, X, outcomes, groups, places, repeated or subjects is not None)
        if splits is None and learns_weights(self):
            raise ValueError(
                "feature_weights='learn' would flatter leave-one-out, as every row helps to choose the "
                "weights. Pass a number of folds as `cv`."
            )
        if subjects is not None:
            subjects.doubt(whole.encoder.name, kept_together=splits is not None).warn()
        elif repeated:
            warn_of_copies(keys, splits, is_splitter(self.cv))
        scoring = self._row_score(outcomes) or Scorer(self.scoring, X, outcomes, keys)
        evaluation = Evaluation(models, splits, scoring, thread_count(self.n_jobs))
        grid, results = _search(grid, evaluation)
        chosen = results.choose(self.selection)
        setting = grid.settings(tuple(sorted(SEARCHED)))[chosen]
        best = models.of_all_rows({key: setting[key] for key in INDEX_KEYS})
        vars(best).update(setting)
        self._calibrate(best, evaluation)
        stand_ins = self._stand_ins_for(
            best, grid.with_values(**{key: [setting[key]] for key in INDEX_KEYS}), evaluation
        )
        self.__dict__.update(results.attributes(chosen), best_estimator_=best, _stand_ins=stand_ins)
        return self

    def _stand_ins_for(self, best: Any, grid: ParameterGrid, evaluation: Evaluation) -> StandIns:
        """With a date, and no splitter from the user, `grid` is searched again on forward folds."""
        (encoder, matrix, *_), outcomes = evaluation.models.whole, evaluation.models.outcomes
        if not (dates := date_columns(encoder)) or is_splitter(self.cv):
            return StandIns()
        forward = forward_folds(
            best._fit_X, dates, matrix[:, dates], outcomes.numbers, counted_rows(outcomes)
        )
        if forward is None or fewest_places(outcomes, forward.splits) < k_as_number(grid.ks[0]) < np.inf:
            return StandIns()
        grid, results = _search(grid, replace(evaluation, splits=forward.splits))
        setting = grid.settings(tuple(sorted(SEARCHED)))[results.choose(self.selection)]
        return StandIns(forward.timeline, {key: setting[key] for key in SEARCHED if key not in INDEX_KEYS})

    def _model_for(self, X: QueryInput) -> tuple[Any, Queries]:
        """The chosen model or its twin for gaps, and X encoded."""
        queries = (best := self._best)._queries(X)
        return self._stand_ins.for_gaps(best, queries) if self.metric == "auto" else best, queries

    def _ask(self, X: QueryInput, question: Callable[[Any, Queries], Answer]) -> Answer:
        model, queries = self._model_for(X)
        return self._stand_ins.answer(model, queries, question)

    @property
    def later_params_(self) -> State | None:
        check_is_fitted(self)
        return self._stand_ins.later_params

    def _grid_and_rows(self, X: TableInput) -> tuple[ParameterGrid, Encoded]:
        """X encoded, and the candidates with the defaults that depend on it."""
        given = ParameterGrid.read(type(self).__name__, self.__dict__)
        grid = given.with_default_metric(METRIC_IF_COMPLETE)
        whole = encode(self, X, metric := grid.values["metric"][0], None)
        if issparse(whole.matrix):
            # A graph holds only so many neighbours.
            return replace(grid, widens=grid.widens and not traits_of(metric).precomputed), whole
        euclidean = grid.values["p"] == [2] and "p" not in (self.metric_params or {})
        if euclidean and whole.matrix.dtype.kind == "f" and np.isnan(whole.matrix.max()):
            return given.with_default_metric(METRIC_IF_MISSING), whole._replace(matrix=quieted(whole.matrix))
        return grid, whole

    def _model(self, **searched: Any) -> Any:
        shared = (item.name for item in fields(self._model_class) if item.name not in SEARCHED)
        return self._model_class(**{name: getattr(self, name) for name in shared} | searched)

    @property
    def _best(self) -> Any:
        if "best_estimator_" not in vars(self):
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
        X: QueryInput = None,
        n_neighbors: NeighborCount | None = None,
        return_distance: bool = True,
        *,
        exclude: tuple[Any, Any] | None = None,
    ) -> Any:
        """The chosen model's `kneighbors`."""
        model, queries = self._model_for(X)
        return model.kneighbors(queries, n_neighbors, return_distance, exclude=exclude)

    def kneighbors_graph(
        self, X: QueryInput = None, n_neighbors: NeighborCount | None = None, mode: str = "connectivity"
    ) -> Any:
        """The chosen model's `kneighbors_graph`."""
        model, queries = self._model_for(X)
        return model.kneighbors_graph(queries, n_neighbors, mode)

    def measured_recall(
        self, n_neighbors: int | None = None, X: QueryInput = None, allow: ArrayInput | None = None
    ) -> float:
        """The chosen model's `measured_recall`."""
        return self._best.measured_recall(n_neighbors, X, allow)

    def explain(self, X: QueryInput) -> Frame | np.recarray:
        """The chosen model's `explain`."""
        model, queries = self._model_for(X)
        parts = []
        for each, rows in self._stand_ins.parts(model, queries):
            votes = each._listed_votes(queries if len(rows) == queries.size else queries.take(rows))
            parts.append(votes._replace(queries=rows[votes.queries]))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = columns[0].argsort(kind="stable")
        return model._explanation(X, queries, ListedVotes._make(column[order] for column in columns))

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
