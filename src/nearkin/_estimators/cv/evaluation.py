"""Fit each split, search it once, and score every k and weighting on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin._estimators.cv.folds import Fold, Voting
from nearkin._estimators.cv.grid import INDEX_KEYS, VOTE_KEYS, ParameterGrid
from nearkin._estimators.cv.models import Models, Setting
from nearkin._estimators.cv.results import records_of
from nearkin._estimators.cv.row_scores import RowScore
from nearkin._estimators.cv.scorers import Scorer
from nearkin._estimators.cv.scores import Scores
from nearkin._estimators.parameters import learns_weights
from nearkin._holdout.running import run_folds, side_by_side
from nearkin._holdout.splits import Split
from nearkin._runtime.lazy import lazy
from nearkin._search.metrics.table import traits_of
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.voters import DistinctRows, OtherGroups

# With fewer folds than threads, their held-out rows are cut into a piece for each thread, of at least:
FEWEST_IN_PIECE = 256
# From this many splits on, one search that skips each row's own fold beats an index for each.
ONE_SEARCH_FROM = 8

# Fits the folds that are scored together.
Job = Callable[[], list[Fold]]


@dataclass(frozen=True)
class Evaluation:
    """`splits` is None for leave-one-out."""

    models: Models
    splits: list[Split] | None
    scoring: RowScore[Any] | Scorer
    threads: int

    @lazy
    def over_rows(self) -> bool:
        """Whether all held-out rows are scored together, so that the spread of a score comes from them."""
        if self.splits is None:
            return True
        return isinstance(self.scoring, Scorer) and self.scoring.needs_pooling(
            [test for _, test in self.splits]
        )

    def records(self, grid: ParameterGrid) -> np.ndarray:
        """What is `RECORDED`, in shape (index settings, ks, vote settings, splits, fields)."""
        settings, votings = grid.settings(INDEX_KEYS), grid.settings(VOTE_KEYS)
        jobs = [job for setting in settings for job in self._jobs(setting)]
        threads = self.threads if self._is_thread_safe(grid) else 1
        test = partial(self._test, grid.ks, votings, threads)
        done = [records_of(run) for run in run_folds(jobs, test, self.models.whole.matrix, threads)]
        return np.stack(np.split(np.concatenate(done, axis=2), len(settings), axis=2))

    def _is_thread_safe(self, grid: ParameterGrid) -> bool:
        """A user's function or scorer may not be."""
        given = [*grid.values["metric"], *grid.values["weights"]]
        return isinstance(self.scoring, RowScore) and all(isinstance(each, str | None) for each in given)

    def _jobs(self, setting: Setting) -> list[Job]:
        def fitted(splits: list[Split]) -> list[Fold]:
            return [self.models.of_split(setting, train, test) for train, test in splits]

        if self.splits is None:
            return [lambda: [self._leaving_each_out(setting)]]
        if self.over_rows:
            return [partial(fitted, self.splits)]
        if (fold := self._in_one_search(setting, self.splits)) is not None:
            return [lambda: [fold]]
        return [partial(fitted, [split]) for split in self.splits]

    def _leaving_each_out(self, setting: Setting) -> Fold:
        model, given = self.models.of_all_rows(setting), self.models.outcomes.weights.given
        rows = np.arange(model.n_samples_fit_) if given is None else np.flatnonzero(given)
        return Fold(model, model.voters_, Queries(None, rows), rows)

    def _in_one_search(self, setting: Setting, splits: list[Split]) -> Fold | None:
        """All the splits as one fold, if that changes no score."""
        if (
            len(splits) < ONE_SEARCH_FROM
            or isinstance(self.scoring, Scorer)
            or issparse(self.models.whole.matrix)
        ):
            return None
        if _depends_on_the_split(self.models.new(**setting)) or (groups := self._partition(splits)) is None:
            return None
        model, rows = self.models.of_all_rows(setting), np.flatnonzero(groups >= 0)
        if isinstance(model.rule_.voters_for(model.voters_, Queries(None, rows)), DistinctRows):
            return None  # A pool of identical rows would span the groups.
        return Fold(
            model, OtherGroups(model.voters_, groups), Queries(None, rows), rows, groups[rows], len(splits)
        )

    def _partition(self, splits: list[Split]) -> np.ndarray | None:
        """The split that holds each row out, or -1, if each split trains on all the rows but its own."""
        n_rows, given = len(self.models.outcomes), self.models.outcomes.weights.given
        counted = slice(None) if given is None else given > 0
        groups = np.full(n_rows, -1)
        for number, (train, test) in enumerate(splits):
            uses = np.bincount(np.concatenate([train, test]), minlength=n_rows)
            if (uses[counted] != 1).any() or (groups[test] >= 0).any():
                return None
            groups[test] = number
        return groups

    def _test(
        self, ks: list[Any], votings: list[Voting], threads: int, fitted: list[list[Fold]]
    ) -> list[Scores]:
        if isinstance(self.scoring, Scorer):
            return [self.scoring.scores(folds, ks, votings, self.over_rows) for folds in fitted]
        return self._row_scores(self.scoring, [fold for (fold,) in fitted], ks, votings, threads)

    def _row_scores(
        self, scoring: RowScore[Any], folds: list[Fold], ks: list[Any], votings: list[Voting], threads: int
    ) -> list[Scores]:
        count = threads // len(folds)
        pieces = [fold.pieces(min(count, len(fold.rows) // FEWEST_IN_PIECE)) for fold in folds]
        work = [
            partial(scoring.sums, piece, ks, votings, self.over_rows) for each in pieces for piece in each
        ]
        sums = iter(side_by_side(work, threads))
        return [Scores.of_sums(np.sum([next(sums) for _ in each], axis=0)) for each in pieces]


def _depends_on_the_split(model: Any) -> bool:
    """Whether the model learns anything from its rows but themselves, or may answer from all of them."""
    traits = traits_of(model.metric)
    by_class = getattr(model, "class_weight", None) is not None
    learns = model.scale is not None or traits.learns or learns_weights(model) or by_class
    return learns or traits.missing or traits.precomputed or model.recall is not None
