"""Rows together with the method that searches them."""

from collections.abc import Callable
from enum import Enum, auto
from math import inf
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearkin._input import BATCH_VALUES, Floats, Ids, Mask, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._search.methods import tuning
from nearkin._search.methods.approximate import Approximate
from nearkin._search.methods.direct import Direct
from nearkin._search.methods.estimates import (
    building_seconds,
    direct_seconds,
    is_tree_likely,
    method_seconds,
    one_use_seconds,
)
from nearkin._search.methods.method import Method, Request, crew_for, tie_limits
from nearkin._search.methods.tree import Tree
from nearkin._search.methods.work import counters_for
from nearkin._search.metrics.metric import Metric

Builder = Callable[[Rows], Method]

# From this k, and this many queries, a search starts from a radius that a sample of the rows suggests ...
GUESS_FROM = 64
TREE_GUESS_FROM = 768  # ... or from this k in a tree, whose own guess serves below it, ...
GUESS_UP_TO_SHARE = 1 / 3  # ... unless k is so large a share of the rows that a radius rules little out


class Route(Enum):
    """How to search some of a block's rows."""

    METHOD = auto()  # by the block's own method, which passes over the others
    SUBSET = auto()  # by an index of a copy of them
    DIRECT = auto()  # by reading each


class Block:
    """`mapped` rows lie in a file, and are never all copied.

    A `direct` block answers without its method where that is quicker, and builds it only once the searches so
    far would have paid for it.
    """

    approximate: Approximate | None = None

    def __init__(
        self, metric: Metric, rows: Rows, build: Builder, mapped: bool = False, direct: bool = False
    ) -> None:
        self.metric = metric
        self.rows = rows
        self.size, self._columns = rows.values.shape
        self.mapped = mapped
        self._build = build
        self._most_copied = BATCH_VALUES // self._columns if mapped else self.size
        self._is_direct = direct
        # Bits are counted far faster than they are measured.
        self._measures = direct or bool(
            metric.compiled is not None and metric.p and type(rows.values) is np.ndarray
        )
        # For want of the method. Threads may lose each other's, which only delays it.
        self._lost_seconds = 0.0
        self._latest: dict[float, tuple[object, tuple[Route, float]]] = {}  # see `_timed_route`
        self._room: list[NDArray[Any]] = []  # an array that begins with the rows, for whoever pops it
        if not direct and isinstance(self.method, Approximate):
            self.approximate = self.method

    @lazy
    def method(self) -> Method:
        self._lost_seconds = inf
        return self._build(self.rows)

    @lazy
    def _direct(self) -> Direct:
        return Direct(self.metric, self.rows)

    def _timed_route(self, queries: int, k: int, count: int, longest: float = inf) -> tuple[Route, float]:
        """`_quickest`, which takes longer to work out than a small search, so the latest is kept.

        It stands until the count is halved or doubled, since each removal changes that a little.
        """
        asked = queries, k, count.bit_length(), count == self.size, self._lost_seconds
        known = self._latest.get(longest)
        if known is None or known[0] != asked:
            known = self._latest[longest] = (
                asked,
                self._quickest(queries, k or tuning.TRIAL_K, count, longest),
            )
        return known[1]

    def _quickest(self, queries: int, k: int, count: int, longest: float) -> tuple[Route, float]:
        """The route, and the seconds of a direct search. Up to `longest`, its loss counts toward a build."""
        columns, size, is_built = self._columns, self.size, self._lost_seconds == inf
        route = Route.DIRECT
        direct = (
            direct_seconds(count, columns, queries, k, self.metric.screens_directly)
            if self._measures
            else inf
        )
        may_have_tree = is_built and columns <= tuning.MOST_TREE_COLUMNS
        if direct > longest or (direct < tuning.CALL_SECONDS and longest < inf and not may_have_tree):
            return route, direct
        least = direct
        if count < size and count <= self._most_copied:
            subset = one_use_seconds(self.metric, count, queries, k)
            if subset < least:
                route, least = Route.SUBSET, subset
        tree = type(self.method) is Tree if is_built else is_tree_likely(self.metric)
        if (lost := least - method_seconds(size, columns, queries, k, tree, count / size)) > 0:
            if is_built or self._lost_seconds + lost > building_seconds(size, columns, tree):
                return Route.METHOD, direct
            self._lost_seconds += lost
        return route, direct

    def direct_at_once(
        self, Q: NDArray[Any], k: int, radius: float, rows: Ids | Mask | None, count: int, n_jobs: int | None
    ) -> Any:
        """`DirectSearch.nearest` among `count` rows, or for k = 0 its `within`. None if it would be slow."""
        queries = len(Q)
        if not self._is_direct or (not k and queries * count > BATCH_VALUES):  # a radius may hold them all
            return None
        route, seconds = self._timed_route(queries, k, count, tuning.STOPPABLE_FROM_SECONDS)
        if route is not Route.DIRECT or seconds > tuning.STOPPABLE_FROM_SECONDS:
            return None
        assert self.metric.compiled is not None
        listed = cast("Ids | None", rows) if rows is None or rows.itemsize > 1 else rows.nonzero()[0]
        engine = simd.kernels.DirectSearch(self.metric.compiled, self.rows.values, self.rows.extent, listed)
        work, crew = counters_for("Direct", queries), crew_for(seconds, tuning.PART_SECONDS, n_jobs)
        return engine.nearest(Q, k, work, crew) if k else engine.within(Q, radius, work, crew)

    def nearest_at_once(self, Q: NDArray[Any], k: int, n_jobs: int | None) -> tuple[Floats, Ids] | None:
        """`Method.nearest_at_once`, by whichever way has it for these queries."""
        found: tuple[Floats, Ids] | None = self.direct_at_once(Q, k, inf, None, self.size, n_jobs)
        return found or (self.method.nearest_at_once(Q, k, n_jobs) if self._lost_seconds == inf else None)

    def is_open(self, most_rows: int, more: int = 0) -> bool:
        """Whether it is small enough to be `extended`, by so many more rows."""
        size = self.size + more
        is_small = size <= most_rows and size * self._columns <= 2 * tuning.CHUNK_VALUES
        return is_small and self._is_direct and not self.mapped

    def extended(self, X: Any, most_rows: int) -> "Block | None":
        """Its rows and then these. None unless it is open, and they are of its own type.

        They are written past the end of its own, where none of its searches looks.
        """
        old, extent, _, squares_fit = self.rows
        if type(X) is not np.ndarray or not self.is_open(most_rows, len(X)) or X.dtype != old.dtype:
            return None
        try:
            room = self._room.pop()  # in one step, since copies of an index share their blocks
        except IndexError:
            room = old
        if len(room) < (size := self.size + len(X)):
            room = np.empty((2 * size, self._columns), X.dtype)
            room[: self.size] = old
        new_extent, missing, new_fit = simd.kernels.survey(X, room[self.size : size])
        rows = Rows(room[:size], max(extent, new_extent), missing, squares_fit and new_fit)
        rows.values.setflags(False)
        block = Block(self.metric, rows, self._build, False, True)
        block._room.append(room)
        return block

    def take(self, which: Ids | Mask | None) -> Rows:
        """These rows, or with None all of them."""
        return self.rows if which is None else self.rows.take(which)

    def exact(self) -> "Block":
        """The same rows, searched exactly."""
        return self if self.approximate is None else cast(Block, self.approximate.exact)

    def prepare(self, threads: int, sparingly: bool = False) -> None:
        """Build now all that a search would build later. See `Method.prepare_sparingly`."""
        if self.is_open(tuning.FEW_ROWS):  # it may be replaced at once, and is never slow to search directly
            self._lost_seconds = -inf
            return
        (self.method.prepare_sparingly if sparingly else self.method.prepare)(threads)
        if self.approximate is not None:
            self.exact().prepare(threads, sparingly=self.approximate.has_graph)
        if self._may_guess(self._guess_from):
            self._sample.prepare(threads)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        if self._is_direct and request.allowed is None and self.route(request, self.size) is Route.DIRECT:
            return self._direct.within(request)
        return self.method.within(request)

    def nearest(self, request: Request, eligible: int) -> tuple[Floats, Ids]:
        """`eligible` is how many rows the request's mask allows."""
        if request.allowed is not None:
            if (route := self.route(request, eligible)) is not Route.METHOD:
                method = self.method_among(np.flatnonzero(request.allowed), route)
                return method.nearest(request._replace(allowed=None))
        elif self._is_direct and self.route(request, self.size) is Route.DIRECT:
            return self._direct.nearest(request)
        elif request.needed >= GUESS_FROM and self._guessing_pays(request):
            return self._from_guess(request)
        return self.method.nearest(request)

    def route(self, request: Request, count: int) -> Route:
        """The quickest way to search so many of the rows."""
        if self.approximate is not None:  # which would hand a mask of so few rows to its exact block
            is_few = count < self.size * tuning.SMALL_SHARE
            return (
                Route.DIRECT
                if is_few and self.exact().route(request, count) is Route.DIRECT
                else Route.METHOD
            )
        if not self._is_direct and (count >= 2 * tuning.SMALL_SHARE * self.size or not self.method.screens):
            return Route.METHOD  # the estimates know too little of these methods to overrule them
        return self._timed_route(request.size, request.k, count)[0]

    def method_among(self, rows: Ids, route: Route, copied: Rows | None = None) -> Method:
        """For these ascending rows alone. Rows of a folded block bring their values, as `copied`."""
        if route is Route.SUBSET:
            return _Subset(rows, self._build(copied or self.rows.take(rows)))
        if copied is None:
            return Direct(self.metric, self.rows, rows)
        return _Subset(rows, Direct(self.metric, copied))

    def _guessing_pays(self, request: Request) -> bool:
        return request.size >= GUESS_FROM and request.radii is None and self._may_guess(request.k)

    @property
    def _guess_from(self) -> int:
        return TREE_GUESS_FROM if isinstance(self.method, Tree) else GUESS_FROM

    def _may_guess(self, k: int) -> bool:
        return (
            self.method.screens
            and self._guess_from <= k <= self.size * GUESS_UP_TO_SHARE
            and self.size * tuning.TINY_SHARE <= self._most_copied
        )

    @lazy
    def _sample(self) -> "_Subset":
        rows = np.flatnonzero(np.random.default_rng(0).random(self.size) < tuning.TINY_SHARE)
        return _Subset(rows, self._build(self.rows.take(rows)))

    def _from_guess(self, request: Request) -> tuple[Floats, Ids]:
        """For large k, start from a radius that a sample says is enough, and redo where it is not."""
        expected = request.needed * tuning.TINY_SHARE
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
