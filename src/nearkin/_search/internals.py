"""What the layers above may know of how an index holds its rows."""

import copy

import numpy as np

from nearkin._search.index import Index
from nearkin._search.methods.method import Method
from nearkin._search.metrics.metric import Metric
from nearkin._search.rows import Ids
from nearkin._search.store.block import Block
from nearkin._search.store.copies import FoldedBlock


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
    distinct._state = state.started(block.distinct, 0, block.distinct.size)
    places = np.full(state.next_id, -1, np.int64)
    places[state.ids()] = block.codes
    return distinct, places


def sole_method(index: Index) -> Method | None:
    """The method that searches every row, if there is one whose positions are the ids."""
    state = index._state
    block = state.segments[0].block if state.whole and state.live == state.next_id else None
    return block.method if isinstance(block, Block) else None


def fitted_metric(index: Index) -> Metric:
    """Of an index that has had rows. Until then it holds only the metric's arguments."""
    assert isinstance(index.metric, Metric)
    return index.metric
