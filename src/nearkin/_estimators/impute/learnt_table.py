"""The training table of an `AutoKNNImputer`, and what has been learnt about filling each of its columns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import RandomState

from nearkin._estimators.impute.blend import Blend, Round, Target, choose_blend, learn_round
from nearkin._estimators.impute.guesses import Guesses
from nearkin._estimators.impute.matching import draw_matches
from nearkin._input import Ids
from nearkin._learning.model import Model
from nearkin._runtime.lazy import lazy
from nearkin._runtime.progress import Progress
from nearkin._search.index import Index
from nearkin._votes.draws import draw_columns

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
    masses
        The rows' weights, if they have any.
    """

    index: Index
    n_levels: np.ndarray
    origins: np.ndarray
    guesses: Guesses
    blends: dict[int, Blend] = field(default_factory=dict)
    masses: np.ndarray | None = None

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
        self._learn_new(columns)
        filled = queries.copy()
        with Progress(len(columns), "columns") as progress:
            for column in columns:
                target, rows = self._target(column), np.flatnonzero(wanted[:, column])
                filled[rows, column] = self._chosen(target, queries[rows], target.decided)
                progress.advance(1)
        return filled

    def draw(self, queries: np.ndarray, columns: list[int], random: RandomState) -> Ids:
        """For each query, a row that has a value in the first of `columns`, to fill them all from."""
        self._learn_new(columns)
        target = self._target(columns[0])
        donors = np.flatnonzero(target.known)
        if target.n_levels:
            levels, first = np.unique(target.values[donors], return_index=True)
            codes = levels.astype(np.intp)
            drawn = self._chosen(target, queries, lambda chances: draw_columns(chances[:, codes], random))
            return donors[first[drawn]]
        blend = self.blends[target.column]
        predictors, donors = blend.predictors, donors if blend.hidden_rows is None else blend.hidden_rows
        # The normal distribution's guess keeps the weak linear relations that a blend shrinks away, and
        # its deviation matches a row with few values to others like it.
        known, asked = (
            [self.guesses.guess(rows, target.column, predictors)] for rows in (self.rows[donors], queries)
        )
        for column in columns:
            rows, estimates = self.blends[column].hidden_rows, self.blends[column].hidden_estimates
            if rows is not None and estimates is not None and np.array_equal(rows, donors):
                known.append(estimates[:, None])
                asked.append(self._blended(self._target(column), queries))
        return donors[
            draw_matches(np.hstack(known), target.masses[donors], np.hstack(asked), random, self.index.n_jobs)
        ]

    def _learn_new(self, columns: list[int]) -> None:
        if new := [column for column in columns if column not in self.blends]:
            self.learn(new)

    def _chosen(
        self, target: Target, queries: np.ndarray, choose: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`choose` makes one number of each query's estimate."""
        chunks = np.array_split(queries, 1 + len(queries) * target.n_levels // ESTIMATES_PER_CHUNK)
        return np.concatenate([choose(self._blended(target, chunk)) for chunk in chunks])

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
        by_importance = np.argsort(-model.column_shares, kind="stable").tolist()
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
        predictors, models, shares = self.blends[target.column][:3]
        ways = [
            lambda: target.mean(target.known, len(queries)),
            lambda: target.plain(self.index, target.known, queries),
            lambda: models[0].predict(self.guesses.completed(queries, predictors)),
            lambda: models[1].predict(self._refined(queries, target.column, self._first_models())),
        ]
        estimates = [share * way() for share, way in zip(shares, ways, strict=False) if share]
        return np.sum(estimates, axis=0)

    def _target(self, column: int) -> Target:
        masses = np.ones(len(self.rows)) if self.masses is None else self.masses
        return Target(column, np.array(self.rows[:, column]), int(self.n_levels[column]), masses)
