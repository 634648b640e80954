"""What the layers above may know of how an index holds its rows."""

import copy
from math import ceil
from typing import Any

import numpy as np

from nearkin._input import Floats, Ids, Mask
from nearkin._input.types import MatrixInput
from nearkin._runtime.threads import thread_count
from nearkin._search.arguments import Exclusion
from nearkin._search.index import Index
from nearkin._search.methods.method import Method, TieRule
from nearkin._search.metrics.metric import Metric
from nearkin._search.requests import Filters, Queries, Search, search_for
from nearkin._search.searchable import Neighbors
from nearkin._search.store.block import Block
from nearkin._search.store.copies import FoldedBlock
from nearkin._search.store.segment import Segment


def distinct_rows(index: Index) -> tuple[Index, Ids] | None:
    """An index of the distinct rows, and each id's place in it, or -1. None if copies are too few to matter.

    After an edit this indexes all rows again, so keep the result.
    """
    state = index._state
    if not any(isinstance(segment.block, FoldedBlock) for segment in state.segments):
        return None
    rows = None if state.whole else state.rows(None)
    block = state.segments[0].block if rows is None else index._recipe(rows).block(rows)
    if not isinstance(block, FoldedBlock):
        return None
    distinct = copy.copy(index)
    distinct._state = state.started(Segment.of(block.distinct, 0), block.distinct.size)
    places = np.full(state.next_id, -1, np.int64)
    places[state.ids()] = block.codes
    return distinct, places


def search_with_ties(
    index: Index,
    Q: MatrixInput | None,
    ties: TieRule,
    width: int,
    allow: Mask | None = None,
    *,
    ids: Ids | None = None,
    exclude: Exclusion | None = None,
) -> Neighbors:
    """The `ties.k` nearest rows and those that tie with the last, in up to `width` > `ties.k` places.

    After them come farther rows or blanks, so a tie is whole unless it reaches the last place. Where further
    places would slow the search, there is only one.
    """
    state = index._state
    if state.keeps_ties:
        return index._search(
            state, Q, width, None if allow is exclude is None else Filters(allow, exclude), ids, None, ties
        )
    return index.search(Q, ties.k + 1, allow, ids=ids, exclude=exclude)


def search_for_shard(
    index: Index, Q: MatrixInput, k: int, radii: Floats | None, own: Ids | None, filters: Filters
) -> Search:
    """For a part of a larger index: it may have too few rows, and need not have those in `own`."""
    state = index._state
    queries = Queries(index._queries(state, Q, None).rows, own, radii)
    return search_for(state, queries, k, thread_count(index.n_jobs), filters)


def spread_rows(index: Index, count: int) -> Any:
    """Up to `count` evenly spaced rows of the first segment, removed ones included."""
    block = index._state.segments[0].block
    return block.take(np.arange(0, block.size, ceil(block.size / count))).values


def sole_method(index: Index) -> Method | None:
    """The method that searches every row, if there is one whose positions are the ids."""
    state = index._state
    block = state.segments[0].block if state.whole and state.live == state.next_id else None
    return block.method if isinstance(block, Block) else None


def fitted_metric(index: Index) -> Metric:
    """Of an index that has had rows. Until then it holds only the metric's arguments."""
    assert isinstance(index.metric, Metric)
    return index.metric
