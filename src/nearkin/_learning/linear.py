"""`degree=1`: a ridge-penalised plane through the voters, read off at the query, in place of their mean."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from nearkin._core.votes.linear import plane_weights
from nearkin._core.votes.voting import Votes
from nearkin._runtime.lazy import lazy
from nearkin._search.index import Index
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, Pools, ValueOutcomes

# The penalty on the slopes is this times the voters' total variance, over the number of rows that vote.
RIDGE = 0.2
# Of the conjugate gradients that solve for the slopes.
TOLERANCE = 1e-12


class Planes:
    """What the fits need to know of an index's rows and their outcomes. Keep it for as long as the index."""

    def __init__(self, index: Index, outcomes: Outcomes) -> None:
        self.index = index
        self.outcomes = outcomes
        self._rows_of_pools: dict[int, np.ndarray] = {}

    def check(self) -> None:
        if self.index.metric.traits.precomputed or issparse(self.index.rows([0])):
            raise ValueError(
                "degree=1 fits a plane to the neighbours' features, so X cannot be sparse or precomputed "
                "distances. Pass dense features, or use degree=0."
            )

    @lazy
    def rows(self) -> np.ndarray:
        self.check()
        rows = self.index.rows()
        return np.ascontiguousarray(rows, np.float64 if rows.dtype == np.float64 else np.float32)

    @lazy
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's scale, which gives slopes the metric's units; its mean; and if it is a category."""
        metric, rows = self.index.metric, np.ma.masked_invalid(self.rows, copy=False)
        categorical = metric.categorical
        scales = np.ones(rows.shape[1])
        if metric.traits.learns and (metric.traits.unscaled or not metric.traits.missing):  # its own scaling
            deviations = rows.std(axis=0, dtype=np.float64).filled(0)
            np.divide(1, deviations, scales, where=(deviations > 0) & ~categorical)
        if metric.feature_weights is not None:
            scales *= metric.feature_weights ** (1 / term_power(metric.p))
        return scales, rows.mean(axis=0, dtype=np.float64).filled(0), categorical.view(np.uint8)

    @lazy
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self.outcomes, ValueOutcomes)
        values, allow = self.outcomes.values, self.outcomes.weights.allow
        values = values if allow is None else values[allow]
        return values.min(axis=0), values.max(axis=0)

    def rows_of(self, voters: np.ndarray, pools: Pools | None) -> np.ndarray:
        """A row that each voter is, or is a copy of."""
        if pools is None:
            return voters
        if pools.size not in self._rows_of_pools:
            self._rows_of_pools[pools.size] = np.unique(pools.of_row, return_index=True)[1]
        in_pool = self._rows_of_pools[pools.size].take(voters, mode="clip")
        return np.where(voters < pools.size, in_pool, voters - pools.size)


class LocalLinear:
    """For some queries: the methods of the outcomes that combine votes, with a plane in place of the mean."""

    def __init__(self, planes: Planes, queries: Queries) -> None:
        self._planes = planes
        self._queries = queries

    def weights(self, outcomes: Outcomes, votes: Votes) -> np.ndarray:
        """Each vote's weight in the fit. A query's sum to 1, and some may be negative."""
        planes, (matrix, ids, *_) = self._planes, self._queries
        if matrix is None:
            assert ids is not None
            asked = planes.rows[ids[votes.positions]]
        else:
            asked = matrix[votes.positions]
        asked = np.ascontiguousarray(asked.toarray() if issparse(asked) else asked, np.float64)
        found = planes.rows_of(votes.voters, outcomes.pools).astype(np.int64)
        shares = votes.weights / _totals(votes, votes.weights).repeat(np.diff(votes.offsets))
        ridges = RIDGE / np.maximum(_totals(votes, votes.places), 1)
        return plane_weights(
            planes.rows, asked, votes.offsets, found, shares, *planes.columns, ridges, TOLERANCE
        )

    def means(self, outcomes: ValueOutcomes, votes: Votes) -> np.ndarray:
        """The plane's value, kept within the range of y."""
        return self._fitted(outcomes, votes, outcomes.means).clip(*self._planes.limits)

    def means_and_spreads(self, outcomes: ValueOutcomes, votes: Votes) -> np.ndarray:
        """The spread is that of the voters' own values."""
        both = outcomes.means_and_spreads(votes)
        both[..., 0] = self.means(outcomes, votes)
        return both

    def quantiles(self, outcomes: ValueOutcomes, votes: Votes, levels: np.ndarray) -> np.ndarray:
        """Of the voters' values, shifted together by the plane's value less their mean."""
        shift = self.means(outcomes, votes) - outcomes.means(votes)
        lowest, highest = self._planes.limits
        return (outcomes.quantiles(votes, levels) + shift[..., None]).clip(lowest[:, None], highest[:, None])

    def shares(self, outcomes: LabelOutcomes, votes: Votes) -> np.ndarray:
        return as_probabilities(outcomes, self._fitted(outcomes, votes, outcomes.shares))

    def winners(self, outcomes: LabelOutcomes, votes: Votes, nearest: bool = False) -> np.ndarray:
        """The plain vote decides wherever the plane leaves its winner as good as any, so ties break alike."""
        plain, shares = outcomes.winners(votes, nearest), self.shares(outcomes, votes)
        best, queries = plain.copy(), np.arange(len(plain))
        for output, merit in enumerate(merits(outcomes, shares)):
            beaten = merit.max(axis=1) > merit[queries, plain[:, output]]
            best[beaten, output] = merit[beaten].argmax(axis=1)
        return best

    def _fitted(self, outcomes: Outcomes, votes: Votes, mean: Callable[[Votes], np.ndarray]) -> np.ndarray:
        """A sum under signed weights, as the difference of two means under positive ones."""
        plain, signed = votes.weights, self.weights(outcomes, votes)
        above, below = abs(signed) + np.maximum(signed, 0), abs(signed) + np.maximum(-signed, 0)
        votes.weights = above
        upper = mean(votes)
        votes.weights = below
        lower = mean(votes)
        votes.weights = plain
        return upper + _totals(votes, below)[:, None] * (upper - lower)


def term_power(p: float) -> float:
    """The power of a column's difference that its feature weight multiplies, under a metric with this p."""
    return p if 0 < p < np.inf else 1


def as_probabilities(outcomes: LabelOutcomes, sums: np.ndarray) -> np.ndarray:
    """Sums by class, with the outputs side by side, made not negative and to add up to 1, or 0."""
    sums = np.maximum(sums, 0)
    for output in outcomes.by_output(sums):
        output /= np.maximum(output.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return sums


def merits(outcomes: LabelOutcomes, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each output, what predicting each class is worth: its probability, or minus its expected cost."""
    return outcomes.by_output(probabilities) if outcomes.cost is None else [-probabilities @ outcomes.cost]


def _totals(votes: Votes, weights: np.ndarray) -> np.ndarray:
    counts = np.diff(votes.offsets)
    return np.bincount(np.arange(len(counts)).repeat(counts), weights, len(counts))
