"""The boolean metrics, and Hamming distance on rows of 0 and 1 or of -1 and 1, by counting bits."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearkin._input import BATCH_VALUES, Bits, Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.method import Chunked, Method, Request, build_in_chunks
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, BooleanFormula, RowsWithin

MOST_COLUMNS = 1 << 26  # a product of two counts is exact, and a slice's offset fits in 32 bits

Packed = NDArray[np.uint8]


def formula_of(metric: Metric) -> "BooleanFormula":
    return simd.kernels.BooleanFormula[str(metric.name).upper()]


def build(metric: Metric, X: Rows, threads: int, general: Callable[[], Method]) -> Method | None:
    """The method for dense rows, if counting bits gives their distances. `general` builds the usual one."""
    if str(metric.name).upper() not in simd.kernels.BooleanFormula.__members__:
        return None
    if "w" in metric.params or metric.feature_weights is not None or metric.columns > MOST_COLUMNS:
        return None
    unset = None
    if not metric.traits.boolean:  # Hamming distance compares the values themselves
        unset = -1 if (np.asarray(X.values[: tuning.TRIAL_QUERIES]) < 0).any() else 0
    packed = pack(X.values, unset)
    return None if packed is None else BitCount(metric, packed, unset, threads, general)


def pack(values: NDArray[Any] | Bits, unset: int | None) -> Packed | None:
    """Rows as bits. With `unset`, every value must be that or 1; without it, any value but 0 is a set bit."""
    if isinstance(values, Bits):
        return None if unset == -1 else values.packed
    parts, size = [], 1 + BATCH_VALUES // values.shape[1]
    for start in range(0, len(values), size):
        part = values[start : start + size]
        flags = part != (unset or 0)
        if unset is not None and not np.array_equal(flags, part == 1):
            return None
        parts.append(np.packbits(flags, axis=1))
    return np.concatenate(parts)


class BitCount(Chunked):
    """Queries under Hamming distance that have other values than the rows' two go to the `general` method."""

    screens = True

    def __init__(
        self, metric: Metric, packed: Packed, unset: int | None, threads: int, general: Callable[[], Method]
    ) -> None:
        super().__init__(packed.size)
        self._unset = unset
        self._build_general = general
        self._engine = simd.kernels.BitSearch(packed, metric.columns, formula_of(metric))
        build_in_chunks(self._engine.fill, self._engine.count, packed.size, threads)
        bits = self._engine.mean_bits + 1
        self.seconds = scan_seconds(len(packed), bits, quantised=True)
        in_cache = int(tuning.CACHE_BYTES / bits)  # queries, as lists of their set bits
        self.longest_chunk = max(self.shortest_chunk, min(self.longest_chunk, in_cache))

    @lazy
    def _general(self) -> Method:
        return self._build_general()

    def prepare(self, threads: int) -> None:
        if self._unset is not None:
            self._general.prepare(threads)

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        return self._run(request, batch, partial(self._engine.search, batch, request.Q.values))

    def _packed(self, request: Request) -> Request | None:
        packed = pack(request.Q.values, self._unset)
        return None if packed is None else request._replace(Q=Rows(packed))

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        packed = self._packed(request)
        return self._general.nearest(request) if packed is None else super().nearest(packed)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        packed = self._packed(request)
        return self._general.within(request) if packed is None else super().within(packed)
