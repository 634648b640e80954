"""Wide rows as 8-bit codes with a step for each row, and perhaps a head for each too."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.learning import Labels
from nearkin._search.methods.method import Request, build_in_chunks, most_candidates
from nearkin._search.methods.scan.plan import Head, rescoring_cost
from nearkin._search.methods.scan.self_join import Range, join_ranges
from nearkin._search.methods.scan.stage import RowNumbers, Stage, compiled_of
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, Codes, Quantiser, RowsWithin
    from nearkin._core.team import Crew

T = TypeVar("T")
PROVEN_FACTOR = 2  # a bound plus twice its margins is an upper bound


class Attempt(NamedTuple):
    """Answers, but for the `unsettled` queries, whose lines hold nothing of use."""

    distances: Floats
    rows: Ids
    unsettled: Ids


class WideStage(Stage):
    """`codes` may be those of an earlier stage with the same quantiser."""

    def __init__(
        self,
        metric: Metric,
        X: Rows,
        threads: int,
        quantiser: "Quantiser",
        codes: "Codes | None",
        head: Head | None,
    ) -> None:
        super().__init__(metric, X)
        self._count = len(X.values)
        self._width = compiled_of(metric).embedded
        self._threads = threads
        self.quantiser = quantiser
        self.head = head
        order = np.arange(self._count, dtype=np.int32)
        if codes is None:
            codes = simd.kernels.Codes(self._count, self._width)
            self._for_all_rows(partial(quantiser.quantise, codes, X.values, order))
        self.codes = codes
        # A long row is likelier to have a large product, and a short one may be unable to.
        by_length = compiled_of(metric).embedded_norm == "PRODUCT" and _are_uneven(codes.lengths)
        if by_length:
            upper_halves = (codes.lengths.view(np.uint32) >> 16).astype(np.uint16)  # the rest are zeros
            order = order[upper_halves.argsort(kind="stable")[::-1]]
        self._edges = np.array([0, self._count], np.int64)
        heads = centres = None
        if head is not None:
            centres = head.centres
            labels = np.concatenate(self._for_all_rows(partial(centres.nearest, codes)))
            order, self._edges = _in_clusters(order, labels, centres.count)
            heads = simd.kernels.PackedHeads(head.subspace, self._count)
            self._for_all_rows(partial(heads.fill, codes, order))
        self._order = order
        self._first_factor = min(1 + tuning.ERROR_MARGINS / self._width**0.5, PROVEN_FACTOR)
        self._spare_room = min(most_candidates(0, self._count), 2 * tuning.MANY_ROWS)  # for memory
        settings = {
            "strip_bytes": tuning.CACHE_BYTES,
            "short_strip_bytes": tuning.FIRST_CACHE_BYTES,
            "fetched_lines": tuning.FETCHED_LINES,
            # If one row in this many passes a query's head, it is quicker for the tile to take all the codes.
            "full_one_in": ceil(rescoring_cost(self._width) / self._width),
        }
        self._scan = simd.kernels.WideScan(
            quantiser, codes, order, self._edges, settings, by_length, heads, centres
        )
        self.seconds = scan_seconds(self._count, self._width if head is None else head.subspace.width, True)
        self.longest_chunk = min(tuning.MOST_QUERIES, 2 * tuning.CHUNK_VALUES // self._width)
        self.shortest_chunk = self.longest_chunk // 2  # each lays all the codes out again

    def _for_all_rows(self, work: Callable[[int, int], T]) -> list[T]:
        values = self._count * self._width
        return build_in_chunks(work, self._count, values, self._threads, simd.kernels.BLOCK_UNIT)

    def attempt(self, request: Request, self_join: bool) -> Attempt:
        """`self_join` says that the queries are the stored rows, in order."""
        search = self._search_itself if self_join else self._search
        distances, rows, unsettled = search(request, self._first_factor)
        # If they are few, their estimates may only have erred.
        if 0 < len(unsettled) <= max(1, request.size * tuning.SMALL_SHARE):
            again = self._search(request.take(unsettled), PROVEN_FACTOR)
            distances[unsettled] = again.distances
            rows[unsettled] = again.rows
            unsettled = unsettled[again.unsettled]
        return Attempt(distances, rows, unsettled)

    def _settles(self, batch: "Batch", count: int, k: int, crew: "Crew | None") -> bool:
        unsettled, numbers = bytearray(count), np.arange(count, dtype=np.int32)
        self._scan.search(
            unsettled, self._first_factor, _least_room(k) + self._spare_room, numbers, batch, 0, count, crew
        )
        return not any(unsettled)

    def _search(self, request: Request, margin_factor: float) -> Attempt:
        unsettled = np.zeros(request.size, np.uint8)
        room = _least_room(request.needed) + self._spare_room
        search = partial(self._scan.search, unsettled, margin_factor, room, self._by_cluster(request))
        batch = self._batch(request)
        if crew := self._crew(request):
            search(batch, 0, request.size, crew)
        else:
            self._run(request, batch, partial(search, batch))
        return Attempt(batch.distances, batch.rows, unsettled.nonzero()[0])

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        """For a radius, which settles every query."""
        unsettled, numbers = np.zeros(request.size, np.uint8), np.arange(request.size, dtype=np.int32)
        search = partial(self._scan.search, unsettled, PROVEN_FACTOR, self._count, numbers, batch)
        return self._run(request, batch, search)

    def _by_cluster(self, request: Request) -> RowNumbers:
        """The queries' numbers, in an order in which those of a chunk want the same rows."""
        numbers = np.arange(request.size, dtype=np.int32)
        if self.head is None or request.size < self.shortest_chunk:
            return numbers
        centres = self.head.centres

        def labels(start: int, end: int) -> Labels:
            codes = simd.kernels.Codes(end - start, self._width)
            self.quantiser.quantise(codes, request.Q.values, numbers[start:end], 0, end - start)
            return centres.nearest(codes, 0, end - start)

        found = in_chunks(labels, request.size, self.shortest_chunk, request.threads)
        return numbers[np.concatenate(found).astype(np.int16).argsort(kind="stable")]

    def _search_itself(self, request: Request, margin_factor: float) -> Attempt:
        """Each pair of rows is bounded once, and goes on the shortlist of either."""
        unsettled = np.zeros(request.size, np.uint8)
        batch = self._batch(request)
        lists = self._scan.shortlists(batch, margin_factor, _least_room(request.needed))
        size = self._count // (tuning.CHUNKS_PER_THREAD**2 * request.threads)
        size = min(max(size, tuning.FEW_ROWS), tuning.MOST_QUERIES)
        ranges = [
            Range(cluster, start, end)
            for cluster, (first, last) in enumerate(pairwise(self._edges.tolist()))
            for start, end in pairwise(_even_cuts(first, last, size))
        ]
        apart, heads = np.zeros((1, 1)), None
        if self.head is not None:
            apart, heads = self.head.apart, self.head.subspace.empty_heads(self._count)
            self._for_all_rows(partial(self.head.subspace.project, self.codes, self._order, heads))
        in_chunks(partial(self._scan.open, lists), self._count, size, request.threads)
        join_ranges(partial(self._scan.join, lists, heads), ranges, apart, request.threads)
        in_chunks(partial(self._scan.conclude, lists, unsettled), self._count, size, request.threads)
        return Attempt(batch.distances, batch.rows, unsettled.nonzero()[0])


def _in_whole_blocks(rows: float) -> int:
    return ceil(rows / simd.kernels.BLOCK_UNIT) * simd.kernels.BLOCK_UNIT


def _even_cuts(first: int, last: int, size: int) -> list[int]:
    """The edges of ranges of about `size` rows or fewer."""
    rows = max(last - first, 1)
    return [*range(first, last, _in_whole_blocks(rows / ceil(rows / size))), last]


def _in_clusters(order: RowNumbers, labels: Labels, clusters: int) -> tuple[RowNumbers, Ids]:
    """The rows by cluster and then in this order, and the clusters' edges.

    Edges move to where blocks begin, so a few rows join the next cluster or the one before.
    """
    unit = simd.kernels.BLOCK_UNIT
    labels = labels[order].astype(np.int16)  # which NumPy sorts by radix
    edges = np.append(0, np.bincount(labels, minlength=clusters).cumsum())
    edges[:-1] = np.minimum(edges[:-1] + unit // 2, len(order)) // unit * unit
    labels[labels.argsort(kind="stable")] = np.arange(clusters).repeat(np.diff(edges))
    return order[labels.argsort(kind="stable")], edges


def _least_room(k: int) -> int:
    return most_candidates(k, 0) + tuning.FEW_ROWS


def _are_uneven(lengths: NDArray[np.float32]) -> bool:
    sample = np.sort(lengths[:: 1 + len(lengths) // tuning.FEW_ROWS])
    return bool(sample[len(sample) // 2] < tuning.UNEVEN_BELOW_SHARE * sample[-1])
