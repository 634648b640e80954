"""Rows together with the method that searches them."""

from collections.abc import Callable
from typing import cast

import numpy as np

from nearkin._input import BATCH_VALUES, Floats, Ids, Mask, Rows
from nearkin._runtime.lazy import lazy
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate import Approximate
from nearkin._search.methods.method import Method, Request, tie_limits

Builder = Callable[[Rows], Method]


class Block:
    """`mapped` rows lie in a file, and are never all copied."""

    def __init__(self, rows: Rows, build: Builder, mapped: bool = False) -> None:
        self.rows = rows
        self.size, columns = rows.values.shape
        self.mapped = mapped
        self.method = build(rows)
        self.approximate = self.method if isinstance(self.method, Approximate) else None
        self._build = build
        self._most_copied = BATCH_VALUES // columns if mapped else self.size

    def take(self, which: Ids | Mask | None) -> Rows:
        """These rows, or with None all of them."""
        return self.rows if which is None else self.rows.take(which)

    def exact(self) -> "Block":
        """The same rows, searched exactly."""
        return self if self.approximate is None else cast(Block, self.approximate.exact)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self.method.within(request)

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request's mask allows."""
        if request.allowed is not None:
            if self._few_are_allowed(request, eligible):
                return self._among(np.flatnonzero(request.allowed), request)
        elif request.needed >= tuning.GUESS_FROM and self._guessing_pays(request):
            return self._from_guess(request)
        return self.method.nearest(request)

    def _few_are_allowed(self, request: Request, eligible: int) -> bool:
        cost = eligible * (1 / tuning.ALLOWED_SHARE + tuning.QUERIES_PER_BUILD / request.size)
        return self.method.screens and cost < self.size and eligible <= self._most_copied

    def _among(self, rows: Ids, request: Request) -> tuple[Floats, Ids]:
        """Index the allowed rows alone, which is quicker than passing over the rest."""
        distances, found = self._build(self.rows.take(rows)).nearest(_for_subset(request, rows))
        return distances, np.where(found < 0, -1, rows[found])

    def _guessing_pays(self, request: Request) -> bool:
        return (
            self.method.screens
            and request.radii is None
            and request.size >= tuning.GUESS_FROM
            and request.k <= self.size * tuning.GUESS_UP_TO_SHARE
            and self.size * tuning.GUESS_SAMPLE_SHARE <= self._most_copied
        )

    @lazy
    def _sample(self) -> tuple[Ids, Method]:
        rows = np.flatnonzero(np.random.default_rng(0).random(self.size) < tuning.GUESS_SAMPLE_SHARE)
        return rows, self._build(self.rows.take(rows))

    def _from_guess(self, request: Request) -> tuple[Floats, Ids]:
        """For large k, start from a radius that a sample says is enough, and redo where it is not."""
        sampled, method = self._sample
        expected = request.needed * tuning.GUESS_SAMPLE_SHARE
        enough = int(expected + 2 * expected**0.5 + 2)  # two standard deviations above the expected count
        guesses, _ = method.nearest(_for_subset(request._replace(k=enough, own=None, ties=None), sampled))
        radii = guesses[:, -1].copy()
        distances, rows = self.method.nearest(request._replace(radii=radii))
        unfilled = rows[:, -1] < 0
        if (ties := request.ties) is not None:
            unfilled &= tie_limits(distances[:, ties.k - 1], ties.tolerance, ties.floor) > radii
        if (short := np.flatnonzero(unfilled)).size:
            distances[short], rows[short] = self.method.nearest(request.take(short))
        return distances, rows


def _for_subset(request: Request, rows: Ids) -> Request:
    """The request for an index of these ascending rows, all of them allowed."""
    own = None if request.own is None else positions(rows, request.own)
    groups = None if request.groups is None else (request.groups[0][rows], request.groups[1])
    return request._replace(allowed=None, own=own, groups=groups)


def positions(known: Ids, wanted: Ids) -> Ids:
    """Where each wanted id is among the ascending `known`, or -1."""
    places = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)
