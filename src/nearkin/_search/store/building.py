"""From rows to the block that holds and searches them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input import BATCH_VALUES, Rows, check_count
from nearkin._runtime.threads import thread_count
from nearkin._search.methods import choice, tuning
from nearkin._search.methods.approximate import Approximate, suits
from nearkin._search.metrics.metric import Metric
from nearkin._search.store.block import Block
from nearkin._search.store.copies import AnyBlock, FoldedBlock, find_copies
from nearkin._search.store.segment import Records, Segment

# What approximate search has learnt of these very rows, which spares most of its build.
SavedArrays = dict[str, NDArray[Any]]


class Recipe(NamedTuple):
    """How an index builds its segments."""

    metric: Metric
    algorithm: str
    recall: float | None
    n_jobs: int | None
    prepared: bool

    def segment(
        self,
        records: Records,
        mapped: bool = False,
        learnt: SavedArrays | None = None,
        borrowed: bool = False,
    ) -> Segment:
        """Of records in order of id. Many rows get their method at once, unless they are `borrowed`."""
        block = self.block(records.rows, mapped, learnt, borrowed)
        segment = self.finished(Segment.of(block, records.ids, records.groups))
        if block.size > tuning.MANY_ROWS and self.metric.columns <= tuning.MOST_TREE_COLUMNS and not borrowed:
            segment.searched.method  # noqa: B018  for wider rows it would build nothing yet
        return segment

    @property
    def open_rows(self) -> int:
        return tuning.FEW_ROWS if self.prepared else tuning.MANY_ROWS

    @property
    def growth(self) -> int:
        """How many times as large as the next a segment stays. Each costs every query some time."""
        return round(1 / tuning.SMALL_SHARE) if self.prepared else 2

    def finished(self, segment: Segment) -> Segment:
        if self.prepared:
            segment.prepare(thread_count(self.n_jobs))
        return segment

    def block(
        self, rows: Rows, mapped: bool = False, learnt: SavedArrays | None = None, borrowed: bool = False
    ) -> AnyBlock:
        """The block takes the rows over. `mapped` ones lie in a file."""
        check_count(count := rows.values.shape[0])
        # A precomputed row's position is also a column of every query, so it must not move.
        # A few borrowed rows may well be searched only once.
        stays = self.metric.traits.precomputed or (borrowed and count <= tuning.MANY_ROWS)
        if stays or (copies := find_copies(rows)) is None:
            return self._unfolded(rows, mapped, learnt)
        # Folding holds the distinct rows in memory. But approximate answers depend on it, so there it stays.
        if mapped and self.recall is None and len(copies.first) * self.metric.columns > BATCH_VALUES:
            return self._unfolded(rows, mapped, learnt)
        return FoldedBlock(self._unfolded(rows.take(copies.first), False, learnt), copies)

    def _unfolded(self, rows: Rows, mapped: bool, learnt: SavedArrays | None) -> Block:
        rows.freeze()
        algorithm = "brute" if mapped else self.algorithm  # the tree keeps a copy of the rows
        exact = partial(
            Block,
            self.metric,
            rows,
            partial(choice.exact_method, self.metric, algorithm, self.n_jobs),
            mapped,
            self.algorithm == "auto" and self.metric.screens_directly and type(rows.values) is np.ndarray,
        )
        recall = self.recall
        if recall is None or not suits(self.metric, self.algorithm, recall, rows):
            return exact()
        return Block(
            self.metric, rows, lambda rows: Approximate(self.metric, rows, recall, exact, learnt), mapped
        )
