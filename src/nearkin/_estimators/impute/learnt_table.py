"""The training table of an `AutoKNNImputer`, and what has been learnt about filling each of its columns."""

from dataclasses import dataclass, field

import numpy as np

from nearkin._estimators.impute.blend import Blend, Round, Target, choose_blend, learn_round
from nearkin._estimators.impute.guesses import Guesses
from nearkin._learning.model import Model
from nearkin._runtime.lazy import lazy
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index

FEWEST_TO_LEARN = 16  # known cells
# Round two fills the most important of a column's predictors again: this many at most.
MOST_REFINED = 4
# It is left out of a wider table than this, where the first guesses have plenty to go by.
MOST_COLUMNS_REFINED = 24
ESTIMATES_PER_CHUNK = 2**22  # rows times levels

# By column, its predictors and its model of round one.
FirstModels = dict[int, tuple[np.ndarray, Model]]


@dataclass(frozen=True, eq=False)
class LearntTable:
    """Round one learns each column from the others, completed by `guesses`. Round two learns it again
    with the most important of them as round one fills them.

    Attributes
    ----------
    index
        Under "nan_euclidean", of standardised rows in random order.
    n_levels, origins
        As in `TrainingTable`. A column with levels holds their codes.
    blends
        By column. One that is lacking is learnt when it is first needed.
    """

    index: Index
    n_levels: np.ndarray
    origins: np.ndarray
    guesses: Guesses
    blends: dict[int, Blend] = field(default_factory=dict)

    @lazy
    def rows(self) -> np.ndarray:
        return np.asarray(self.index.rows())

    @lazy
    def refinable(self) -> np.ndarray:
        """A mask of the columns whose guesses round two may replace: numbers with missing training values."""
        missing = np.isnan(self.rows)
        narrow = len(self.n_levels) <= MOST_COLUMNS_REFINED
        return missing.any(axis=0) & ~missing.all(axis=0) & (self.n_levels == 0) & narrow

    def learn(self, columns: list[int]) -> None:
        """Add blends for these columns. The first call must name all that have some missing values."""
        with Progress(2 * len(columns), "steps") as progress:
            first = {}
            for column in columns:
                first[column] = self._first_round(column)
                progress.advance(1)
            models = self._first_models() | {
                column: (predictors, rounds[0].model)
                for column, (predictors, rounds) in first.items()
                if rounds
            }
            for column, (predictors, rounds) in first.items():
                target = self._target(column)
                if rounds and self._places_to_refine(column, models):
                    features = self._refined(self.rows, column, models)
                    rounds = [*rounds, self._round(target, features, predictors)]
                own_columns = self.origins == self.origins[column]
                self.blends[column] = choose_blend(target, self.index, own_columns, predictors, rounds)
                progress.advance(1)

    def estimate(self, queries: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """`queries` with a value in each cell that is `wanted`."""
        columns = np.flatnonzero(wanted.any(axis=0)).tolist()
        if new := [column for column in columns if column not in self.blends]:
            self.learn(new)
        filled = queries.copy()
        with Progress(len(columns), "columns") as progress:
            for column in columns:
                target, rows = self._target(column), np.flatnonzero(wanted[:, column])
                for chunk in np.array_split(rows, 1 + len(rows) * target.n_levels // ESTIMATES_PER_CHUNK):
                    filled[chunk, column] = self._blended(target, queries[chunk])
                progress.advance(1)
        return filled

    def _first_round(self, column: int) -> tuple[np.ndarray, list[Round]]:
        """The column's predictors, and round one, unless there is too little to learn from."""
        target, predictors = self._target(column), self.guesses.predictors(column, self.origins)
        values = target.values[target.known]
        if len(values) < FEWEST_TO_LEARN or not len(predictors) or values.min() == values.max():
            return predictors, []
        return predictors, [self._round(target, self.guesses.completed(self.rows, predictors), predictors)]

    def _round(self, target: Target, features: np.ndarray, predictors: np.ndarray) -> Round:
        return learn_round(target, features, self.index.metric.categorical[predictors], self.index.n_jobs)

    def _first_models(self) -> FirstModels:
        blends = self.blends.copy().items()
        return {column: (blend.predictors, blend.models[0]) for column, blend in blends if blend.models}

    def _places_to_refine(self, column: int, models: FirstModels) -> list[int]:
        """Among the column's predictors."""
        predictors, model = models[column]
        by_importance = np.argsort(-model.importances, kind="stable").tolist()
        places = [
            each for each in by_importance if self.refinable[predictors[each]] and predictors[each] in models
        ]
        return places[:MOST_REFINED]

    def _refined(self, rows: np.ndarray, column: int, models: FirstModels) -> np.ndarray:
        """The predictors of `column` as round one fills them without seeing it.

        If it did, a training row's filled values would give its own value away, as a query's cannot.
        """
        predictors, _ = models[column]
        features = self.guesses.completed(rows, predictors)
        for place in self._places_to_refine(column, models):
            missing = np.flatnonzero(np.isnan(rows[:, predictors[place]]))
            if len(missing):
                its_predictors, model = models[predictors[place]]
                blind = np.where(self.origins == self.origins[column], np.nan, rows[missing])
                features[missing, place] = model.predict(self.guesses.completed(blind, its_predictors))[:, 0]
        return features

    def _blended(self, target: Target, queries: np.ndarray) -> np.ndarray:
        predictors, models, shares, _, _ = self.blends[target.column]
        ways = [
            lambda: target.mean(target.known, len(queries)),
            lambda: target.plain(self.index, target.known, queries),
            lambda: models[0].predict(self.guesses.completed(queries, predictors)),
            lambda: models[1].predict(self._refined(queries, target.column, self._first_models())),
        ]
        estimates = [share * way() for share, way in zip(shares, ways, strict=False) if share]
        return target.decided(np.sum(estimates, axis=0))

    def _target(self, column: int) -> Target:
        return Target(column, np.array(self.rows[:, column]), int(self.n_levels[column]))
