"""Local densities, and the outlier factors that compare them (Breunig, Kriegel, Ng and Sander, 2000)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._core.densities import neighbor_means
from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._input import Floats, Ids
from nearkin._runtime.threads import in_chunks
from nearkin._search.index import Index
from nearkin._votes.batches import in_small_chunks
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows

# Added to every mean reachability distance, as in scikit-learn, so that copies have a finite density.
LEAST_REACHABILITY = 1e-10


class Links(NamedTuple):
    """Some queries' neighbours, nearest first. Those of `queries[i]` are at `[starts[i]:ends[i]]`."""

    queries: Ids
    starts: Ids
    ends: Ids
    rows: Ids  # one of them stands for identical rows
    distances: Floats
    weights: Floats | None  # None if all count alike

    def means(self, values: Floats, floors: Floats | None = None) -> Floats:
        """Each query's mean of a value for each training row."""
        return neighbor_means(self.starts, self.ends, self.rows, self.weights, values, floors)

    def k_distances(self) -> Floats:
        return self.distances[self.ends - 1]

    def densities(self, k_distances: Floats) -> Floats:
        """The inverse of the mean reachability distance: to a row, but at least that row's k-distance."""
        return 1 / (self.means(k_distances, self.distances) + LEAST_REACHABILITY)


class Densities(NamedTuple):
    """Of the training rows, each left out of its own neighbours."""

    k_distances: Floats  # to the k-th neighbour
    densities: Floats


class OutlierFactors:
    """A query's factor is the mean density of its neighbours, over its own."""

    def __init__(self, index: Index, k: int, include_ties: bool | str) -> None:
        self._k = k
        self._rule = Nearest(k, include_ties=include_ties)
        self._voters = TrainingRows(index, ValueOutcomes(np.empty((len(index), 0))))

    def of_training_rows(self) -> tuple[Floats, Densities]:
        count = len(self._voters.index)
        parts = self._links(Queries(None, np.arange(count)))
        k_distances = self._for_each(parts, Links.k_distances)
        densities = self._for_each(parts, lambda links: links.densities(k_distances))
        around = self._for_each(parts, lambda links: links.means(densities))
        return around / densities, Densities(k_distances, densities)

    def of_queries(self, queries: Queries, training: Densities) -> Floats:
        def factors(links: Links) -> Floats:
            return links.means(training.densities) / links.densities(training.k_distances)

        return self._for_each(self._links(queries), factors)

    def _links(self, queries: Queries) -> list[Links]:
        voters = self._rule.electorate(self._voters, queries)
        assert isinstance(voters, TrainingRows)
        row_of_voter = None
        if (pools := voters.outcomes.pools) is not None:
            rows = np.arange(len(pools.of_row))
            row_of_voter = np.concatenate([np.empty(pools.size, np.int64), rows])
            row_of_voter[pools.of_row] = rows

        def by_votes(found: Neighborhoods) -> Links:
            votes = self._rule.votes(voters, found)
            rows = votes.voters if row_of_voter is None else row_of_voter[votes.voters]
            offsets = votes.offsets
            return Links(votes.positions, offsets[:-1], offsets[1:], rows, votes.distances, votes.weights)

        def link(found: Neighborhoods) -> list[Links]:
            if pools is not None:
                return [by_votes(found)]
            untied, rest = self._untied(found)
            return [untied, by_votes(rest)] if len(rest.lists) else [untied]

        chunks = (in_small_chunks(voters, found, link, 1, True) for found in self._rule.find(voters, queries))
        parts = [links for batch in chunks for chunk in batch for links in chunk]
        for links in parts:
            if (isolated := np.isinf(links.k_distances())).any():
                raise ValueError(
                    f"Row {links.queries[isolated.argmax()]} can be compared with fewer than {self._k} "
                    "training rows, so it has no density. Drop it, or use metric='expected_euclidean'."
                )
        return parts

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

    def _for_each(self, parts: list[Links], compute: Callable[[Links], Floats]) -> Floats:
        """A value for each query, in their order."""
        values = np.empty(sum(len(links.queries) for links in parts))

        def fill(part: int, _: int) -> None:
            values[parts[part].queries] = compute(parts[part])

        in_chunks(fill, len(parts), 1, self._voters.threads())
        return values
