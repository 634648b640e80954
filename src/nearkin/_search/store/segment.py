"""An unchanging part of an index. Edits make new segments, so a search never sees half of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows, stack
from nearkin._search.methods.method import Request, TieRule
from nearkin._search.store.block import Block, positions
from nearkin._search.store.copies import AnyBlock
from nearkin._search.store.groups import Groups

Scalar = TypeVar("Scalar", bound=np.generic)


class Records(NamedTuple):
    """Rows with their ids and groups."""

    rows: Rows
    ids: Ids | int  # or just the first of consecutive ones
    groups: Groups | None = None

    @property
    def size(self) -> int:
        count: int = self.rows.values.shape[0]
        return count

    def all_ids(self) -> Ids:
        ids = self.ids
        return np.arange(ids, ids + self.size, dtype=np.int64) if isinstance(ids, int) else ids

    def continues_in(self, other: "Records") -> bool:
        """Whether the ids of both are known to be consecutive."""
        return isinstance(self.ids, int) and isinstance(other.ids, int) and other.ids == self.ids + self.size

    def sorted(self) -> "Records":
        """A copy in order of id. Among rows at one distance, a search takes the first."""
        ids = self.all_ids()
        order = ids.argsort(kind="stable")
        groups = None if self.groups is None else Groups(self.groups.labels, self.groups.codes[order])
        return Records(self.rows.take(order), ids[order], groups)

    @classmethod
    def merged(cls, parts: Sequence["Records"]) -> "Records":
        """Of parts that are each in order of id, and have no id in common."""
        if len(parts) == 1:
            return parts[0]
        rows = stack([part.rows for part in parts])
        labelled = [part.groups for part in parts if part.groups is not None]
        groups = Groups.joined(labelled) if labelled else None
        if all([older.continues_in(newer) for older, newer in pairwise(parts)]):
            return cls(rows, parts[0].ids, groups)
        ids = np.concatenate([part.all_ids() for part in parts])
        return cls(rows, ids, groups).sorted() if (ids[1:] < ids[:-1]).any() else cls(rows, ids, groups)


@dataclass(eq=False, slots=True)  # a frozen one takes longer to make than a row takes to add
class Segment:
    """A block whose rows are in order of id."""

    block: AnyBlock
    first: int  # the id of its first row
    listed: Ids | None  # every row's id; None when they simply count on from `first`
    groups: Groups | None
    alive: Mask | None  # None when no row has been removed
    live: int

    @classmethod
    def of(cls, block: AnyBlock, ids: Ids | int, groups: Groups | None = None) -> "Segment":
        """`ids` may be just the first of consecutive ones."""
        if isinstance(ids, int):
            return cls(block, ids, None, groups, None, block.size)
        listed = None if ids[-1] - ids[0] == block.size - 1 else ids
        return cls(block, int(ids[0]), listed, groups, None, block.size)

    @property
    def last(self) -> int:
        """The id of its last row."""
        return self.first + self.block.size - 1 if self.listed is None else int(self.listed[-1])

    @property
    def searched(self) -> Block:
        """The block that has its method. Where rows repeat, it holds only the distinct ones."""
        return self.block if isinstance(self.block, Block) else self.block.distinct

    def prepare(self, threads: int) -> None:
        self.searched.prepare(threads)
        if self.groups is not None:
            self.groups.prepare()

    def ids_at(self, rows: Ids) -> Ids:
        """The ids of these rows. Blanks stay blank."""
        if self.listed is None and self.first == 0:
            return rows
        return np.where(rows < 0, -1, rows + self.first if self.listed is None else self.listed[rows])

    def ids_of(self, rows: Ids) -> Ids:
        """The same, and quicker, where none is blank."""
        if self.listed is not None:
            return self.listed[rows]
        return rows + self.first if self.first else rows

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        """`Method.nearest_at_once`, among its live rows."""
        block = self.block
        if type(block) is not Block:
            return None
        if block.approximate is not None:
            found = block.approximate.nearest_one(Q, k, self.alive)
            return found and (found[0], self.ids_at(found[1]))
        found = block.nearest_at_once(Q, k, n_jobs) if self.alive is None else None
        return found and (found[0], self.ids_of(found[1]))

    def extended(self, X: Any, ids: Ids | int, groups: Groups | None, most_rows: int) -> "Segment | None":
        """With rows of later ids too. None unless `Block.extended` takes them."""
        old = self.block
        if type(old) is not Block or (block := old.extended(X, most_rows)) is None:
            return None
        if (
            self.groups is self.listed is self.alive is None
            and type(ids) is int
            and ids == self.first + old.size
        ):
            return Segment(block, self.first, None, None, None, block.size)
        ids = np.concatenate([self.ids_at(np.arange(old.size)), Records(Rows(X), ids).all_ids()])
        groups = self.groups and groups and Groups.joined([self.groups, groups])
        alive = None if self.alive is None else np.concatenate([self.alive, np.ones(len(X), bool)])
        return Segment(block, self.first, ids, groups, alive, self.live + len(X))

    def nearest(self, queries: Rows, k: int, threads: int, ties: TieRule | None) -> tuple[Floats, Ids]:
        """Among all its live rows."""
        request = Request(queries, k, threads, None, self.alive, None, None, ties)
        distances, rows = self.block.nearest(request, self.live)
        return distances, self.ids_at(rows)

    def rows_of(self, ids: Ids) -> Ids:
        """Where these ids are, or -1 for those that are not here or have been removed."""
        if self.listed is None:
            rows = np.where((ids >= self.first) & (ids <= self.last), ids - self.first, -1)
        else:
            rows = positions(self.listed, ids)
        return rows if self.alive is None else np.where(self.alive[rows], rows, -1)

    def rows_among(self, ids: Ids) -> Ids:
        """The live rows whose ids are among these ascending ones."""
        if len(ids) and not self.first <= ids.item(0) <= ids.item(-1) <= self.last:
            ids = ids[ids.searchsorted(self.first) : ids.searchsorted(self.last, "right")]
        if self.listed is None:
            rows = ids - self.first if self.first else ids
        else:
            rows = self.listed.searchsorted(ids)
            rows = rows[self.listed[rows] == ids]
        return self.live_of(rows)

    def live_of(self, rows: Ids) -> Ids:
        return rows if self.alive is None else rows[self.alive[rows]]

    def live_rows(self) -> Rows:
        return self.block.take(self.alive)

    def live_ids(self) -> Ids:
        rows = (
            np.arange(self.block.size, dtype=np.int64) if self.alive is None else np.flatnonzero(self.alive)
        )
        return self.ids_at(rows)

    def live_records(self) -> Records:
        groups = self.groups
        if groups is not None and self.alive is not None:
            groups = groups.take(np.flatnonzero(self.alive))
        ids = self.first if self.listed is self.alive is None else self.live_ids()
        return Records(self.live_rows(), ids, groups)

    def without(self, rows: Ids) -> "Segment":
        alive = np.ones(self.block.size, bool) if self.alive is None else self.alive.copy()
        alive[rows] = False
        return Segment(self.block, self.first, self.listed, self.groups, alive, self.live - len(rows))

    def allowed(self, allow: Mask | None) -> Mask | None:
        """The rows that are live and that `allow`, a mask over ids, permits. None if that is all of them."""
        if allow is None:
            return self.alive
        return self.by_row(allow) if self.alive is None else self.by_row(allow) & self.alive

    def by_row(self, by_id: NDArray[Scalar]) -> NDArray[Scalar]:
        """Of values for the ids from 0 on, those of this segment's rows. Later ids get 0 or False."""
        if self.listed is None:
            values = by_id[self.first : self.last + 1]
        else:
            values = by_id[self.listed[: self.listed.searchsorted(len(by_id))]]
        missing = self.block.size - len(values)
        return np.concatenate([values, np.zeros(missing, by_id.dtype)]) if missing else values
