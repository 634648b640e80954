"""An index's rows at one moment, as segments. An edit makes a new snapshot, which replaces the old whole."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nearkin._input import BATCH_VALUES, Ids, Mask, Rows, stack
from nearkin._search.arguments import ID_LIMIT
from nearkin._search.methods import tuning
from nearkin._search.store.block import Block
from nearkin._search.store.building import Recipe
from nearkin._search.store.groups import Groups, Label
from nearkin._search.store.segment import Records, Segment
from nearkin._search.store.selection import Selection

SPARSE_BATCH_ROWS = 1 << 16  # copied at a time
NO_IDS = np.empty(0, np.int64)

Build = Callable[[Records], Segment]


class Snapshot(NamedTuple):
    no_rows: Rows  # which still have a layout, a width, and a type that holds all rows
    segments: tuple[Segment, ...] = ()  # oldest first. No id is live in two.
    next_id: int = 0  # above every id that has been stored
    live: int = 0
    first_next_id: int = 0  # what `next_id` was with the first rows

    def started(self, segment: Segment, next_id: int) -> "Snapshot":
        """A snapshot of the same layout that holds this segment alone."""
        return Snapshot(self.no_rows, (segment,), next_id, segment.live, next_id)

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

    @property
    def _in_order(self) -> bool:
        """Whether the ids ascend from one segment to the next."""
        return all(older.last < newer.first for older, newer in pairwise(self.segments))

    def can_answer(self, queries: Rows, k: int) -> bool:
        """Whether these queries can be searched for as they are."""
        laid_out = type(queries.values) is type(self.no_rows.values)
        return laid_out and k <= self.live and queries.values.shape[0] > 0

    def takes(self, queries: Rows) -> bool:
        """Whether the queries need not be laid out anew. Precomputed distances never are."""
        if queries.layout == self.layout:
            return True
        return not self.segments or self.segments[0].searched.metric.traits.precomputed

    def exact(self) -> "Snapshot":
        """The same rows, searched exactly."""
        return self._replace(
            segments=tuple(replace(each, block=each.block.exact()) for each in self.segments)
        )

    def ids(self) -> Ids:
        """Ascending."""
        ids = np.concatenate([NO_IDS, *(segment.live_ids() for segment in self.segments)])
        return ids if self._in_order else np.sort(ids)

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

    def _gathering(self, ids: Ids) -> tuple[list[Ids], Ids]:
        """The rows of each segment that have these ids, and the order that makes them follow the ids."""
        places = self.find(ids)
        order = np.concatenate([NO_IDS, *(np.flatnonzero(at >= 0) for at in places)]).argsort(kind="stable")
        return [at[at >= 0] for at in places], order

    def spans(self, count: int) -> list[slice]:
        """Cut `count` rows into runs that are small enough to copy."""
        columns = self.no_rows.values.shape[1]
        size = SPARSE_BATCH_ROWS if self.no_rows.sparse else max(1, BATCH_VALUES // columns)
        return [slice(start, start + size) for start in range(0, count, size)]

    def rows(self, ids: Ids | None) -> Rows:
        """The rows with these ids, or with None all, in order of id."""
        if not (self.live if ids is None else len(ids)):
            return self.no_rows
        if ids is None and self._in_order:
            return stack([segment.live_rows() for segment in self.segments])
        places, order = self._gathering(self.ids() if ids is None else ids)
        rows = stack([segment.block.take(at) for segment, at in zip(self.segments, places, strict=True)])
        return rows if len(places) == 1 else rows.take(order)

    @property
    def has_groups(self) -> bool:
        return bool(self.segments) and self.segments[0].groups is not None

    def groups(self, ids: Ids) -> Groups:
        """Those of the rows with these ids, if there are groups."""
        places, order = self._gathering(ids)
        parts = [
            s.groups.take(at) for s, at in zip(self.segments, places, strict=True) if s.groups is not None
        ]
        groups = Groups.joined([Groups([], NO_IDS), *parts])
        return Groups(groups.labels, groups.codes[order])

    def check_groups(self, groups: Groups | None, name: str) -> None:
        """Refuse labels that cannot be compared with the stored ones. While there are no rows, any can."""
        if not self.segments:
            return
        if (stored := self.segments[0].groups) is None:
            raise ValueError(f"{name} needs the groups of the stored rows. Build the index with groups=.")
        if groups is not None:
            groups.check_like(stored, name)

    def select(self, allow: Mask | None, among: Ids | None, label: Label | None) -> list[Selection]:
        """Of each segment that has any, the rows that pass the filters of `Selection.of`."""
        return [
            each for segment in self.segments if (each := Selection.of(segment, allow, among, label)).size
        ]

    def appended(self, X: NDArray[Any]) -> "Snapshot | None":
        """`added` in a few steps, for rows that the metric `takes_unchecked`, if they extend a segment."""
        no_rows, segments, next_id, live, first_next_id = self
        if not segments or segments[-1].groups is not None or next_id + len(X) > ID_LIMIT:
            return None
        if not (last := segments[-1].extended(X, next_id, None, tuning.MANY_ROWS)):
            return None
        if (rows := cast(Block, last.block).rows).missing or not rows.squares_fit:
            return None  # they must be checked
        return Snapshot(no_rows, (*segments[:-1], last), next_id + len(X), live + len(X), first_next_id)

    def added(self, records: Records, recipe: Recipe) -> "Snapshot":
        """With these rows too, which are in order of id. They replace any that have their ids.

        They extend the last segment if it is open. Otherwise each segment stays over `recipe.growth` times
        the size of the next, so a row is rebuilt O(log n) times.
        """
        if records.groups is not None:
            self.check_groups(records.groups, "groups")
        elif self.has_groups:
            raise ValueError("Every row of this index has a group. Pass groups= for the new rows too.")
        size, ids, build = records.size, records.ids, recipe.segment
        first, last = (ids, ids + size - 1) if isinstance(ids, int) else (int(ids[0]), int(ids[-1]))
        old, next_id = self, max(self.next_id, last + 1)
        if first < self.next_id:
            old = self._without([each.rows_among(records.all_ids()) for each in self.segments], build)
        kept, live = list(old.segments), old.live + size
        if kept and kept[-1].last < first:
            if extended := kept[-1].extended(records.rows.values, ids, records.groups, recipe.open_rows):
                kept[-1] = recipe.finished(extended)
                return Snapshot(old.no_rows, tuple(kept), next_id, live, self.first_next_id)
            full = kept[-1].block
            if type(full) is Block and full.is_open(recipe.open_rows):  # else it would never be merged
                size += kept.pop().live
        while (
            kept and kept[-1].live <= max(recipe.growth * size, tuning.FEW_ROWS) and not kept[-1].block.mapped
        ):
            size += kept.pop().live
        merged = Records.merged([*(segment.live_records() for segment in old.segments[len(kept) :]), records])
        no_rows = old.no_rows
        if (new := merged.rows).values.dtype != no_rows.values.dtype:
            no_rows = stack([no_rows, new.take(NO_IDS)]) if kept else new.take(NO_IDS)
        segments = (*kept, build(merged))
        return Snapshot(no_rows, segments, next_id, live, self.first_next_id or next_id)

    def without(self, ids: Ids, build: Build | None) -> "Snapshot":
        """Flag these distinct rows. With `build`, a segment that has lost over half its rows is rebuilt."""
        return self._without([at[at >= 0] for at in self.find(ids)], build)

    def _without(self, rows: list[Ids], build: Build | None) -> "Snapshot":
        kept = []
        for segment, at in zip(self.segments, rows, strict=True):
            left = segment.without(at) if len(at) else segment
            if build is None or 2 * left.live >= left.block.size or (left.block.mapped and left.live):
                kept.append(left)
            elif left.live:
                kept.append(build(left.live_records()))
        return self._replace(segments=tuple(kept), live=self.live - sum(map(len, rows)))
