"""An unchanging block of an index's rows. Edits make new segments, so a search never sees half of one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearkin._search.methods.method import Method, Request
from nearkin._search.rows import BATCH_CELLS, Floats, Ids, Mask, Rows

Builder = Callable[[Rows], Method]


class Block:
    """Rows with the method that searches them. `mapped` rows lie in a file, and are never all copied."""

    def __init__(self, rows: Rows, build: Builder, mapped: bool = False) -> None:
        self.rows, self.build, self.mapped, self.size = rows, build, mapped, rows.values.shape[0]
        self.method = build(rows)
        self._spare = BATCH_CELLS // rows.values.shape[1] if mapped else self.size  # rows that may be copied
        self._sample: Method | None = None

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request allows."""
        k, allowed, count = request.k, request.allowed, request.Q.values.shape[0]
        if not self.method.screens:
            return self.method.nearest(request)
        if allowed is not None and eligible * (4 + 256 / count) < self.size and eligible <= self._spare:
            return self._among(np.flatnonzero(allowed), request)
        if allowed is None and 64 <= k <= self.size // 3 and self.size // 16 <= self._spare and count >= 64:
            return self._from_guess(request)
        return self.method.nearest(request)

    def _among(self, rows: Ids, request: Request) -> tuple[Floats, Ids]:
        """So few rows are allowed that indexing them alone is quicker than passing over the rest."""
        own = None if request.own is None else positions(rows, request.own)
        distances, found = self.build(self.rows.take(rows)).nearest(request._replace(allowed=None, own=own))
        return distances, np.where(found < 0, -1, rows[found])

    def _from_guess(self, request: Request) -> tuple[Floats, Ids]:
        """For large k, start from a radius that a sample says is enough, and redo where it is not."""
        if self._sample is None:
            chosen = np.random.default_rng(0).random(self.size) < 1 / 16
            self._sample = self.build(self.rows.take(np.flatnonzero(chosen)))
        expected = request.k / 16
        guesses, _ = self._sample.nearest(request._replace(k=int(expected + 2 * expected**0.5 + 2), own=None))
        distances, rows = self.method.nearest(request._replace(radii=guesses[:, -1].copy()))
        if (short := np.flatnonzero(rows[:, -1] < 0)).size:
            distances[short], rows[short] = self.method.nearest(request.take(short))
        return distances, rows


def positions(known: Ids, wanted: Ids) -> Ids:
    """Where each wanted id is among the ascending `known`, or -1."""
    places = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


@dataclass(frozen=True, eq=False)
class Segment:
    block: Block
    first: int  # the id of its first row
    listed: Ids | None  # every row's id, ascending; None when they simply count on from `first`
    alive: Mask | None  # None when no row has been removed
    live: int

    @classmethod
    def of(cls, block: Block, ids: Ids | int) -> "Segment":
        """`ids` may be just the first of consecutive ones."""
        if isinstance(ids, int):
            return cls(block, ids, None, None, block.size)
        return cls(block, int(ids[0]), None if ids[-1] - ids[0] + 1 == block.size else ids, None, block.size)

    def ids_at(self, rows: Ids) -> Ids:
        """The ids of these rows. Blanks stay blank."""
        if self.listed is None and self.first == 0:
            return rows
        return np.where(rows < 0, -1, rows + self.first if self.listed is None else self.listed[rows])

    def rows_of(self, ids: Ids) -> Ids:
        """Where these ids are, or -1 for those that are not here or have been removed."""
        if self.listed is None:
            rows = np.where((ids >= self.first) & (ids < self.first + self.block.size), ids - self.first, -1)
        else:
            rows = positions(self.listed, ids)
        return rows if self.alive is None else np.where(self.alive[rows], rows, -1)

    def live_rows(self) -> Rows:
        return self.block.rows if self.alive is None else self.block.rows.take(self.alive)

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
        mine = allow[self.first : self.first + self.block.size] if self.listed is None else allow[self.listed]
        return mine if self.alive is None else mine & self.alive
