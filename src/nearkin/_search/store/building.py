"""From rows to the block that holds and searches them."""

from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nearkin._input import BATCH_VALUES, Rows, check_count
from nearkin._runtime.threads import thread_count
from nearkin._search.methods import choice
from nearkin._search.methods.approximate import Approximate, suits
from nearkin._search.metrics.metric import Metric
from nearkin._search.store.block import Block
from nearkin._search.store.copies import AnyBlock, FoldedBlock, find_copies
from nearkin._search.store.segment import Records, Segment

# What approximate search has learnt of these very rows, which spares most of its build.
Learnt = dict[str, NDArray[Any]]

BUFFER_FROM_COLUMNS = 32
BUFFER_VALUES = 400_000  # fewer than approximate search takes


class Recipe(NamedTuple):
    """How an index builds its segments."""

    metric: Metric
    algorithm: str
    recall: float | None
    n_jobs: int | None
    prepared: bool

    def segment(self, records: Records, mapped: bool = False, learnt: Learnt | None = None) -> Segment:
        """Of records in order of id."""
        return self._segment(self.block(records.rows, mapped, learnt), records)

    def added_segment(self, records: Records) -> Segment:
        """The same, but a few wide rows get a buffer. For narrow ones a tree is built as quickly."""
        metric, rows = self.metric, records.rows
        is_direct = self.algorithm == "auto" and metric.compiled is not None and metric.p and not rows.sparse
        if not (is_direct and BUFFER_FROM_COLUMNS <= metric.columns <= BUFFER_VALUES / records.size):
            return self.segment(records)
        rows.freeze()
        build = partial(choice.exact_method, metric, self.algorithm, self.n_jobs)
        return self._segment(Block(metric, rows, build, buffer=True), records)

    def _segment(self, block: AnyBlock, records: Records) -> Segment:
        segment = Segment.of(block, records.ids, records.groups)
        if self.prepared:
            segment.prepare(thread_count(self.n_jobs))
        return segment

    def block(self, rows: Rows, mapped: bool = False, learnt: Learnt | None = None) -> AnyBlock:
        """The block takes the rows over. `mapped` ones lie in a file."""
        check_count(rows.values.shape[0])
        # A precomputed row's position is also a column of every query, so it must not move.
        copies = None if self.metric.traits.precomputed else find_copies(rows)
        if copies is None:
            return self._unfolded(rows, mapped, learnt)
        # Folding holds the distinct rows in memory. But approximate answers depend on it, so there it stays.
        if mapped and self.recall is None and len(copies.first) * self.metric.columns > BATCH_VALUES:
            return self._unfolded(rows, mapped, learnt)
        return FoldedBlock(self._unfolded(rows.take(copies.first), False, learnt), copies)

    def _unfolded(self, rows: Rows, mapped: bool, learnt: Learnt | None) -> Block:
        rows.freeze()
        algorithm = "brute" if mapped else self.algorithm  # the tree keeps a copy of the rows
        exact = partial(
            Block,
            self.metric,
            rows,
            partial(choice.exact_method, self.metric, algorithm, self.n_jobs),
            mapped,
        )
        recall = self.recall
        if recall is None or not suits(self.metric, self.algorithm, recall, rows):
            return exact()
        return Block(
            self.metric, rows, lambda rows: Approximate(self.metric, rows, recall, exact, learnt), mapped
        )
