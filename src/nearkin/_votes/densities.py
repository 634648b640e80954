"""Local densities, and the outlier factors that compare them (Breunig, Kriegel, Ng and Sander, 2000)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin._core.densities import neighbor_means
from nearkin._core.distinct import number_rows
from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._input import Floats, Ids
from nearkin._input.distinct import number_copies
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._search.methods.method import tie_limits
from nearkin._votes.batches import in_small_chunks, search_ties
from nearkin._votes.neighborhoods import PAIRS, Neighborhoods, Queries
from nearkin._votes.outcomes import Pools, ValueOutcomes
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import ANGULAR_ROUNDING, TrainingRows

T = TypeVar("T")

# Added to every mean reachability distance, as in scikit-learn, so that no density is infinite.
LEAST_REACHABILITY = 1e-10
# Ties are held from one pass to the next up to this many times k for each row. Wider ones are searched again.
HELD_PER_PLACE = 4


class Links(NamedTuple):
    """Some queries' neighbours, nearest first. Those of `queries[i]` are at `[starts[i]:ends[i]]`."""

    queries: Ids
    starts: Ids
    ends: Ids
    voters: Ids  # rows, of which one may stand for its copies; or else the `pools`
    distances: Floats
    weights: Floats | None  # None if all count alike
    pools: Pools | None = None

    def means(self, values: Floats, floors: Floats | None = None) -> Floats:
        """Each query's mean of a value for each training row, or of a link's floor where that is greater."""
        if (pools := self.pools) is not None:
            floors = None if floors is None else self._floored_means(pools, values, floors)
            values = pools.sums(values) / np.bincount(pools.of_row, minlength=pools.size).clip(1)
        return neighbor_means(self.starts, self.ends, self.voters, self.weights, values, floors)

    def _floored_means(self, pools: Pools, values: Floats, floors: Floats) -> Floats:
        """`floors`, raised to the mean over a link's pool where its rows lie on both sides of the floor."""
        low, high = np.full(pools.size, np.inf), np.zeros(pools.size)
        np.minimum.at(low, pools.of_row, values)
        np.maximum.at(high, pools.of_row, values)
        across = np.flatnonzero(
            (low[self.voters] < floors) & (floors * (1 + TIE_TOLERANCE) < high[self.voters])
        )
        kinds, first = number_rows(np.column_stack([self.voters[across], floors[across]]))
        means = [np.maximum(values[pools.of_row == self.voters[j]], floors[j]).mean() for j in across[first]]
        raised = floors.copy()
        raised[across] = np.array(means)[kinds]
        return raised

    def k_distances(self) -> Floats:
        return self.distances[self.ends - 1]

    def densities(self, k_distances: Floats) -> Floats:
        """The inverse of the mean reachability distance: to a row, but at least that row's k-distance."""
        return 1 / (self.means(k_distances, self.distances) + LEAST_REACHABILITY)


class Densities(NamedTuple):
    """Of the training rows, each left out of its own neighbours."""

    k_distances: Floats  # to the k-th neighbour or, for a row with k copies, to the k-th distinct one
    densities: Floats


class OutlierFactors:
    """A query's factor is the mean density of its neighbours, over its own."""

    def __init__(self, index: Index, k: int, include_ties: bool | str) -> None:
        self._k = k
        self._rule = Nearest(k, include_ties=include_ties)
        self._voters = TrainingRows(index, ValueOutcomes(np.empty((len(index), 0))))

    def of_training_rows(self) -> tuple[Floats, Densities]:
        count = len(self._voters.index)
        k_distances, is_held = np.empty(count), np.zeros(count, bool)
        held, room = [], PAIRS + HELD_PER_PLACE * self._k * count
        for links in self._links(Queries(None, np.arange(count)), lambda links: links):
            k_distances[links.queries] = links.k_distances()
            if links.pools is not None:
                continue
            room -= 0 if links.weights is None else len(links.weights)
            if room >= 0 or links.weights is None:
                held.append(links)
                is_held[links.queries] = True
        others = Queries(None, np.flatnonzero(~is_held))
        radii = tie_limits(k_distances[~is_held], TIE_TOLERANCE)
        self._look_past_copies(k_distances)

        def for_each_row(compute: Callable[[Links], Floats]) -> Floats:
            values = np.empty(count)

            def fill(part: int, _: int) -> None:
                values[held[part].queries] = compute(held[part])

            in_chunks(fill, len(held), 1, self._voters.threads())
            if others.size:
                voters = self._rule.voters_for(self._voters, others)
                found = search_ties(voters, others, np.arange(others.size), radii)
                values[others.ids] = self._for_each(others._replace(found=found), compute)
            return values

        densities = for_each_row(lambda links: links.densities(k_distances))
        around = for_each_row(lambda links: links.means(densities))
        return around / densities, Densities(k_distances, densities)

    def of_queries(self, queries: Queries, training: Densities) -> Floats:
        def factors(links: Links) -> Floats:
            return links.means(training.densities) / links.densities(training.k_distances)

        return self._for_each(queries, factors)

    def _look_past_copies(self, k_distances: Floats) -> None:
        """A row with k copies gets the distance to its k-th distinct neighbour, or else to its farthest."""
        index = self._voters.index
        # Rows that only rounding sets apart would be as dense as copies.
        rounding = max(ANGULAR_ROUNDING, min(LEAST_REACHABILITY, TIE_TOLERANCE * k_distances.max()))
        crowded = np.flatnonzero(k_distances <= rounding)
        if not (len(crowded) and self._voters.sees_past_k(Queries(None, crowded))):
            return
        codes, first = number_copies(index.rows())
        distinct, found = np.zeros(len(codes), bool), np.zeros(len(first))
        distinct[first] = True
        waiting, width = np.unique(codes[crowded]), self._k
        while len(waiting) and len(first) > 1:
            width, short = min(width, len(first) - 1), []
            for batch in np.array_split(waiting, min(len(waiting), 1 + len(waiting) * width // PAIRS)):
                distances = index.search(None, width, distinct, ids=first[batch]).distances
                apart = (distances > rounding) & (distances < np.inf)
                ranks = apart.cumsum(axis=1)
                found[batch] = distances.max(axis=1, where=apart & (ranks <= self._k), initial=0)
                short.append(batch[(ranks[:, -1] < self._k) & (distances[:, -1] < np.inf)])
            waiting, width = np.concatenate(short) if width < len(first) - 1 else waiting[:0], 2 * width
        k_distances[crowded] = found[codes[crowded]]

    def _for_each(self, queries: Queries, compute: Callable[[Links], Floats]) -> Floats:
        """A value for each query, in their order."""
        values = np.empty(queries.size)
        for positions, part in self._links(queries, lambda links: (links.queries, compute(links))):
            values[positions] = part
        return values

    def _links(self, queries: Queries, work: Callable[[Links], T]) -> Iterator[T]:
        """`work` for the links of a few queries at a time."""
        voters = self._rule.voters_for(self._voters, queries)
        assert isinstance(voters, TrainingRows)
        row_of_voter = None
        if (copies := voters.outcomes.pools) is not None:
            rows = np.arange(len(copies.of_row))
            row_of_voter = np.concatenate([np.empty(copies.size, np.int64), rows])
            row_of_voter[copies.of_row] = rows

        def by_votes(found: Neighborhoods) -> Links:
            votes = self._rule.votes(voters, found)
            listed, offsets = votes.voters, votes.offsets
            pools = None if found.outcomes is None else found.outcomes.pools
            if pools is not None:
                # The rest of a query's own pool are its copies, which have its values.
                own = listed >= pools.size
                listed[own] = pools.of_row[listed[own] - pools.size]
                pools = pools._replace(leave_out=False)
            elif row_of_voter is not None:
                listed = row_of_voter[listed]
            return Links(
                votes.positions, offsets[:-1], offsets[1:], listed, votes.distances, votes.weights, pools
            )

        def link(found: Neighborhoods) -> list[T]:
            if copies is None and found.outcomes is None:
                untied, rest = self._untied(found)
                parts = [untied, by_votes(rest)] if len(rest.lists) else [untied]
            else:
                parts = [by_votes(found)]
            return [work(self._checked(links)) for links in parts if len(links.queries)]

        for found in queries.found or self._rule.find(voters, queries):
            for chunk in in_small_chunks(voters, found, link, 1, True):
                yield from chunk

    def _checked(self, links: Links) -> Links:
        if (isolated := np.isinf(links.k_distances())).any():
            raise ValueError(
                f"Row {links.queries[isolated.argmax()]} can be compared with fewer than {self._k} "
                "training rows, so it has no density. Drop it, or use metric='expected_euclidean'."
            )
        return links

    def _untied(self, found: Neighborhoods) -> tuple[Links, Neighborhoods]:
        """Where no tie crosses the k-th place, the links are the first k of a list. Also return the rest."""
        starts = found.offsets[found.lists]
        ends = starts + self._k
        untied = found.lengths() > self._k
        last = ends[untied] - 1
        untied[untied] = found.distances[last + 1] > found.distances[last] * (1 + TIE_TOLERANCE)
        links = Links(
            found.positions[untied], starts[untied], ends[untied], found.indices, found.distances, None
        )
        return links, found.take(~untied)
