"""From the arguments of a search to what is asked of the segments."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin._input import Floats, Ids, Rows
from nearkin._search.arguments import as_groups, as_ids, as_mask, as_radii, too_few
from nearkin._search.methods.method import Request, TieRule, joined
from nearkin._search.metrics.arguments import MetricArguments
from nearkin._search.store.snapshot import OpenSegment, Snapshot, nearest, within


class Search(NamedTuple):
    """Checked, and ready to run once."""

    size: int  # the number of queries
    k: int
    open_segments: list[OpenSegment]
    requests: Iterable[Request]  # for consecutive queries, in terms of ids

    def nearest(self) -> tuple[Floats, Ids]:
        if not self.size:
            return np.empty((0, self.k)), np.empty((0, self.k), np.int64)
        return joined([nearest(self.open_segments, request) for request in self.requests])

    def within(self) -> tuple[Floats, Ids, Ids]:
        """The distances and ids of all queries end to end, and how many each query has."""
        if not self.size or not self.open_segments:
            return np.empty(0), np.empty(0, np.int64), np.zeros(self.size, np.int64)
        return joined([within(self.open_segments, request) for request in self.requests])


def plan(
    state: Snapshot,
    metric: MetricArguments,
    threads: int,
    queries: Rows | None,
    k: int,
    radius: ArrayLike | None,
    allow: ArrayLike | None,
    ids: ArrayLike | None,
    exclude: Any,
    ties: TieRule | None = None,
) -> Search:
    """The arguments are those of `Index.search`, with k = 0 for `within`."""
    mask = None if allow is None else as_mask(allow, state.next_id)
    open_segments, eligible = state.open_segments(mask)
    own = None
    if queries is None:
        own = state.ids() if ids is None else as_ids(ids)
        if ids is not None:
            state.find(own)  # refuses unknown ids
        size = len(own)
        eligible -= bool(size and (mask is None or mask[own].any()))
    elif ids is None:
        size = queries.values.shape[0]
    else:
        raise ValueError("ids chooses among the stored rows, so it goes with Q=None.")
    if k and k > eligible:
        raise too_few(k, eligible, queries is None)
    radii = None if radius is None else as_radii(radius, size, metric.traits.negative)
    groups = None if exclude is None else as_groups(exclude, state.next_id, size, own)

    if queries is None and ids is None and state.whole:
        queries = state.rows(None)
    if queries is not None and (queries.layout == state.layout or metric.traits.precomputed):
        return Search(size, k, open_segments, [Request(queries, k, threads, radii, None, own, groups, ties)])

    # The queries have to be gathered or laid out anew, which is done for a few at a time.
    def request(span: slice) -> Request:
        mine = None if own is None else own[span]
        return Request(
            state.rows(mine) if queries is None else queries.take(span).laid_out(state.layout),
            k,
            threads,
            radii=None if radii is None else radii[span],
            own=mine,
            groups=None if groups is None else (groups[0], groups[1][span]),
            ties=ties,
        )

    return Search(size, k, open_segments, map(request, state.spans(size)))
