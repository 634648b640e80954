"""The rows of each segment that a filter leaves, and the search of them."""

from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._core.merging import merge_nearest
from nearkin._input import Floats, Ids, Mask, read
from nearkin._runtime.threads import thread_count
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Method, Request, joined
from nearkin._search.store.block import Block, Route
from nearkin._search.store.groups import Groups, Label
from nearkin._search.store.segment import Segment


class Selection(NamedTuple):
    """The rows of a segment that may be returned: those that are `listed`, or else `allowed`, or else all."""

    segment: Segment
    size: int
    allowed: Mask | None = None
    listed: Ids | None = None  # ascending. A search of these takes no time for the others.

    @classmethod
    def of(cls, segment: Segment, allow: Mask | None, among: Ids | None, label: Label | None) -> "Selection":
        """The live rows that pass all three: a mask over ids, ascending ids, and a group."""
        if among is not None:
            rows = segment.rows_among(among)
            if label is not None and segment.groups is not None:
                rows = rows[segment.groups.codes[rows] == segment.groups.code_of(label)]
        elif label is not None and segment.groups is not None:
            rows = segment.live_of(segment.groups.members(segment.groups.code_of(label)))
        else:
            allowed = segment.allowed(allow)
            size = segment.live if allow is None or allowed is None else int(np.count_nonzero(allowed))
            return cls(segment, size, allowed)
        if allow is not None:
            rows = rows[segment.by_row(allow)[rows]]
        return cls(segment, len(rows), None, rows)

    def _translated(self, request: Request, excluded: Groups | None) -> tuple[Request, Method | None]:
        """The request in terms of the segment's rows, and its method unless that is the block's own."""
        segment, block = self.segment, self.segment.block
        groups = None if request.groups is None else (segment.by_row(request.groups[0]), request.groups[1])
        if excluded is not None and segment.groups is not None:
            groups = segment.groups.codes, segment.groups.codes_of(excluded)
        request = Request(
            request.Q,
            min(request.k, self.size),
            request.threads,
            request.radii,
            None,
            None if request.own is None else segment.rows_of(request.own),
            groups,
            request.ties if request.needed < self.size else None,
        )
        if self.size == block.size:
            return request, None
        allowed, rows = self.allowed, self.listed
        if (route := segment.searched.route(request, self.size)) is not Route.METHOD:
            rows = np.flatnonzero(allowed) if rows is None and allowed is not None else rows
            assert rows is not None
            copied = None if isinstance(block, Block) else block.take(rows)
            return request, segment.searched.method_among(rows, route, copied)
        if allowed is None:
            allowed = np.zeros(block.size, bool)
            allowed[rows] = True
        return request._replace(allowed=allowed), None

    def direct_at_once(self, Q: NDArray[Any], k: int, radius: float, n_jobs: int | None) -> Any:
        """`Block.direct_at_once`, in terms of ids."""
        block, rows = self.segment.block, self.allowed if self.listed is None else self.listed
        if type(block) is not Block or (block.approximate and self.size > block.size * tuning.SMALL_SHARE):
            return None
        found = block.exact().direct_at_once(Q, k, radius, rows, self.size, n_jobs)
        return found and (found[0], self.segment.ids_of(found[1]), *found[2:])

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        """As `Method.nearest_at_once`, with fewer than k places if it has fewer rows."""
        segment, k = self.segment, min(k, self.size)
        if self.size == segment.live and (found := segment.nearest_at_once(Q, k, n_jobs)):
            return found
        return None if self.size == segment.block.size else self.direct_at_once(Q, k, inf, n_jobs)

    def nearest(self, request: Request, excluded: Groups | None) -> tuple[Floats, Ids]:
        request, method = self._translated(request, excluded)
        block = self.segment.block
        distances, rows = block.nearest(request, self.size) if method is None else method.nearest(request)
        return distances, self.segment.ids_at(rows)

    def within(self, request: Request, excluded: Groups | None) -> tuple[Floats, Ids, Ids]:
        request, method = self._translated(request, excluded)
        distances, rows, counts = (method or self.segment.block).within(request)
        return distances, self.segment.ids_at(rows), counts


class Lookup(NamedTuple):
    """A request in terms of ids, and where to look. Its answer is in terms of ids too."""

    selections: list[Selection]  # none is empty
    request: Request
    excluded: Groups | None = None  # for each query, the stored group that it may not have

    def nearest(self) -> tuple[Floats, Ids]:
        request = self.request
        parts = [selection.nearest(request, self.excluded) for selection in self.selections]
        if len(parts) == 1 and parts[0][1].shape[1] == request.k:
            return parts[0]
        return merge_nearest(parts, request.size, request.k)

    def within(self) -> tuple[Floats, Ids, Ids]:
        parts = [selection.within(self.request, self.excluded) for selection in self.selections]
        return merge_within(parts) if parts else nothing_within(self.request.size)


def nearest_at_once(
    selections: list[Selection], Q: NDArray[Any], k: int, n_jobs: int | None
) -> tuple[Floats, Ids] | None:
    """`nearest_at_once` for each selection that has it. None if the last has not, or rows are too few."""
    if (found := selections[-1].nearest_at_once(Q, k, n_jobs)) is None:
        return None
    if len(selections) == 1:
        return found if selections[0].size >= k else None
    parts, request, size = [found], None, selections[-1].size
    for selection in selections[:-1]:  # the last has shown that the queries are valid
        if (found := selection.nearest_at_once(Q, k, n_jobs)) is None:
            request = request or Request(read(Q, "Q", 1), k, thread_count(n_jobs))
            found = selection.nearest(request, None)
        parts.append(found)
        size += selection.size
    return merge_nearest(parts, len(Q), k) if size >= k else None


def nothing_within(queries: int) -> tuple[Floats, Ids, Ids]:
    return np.empty(0), np.empty(0, np.int64), np.zeros(queries, np.int64)


def merge_within(parts: list[tuple[Floats, Ids, Ids]]) -> tuple[Floats, Ids, Ids]:
    """Several answers to the same radius queries as one."""
    if len(parts) == 1:
        return parts[0]
    distances, rows, counts = joined(parts)
    queries = len(parts[0][2])
    order = np.lexsort((rows, distances, np.repeat(np.arange(len(counts)) % queries, counts)))
    return distances[order], rows[order], counts.reshape(len(parts), queries).sum(axis=0)
