"""From the arguments of a search to what is asked of the segments."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np

from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._input.types import ArrayInput
from nearkin._runtime import simd
from nearkin._search.arguments import (
    Exclusion,
    GroupInput,
    IdInput,
    as_distinct_ids,
    as_exclusion,
    as_group_codes,
    as_mask,
    too_few,
)
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Request, TieRule, joined
from nearkin._search.store.groups import Groups, Label
from nearkin._search.store.selection import Lookup, Selection, nothing_within
from nearkin._search.store.snapshot import NO_IDS, Snapshot


class Filters(NamedTuple):
    """Arguments of `Index.search`, as they were given."""

    allow: ArrayInput | None = None
    exclude: Exclusion | None = None
    group: GroupInput | None = None
    among: IdInput | None = None

    def selections(self, state: Snapshot) -> list[Selection] | None:
        """None unless all queries have the same rows."""
        if self.exclude is not None or not (self.group is None or type(self.group) in (int, str)):
            return None
        if (label := cast("Label | None", self.group)) is not None:
            state.check_groups(Groups([label], NO_IDS), "group")
        return state.select(*self.read(state, listing=True), label)

    def read(self, state: Snapshot, listing: bool = False) -> tuple[Mask | None, Ids | None]:
        """`allow` and `among`, as copies, so that the rows counted are the rows searched.

        With `listing`, a mask that allows few rows becomes their ids.
        """
        allow = None if self.allow is None else as_mask(self.allow, state.next_id, state.first_next_id)
        among = None if self.among is None else as_distinct_ids(self.among, "among")
        if allow is not None and among is None and listing:
            among = simd.kernels.flagged(allow.view(np.uint8), int(len(allow) * tuning.SMALL_SHARE))
            if among is not None:
                return None, among
        return None if allow is None else allow.copy(), among

    @property
    def naming(self) -> str:
        """Those that name a group or ids, in words."""
        group = f"group={self.group!r}" if isinstance(self.group, int | str) else "group"
        return " and ".join([group] * (self.group is not None) + ["among"] * (self.among is not None))

    def check_filled(self, indices: Ids) -> None:
        """Refuse an answer in which some query has too few rows. Only a mask's can be counted beforehand."""
        if self.exclude is self.group is self.among is None or not (short := indices[:, -1] < 0).any():
            return
        query = int(short.argmax())
        where = f"that pass {self.naming}" if self.naming else "outside its group"
        k, count = indices.shape[1], np.count_nonzero(indices[query] >= 0)
        advice = ", or pass radius=np.inf for up to k" if self.naming else ""
        raise ValueError(f"k = {k}, but query {query} has only {count} rows {where}. Lower k{advice}.")


class Search(NamedTuple):
    """Checked, and ready to run once."""

    size: int  # the number of queries
    k: int
    lookups: Iterable[Lookup]  # for consecutive queries, once those are put in `order`
    order: Ids | None = None

    def nearest(self) -> tuple[Floats, Ids]:
        if not self.size:
            return np.empty((0, self.k)), np.empty((0, self.k), np.int64)
        distances, ids = joined([lookup.nearest() for lookup in self.lookups])
        if self.order is None:
            return distances, ids
        places = self.order.argsort()
        return distances[places], ids[places]

    def within(self) -> tuple[Floats, Ids, Ids]:
        """The distances and ids of all queries end to end, and how many each query has."""
        distances, ids, counts = joined([lookup.within() for lookup in self.lookups] or [nothing_within(0)])
        if self.order is None:
            return distances, ids, counts
        pairs = self.order.repeat(counts).argsort(kind="stable")
        return distances[pairs], ids[pairs], counts[self.order.argsort()]


class Queries(NamedTuple):
    """Checked rows, or without them the stored rows that have the ids `own`."""

    rows: Rows | None
    own: Ids | None = None  # the id to leave out of each query's answer
    radii: Floats | None = None

    @property
    def size(self) -> int:
        return (
            len(self.own) if self.own is not None else 0 if self.rows is None else self.rows.values.shape[0]
        )

    def singly(self) -> "Iterator[Queries]":
        for one in np.arange(self.size)[:, None]:
            own, radii = (None if each is None else each[one] for each in (self.own, self.radii))
            yield Queries(self.rows and self.rows.take(one), own, radii)


def search_for(
    state: Snapshot,
    queries: Queries,
    k: int,
    threads: int,
    filters: Filters,
    needs_k: bool = False,
    ties: TieRule | None = None,
) -> Search:
    """k is 0 for `within`. With `needs_k` it is an error if the filters leave all queries too few rows."""
    size, own = queries.size, queries.own
    allow, among = filters.read(state)
    wanted = None if filters.group is None else _query_groups(state, filters.group, size, "group")
    groups = excluded = None
    if filters.exclude is not None:
        row_labels, query_labels = as_exclusion(filters.exclude)
        if row_labels is not None:
            groups = as_group_codes(row_labels, query_labels, state.next_id, state.first_next_id, size, own)
            if (known := len(groups[0])) < state.next_id:  # later rows may be of any group
                allow = np.ones(known, bool) if allow is None else allow[:known]
        elif query_labels is None and own is not None:
            state.check_groups(None, "exclude")
            excluded = state.groups(own)
        else:
            excluded = _query_groups(state, query_labels, size, "exclude")

    def lookup(selections: list[Selection], which: Ids | slice) -> Lookup:
        """For some of the queries, which are gathered or laid out anew."""
        mine = None if own is None else own[which]
        rows = state.rows(mine) if queries.rows is None else queries.rows.take(which)
        request = Request(
            rows if state.takes(rows) else rows.laid_out(state.layout),
            k,
            threads,
            radii=None if queries.radii is None else queries.radii[which],
            own=mine,
            groups=None if groups is None else (groups[0], groups[1][which]),
            ties=ties,
        )
        return Lookup(selections, request, None if excluded is None else excluded.take(which))

    def group_by_group(wanted: Groups) -> Iterator[Lookup]:
        for code, label in enumerate(wanted.labels):
            selections, members = state.select(allow, among, label), wanted.members(code)
            yield from (lookup(selections, members[span]) for span in state.spans(len(members)))

    if wanted is not None and len(wanted.labels) != 1:
        if needs_k and k > state.live:
            raise too_few(k, state.live, False)
        return Search(size, k, group_by_group(wanted), wanted.by_code[0])
    selections = state.select(allow, among, None if wanted is None else wanted.labels[0])
    if needs_k:
        eligible = sum([selection.size for selection in selections])
        if own is not None and size and among is wanted is None:
            eligible -= _allows_any(allow, own)
        if k > eligible:
            raise too_few(k, eligible, own is not None, filters.naming)
    if queries.rows is not None and size and state.takes(queries.rows):
        request = Request(queries.rows, k, threads, queries.radii, None, own, groups, ties)
        return Search(size, k, [Lookup(selections, request, excluded)])
    return Search(size, k, (lookup(selections, span) for span in state.spans(size)))


def _query_groups(state: Snapshot, given: GroupInput | None, count: int, name: str) -> Groups:
    groups = Groups.read(given, count, name, "queries")
    state.check_groups(groups, name)
    return groups


def _allows_any(allow: Mask | None, ids: Ids) -> bool:
    return allow is None or bool(allow[ids[ids < len(allow)]].any())
