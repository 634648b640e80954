"""An index's rows at one moment, as segments. An edit makes a new snapshot, which replaces the old whole."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin._input import BATCH_VALUES, Floats, Ids, Mask, Rows, stack
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Request, joined, merge
from nearkin._search.store.block import Block
from nearkin._search.store.copies import AnyBlock
from nearkin._search.store.segment import Segment


class OpenSegment(NamedTuple):
    """A segment in which a search may find something."""

    segment: Segment
    allowed: Mask | None  # the rows that may be returned, or None for all
    eligible: int  # their number

    def translated(self, request: Request) -> Request:
        """A request in terms of ids as one in terms of the segment's rows."""
        own, groups = request.own, request.groups
        return Request(
            request.Q,
            min(request.k, self.eligible),
            request.threads,
            request.radii,
            self.allowed,
            None if own is None else self.segment.rows_of(own),
            None if groups is None else (self.segment.by_row(groups[0]), groups[1]),
            request.ties if request.needed < self.eligible else None,
        )


class Snapshot(NamedTuple):
    no_rows: Rows  # which still have a layout, a type and a width
    segments: tuple[Segment, ...] = ()  # in order of id
    next_id: int = 0
    live: int = 0

    def started(self, block: AnyBlock, ids: Ids | int, next_id: int) -> "Snapshot":
        """A snapshot of the same layout that holds this block alone."""
        return Snapshot(self.no_rows, (Segment.of(block, ids),), next_id, block.size)

    @property
    def layout(self) -> str:
        return self.no_rows.layout

    @property
    def whole(self) -> bool:
        """Whether the live rows are exactly one block."""
        return len(self.segments) == 1 and self.segments[0].alive is None

    @property
    def keeps_ties(self) -> bool:
        """Whether a request may have a `TieRule`."""
        for segment in self.segments:
            if not isinstance(segment.block, Block) or segment.block.approximate is not None:
                return False
        return True

    def can_answer(self, queries: Rows, k: int) -> bool:
        """Whether these queries can be searched for as they are."""
        laid_out = type(queries.values) is type(self.no_rows.values)
        return laid_out and k <= self.live and queries.values.shape[0] > 0

    def exact(self) -> "Snapshot":
        """The same rows, searched exactly."""
        return self._replace(
            segments=tuple(replace(each, block=each.block.exact()) for each in self.segments)
        )

    def ids(self) -> Ids:
        return np.concatenate([np.empty(0, np.int64), *(segment.live_ids() for segment in self.segments)])

    def find(self, ids: Ids) -> list[Ids]:
        """For each segment, where it holds each id, or -1."""
        places = [segment.rows_of(ids) for segment in self.segments]
        found = np.zeros(len(ids), bool)
        for at in places:
            found |= at >= 0
        if not found.all():
            raise ValueError(
                f"No stored row has the id {ids[found.argmin()]}: it was removed, or never given out."
            )
        return places

    def spans(self, count: int) -> list[slice]:
        """Cut `count` rows into runs that are small enough to copy."""
        columns = self.no_rows.values.shape[1]
        size = tuning.SPARSE_BATCH_ROWS if self.no_rows.sparse else max(1, BATCH_VALUES // columns)
        return [slice(start, start + size) for start in range(0, count, size)]

    def rows(self, ids: Ids | None) -> Rows:
        """The rows with these ids, or with None all."""
        if not (self.live if ids is None else len(ids)):
            return self.no_rows
        if ids is None:
            return stack([segment.live_rows() for segment in self.segments])
        places = self.find(ids)
        rows = stack([s.block.take(at[at >= 0]) for s, at in zip(self.segments, places, strict=True)])
        if len(places) == 1:
            return rows
        return rows.take(np.concatenate([np.flatnonzero(at >= 0) for at in places]).argsort())

    def open_segments(self, allow: Mask | None) -> tuple[list[OpenSegment], int]:
        """The segments with a row that `allow` permits, and how many such rows there are in all."""
        open_segments, eligible = [], 0
        for segment in self.segments:
            allowed = segment.allowed(allow)
            count = segment.live if allow is None or allowed is None else int(np.count_nonzero(allowed))
            if count:
                eligible += count
                open_segments.append(OpenSegment(segment, allowed, count))
        return open_segments, eligible

    def added(self, rows: Rows, ids: Ids, build: Callable[[Rows], AnyBlock]) -> "Snapshot":
        """Each segment stays over twice the size of the next, so a row is rebuilt O(log n) times."""
        kept, count, size = list(self.segments), len(ids), len(ids)
        while kept and kept[-1].live <= max(2 * size, tuning.SMALL_SEGMENT) and not kept[-1].block.mapped:
            size += kept.pop().live
        if merged := self.segments[len(kept) :]:
            rows = stack([*(segment.live_rows() for segment in merged), rows])
            ids = np.concatenate([*(segment.live_ids() for segment in merged), ids])
        segments = (*kept, Segment.of(build(rows), ids))
        return self._replace(segments=segments, next_id=self.next_id + count, live=self.live + count)

    def without(self, ids: Ids, build: Callable[[Rows], AnyBlock] | None) -> "Snapshot":
        """Flag these distinct rows. With `build`, a segment that has lost over half its rows is rebuilt."""
        kept = []
        for segment, at in zip(self.segments, self.find(ids), strict=True):
            at = at[at >= 0]
            left = segment.without(at) if len(at) else segment
            if build is None or 2 * left.live >= left.block.size or (left.block.mapped and left.live):
                kept.append(left)
            elif left.live:
                kept.append(Segment.of(build(left.live_rows()), left.live_ids()))
        return self._replace(segments=tuple(kept), live=self.live - len(ids))


def nearest(open_segments: list[OpenSegment], request: Request) -> tuple[Floats, Ids]:
    """The request and the answer are in terms of ids."""
    parts = []
    for opened in open_segments:
        distances, rows = opened.segment.block.nearest(opened.translated(request), opened.eligible)
        parts.append((distances, opened.segment.ids_at(rows)))
    return parts[0] if len(parts) == 1 else merge(parts, request.k)


def within(open_segments: list[OpenSegment], request: Request) -> tuple[Floats, Ids, Ids]:
    parts = []
    for opened in open_segments:
        distances, rows, counts = opened.segment.block.within(opened.translated(request))
        parts.append((distances, opened.segment.ids_at(rows), counts))
    return parts[0] if len(parts) == 1 else merge_within(parts)


def merge_within(parts: list[tuple[Floats, Ids, Ids]]) -> tuple[Floats, Ids, Ids]:
    """Several answers to the same radius queries as one."""
    distances, rows, counts = joined(parts)
    queries = len(parts[0][2])
    order = np.lexsort((rows, distances, np.repeat(np.arange(len(counts)) % queries, counts)))
    return distances[order], rows[order], counts.reshape(len(parts), queries).sum(axis=0)
