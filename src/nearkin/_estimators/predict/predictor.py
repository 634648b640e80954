"""What classifiers and regressors share: an index, outcomes for its rows, and a rule for who votes."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeAlias

import numpy as np

from nearkin._estimators import quirks
from nearkin._estimators.base import Encoded, NeighborsBase
from nearkin._estimators.neighbors import KNeighborsMixin, RadiusNeighborsMixin, checked_k
from nearkin._estimators.parameters import learns_weights
from nearkin._estimators.pickling import State
from nearkin._estimators.predict.explain import (
    ListedVotes,
    explanation,
    feature_shares,
    frame_backend,
    listed_votes,
    row_labels,
)
from nearkin._estimators.predict.learnt_weights import with_learnt_weights
from nearkin._input import rows_at
from nearkin._input.types import ArrayInput, Frame, TableInput, TargetInput
from nearkin._learning.linear import LocalLinear, Planes
from nearkin._search.metrics.table import traits_of
from nearkin._votes.empty_rows import warn_if_empty_rows_dominate
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest, Rule, Weights, Within
from nearkin._votes.voters import GrownRows, Kind, TrainingRows

# None stands for the training rows, each left out of its own answer.
QueryInput: TypeAlias = TableInput | Queries | None

# Fitted attributes that only keep what has been worked out from the index and the outcomes.
DERIVED = {"voters_": TrainingRows, "planes_": Planes}


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(NeighborsBase, Generic[Kind], metaclass=ABCMeta):
    """Holds outcomes of one kind, which a subclass reads from y. `NearestVote` or `RadiusVote` adds the rule.

    Cross-validation works through `rule_`, `voters_`, `combiner` and `fit_split`.
    """

    weights: Weights = "uniform"
    bandwidth: float = 1.0
    include_ties: bool | str = "share"
    degree: int = 0

    @property
    @abstractmethod
    def rule_(self) -> Rule:
        """Made from the parameters each time, since they may be set after fit, as in scikit-learn."""

    @abstractmethod
    def _read(self, y: Any, n_rows: int) -> Kind:
        """The outcomes in y, without weights."""

    @abstractmethod
    def _appended(self, new: Kind) -> Kind:
        """The model's outcomes followed by `new`, without weights."""

    @abstractmethod
    def _outcome_state(self, outcomes: Kind, weights: RowWeights) -> State:
        """The fitted attributes that depend on y, with the weighted `_outcomes` among them."""

    def _grown_state(self, outcomes: Kind, weights: RowWeights) -> State:
        """The same for `partial_fit`."""
        return self._outcome_state(outcomes, weights)

    def fit(
        self, X: TableInput | Encoded, y: TargetInput | Outcomes, sample_weight: ArrayInput | None = None
    ) -> Self:
        """Store the training rows and their outcomes.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's vote. A row of weight 0 is nobody's neighbour. Whole numbers that sum to at
            most the number of rows, as bagging passes them, count as repeats of the row.
        """
        return self._fit_all(X, sample_weight, lambda n: y if isinstance(y, Outcomes) else self._read(y, n))

    def _fit_all(self, X: Any, sample_weight: Any, read: Callable[[int], Any]) -> Self:
        """`read` gives the outcomes of a number of rows. Those of a fold bring their own weights."""
        rows = self._encoded(X)
        outcomes = read(n_rows := rows.matrix.shape[0])
        weights = outcomes.weights if sample_weight is None else RowWeights.read(sample_weight, n_rows)
        state = self._outcome_state(outcomes, weights)
        traits = traits_of(self.metric)
        if traits.negative:
            self.rule_.check_metric(traits)
        if learns_weights(self):
            rows = with_learnt_weights(self, rows, state["_outcomes"])
        fitted = copy.copy(self)._fit(
            rows,
            **state,
            _allow=state["_outcomes"].weights.allow,
            _row_labels=row_labels(rows.source),
            _backend=frame_backend(rows.source),
        )
        if self.degree and hasattr(fitted, "planes_"):
            fitted.planes_.check()
        if traits.skips_missing and rows.source is not None and isinstance(rule := self.rule_, Nearest):
            warn_if_empty_rows_dominate(fitted._index, rule.k)
        self.__dict__ = fitted.__dict__
        return self

    def _partial_fit(self, X: Any, sample_weight: Any, read: Callable[[int], Kind]) -> Self:
        if "_index" not in vars(self):
            return self._fit_all(X, sample_weight, read)
        if self._encoder.scaler.spread is not None and self.n_samples_fit_ == 1:
            raise ValueError(
                "The scaling was learnt from one row, which has no spread, and would be kept for good. "
                "Begin with a batch of rows, or pass scale=None."
            )
        encoder = self._encoder.extended(X)
        matrix = encoder.transform(quirks.sliceable(X, self.metric), self.n_jobs)
        n_old, n_new = self.n_samples_fit_, matrix.shape[0]
        weights = self._outcomes.weights.appended(n_old, sample_weight, n_new)
        state = self._grown_state(self._appended(read(n_new)), weights)
        index = copy.copy(self._index)
        index.add(matrix)
        state |= {
            "_encoder": encoder,
            "_index": index,
            "voters_": GrownRows(index, state["_outcomes"]),
            "_allow": state["_outcomes"].weights.allow,
            "_row_labels": _joined_labels(self._row_labels, n_old, row_labels(X), n_new),
            "n_samples_fit_": n_old + n_new,
        }
        return self._adopt(state)

    def _adopt(self, state: State, dropping: tuple[str, ...] = ()) -> Self:
        derived = DERIVED.items() if "_index" in state else ()
        state = {name: kind(state["_index"], state["_outcomes"]) for name, kind in derived} | state
        return super()._adopt(state, dropping)

    def __getstate__(self) -> State:
        return {name: value for name, value in super().__getstate__().items() if name not in DERIVED}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._adopt(self.__dict__)

    def explain(self, X: QueryInput) -> Frame | np.recarray:
        """A table of the neighbours behind each prediction, one line for each query and neighbour.

        Parameters
        ----------
        X : table, array, sparse matrix or None
            The queries. None stands for the training rows, each left out of its own result.

        Returns
        -------
        table : a frame of the kind of X, or a NumPy record array
            `query` and `neighbor` are pandas index labels, or else positions. `rank` counts from 1.
            `distance` and `outcome` follow, then `weight`, the neighbour's share of the vote, and for
            each feature `share_<name>`, its share of the distance (not for sparse or precomputed X).
        """
        queries = self._queries(X)
        return self._explanation(X, queries, self._listed_votes(queries))

    def _listed_votes(self, queries: Queries) -> ListedVotes:
        weigh = LocalLinear(self.planes_, queries).weights if self.degree else None
        return listed_votes(self._rule_for(queries), self._index, self._outcomes, queries, weigh)

    def _explanation(self, X: QueryInput, queries: Queries, votes: ListedVotes) -> Frame | np.recarray:
        return explanation(
            votes,
            self._outcomes.columns(votes.rows),
            feature_shares(self._index, self._encoder.matrix_labels, queries.matrix, votes),
            query_labels=self._row_labels if X is None else row_labels(X),
            neighbor_labels=self._row_labels,
            backend=frame_backend(X) or self._backend,
        )

    def _rule_for(self, queries: Queries) -> Rule:
        if hasattr(self, "n_neighbors"):
            n_rows = self.n_samples_fit_
            checked_k(self.n_neighbors, self._outcomes.weights.n_places or n_rows, n_rows, queries)
        return self.rule_

    def _answer(self, X: QueryInput, method: str, **options: Any) -> np.ndarray:
        """Search, and combine the votes by that method of the `combiner`."""
        queries = self._queries(X)
        combine = getattr(combiner(self, queries), method)
        combine = partial(combine, **options) if options else combine
        return self._rule_for(queries).answer(self.voters_, queries, combine)


class NearestVote(KNeighborsMixin):
    """Makes a `Predictor` of the k nearest rows."""

    weights: Weights
    bandwidth: float
    include_ties: bool | str

    @property
    def rule_(self) -> Nearest:
        return Nearest(self.n_neighbors, self.weights, self.bandwidth, self.include_ties)


class RadiusVote(RadiusNeighborsMixin):
    """Makes a `Predictor` of the rows within a radius."""

    weights: Weights
    bandwidth: float
    include_ties: bool | str

    @property
    def rule_(self) -> Within:
        return Within(self.radius, self.weights, self.bandwidth, self.include_ties)


def combiner(model: Predictor[Kind], queries: Queries) -> LocalLinear | type[Kind]:
    """Has the functions of (outcomes, votes) for the model's `degree`, such as `means` and `shares`."""
    return LocalLinear(model.planes_, queries) if model.degree else type(model.voters_.outcomes)


def can_grow(model: NeighborsBase) -> bool:
    if traits_of(model.metric).precomputed:
        raise AttributeError("Precomputed distances cannot grow by rows. Call fit with the whole matrix.")
    return True


def fit_split(
    model: Predictor[Kind], whole: Encoded, outcomes: Kind, train: np.ndarray, test: np.ndarray
) -> Queries:
    """Fit `model` on the `train` rows, from which alone it learns its scaling. Returns the `test` rows."""
    training, held_out = rows_at(whole.matrix, train), rows_at(whole.matrix, test)
    if traits_of(model.metric).precomputed:
        training, held_out = training[:, train], held_out[:, train]
    encoder = whole.encoder.rescaled(training, model.scale, model.metric, model.n_jobs)
    model.fit(Encoded(encoder, training), outcomes.take(train))
    return Queries(encoder.scaled(held_out, model.n_jobs))


def _joined_labels(
    old: np.ndarray | None, n_old: int, new: np.ndarray | None, n_new: int
) -> np.ndarray | None:
    """Rows without a label go by their position."""
    if old is None and new is None:
        return None
    old = np.arange(n_old) if old is None else old
    new = np.arange(n_old, n_old + n_new) if new is None else new
    return np.concatenate([old, new], dtype=None if old.dtype == new.dtype else object)
