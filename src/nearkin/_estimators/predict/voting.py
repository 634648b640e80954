"""What classifiers and regressors share: fitting outcomes, and turning queries into votes."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearkin._core.votes.aggregate import Votes
from nearkin._estimators.base import NeighborsBase, sliceable
from nearkin._estimators.neighbors import KNeighborsMixin, RadiusNeighborsMixin
from nearkin._estimators.predict.explain import explanation, frame_backend, row_labels
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._tables.targets import as_row_weights
from nearkin._votes.batches import PAIRS, Answer, Queries, answer_nearest, answer_within
from nearkin._votes.weights import TAPERING, Neighborhoods, Weights, shrunk, weigh

# This many votes stay in the cache, and are worth handing to a thread.
VOTES_PER_CHUNK = 1 << 16

# Reduces votes to an array with one row for each query.
Combine = Callable[[Votes], np.ndarray]


@dataclass(eq=False, repr=False, kw_only=True)
class Voting(NeighborsBase, metaclass=ABCMeta):
    """One subclass says which rows vote, another how their outcomes are stored and combined."""

    weights: Weights = "uniform"
    bandwidth: float = 1.0

    @abstractmethod
    def _answer(self, queries: Queries, answer: Answer) -> np.ndarray:
        """Apply `answer` to the neighbourhoods of the queries."""

    @abstractmethod
    def _fit_outcomes(self, y: Any, n_rows: int, weights: Any, append: bool, classes: Any) -> dict[str, Any]:
        """The fitted attributes that depend on y. `weights` covers all rows, also when y is appended."""

    @abstractmethod
    def _outcomes(self, rows: np.ndarray) -> list[np.ndarray]:
        """The outcomes of training rows, an array for each output."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the training rows and their outcomes.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's vote. A row of weight 0 is nobody's neighbour.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        state = self._fit_index(X)
        n_rows = state["n_samples_fit_"]
        sample_weight = None if sample_weight is None else as_row_weights(sample_weight, n_rows)
        state |= self._fit_outcomes(y, n_rows, sample_weight, False, classes)
        self._adopt(state | {"_row_labels": row_labels(X), "_backend": frame_backend(X)})
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if "_index" not in vars(self):
            return self._fit(X, y, sample_weight, classes)
        encoder = self._encoder.extended(X)
        matrix = encoder.transform(sliceable(X, self.metric))
        n_old, n_new = self.n_samples_fit_, matrix.shape[0]
        if sample_weight is not None or self._sample_weight is not None:
            old = as_row_weights(1 if self._sample_weight is None else self._sample_weight, n_old)
            sample_weight = np.append(
                old, as_row_weights(1 if sample_weight is None else sample_weight, n_new)
            )
        state = self._fit_outcomes(y, n_new, sample_weight, True, classes)
        labels = row_labels(X)
        if labels is not None or self._row_labels is not None:
            old = np.arange(n_old) if self._row_labels is None else self._row_labels
            new = np.arange(n_old, n_old + n_new) if labels is None else labels
            state["_row_labels"] = np.concatenate(
                [old, new], dtype=None if old.dtype == new.dtype else object
            )
        self._index.add(matrix)
        self.__dict__.update(state, _encoder=encoder, n_samples_fit_=n_old + n_new)
        return self

    def explain(self, X: Any) -> Any:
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
        return explanation(self, X)

    def _votes(self, found: Neighborhoods) -> Votes:
        return weigh(found, self.weights, self.bandwidth, self._row_weights)

    def _combine_votes(self, found: Neighborhoods, combine: Combine) -> np.ndarray:
        return combine(self._votes(found))

    def _predict(self, X: Any, combine: Combine) -> np.ndarray:
        """Encode, search and combine."""

        def answer(found: Neighborhoods) -> np.ndarray:
            # A user's function may not be safe to call from several threads.
            if len(found.indices) <= VOTES_PER_CHUNK or callable(self.weights):
                return self._combine_votes(found, combine)

            def work(start: int, end: int) -> np.ndarray:
                return self._combine_votes(found.part(start, end), combine)

            total = len(found.offsets) - 1
            size = max(1, total * VOTES_PER_CHUNK // len(found.indices))
            return np.concatenate(in_chunks(work, total, size, thread_count(self.n_jobs)))

        return self._answer(self._queries(X), answer)


@dataclass(eq=False, repr=False, kw_only=True)
class KVoting(Voting, KNeighborsMixin):
    """The k nearest rows vote."""

    include_ties: bool = False

    def _answer(self, queries: Queries, answer: Answer) -> np.ndarray:
        k = self._count(self.n_neighbors, queries)
        if self.n_neighbors == "all":
            return answer_within(self._index, queries, np.inf, answer, self._allow)
        look_ahead = (self.include_ties or self.weights in TAPERING) and k < self._available(queries)
        return answer_nearest(self._index, queries, k, answer, self._allow, look_ahead, self.include_ties)

    def _votes(self, found: Neighborhoods) -> Votes:
        tied_k = 0
        if self.include_ties:
            tied_k = -1 if self.n_neighbors == "all" else self.n_neighbors
        return weigh(found, self.weights, self.bandwidth, self._row_weights, tied_k)

    def _combine_votes(self, found: Neighborhoods, combine: Combine) -> np.ndarray:
        """A query that can be compared with no row is answered by the whole training set."""
        votes = self._votes(found)
        result = combine(votes)
        if not votes.n_silent:
            return result
        silent, rows = np.flatnonzero(votes.silent()), np.arange(self.n_samples_fit_)
        if found.own is None:
            result[silent] = combine(self._equal_votes(rows))
            return result
        # A row must not vote on itself. In a large set, rows are left out in groups, to bound the work.
        count = max(2, PAIRS // len(rows))
        groups = found.own[silent] % count
        for group in np.unique(groups):
            others = np.delete(rows, slice(group, None, count))
            result[silent[groups == group]] = combine(self._equal_votes(others))
        return result

    def _equal_votes(self, rows: np.ndarray) -> Votes:
        found = Neighborhoods(np.zeros(len(rows)), rows, np.array([0, len(rows)]))
        return weigh(found, row_weights=self._row_weights)


class RadiusVoting(Voting, RadiusNeighborsMixin):
    """The rows within a radius vote."""

    def _answer(self, queries: Queries, answer: Answer) -> np.ndarray:
        return answer_within(self._index, queries, self.radius, answer, self._allow)


def can_grow(model: Voting) -> bool:
    if model.metric == "precomputed":
        raise AttributeError("Precomputed distances cannot grow by rows. Call fit with the whole matrix.")
    return True


def fit_weights(sample_weight: np.ndarray | None, by_class: np.ndarray | None = None) -> dict[str, Any]:
    """The fitted attributes that say how much each row counts."""
    weights = sample_weight
    if by_class is not None:
        weights = by_class if weights is None else weights * by_class
    if weights is not None and not weights.any():
        raise ValueError("Every row has weight zero. Give at least one a weight above zero.")
    weights = None if weights is None else shrunk(weights)
    allow = None if weights is None or weights.all() else weights > 0
    return {"_sample_weight": sample_weight, "_row_weights": weights, "_allow": allow}
