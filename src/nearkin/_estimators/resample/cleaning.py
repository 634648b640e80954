"""Samplers that drop rows: the redundant ones, or the noisy ones."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_scalar

from nearkin._core.votes.voting import TIE_TOLERANCE, Votes
from nearkin._estimators.parameters import Metric, Seed
from nearkin._estimators.resample.condensing import condense
from nearkin._estimators.resample.finder import Finder, read_finder, voters_of
from nearkin._estimators.resample.sampling import Classes, SamplingStrategy, SearchingSampler
from nearkin._input.types import ColumnChoice, ColumnWeights
from nearkin._runtime.public import public
from nearkin._search.metrics.table import traits_of
from nearkin._tables.encoding import Encoder
from nearkin._tables.writing import take
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes


class Cleaner(SearchingSampler):
    """Keeps some rows of the chosen classes, and every row of the others."""

    _sampling_type = "clean-sampling"

    @abstractmethod
    def _select(self, rows: Any, finder: Finder, classes: Classes, open_: np.ndarray) -> np.ndarray:
        """A mask of the rows to keep. Of the scaled `rows`, only those marked in `open_` may go."""

    def _plan(self, strategy: Any, classes: Classes) -> dict[Any, int]:
        if isinstance(strategy, str):
            strategy = classes.named(strategy, auto="not minority")
        elif not isinstance(strategy, list | tuple):
            raise ValueError(
                f"{type(self).__name__} cannot promise a number of rows, so sampling_strategy must be a name "
                f"such as 'all' or a list of classes, got {strategy!r}."
            )
        labels = [classes.labels[code] for code in sorted(map(classes.code, strategy))]
        return dict.fromkeys(labels, int(classes.counts.min()))

    def _resample(
        self, X: Any, y: Any, encoder: Encoder, matrix: Any, classes: Classes, plan: dict[Any, int]
    ) -> tuple[Any, Any]:
        open_ = np.array([label in plan for label in classes.labels])[classes.codes]
        rows = encoder.scaled(matrix, self.n_jobs)
        kept = self._select(rows, self._finder().for_table(encoder, rows), classes, open_)
        self.sample_indices_ = classes.order[kept[classes.order]]
        return take(X, self.sample_indices_), take(y, self.sample_indices_)


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class CondensedNearestNeighbour(Cleaner):
    """Keep only the rows that nearest-neighbour classification needs, by Hart's rule.

    From a few seeds, a row is kept when the rows kept so far mislabel it. This repeats until they label
    every training row rightly, identical rows with different labels aside. imbalanced-learn stops
    after one pass, and so keeps fewer rows but mislabels some.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes to thin: "all", "majority", "minority", "not majority", "not minority" (which "auto"
        means), or a list of labels.
    random_state : int or RandomState, optional
        Chooses the seeds and the order in which rows are visited.
    n_neighbors : int or estimator, optional
        Neighbours that vote; 1 by default.
    n_seeds_S : int, default=1
        Seeds per class to thin.
    n_jobs : int, optional
        Threads; all usable cores by default.
    metric, scale, categorical, feature_weights
        As in `KNeighborsClassifier`. Give the same values to the model that uses the kept rows.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The positions in X of the kept rows, class by class.
    sampling_strategy_ : dict
        Its keys are the thinned classes.

    Examples
    --------
    >>> from nearkin import CondensedNearestNeighbour
    >>> X, y = [[0], [1], [2], [20], [21], [22]], list("aaabbb")
    >>> CondensedNearestNeighbour(sampling_strategy="all").fit_resample(X, y)[1]
    ['a', 'b']
    """

    sampling_strategy: SamplingStrategy = "auto"
    random_state: Seed = None
    n_neighbors: int | BaseEstimator | None = None
    n_seeds_S: int = 1
    n_jobs: int | None = None
    metric: Metric = "euclidean"
    scale: str | None = "auto"
    categorical: ColumnChoice | None = None
    feature_weights: ColumnWeights | None = None

    def _finder(self) -> Finder:
        check_scalar(self.n_seeds_S, "n_seeds_S", Integral, min_val=1)
        return read_finder(self, "n_neighbors", 1 if self.n_neighbors is None else self.n_neighbors, 0)

    def _select(self, rows: Any, finder: Finder, classes: Classes, open_: np.ndarray) -> np.ndarray:
        # A vote that does not share ties gives them to the lowest row, so work in the order of the result.
        order = classes.order
        labels, kept = classes.codes[order], ~open_[order]
        visits = check_random_state(self.random_state).permutation(np.flatnonzero(~kept))
        for code in np.unique(labels[visits]):
            kept[visits[labels[visits] == code][: self.n_seeds_S]] = True
        kept[visits[~kept[visits]][: max(0, finder.k - kept.sum())]] = True
        condense(
            rows[order], finder, LabelOutcomes([np.arange(len(classes.labels))], labels[None]), kept, visits
        )
        kept[order] = kept.copy()
        return kept


@public("nearkin")
@dataclass(eq=False, repr=False, kw_only=True)
class EditedNearestNeighbours(Cleaner):
    """Drop the rows whose neighbours disagree with their label, by Wilson's rule.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes to clean, as in `CondensedNearestNeighbour`.
    n_neighbors : int or estimator, default=3
        Neighbours asked, besides the row itself.
    kind_sel : {"all", "mode"}, default="all"
        Whether a row needs all of them to agree, or only to win their vote. Where tied rows share places,
        "all" allows half a place to disagree.
    n_jobs : int, optional
        Threads; all usable cores by default.
    metric, scale, categorical, feature_weights, recall, include_ties
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The positions in X of the kept rows, class by class.
    sampling_strategy_ : dict
        Its keys are the cleaned classes.

    Examples
    --------
    >>> from nearkin import EditedNearestNeighbours
    >>> X, y = [[0], [1], [2], [3], [20], [21], [22], [23]], list("aabbbbbb")
    >>> EditedNearestNeighbours().fit_resample(X, y)[0]
    [[0], [1], [20], [21], [22], [23]]
    """

    sampling_strategy: SamplingStrategy = "auto"
    n_neighbors: int | BaseEstimator = 3
    kind_sel: str = "all"
    n_jobs: int | None = None
    metric: Metric = "euclidean"
    scale: str | None = "auto"
    categorical: ColumnChoice | None = None
    feature_weights: ColumnWeights | None = None
    recall: float | None = None
    include_ties: bool | str = "share"

    def _finder(self) -> Finder:
        if self.kind_sel not in ("all", "mode"):
            raise ValueError(f"kind_sel must be 'all' or 'mode', got {self.kind_sel!r}.")
        return read_finder(self, "n_neighbors", self.n_neighbors, 1)

    def _select(self, rows: Any, finder: Finder, classes: Classes, open_: np.ndarray) -> np.ndarray:
        if traits_of(finder.metric).missing:  # nothing speaks against a row without values
            open_ = open_ & ~np.isnan(rows).all(axis=1)
        kept = ~open_
        queries = Queries(None, np.flatnonzero(open_))
        if not queries.size:
            return kept
        if finder.k >= len(open_):
            raise ValueError(f"n_neighbors={finder.k} needs more than the {len(open_)} rows that X has.")
        own = classes.codes[open_]
        outcomes = LabelOutcomes([np.arange(len(classes.labels))], classes.codes[None])
        voters = voters_of(finder.index(rows), outcomes)
        # The share of half a place. If ties count in full, there may be a place for every row.
        allowed = (0.5 + TIE_TOLERANCE) / (len(open_) if self.include_ties is True else finder.k)

        def agree(outcomes: LabelOutcomes, votes: Votes) -> np.ndarray:
            labels = own[votes.positions]
            if self.kind_sel == "mode":
                return outcomes.winners(votes)[:, 0] == labels
            return 1 - outcomes.shares(votes)[np.arange(len(labels)), labels] <= allowed

        kept[open_] = finder.rule(self.include_ties).answer(voters, queries, agree)
        return kept
