"""What the client knows of a sharded index's rows: their ids and groups.

A row's *place* counts through the shards in turn, and through each shard's rows in order of id.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Ids, Mask
from nearkin._input.types import ArrayInput
from nearkin._search.arguments import (
    GroupInput,
    as_distinct_ids,
    as_exclusion,
    as_group_codes,
    as_ids,
    as_mask,
    as_new_ids,
)
from nearkin._search.requests import Filters
from nearkin._search.store.block import positions
from nearkin._search.store.groups import Groups


class Scope(NamedTuple):
    """A search's filters, in terms of places and of the groups' codes."""

    eligible: int  # the most rows that every query can have
    own: Ids | None  # the place of each query, if they are stored rows
    allowed: Mask | None
    wanted: Ids | None  # the group that each query must have
    row_groups: Ids | None  # of each place, where `excluded` does not mean the stored groups
    excluded: Ids | None  # the group that each query may not have


class Catalogue:
    def __init__(self, sizes: Sequence[int], ids: ArrayInput | None, groups: GroupInput | None) -> None:
        self._edges: list[int] = np.cumsum([0, *sizes]).tolist()
        self.next_id = self._count = self._edges[-1]
        self._given = None if ids is None else as_new_ids(ids, self._count)
        self._groups = None if groups is None else Groups.read(groups, self._count, "groups", "rows")
        self._row_at: Ids | slice = slice(None)  # of X, for each place
        if self._given is not None:
            self._row_at = np.concatenate([a + self._given[a:b].argsort() for a, b in pairwise(self._edges)])
            self._by_id = self._given[self._row_at].argsort()  # the places
            self._ascending = np.sort(self._given)
            self.next_id = int(self._ascending[-1]) + 1

    def parts(self) -> list[tuple[Ids | int, Ids | None]]:
        """For each block of X, its rows' ids or just the first, and the codes of their groups."""
        ids, groups = self._given, self._groups
        return [
            (a if ids is None else ids[a:b], None if groups is None else groups.codes[a:b])
            for a, b in pairwise(self._edges)
        ]

    def order(self) -> Ids | slice:
        """The rows of X in order of id."""
        return slice(None) if self._given is None else self._given.argsort()

    def ids(self) -> Ids:
        return np.arange(self._count) if self._given is None else self._ascending.copy()

    def places_of(self, ids: Ids) -> Ids:
        """-1 for an id that no row has."""
        if self._given is None:
            return np.where((ids >= 0) & (ids < self._count), ids, -1)
        ranks = positions(self._ascending, ids)
        return np.where(ranks < 0, -1, self._by_id[ranks])

    def find(self, ids: ArrayInput | None) -> Ids:
        """The places of the rows with these ids, or of all in order of id."""
        wanted = self.ids() if ids is None else as_ids(ids)
        if ((places := self.places_of(wanted)) < 0).any():
            raise ValueError(
                f"No stored row has the id {wanted[places.argmin()]}: there are {self._count} rows."
            )
        return places

    def scope(self, filters: Filters, queries: int, own: Ids | None) -> Scope:
        id_at = slice(None) if self._given is None else self._given[self._row_at]
        allowed = None if filters.allow is None else as_mask(filters.allow, self.next_id)[id_at]
        if filters.among is not None:
            places = self.places_of(as_distinct_ids(filters.among, "among"))
            listed = np.zeros(self._count, bool)
            listed[places[places >= 0]] = True
            allowed = listed if allowed is None else allowed & listed
        eligible = self._count if allowed is None else int(np.count_nonzero(allowed))
        eligible -= own is not None and (allowed is None or bool(allowed[own].any()))
        wanted = None if filters.group is None else self._codes(filters.group, queries, "group")
        row_groups = excluded = None
        if filters.exclude is not None:
            row_labels, query_labels = as_exclusion(filters.exclude)
            if row_labels is not None:
                own_ids = own if own is None or isinstance(id_at, slice) else id_at[own]
                by_id, excluded = as_group_codes(
                    row_labels, query_labels, self.next_id, self.next_id, queries, own_ids
                )
                row_groups = by_id[id_at]
            elif query_labels is None and own is not None:
                excluded = self._stored("exclude").codes[self._row_at][own]
            else:
                excluded = self._codes(query_labels, queries, "exclude")
        return Scope(eligible, own, allowed, wanted, row_groups, excluded)

    def _stored(self, name: str) -> Groups:
        if self._groups is None:
            raise ValueError(f"{name} needs the groups of the stored rows. Build the index with groups=.")
        return self._groups

    def _codes(self, labels: GroupInput | None, queries: int, name: str) -> Ids:
        groups, stored = Groups.read(labels, queries, name, "queries"), self._stored(name)
        groups.check_like(stored, name)
        return stored.codes_of(groups)

    def packed_masks(self, allowed: Mask | None) -> dict[int, NDArray[np.uint8] | None]:
        """For each shard to ask, its part of the mask. There is always one, to give an empty answer."""
        if allowed is None:
            return dict.fromkeys(range(len(self._edges) - 1))
        parts = np.split(allowed, self._edges[1:-1])
        asked = [number for number, part in enumerate(parts) if part.any()] or [0]
        return {number: np.packbits(parts[number]) for number in asked}
