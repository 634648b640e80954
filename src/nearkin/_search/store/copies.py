"""Identical rows, stored and searched as one. Only the speed depends on whether they are found."""

import copy
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._core.copies import Members
from nearkin._input import Floats, Ids, Mask, Rows
from nearkin._input.distinct import number_copies
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Request
from nearkin._search.store.block import Block


class Copies(NamedTuple):
    """Distinct rows are numbered in order of appearance."""

    codes: NDArray[np.int32]  # each row's distinct row
    first: Ids  # where each distinct row first appears
    counts: Ids  # and how often


@lru_cache(maxsize=16)
def _sample(count: int) -> Ids:
    """Rows drawn at random, since a stride would step over copies that lie side by side."""
    size = tuning.COPIES_SAMPLE_FACTOR * isqrt(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def find_copies(rows: Rows) -> Copies | None:
    """None if they are too few to matter, which a sample usually shows."""
    count = rows.values.shape[0]
    if count < tuning.SMALL_SAMPLE:
        return None
    sample = _sample(count)
    if len(sample) - len(number_copies(rows.take(sample).values)[1]) < tuning.COPIES_IN_SAMPLE:
        return None
    codes, first = number_copies(rows.values)
    counts = np.bincount(codes)
    matter = len(first) <= count * (1 - tuning.SMALL_SHARE) or counts.max() >= isqrt(count)
    return Copies(codes, first, counts) if matter else None


class FoldedBlock:
    """Serves as a `Block` of all the rows, from a block of the distinct ones."""

    mapped = False

    def __init__(self, distinct: Block, copies: Copies) -> None:
        self.distinct = distinct
        self.approximate = distinct.approximate
        self.codes = copies.codes
        self.size = len(copies.codes)
        self._counts = copies.counts
        self._members = Members(copies.codes, copies.counts)

    def take(self, which: Ids | Mask | None) -> Rows:
        return self.distinct.rows.take(self.codes if which is None else self.codes[which])

    def exact(self) -> "FoldedBlock":
        twin = copy.copy(self)
        twin.distinct = self.distinct.exact()
        return twin

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        found_distances, found, found_counts = self.distinct.within(self._for_distinct(request))
        ends = found_counts.cumsum()
        room = int(self._counts[found].sum())
        distances, rows = np.empty(room), np.empty(room, np.int64)
        counts = self._expand(request, found_distances, found, ends - found_counts, ends, distances, rows)
        return distances[: counts.sum()], rows[: counts.sum()], counts

    def nearest(self, request: Request, eligible: int, width: int = 0) -> tuple[Floats, Ids]:
        """Seek `width` distinct rows.

        Distinct rows rank by their first copies, so the k nearest hold the k nearest rows. A filter may take
        a first copy away, and then a query is settled only once a farther distinct row has been seen.
        """
        filters = request.allowed is not None or request.groups is not None
        inner, lines = self._folded_queries(self._for_distinct(request), request.own)
        available = self.distinct.size if inner.allowed is None else int(np.count_nonzero(inner.allowed))
        width = min(width or request.k + (request.own is not None) + filters, available)
        found_distances, found = self.distinct.nearest(inner._replace(k=width), available)
        distances = np.empty((request.size, request.k))
        rows = np.empty(distances.shape, np.int64)

        def expand(start: int, end: int) -> None:
            begins, chunk = lines[start:end] * width, slice(start, end)
            out = distances[chunk].ravel(), rows[chunk].ravel()
            self._expand(request, found_distances.ravel(), found.ravel(), begins, begins + width, *out, chunk)

        in_chunks(expand, request.size, 1 + tuning.TASK_VALUES // request.k, request.threads)
        if filters and width < available:
            unsettled = np.flatnonzero(
                (found[lines, -1] >= 0) & (found_distances[lines, -1] <= distances[:, -1])
            )
            if len(unsettled):
                again = self.nearest(request.take(unsettled), eligible, 2 * width)
                distances[unsettled], rows[unsettled] = again
        return distances, rows

    def _for_distinct(self, request: Request) -> Request:
        """The request with its filters loosened: a distinct row is refused only if all its copies are."""
        members, starts = self._members.rows, self._members.starts[:-1]
        allowed = (
            None if request.allowed is None else np.logical_or.reduceat(request.allowed[members], starts)
        )
        groups = request.groups
        if groups is not None:
            by_member = groups[0][members]
            lowest, highest = np.minimum.reduceat(by_member, starts), np.maximum.reduceat(by_member, starts)
            nobodys = groups[1].max() + 1
            groups = np.where(lowest == highest, lowest, nobodys), groups[1]
        return request._replace(allowed=allowed, own=None, groups=groups)

    def _folded_queries(self, request: Request, own: Ids | None) -> tuple[Request, Ids]:
        """The request for the distinct queries alone, and each query's place among them."""
        if request.groups is None and request.radii is None:
            if own is not None and len(own) == self.size and np.array_equal(own, np.arange(self.size)):
                return request._replace(Q=self.distinct.rows), self.codes.astype(np.int64)
            if (copies := find_copies(request.Q)) is not None:
                return request.take(copies.first), copies.codes.astype(np.int64)
        return request, np.arange(request.size)

    def _expand(
        self,
        request: Request,
        found_distances: Floats,
        found: Ids,
        begins: Ids,
        ends: Ids,
        distances: Floats,
        rows: Ids,
        queries: slice = slice(None),
    ) -> Ids:
        allowed = None if request.allowed is None else request.allowed.view(np.uint8)
        own = None if request.own is None else request.own[queries]
        groups = None if request.groups is None else (request.groups[0], request.groups[1][queries])
        return self._members.expand(
            request.k, found_distances, found, begins, ends, allowed, own, groups, distances, rows
        )


AnyBlock = Block | FoldedBlock
