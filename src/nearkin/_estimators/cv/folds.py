"""A fitted model with its held-out rows, searched once for every k and weighting."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin._estimators.predict.predictor import Predictor
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import Voters

# The values of the parameters that only weigh what a search found.
Voting = dict[str, Any]


class Fold(NamedTuple):
    """`queries` are the `rows` of the whole, and `voters` may vote on them.

    If one search serves several splits, `splits` holds the split of each query.
    """

    model: Predictor[Any]
    voters: Voters[Any]
    queries: Queries
    rows: np.ndarray
    splits: np.ndarray | None = None
    n_splits: int = 1

    def pieces(self, count: int) -> list["Fold"]:
        """Folds with a run of the queries each. Stored rows are searched faster together."""
        if count <= 1 or self.queries.matrix is None:
            return [self]
        ends = [len(self.rows) * piece // count for piece in range(count + 1)]
        runs = map(slice, ends, ends[1:])
        return [self._replace(queries=self.queries.take(run), rows=self.rows[run]) for run in runs]

    def candidate(self, k: Any, voting: Voting) -> Any:
        model = copy.copy(self.model)
        vars(model).update(voting, n_neighbors=k)
        return model

    def searches(
        self, ks: list[Any], votings: list[Voting]
    ) -> Iterator[tuple[list[Any], Iterator[Neighborhoods]]]:
        """Runs of the increasing `ks`, each with neighbourhoods that serve it under every voting."""
        numbers = [k for k in ks if k != "all"]
        for run in filter(None, [numbers, ks[len(numbers) :]]):
            rules: list[Nearest] = [self.candidate(run[-1], voting).rule_ for voting in votings]
            for rule in rules:
                rule.check_metric(self.voters.traits)
            widest = max(rules, key=lambda rule: rule.weighting.tapers)
            yield run, widest.find(self.voters, self.queries)
