"""From rows to the block that holds and searches them."""

from functools import partial
from typing import NamedTuple

from nearkin._search.methods import choice
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import BATCH_CELLS, Rows, check_count
from nearkin._search.store.block import Block
from nearkin._search.store.copies import AnyBlock, FoldedBlock, find_copies


class Recipe(NamedTuple):
    """How an index builds its blocks."""

    metric: Metric
    algorithm: str
    recall: float | None
    n_jobs: int | None

    def block(self, rows: Rows, mapped: bool = False) -> AnyBlock:
        """The block takes the rows over. `mapped` ones lie in a file."""
        check_count(rows.values.shape[0])
        # A precomputed row's position is also a column of every query, so it must not move.
        copies = None if self.metric.traits.precomputed else find_copies(rows)
        if copies is None:
            return self._unfolded(rows, mapped)
        # Folding holds the distinct rows in memory. But approximate answers depend on it, so there it stays.
        if mapped and self.recall is None and len(copies.first) * self.metric.columns > BATCH_CELLS:
            return self._unfolded(rows, mapped)
        return FoldedBlock(self._unfolded(rows.take(copies.first), mapped=False), copies)

    def _unfolded(self, rows: Rows, mapped: bool) -> Block:
        rows.freeze()
        algorithm = "brute" if mapped else self.algorithm  # the tree keeps a copy of the rows
        return Block(rows, partial(choice.build, self.metric, algorithm, self.recall, self.n_jobs), mapped)
