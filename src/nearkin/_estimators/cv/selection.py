"""The grid search behind the CV estimators: candidates, splits and their scores."""

import copy
import time
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from itertools import islice, product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.base import Encoded, describe_input, sliceable
from nearkin._estimators.cv.folds import Fold, Rows
from nearkin._estimators.cv.results import FIT_TIME, choose, k_as_number, summarise
from nearkin._estimators.parameters import SearchParameters, check_parameters
from nearkin._estimators.pickling import VersionedEstimator
from nearkin._runtime.progress import Progress
from nearkin._tables.encoder import Encoder
from nearkin._tables.targets import as_row_weights
from nearkin._votes.batches import Queries

# In GridSearchCV's order.
SEARCHED = ("metric", "n_neighbors", "scale", "weights")
MOST_VALUES = 100_000
# Leave-one-out has one score; the spread of a scorer's is estimated on this many parts of the rows.
PARTS = 5


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsCV(MultiOutputMixin, SearchParameters, VersionedEstimator, metaclass=ABCMeta):
    """Searches once for each split, metric and scale, and scores every k and weighting from that."""

    n_neighbors: Any = field(default=tuple(range(1, 31)), kw_only=False)
    weights: Any = "uniform"
    scale: Any = "standard"
    cv: Any = 5
    scoring: Any = None
    selection: str = "best"
    random_state: Any = 0
    bandwidth: float = 1.0
    include_ties: bool = False

    _model_class: ClassVar[Any]
    _default_scoring: ClassVar[str]

    @abstractmethod
    def _clean_y(self, model: Any) -> np.ndarray:
        """y as a model fitted on it has understood it."""

    @abstractmethod
    def _part_of_y(self, model: Any, rows: Any) -> Any:
        """The outcomes of some training rows, in the form that is quickest to fit again."""

    @abstractmethod
    def _strata(self, model: Any) -> np.ndarray:
        """A code for each training row; shuffled splits hold the same share of every code."""

    @abstractmethod
    def _row_scoring(self, model: Any, part: Any) -> tuple[Callable[..., Any], Callable[..., Any], Any]:
        """The default score of single rows, as the first arguments of `Fold.row_scores`."""

    def _scorer_y(self, model: Any, y: np.ndarray, part: Any) -> np.ndarray:
        """What a scorer compares the predictions of a fold's model with."""
        return y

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
        grid = self._grid()
        encoder = Encoder(None, self.categorical, self.feature_weights, owner=type(self).__name__)
        whole = Encoded(encoder, encoder.fit_encode(sliceable(X, grid["metric"][0])))
        n_rows = whole.matrix.shape[0]
        weights = None if sample_weight is None else as_row_weights(sample_weight, n_rows)
        # Faults in the data surface here, with the row numbers of X and not those of a fold.
        for metric in grid["metric"]:
            model = self._model(metric=metric).fit(whole, y, weights)
        rows = Rows(X, self._clean_y(model), weights)
        splits = self._splits(model, rows, groups)
        params, records = self._evaluate(grid, whole, model, rows, splits)
        results, errors = summarise(params, records, splits[0] is None)
        chosen = choose(results, errors, self.selection)
        best = self._model(**params[chosen]).fit(X, self._part_of_y(model, slice(None)), weights)
        best._encoder.owner = type(self).__name__
        self.best_estimator_, self.best_index_, self.best_params_ = best, chosen, params[chosen]
        self.best_score_ = float(results["mean_test_score"][chosen])
        self.cv_results_, self.standard_errors_, self.n_splits_ = results, errors, len(splits)
        return self

    def _grid(self) -> dict[str, list[Any]]:
        name, grid = type(self).__name__, {}
        check_parameters(name, {key: value for key, value in vars(self).items() if key not in SEARCHED})
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer, by name or as a function, got {self.scoring!r}.")
        for key in SEARCHED:
            given = getattr(self, key)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            values = list(islice(given, MOST_VALUES + 1)) if several else [given]
            if len(values) > MOST_VALUES:
                raise ValueError(f"{name} tries at most {MOST_VALUES} values of {key!r}. Take larger steps.")
            if not values or (key == "n_neighbors" and None in values):
                raise ValueError(f"The {key!r} parameter of {name} needs values to try, got {given!r}.")
            for value in values:
                check_parameters(name, {key: value})
            grid[key] = [value.item() if isinstance(value, np.generic) else value for value in values]
        return grid

    def _model(self, **searched: Any) -> Any:
        shared = (item.name for item in fields(self._model_class) if item.name not in SEARCHED)
        return self._model_class(**{name: getattr(self, name) for name in shared}, **searched)

    def _splits(self, model: Any, rows: Rows, groups: Any) -> list[Any]:
        """Pairs (train, test), or a single None for leave-one-out."""
        leave_one_out = isinstance(self.cv, str)
        if leave_one_out and self.cv != "loo":
            raise ValueError(f"cv must be a number of folds, 'loo', a splitter or splits, got {self.cv!r}.")
        if not (leave_one_out or self.cv is None or isinstance(self.cv, Integral)):
            splits = list(check_cv(self.cv).split(rows.X, rows.y, groups))
            if not splits:
                raise ValueError("`cv` gave no splits. A generator can be used only once: pass a list.")
            if not all(len(train) and len(test) for train, test in splits):
                raise ValueError("`cv` gave a split with no rows on one side. Leave that split out.")
            return splits
        if groups is not None:
            raise ValueError(f"cv={self.cv!r} would split the groups. Pass cv=GroupKFold(), or the like.")
        return [None] if leave_one_out else self._shuffled_splits(model, 5 if self.cv is None else self.cv)

    def _shuffled_splits(self, model: Any, count: Any) -> list[Any]:
        strata = self._strata(model)
        splitter = StratifiedKFold if strata.any() else KFold
        return list(splitter(count, shuffle=True, random_state=self.random_state).split(strata, strata))

    def _evaluate(
        self, grid: dict[str, list[Any]], whole: Encoded, full: Any, rows: Rows, splits: list[Any]
    ) -> tuple[list[dict[str, Any]], np.ndarray]:
        """The candidates that every split allows, and records of shape (candidates, splits, 5).

        `full` is a model fitted on all the rows.
        """
        ks = sorted(set(grid["n_neighbors"]), key=k_as_number)
        records = np.full((*map(len, grid.values()), len(splits), 5), np.nan)
        jobs = list(product(enumerate(grid["metric"]), enumerate(grid["scale"]), enumerate(splits)))
        with Progress(len(jobs), "folds") as progress:
            for (m, metric), (s, scale), (f, split) in jobs:
                start = time.perf_counter()
                model, queries = self._fit_split(whole, full, rows, split, metric, scale)
                fold = Fold(model, queries, ks, grid["weights"])
                fitted = time.perf_counter()
                if not fold.ks:
                    raise ValueError(
                        f"No candidate fits a fold: the smallest n_neighbors is {ks[0]}, and there are only "
                        f"{model._available(queries)} rows to choose from. Try smaller numbers."
                    )
                scores = self._score(fold, full, rows, split)
                times = fitted - start, (time.perf_counter() - fitted) / scores[0].size
                record = dict(zip(fold.ks, np.stack(np.broadcast_arrays(*scores, *times), -1), strict=True))
                for i, k in enumerate(grid["n_neighbors"]):
                    records[m, i, s, :, f] = record.get(k, np.nan)
                progress.advance(1)
        records = records.reshape(-1, len(splits), 5)
        allowed = np.flatnonzero(~np.isnan(records[..., FIT_TIME]).any(axis=1))
        candidates = list(product(*grid.values()))
        return [dict(zip(SEARCHED, candidates[i], strict=True)) for i in allowed], records[allowed]

    def _fit_split(
        self, whole: Encoded, full: Any, rows: Rows, split: Any, metric: Any, scale: Any
    ) -> tuple[Any, Queries]:
        train, test = (slice(None), None) if split is None else map(np.asarray, split)
        encoder, matrix = copy.copy(whole.encoder), whole.matrix
        if metric == "precomputed":
            matrix = matrix[:, train]
        training = matrix[train]
        encoder.scaler = encoder.fit_scaler(training, scale, metric)
        weights = None if rows.weights is None else rows.weights[train]
        model = self._model(metric=metric, scale=scale)
        model.fit(Encoded(encoder, encoder.scaler.apply(training)), self._part_of_y(full, train), weights)
        return model, model._queries(None) if test is None else Queries(encoder.scaler.apply(matrix[test]))

    def _score(self, fold: Fold, full: Any, rows: Rows, split: Any) -> tuple[Any, Any, Any]:
        """A fold's scores; for leave-one-out, also their deviations and standard errors."""
        test = slice(None) if split is None else np.asarray(split[1])
        part = self._part_of_y(full, test)
        if self.scoring in (None, self._default_scoring):
            # A default score blind to class_weight would choose k = 1, where it has no effect.
            weights = full._row_weights if self.scoring is None else rows.weights
            weights = None if weights is None else weights[test]
            mean, deviation = fold.row_scores(*self._row_scoring(fold.model, part), weights)
            return mean, deviation, deviation / np.sqrt(max(fold.queries.size - 1, 1))
        scorer, rows = get_scorer(self.scoring), rows if split is None else rows.take(np.asarray(test))
        rows = rows._replace(y=self._scorer_y(fold.model, rows.y, part))
        if split is not None:
            return fold.scorer_scores(scorer, rows)[0], np.nan, np.nan
        # Each part needs every class, and two rows.
        count = min(PARTS, np.bincount(self._strata(fold.model)).min(), fold.queries.size // 2)
        parts = [each for _, each in self._shuffled_splits(fold.model, count)] if count > 1 else []
        scores = fold.scorer_scores(scorer, rows, parts)
        deviation = scores[1:].std(axis=0) if len(scores) > 1 else np.zeros_like(scores[0])
        return scores[0], deviation, deviation / np.sqrt(max(len(scores) - 2, 1))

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

    def kneighbors(self, X: Any = None, n_neighbors: Any = None, return_distance: bool = True) -> Any:
        """The chosen model's `kneighbors`."""
        return self._best.kneighbors(X, n_neighbors, return_distance)

    def kneighbors_graph(self, X: Any = None, n_neighbors: Any = None, mode: str = "connectivity") -> Any:
        """The chosen model's `kneighbors_graph`."""
        return self._best.kneighbors_graph(X, n_neighbors, mode)

    def explain(self, X: Any) -> Any:
        """The chosen model's `explain`."""
        return self._best.explain(X)

    def __sklearn_tags__(self) -> Tags:
        return describe_input(
            super().__sklearn_tags__(), self.metric if isinstance(self.metric, str) else None
        )
