"""Fit each split, search it once, and score every k and weighting on it."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._estimators.base import Encoded
from nearkin._estimators.cv.folds import Fold, Scores, Voting
from nearkin._estimators.cv.grid import INDEX_KEYS, VOTE_KEYS, Grid
from nearkin._estimators.cv.results import RECORDED
from nearkin._estimators.cv.row_scores import RowScore
from nearkin._estimators.cv.scorers import Scorer
from nearkin._estimators.parameters import learns_weights
from nearkin._estimators.predict.predictor import Predictor, fit_split
from nearkin._estimators.splits import Split
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.metrics.table import traits_of
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.voters import OtherGroups

# Folds run side by side, so that one's serial steps overlap another's search, while their copies of the
# rows hold no more than this many values in all.
CONCURRENT_VALUES = 1 << 26
# From this many splits on, one search that skips each row's own fold beats an index for each.
ONE_SEARCH_FROM = 8

# Fits the folds that are scored together.
Job = Callable[[], list[Fold]]


@dataclass(frozen=True)
class Evaluation:
    """`splits` is None for leave-one-out. `new_model` takes the values of the searched parameters."""

    new_model: Callable[..., Predictor[Any]]
    whole: Encoded
    outcomes: Outcomes
    splits: list[Split] | None
    scoring: RowScore[Any] | Scorer
    n_jobs: int | None

    @property
    def over_rows(self) -> bool:
        """Whether all held-out rows are scored together, so that the spread of a score comes from them."""
        if self.splits is None:
            return True
        return isinstance(self.scoring, Scorer) and self.scoring.needs_pooling(
            [test for _, test in self.splits]
        )

    def most_neighbors(self) -> int:
        """The largest k that every split allows."""
        places = self.outcomes.weights.places
        if self.splits is None:
            return (len(self.outcomes) if places is None else int(places.sum())) - 1
        return min(len(train) if places is None else int(places[train].sum()) for train, _ in self.splits)

    def records(self, grid: Grid) -> np.ndarray:
        """What is `RECORDED`, in shape (index settings, ks, vote settings, splits, fields)."""
        settings, over_rows = grid.settings(INDEX_KEYS), self.over_rows
        jobs = [job for setting in settings for job in self._jobs(setting, over_rows)]
        run = partial(self._run, grid.ks, grid.settings(VOTE_KEYS), over_rows)
        together, done = self._concurrent_jobs(grid), []
        with Progress(len(jobs), "folds") as progress:
            for first in range(0, len(jobs), together):
                wave = jobs[first : first + together]
                done += in_chunks(lambda i, _, wave=wave: run(wave[i]), len(wave), 1, together)  # type: ignore[misc]
                progress.advance(len(wave))
        return np.stack(np.split(np.concatenate(done, axis=2), len(settings), axis=2))

    def _concurrent_jobs(self, grid: Grid) -> int:
        # A user's function or scorer may not be safe to call from several threads.
        given = [*grid.values["metric"], *grid.values["weights"]]
        if isinstance(self.scoring, Scorer) or not all(isinstance(each, str | None) for each in given):
            return 1
        matrix = self.whole.matrix
        size = matrix.nnz if issparse(matrix) else matrix.size
        return max(1, min(thread_count(self.n_jobs), CONCURRENT_VALUES // max(size, 1)))

    def _jobs(self, setting: dict[str, Any], over_rows: bool) -> list[Job]:
        model = self.new_model(**setting)
        if self.splits is None:
            return [lambda: [self._every_row(model)]]
        if over_rows:
            return [partial(self._fitted, model, self.splits)]
        if (fold := self._in_one_search(model)) is not None:
            return [lambda: [fold]]
        return [partial(self._fitted, model, [split]) for split in self.splits]

    def _fitted(self, unfitted: Predictor[Any], splits: list[Split]) -> list[Fold]:
        folds = []
        for train, test in splits:
            model = copy.copy(unfitted)
            queries = fit_split(model, self.whole, self.outcomes, train, test)
            folds.append(Fold(model, model.voters_, queries, test))
        return folds

    def fit_whole(self, model: Any, source: Any = None) -> Any:
        encoder = self.whole.encoder.rescaled(self.whole.matrix, model.scale, model.metric, self.n_jobs)
        return model.fit(Encoded(encoder, self.whole.matrix, source), self.outcomes.take(slice(None)))

    def _every_row(self, model: Predictor[Any]) -> Fold:
        given = self.outcomes.weights.given
        rows = np.arange(len(self.outcomes)) if given is None else np.flatnonzero(given)
        return Fold(self.fit_whole(model), model.voters_, Queries(None, rows), rows)

    def _in_one_search(self, model: Predictor[Any]) -> Fold | None:
        """All the splits as one fold, if that changes no score: none learns anything of its own."""
        assert self.splits is not None
        traits, n_rows = traits_of(model.metric), len(self.outcomes)
        learns = model.scale is not None or traits.learns or getattr(model, "class_weight", None) is not None
        inexact = (
            learns
            or learns_weights(model)
            or traits.missing
            or traits.precomputed
            or model.recall is not None
        )
        if len(self.splits) < ONE_SEARCH_FROM or inexact or isinstance(self.scoring, Scorer):
            return None
        groups, everyone = np.full(n_rows, -1), np.ones(n_rows, np.int64)
        for number, (train, test) in enumerate(self.splits):
            partition = np.array_equal(np.bincount(np.concatenate([train, test]), minlength=n_rows), everyone)
            if not partition or (groups[test] >= 0).any():
                return None
            groups[test] = number
        rows = np.flatnonzero(groups >= 0)
        voters = self.fit_whole(model).voters_
        if model.rule_.electorate(voters, Queries(None, rows)) is not voters:
            return None  # A pool of identical rows would span the groups.
        return Fold(model, OtherGroups(voters, groups), Queries(None, rows), rows, groups[rows])

    def _run(self, ks: list[Any], votings: list[Voting], over_rows: bool, job: Job) -> np.ndarray:
        start = time.perf_counter()
        folds = job()
        fitted = time.perf_counter()
        scores: Scores
        if isinstance(self.scoring, Scorer):
            scores = self.scoring.scores(folds, ks, votings, over_rows)
        else:
            scores = self.scoring.scores(folds[0], ks, votings, over_rows)
        fields = scores._asdict() | {
            "fit_time": (fitted - start) / scores.means.shape[2],
            "score_time": (time.perf_counter() - fitted) / scores.means.size,
        }
        return np.stack(np.broadcast_arrays(*(fields[name] for name in RECORDED)), axis=-1)
