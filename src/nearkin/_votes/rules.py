"""Which rows vote on a query, and with what weight: the k nearest, or those within a radius."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from nearkin._core.votes.voting import TIE_TOLERANCE, WEIGHTINGS, Lists, Ties, Votes
from nearkin._runtime.progress import Progress
from nearkin._runtime.threads import in_chunks
from nearkin._search.arguments import as_radii
from nearkin._search.metrics.table import Traits
from nearkin._votes.functions import WeightFunction, weigh_by_function
from nearkin._votes.neighborhoods import PAIRS, Neighborhoods, Queries
from nearkin._votes.voters import Combine, Kind, Voters

T = TypeVar("T")
Weights = str | WeightFunction | None

TIES = {"share": Ties.SHARED, False: Ties.EARLIEST, True: Ties.INCLUDED}

# Up to this many votes are found and combined in one go.
FEW_VOTES = 512
# From this many queries on, a trial of a few shows how far past k to search, so that ties seldom need a
# second search. The trial looks this much further, and its result serves this share of its queries.
TRIAL_FROM = 1024
TRIAL_QUERIES = 32
TRIAL_EXTRA = 24
TRIAL_SERVES = 0.93
# A batch of radius queries is at most this many times the last one, whose results it is sized by.
BATCH_GROWTH = 32
LARGEST_BATCH = 1 << 16
# The numbers in the answers to one chunk of queries, such as their probabilities.
ANSWERS_PER_CHUNK = 1 << 19


class Rule(ABC):
    """The parameters are the estimators'. `k` is the number of places, which may be infinite."""

    k: float = np.inf

    def __init__(self, weights: Weights, bandwidth: float, include_ties: bool | str) -> None:
        self.function = weights if callable(weights) else None
        name = "uniform" if weights is None or callable(weights) else weights
        if name not in WEIGHTINGS:
            raise ValueError(f"weights must be one of {tuple(WEIGHTINGS)} or a function, got {weights!r}.")
        if include_ties not in TIES:
            raise ValueError(f"include_ties must be 'share', True or False, got {include_ties!r}.")
        self.weighting = WEIGHTINGS[name]
        self.bandwidth = bandwidth
        self.ties = TIES[include_ties]

    @abstractmethod
    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        """Search a batch at a time. Each query comes in one batch, with a list that holds all its voters."""

    def check_metric(self, traits: Traits) -> None:
        if not self.weighting.signed_distances and traits.negative:
            signed = [name for name, weighting in WEIGHTINGS.items() if weighting.signed_distances]
            raise ValueError(
                f"These `weights` need distances of 0 or more, and this metric's can be negative. "
                f"Use one of {signed}, or a function."
            )

    def electorate(self, voters: Voters[Kind], queries: Queries) -> Voters[Kind]:
        """The voters that the lists number. A pool cannot tell which of its rows is the earliest."""
        if not self.weighting.signed_distances:
            self.check_metric(voters.traits)
        return voters if self.ties is Ties.EARLIEST else voters.pooled(queries)

    def votes(self, voters: Voters[Any], found: Neighborhoods) -> Votes:
        """The weighted votes in lists of `electorate`'s voters, which a rule of larger k may have found."""
        votes = Votes(found, self.k, self.ties, self.weighting, self.bandwidth, voters.places, voters.masses)
        if self.function is not None:
            weigh_by_function(votes, self.function, np.inf if self.ties is Ties.INCLUDED else self.k)
        return votes

    def respond(
        self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind], found: Neighborhoods
    ) -> np.ndarray:
        """The answers to the queries in `found`. `voters` is the `electorate`."""
        return voters.combined(combine, self.votes(voters, found))

    def answer(self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind]) -> np.ndarray:
        """Search, weigh and combine: an array with a row for each query."""
        voters = self.electorate(voters, queries)
        batches = self.find(voters, queries) if queries.found is None else queries.found
        respond = partial(self.respond, voters, queries, combine)
        # A user's function may not be safe to call from several threads.
        return _gathered(voters, batches, queries.size, respond, threaded=self.function is None)


class Nearest(Rule):
    """The k nearest rows vote, or as many as there are. k may be "all".

    A query that can be compared with no row is answered by the whole training set.
    """

    def __init__(
        self,
        k: int | str,
        weights: Weights = "uniform",
        bandwidth: float = 1,
        include_ties: bool | str = "share",
    ) -> None:
        super().__init__(weights, bandwidth, include_ties)
        self.k = np.inf if k == "all" else int(k)

    def answer(self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind]) -> np.ndarray:
        count = queries.size
        if queries.found is not None or count * self.k > FEW_VOTES or self.function is not None:
            return super().answer(voters, queries, combine)
        # For a few queries, batches and chunks would take longer than the search.
        voters = self.electorate(voters, queries)
        found = voters.nearest(queries, self._width(voters, queries, count))
        votes = self.votes(voters, found)
        if not (votes.n_cut_short or votes.n_silent):
            return voters.combined(combine, votes)
        return super().answer(voters, queries._replace(found=self.complete(voters, queries, found)), combine)

    def respond(
        self, voters: Voters[Kind], queries: Queries, combine: Combine[Kind], found: Neighborhoods
    ) -> np.ndarray:
        votes = self.votes(voters, found)
        result = voters.combined(combine, votes)
        if votes.n_silent:
            silent = votes.silent()
            positions = found.positions[silent]
            result[silent] = voters.overall(
                combine, positions, None if queries.ids is None else queries.ids[positions]
            )
        return result

    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        return self._find(self.electorate(voters, queries), queries, None)

    def complete(
        self, voters: Voters[Any], queries: Queries, earlier: Neighborhoods
    ) -> Iterator[Neighborhoods]:
        """As `find`, but searching only where `earlier` falls short.

        That is a search of the `electorate`'s index for these queries, which need not heed `voters.allow`.
        """
        voters = self.electorate(voters, queries)
        radii = self._unsettled(voters, earlier)
        if radii is not None and (short := radii == np.inf).any():
            yield from self._find(voters, queries, earlier.positions[short])
            earlier, radii = earlier.take(~short), radii[~short]
        yield from _with_whole_ties(voters, queries, earlier, radii)

    def _find(
        self, voters: Voters[Any], queries: Queries, positions: np.ndarray | None
    ) -> Iterator[Neighborhoods]:
        total = queries.size if positions is None else len(positions)
        if self.k == np.inf:
            yield from _within(
                voters, queries, np.arange(total) if positions is None else positions, np.full(total, np.inf)
            )
            return
        width = self._width(voters, queries, total)
        finds_all = voters.finds_all(queries, width)
        for batch in _batches(voters, queries, positions, max(1, PAIRS // width)):
            found = voters.nearest(queries if batch is None else queries.take(batch), width)
            found = found if batch is None else found._replace(positions=batch)
            radii = None if finds_all else self._unsettled(voters, found)
            yield from _with_whole_ties(voters, queries, found, radii)

    def _unsettled(self, voters: Voters[Any], found: Neighborhoods) -> np.ndarray | None:
        return Lists(found, voters.places).unsettled(int(self.k), self.weighting.tapers, self.ties)

    def _width(self, voters: Voters[Any], queries: Queries, total: int) -> int:
        """How many voters to search for. One past the k-th shows the edge, and whether a tie goes on."""
        enough, available = voters.enough_for(int(self.k)), voters.available(queries)
        if self.ties is Ties.EARLIEST or not voters.sees_past_k(queries):
            return min(enough + self.weighting.tapers, available)
        if total < TRIAL_FROM or enough + 1 >= available or not voters.may_tie:
            return min(enough + 1, available)
        trial = queries.take(np.arange(0, queries.size, queries.size // TRIAL_QUERIES))
        if queries.ids is None:
            voters.index.check(queries.matrix)
        widest = min(2 * enough + TRIAL_EXTRA, available)
        distances = voters.nearest(trial, widest).distances.reshape(-1, widest)
        needed = (distances <= _tie_limits(distances[:, enough - 1 : enough])).sum(axis=1) + 1
        needed = np.sort(needed[needed <= widest])
        return int(needed[int(TRIAL_SERVES * len(needed))]) if len(needed) else enough + 1


class Within(Rule):
    """The rows within a radius vote. A query with none is silent."""

    def __init__(
        self,
        radius: Any,
        weights: Weights = "uniform",
        bandwidth: float = 1,
        include_ties: bool | str = "share",
    ) -> None:
        super().__init__(weights, bandwidth, include_ties)
        self.radius = radius

    def find(self, voters: Voters[Any], queries: Queries) -> Iterator[Neighborhoods]:
        edges, bounded = (
            as_radii(self.radius, queries.size, voters.traits.negative),
            not np.isinf(self.radius).all(),
        )
        radii = edges if self.ties is Ties.EARLIEST or not bounded else _tie_limits(edges)
        for found in _within(self.electorate(voters, queries), queries, np.arange(queries.size), radii):
            yield found._replace(edges=edges[found.positions]) if bounded else found


def _gathered(
    voters: Voters[Any],
    batches: Iterable[Neighborhoods],
    total: int,
    respond: Callable[[Neighborhoods], np.ndarray],
    threaded: bool,
) -> np.ndarray:
    """The responses to every batch in one array, in the order of the queries, made in small chunks."""
    batches = iter(batches)
    first = next(batches)
    if len(first.lists) == total and _count_votes(first) <= voters.votes_per_chunk:
        return respond(first)
    sample = respond(first.take(slice(1)))
    result = np.empty((total, *sample.shape[1:]), sample.dtype)
    batches = chain(iter([first]), batches)  # which lets go of it once used
    del first

    def fill(chunk: Neighborhoods) -> None:
        result[chunk.positions] = respond(chunk)

    with Progress(total) as progress:
        for found in batches:
            in_small_chunks(voters, found, fill, sample.size, threaded)
            progress.advance(len(found.lists))
    return result


def in_small_chunks(
    voters: Voters[Any],
    found: Neighborhoods,
    work: Callable[[Neighborhoods], T],
    answer_size: int,
    threaded: bool,
) -> list[T]:
    """`work` for runs of queries whose votes, and answers of `answer_size` numbers, stay in the cache."""
    count = len(found.lists)
    size = min(count * voters.votes_per_chunk // (_count_votes(found) + 1), ANSWERS_PER_CHUNK // answer_size)
    threads = voters.threads() if threaded else 1
    return in_chunks(lambda start, end: work(found.take(slice(start, end))), count, max(1, size), threads)


def _count_votes(found: Neighborhoods) -> int:
    shares_lists = len(found.lists) != len(found.offsets) - 1
    return int(found.lengths().sum()) if shares_lists else len(found.indices)


def _tie_limits(distances: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return distances + TIE_TOLERANCE * np.abs(distances)


def _batches(voters: Voters[Any], queries: Queries, positions: np.ndarray | None, size: int) -> list[Any]:
    """Runs of the positions, or a lone None that stands for all the queries."""
    if positions is None:
        if queries.size <= size:
            return [None]
        if queries.ids is None:
            voters.index.check(queries.matrix)  # An error should name a row of the whole, not of a batch.
        positions = np.arange(queries.size)
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def _with_whole_ties(
    voters: Voters[Any], queries: Queries, found: Neighborhoods, radii: np.ndarray | None
) -> Iterator[Neighborhoods]:
    """`found`, with a new list for each query that `Lists.unsettled` gave a radius."""
    if radii is None:
        yield found
        return
    if (settled := np.isnan(radii)).any():
        yield found.take(settled)
    if not settled.all():
        yield from _within(voters, queries, found.positions[~settled], radii[~settled])


def _within(
    voters: Voters[Any], queries: Queries, positions: np.ndarray, radii: np.ndarray
) -> Iterator[Neighborhoods]:
    """Search within a radius for each of these queries, in batches that find about `PAIRS` rows."""
    # Assume at first that a query finds every row, then follow what the last batch found.
    size = max(1, PAIRS // len(voters.index))
    if len(positions) == queries.size <= size:
        yield voters.within(queries, radii)
        return
    if len(positions) == queries.size and queries.ids is None:
        voters.index.check(queries.matrix)
    # In random order one batch is like the next, however the queries are sorted.
    waiting = np.random.default_rng(0).permutation(len(positions))
    while len(waiting):
        batch, waiting = np.sort(waiting[:size]), waiting[size:]
        found = voters.within(queries.take(positions[batch]), radii[batch])
        size = max(1, min(BATCH_GROWTH * size, LARGEST_BATCH, PAIRS * len(batch) // (len(found.indices) + 1)))
        yield found._replace(positions=positions[batch])
