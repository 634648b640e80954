"""An unchanging block of an index's rows. Edits make new segments, so a search never sees half of one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._search.methods.method import Request, TieRule
from nearkin._search.store.block import Block, positions
from nearkin._search.store.copies import AnyBlock


@dataclass(frozen=True, eq=False)
class Segment:
    block: AnyBlock
    first: int  # the id of its first row
    listed: Ids | None  # every row's id, ascending; None when they simply count on from `first`
    alive: Mask | None  # None when no row has been removed
    live: int

    @classmethod
    def of(cls, block: AnyBlock, ids: Ids | int) -> "Segment":
        """`ids` may be just the first of consecutive ones."""
        if isinstance(ids, int):
            return cls(block, ids, None, None, block.size)
        return cls(block, int(ids[0]), None if ids[-1] - ids[0] + 1 == block.size else ids, None, block.size)

    def ids_at(self, rows: Ids) -> Ids:
        """The ids of these rows. Blanks stay blank."""
        if self.listed is None and self.first == 0:
            return rows
        return np.where(rows < 0, -1, rows + self.first if self.listed is None else self.listed[rows])

    def nearest_one(self, Q: object, k: object) -> tuple[Floats, Ids] | None:
        """The answer to one query in one compiled call, if there is such a call for these arguments."""
        block = self.block
        if block.approximate is None or not isinstance(block, Block):
            return None
        found = block.approximate.nearest_one(Q, k, self.alive)
        return found and (found[0], self.ids_at(found[1]))

    def nearest(self, queries: Rows, k: int, threads: int, ties: TieRule | None) -> tuple[Floats, Ids]:
        """Among all its live rows."""
        request = Request(queries, k, threads, None, self.alive, None, None, ties)
        distances, rows = self.block.nearest(request, self.live)
        return distances, self.ids_at(rows)

    def rows_of(self, ids: Ids) -> Ids:
        """Where these ids are, or -1 for those that are not here or have been removed."""
        if self.listed is None:
            rows = np.where((ids >= self.first) & (ids < self.first + self.block.size), ids - self.first, -1)
        else:
            rows = positions(self.listed, ids)
        return rows if self.alive is None else np.where(self.alive[rows], rows, -1)

    def live_rows(self) -> Rows:
        return self.block.take(self.alive)

    def live_ids(self) -> Ids:
        rows = (
            np.arange(self.block.size, dtype=np.int64) if self.alive is None else np.flatnonzero(self.alive)
        )
        return self.ids_at(rows)

    def without(self, rows: Ids) -> "Segment":
        alive = np.ones(self.block.size, bool) if self.alive is None else self.alive.copy()
        alive[rows] = False
        return replace(self, alive=alive, live=self.live - len(rows))

    def allowed(self, allow: Mask | None) -> Mask | None:
        """The rows that are live and that `allow`, a mask over ids, permits. None if that is all of them."""
        if allow is None:
            return self.alive
        return self.by_row(allow) if self.alive is None else self.by_row(allow) & self.alive

    def by_row(self, by_id: NDArray[Any]) -> NDArray[Any]:
        """Of values for every id, those of this segment's rows."""
        return by_id[self.first : self.first + self.block.size] if self.listed is None else by_id[self.listed]
