"""Rows together with the method that searches them."""

from collections.abc import Callable
from enum import Enum, auto
from typing import cast

import numpy as np

from nearkin._input import BATCH_VALUES, Floats, Ids, Mask, Rows
from nearkin._runtime.lazy import lazy
from nearkin._search.methods.approximate import Approximate
from nearkin._search.methods.direct import Direct
from nearkin._search.methods.method import Method, Request, tie_limits
from nearkin._search.methods.tree import Tree
from nearkin._search.metrics.metric import Metric

Builder = Callable[[Rows], Method]

# What a row costs each query, where screening it for a large batch costs 1.
MEASURING_COST = 32
SUBSET_COST = 4  # among the allowed rows alone, which fewer bounds rule out
# What a row costs once for all queries.
READING_COST = 1
BUILDING_COST = 256
# The tree measures about this many rows for each one that a query needs, if all are allowed.
TREE_ROWS_PER_NEIGHBOUR = 8

BUFFER_SECONDS = 5e-5  # about what the smallest method takes to build

# From this k, and this many queries, a search starts from a radius that a sample of the rows suggests ...
GUESS_FROM = 64
GUESS_SAMPLE_SHARE = 1 / 16
GUESS_UP_TO_SHARE = 1 / 3  # ... unless k is so large a share of the rows that a radius rules little out


class Route(Enum):
    """How to search some of a block's rows."""

    MASK = auto()  # by the block's own method, which passes over the others
    SUBSET = auto()  # by an index of a copy of them
    DIRECT = auto()  # by measuring each


class Block:
    """`mapped` rows lie in a file, and are never all copied.

    A `buffer` holds a few rows that were added lately, and will soon be merged with more. It answers small
    requests directly, and builds its method only for a larger one.
    """

    def __init__(
        self, metric: Metric, rows: Rows, build: Builder, mapped: bool = False, buffer: bool = False
    ) -> None:
        self.metric = metric
        self.rows = rows
        self.size, columns = rows.values.shape
        self.mapped = mapped
        self._build = build
        self._most_copied = BATCH_VALUES // columns if mapped else self.size
        self._direct = Direct(metric, rows, None) if buffer else None
        self.approximate = self.method if not buffer and isinstance(self.method, Approximate) else None

    @lazy
    def method(self) -> Method:
        return self._build(self.rows)

    def _directly(self, request: Request) -> Direct | None:
        direct = self._direct
        return direct if direct is not None and request.size * direct.seconds <= BUFFER_SECONDS else None

    def take(self, which: Ids | Mask | None) -> Rows:
        """These rows, or with None all of them."""
        return self.rows if which is None else self.rows.take(which)

    def exact(self) -> "Block":
        """The same rows, searched exactly."""
        return self if self.approximate is None else cast(Block, self.approximate.exact)

    def prepare(self, threads: int) -> None:
        """Build now all that a search would build later."""
        if self.approximate is not None:
            self.exact().prepare(threads)
        self.method.prepare(threads)
        if self._may_guess(GUESS_FROM):
            self._sample.prepare(threads)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return (self._directly(request) or self.method).within(request)

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request's mask allows."""
        if self._direct is not None and (direct := self._directly(request)):
            return direct.nearest(request)
        if request.allowed is not None:
            if (route := self.route(request, eligible)) is not Route.MASK:
                method = self.method_among(np.flatnonzero(request.allowed), route)
                return method.nearest(request._replace(allowed=None))
        elif request.needed >= GUESS_FROM and self._guessing_pays(request):
            return self._from_guess(request)
        return self.method.nearest(request)

    def route(self, request: Request, count: int) -> Route:
        """The quickest way to search so many of the rows."""
        if self._directly(request):
            return Route.DIRECT
        queries, is_tree = request.size, isinstance(self.method, Tree)
        route, least = Route.MASK, self.size * (1 + READING_COST / queries)
        # Bits are counted far faster than they are measured.
        if self.metric.compiled is not None and self.metric.p and not self.rows.sparse:
            tree_rows = TREE_ROWS_PER_NEIGHBOUR * (request.needed + 1) * self.size / count
            if count < tree_rows if is_tree else count * MEASURING_COST < least:
                route, least = Route.DIRECT, count * MEASURING_COST
        if (
            count * (SUBSET_COST + BUILDING_COST / queries) < min(least, self.size)
            and count <= self._most_copied
        ):
            # Approximate search hands few rows to its exact block, which then decides.
            return Route.SUBSET if self.method.screens else route if self.approximate is None else Route.MASK
        return route

    def method_among(self, rows: Ids, route: Route, copied: Rows | None = None) -> Method:
        """For these ascending rows alone. Rows of a folded block bring their values, as `copied`."""
        if route is Route.SUBSET:
            return _Subset(rows, self._build(copied or self.rows.take(rows)))
        if copied is None:
            return Direct(self.metric, self.rows, rows)
        return _Subset(rows, Direct(self.metric, copied, None))

    def _guessing_pays(self, request: Request) -> bool:
        return request.size >= GUESS_FROM and request.radii is None and self._may_guess(request.k)

    def _may_guess(self, k: int) -> bool:
        return (
            self.method.screens
            and not isinstance(self.method, Tree)  # which guesses for itself
            and k <= self.size * GUESS_UP_TO_SHARE
            and self.size * GUESS_SAMPLE_SHARE <= self._most_copied
        )

    @lazy
    def _sample(self) -> "_Subset":
        rows = np.flatnonzero(np.random.default_rng(0).random(self.size) < GUESS_SAMPLE_SHARE)
        return _Subset(rows, self._build(self.rows.take(rows)))

    def _from_guess(self, request: Request) -> tuple[Floats, Ids]:
        """For large k, start from a radius that a sample says is enough, and redo where it is not."""
        expected = request.needed * GUESS_SAMPLE_SHARE
        enough = int(expected + 2 * expected**0.5 + 2)  # two standard deviations above the expected count
        guesses, _ = self._sample.nearest(request._replace(k=enough, own=None, ties=None))
        radii = guesses[:, -1].copy()
        distances, rows = self.method.nearest(request._replace(radii=radii))
        unfilled = rows[:, -1] < 0
        if (ties := request.ties) is not None:
            unfilled &= tie_limits(distances[:, ties.k - 1], ties.tolerance, ties.floor) > radii
        if (short := np.flatnonzero(unfilled)).size:
            distances[short], rows[short] = self.method.nearest(request.take(short))
        return distances, rows


class _Subset(Method):
    """Serves requests for a block, which have no mask, by a `method` that has only its ascending `rows`."""

    def __init__(self, rows: Ids, method: Method) -> None:
        self._rows = rows
        self._method = method

    def prepare(self, threads: int) -> None:
        self._method.prepare(threads)

    def _translated(self, request: Request) -> Request:
        own = None if request.own is None else positions(self._rows, request.own)
        groups = None if request.groups is None else (request.groups[0][self._rows], request.groups[1])
        return request._replace(own=own, groups=groups)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        distances, found = self._method.nearest(self._translated(request))
        return distances, np.where(found < 0, -1, self._rows[found])

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        distances, found, counts = self._method.within(self._translated(request))
        return distances, self._rows[found], counts


def positions(known: Ids, wanted: Ids) -> Ids:
    """Where each wanted id is among the ascending `known`, or -1."""
    places = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)
