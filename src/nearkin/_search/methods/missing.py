"""nan_euclidean on rows with missing values: a screen on 16-bit codes of the shared columns."""

from collections.abc import Callable
from functools import partial
from math import frexp, ldexp
from typing import TYPE_CHECKING

import numpy as np

from nearkin._input import Floats, Ids, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._search.methods import tuning
from nearkin._search.methods.estimates import scan_seconds
from nearkin._search.methods.method import (
    Chunked,
    Method,
    Request,
    build_in_chunks,
    most_candidates,
)
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, MaskedSearch, RowsWithin

VALUE_BYTES = 4  # a code and its mask


def suits(metric: Metric, X: Rows) -> bool:
    """Whether `MaskedScan` can search these dense rows, and they are enough to repay it."""
    if not metric.traits.skips_missing or metric.p != 2 or metric.mixed or (metric.weigh()[0] != 1).any():
        return False
    return X.squares_fit and len(X.values) >= 2 * tuning.FEW_ROWS


def choose_step(X: Rows) -> float:
    """A power of two, at which a row's nearest neighbour in a sample is some thousands of steps away."""
    rng = np.random.default_rng(0)
    sample = np.asarray(X.values[rng.integers(len(X.values), size=tuning.FEW_ROWS // 2)], np.float64)
    nearest = []
    for query in sample[: int(len(sample) * tuning.SMALL_SHARE)]:
        squares = (sample - query) ** 2
        sums, shared = np.nansum(squares, axis=1), np.count_nonzero(squares == squares, axis=1)
        if (apart := sums > 0).any():
            nearest.append(np.sqrt((sums[apart] / shared[apart]).min() * len(query)))
    typical = np.median(nearest) if nearest else 1
    return ldexp(1, frexp(typical / tuning.MASKED_STEPS_TO_NEAREST)[1])


class MaskedScan(Chunked):
    """Finds the k nearest by the codes where values are missing. `general` builds the method for all else.

    Each of the two is built when it is first needed.
    """

    screens = True

    def __init__(self, metric: Metric, X: Rows, threads: int, general: Callable[[], Method]) -> None:
        super().__init__(X.values.size)
        self._metric = metric
        self._X = X
        self._threads = threads
        self._build_general = general
        self.seconds = scan_seconds(len(X.values), VALUE_BYTES * metric.columns, quantised=True)

    @lazy
    def _general(self) -> Method:
        return self._build_general()

    @lazy
    def _engine(self) -> "MaskedSearch":
        X, compiled = self._X, self._metric.compiled
        assert compiled is not None
        engine = simd.kernels.MaskedSearch(compiled, X.values, X.extent, choose_step(X))
        build_in_chunks(engine.fill, engine.slabs, X.values.size, self._threads)
        return engine

    def prepare(self, threads: int) -> None:
        _ = self._engine
        self._general.prepare(threads)

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        limits = {
            "strip": 1 + tuning.CACHE_BYTES // self._engine.slab_bytes,
            "budget": most_candidates(request.needed, len(self._X.values)),
        }
        given_up = np.zeros(request.size, np.uint8)
        chunks = self._run(request, batch, partial(self._engine.search, limits, given_up, batch))
        if len(again := np.flatnonzero(given_up)):
            batch.distances[again], batch.rows[again] = self._general.nearest(request.take(again))
        return chunks

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        if (self._X.missing or request.Q.missing) and request.Q.squares_fit:
            return super().nearest(request)
        return self._general.nearest(request)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return self._general.within(request)
