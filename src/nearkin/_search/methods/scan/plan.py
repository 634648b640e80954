"""Chooses, from a sample, whether wide rows are searched by their codes alone, with heads, or in cells.

Nothing here bears on the answers: the kernels' bounds hold for any directions and any centres.
"""

from enum import Enum, auto
from functools import partial
from math import ceil, inf, isqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin._input import Floats, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._search.methods import tuning
from nearkin._search.methods.learning import (
    Labels,
    Singles,
    do_lead,
    k_means,
    leading_directions,
    variance_held,
)
from nearkin._search.methods.method import build_in_chunks
from nearkin._search.methods.scan.stage import RowNumbers, compiled_of
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import ClusterCentres, Codes, Quantiser, Subspace

HEAD_UNIT = simd.kernels.HEAD_UNIT
ROW_TERM_BYTES = 24  # what a row's codes take beside their columns, and at most its head again
LINE_BYTES = 64  # the kernels store each vector's codes in whole cache lines


class Head(NamedTuple):
    """How to make heads, and the clusters in which they are kept."""

    subspace: "Subspace"
    centres: "ClusterCentres"
    apart: Floats  # grows with the distance between two centres


class Form(Enum):
    """How the scan holds its rows."""

    PLAIN = auto()  # as they are stored
    CELLS = auto()
    CODES = auto()
    HEADS = auto()  # codes, and heads too


class _Costs(NamedTuple):
    """Of one pair, in columns of the tile."""

    cells: float
    codes: float  # with heads, if there are any
    head: Head | None = None


class Planner:
    """What it learns comes from the rows alone, so no query changes how later ones are searched."""

    def __init__(self, metric: Metric, X: Rows, threads: int) -> None:
        self._compiled = compiled_of(metric)
        self._X = X
        self._threads = threads
        self._count, self._columns = len(X.values), self._compiled.embedded
        self._has_boxes = self._compiled.embedded_norm == "L2"  # which rule cells out
        self._whole = self._columns + tuning.PAIR_COLUMNS
        sample = np.random.default_rng(0).integers(self._count, size=tuning.FEW_ROWS, dtype=np.int32)
        self.quantiser = simd.kernels.Quantiser(self._compiled, X.values, X.extent, sample, tuning.GRID)

    def best_form(self, self_join: bool, with_head: bool, may_wait: bool) -> Form:
        """`self_join` says that the rows are searched against themselves, and `with_head` that there are
        enough queries to repay a head. With `may_wait`, they are too few for cells that a head would replace.
        """
        if self._count < tuning.WIDE_FROM_ROWS:
            return Form.CODES
        costs, head_may_pay = self._first_look
        if head_may_pay and not self._cells_win(
            costs._replace(codes=2 * HEAD_UNIT + tuning.PAIR_COLUMNS), self_join
        ):
            if with_head:
                costs = self._with_heads
            elif may_wait:
                return Form.CODES
        if self._cells_win(costs, self_join):
            return Form.CELLS
        return Form.CODES if costs.head is None else Form.HEADS

    @property
    def head(self) -> Head | None:
        return self._with_heads.head

    def suits_codes(self, Q: Rows) -> bool:
        """Under inner product, queries need be nothing like the rows on which codes were tried."""
        if self._has_boxes or self._count < tuning.WIDE_FROM_ROWS:
            return True
        trials = Q.take(np.linspace(0, len(Q.values) - 1, tuning.TRIAL_QUERIES).astype(np.int64))
        codes = self.quantiser.quantise_queries(trials.values)
        return not self._kept_sample.gains_from_cells(codes, tuning.SMALL_SHARE)

    def _cells_win(self, costs: _Costs, self_join: bool) -> bool:
        codes = costs.codes
        if self_join:
            codes = codes / 2 + tuning.SELF_JOIN_COLUMNS / self._count  # each pair is bounded once
        return costs.cells < codes

    def _cost_of_cells(self, sample: "_Sample") -> float:
        return tuning.CELL_PAIR_FACTOR * self._whole * (sample.scanned_share() if self._has_boxes else 1)

    @lazy
    def _kept_sample(self) -> "_Sample":
        return self._small_sample()

    def _small_sample(self) -> "_Sample":
        columns = self._columns
        return _Sample(self.quantiser, self._X, columns, tuning.SMALL_SAMPLE, min(HEAD_UNIT, columns), 1)

    def _large_sample(self, directions: int) -> "_Sample":
        size = min(tuning.LARGE_SAMPLE, self._count // 2)
        return _Sample(self.quantiser, self._X, self._columns, size, directions, self._threads)

    @lazy
    def _first_look(self) -> tuple[_Costs, bool]:
        """The costs without heads, and whether a head may pay. A small sample settles the clear cases."""
        sample = self._small_sample() if self._has_boxes else self._kept_sample
        if sample.gains_from_cells(sample.trials, 1 / 2):
            return _Costs(self._whole, inf), False
        head_may_pay = _widest_head(self._X, self._columns) > 0 and sample.directions_lead()
        return _Costs(self._cost_of_cells(sample), self._whole), head_may_pay

    @lazy
    def _with_heads(self) -> _Costs:
        sample = self._large_sample(_widest_head(self._X, self._columns))
        width, cost = sample.best_head()
        costs = _Costs(self._cost_of_cells(sample), min(cost, self._whole))
        if self._whole * tuning.HEAD_BELOW_SHARE <= cost:
            return costs
        clusters = min(ceil(self._count / tuning.CELL_ROWS), isqrt(tuning.LARGE_SAMPLE))  # of their sample
        return costs._replace(head=Head(sample.subspace(width), *sample.centres(clusters)))


def rescoring_cost(columns: int) -> float:
    """Of one pair, in columns of the tile."""
    return tuning.RESCORE_COLUMNS + tuning.RESCORE_PER_COLUMN * columns


def spare_bytes(X: Rows, columns: int) -> float:
    """What each row may take beyond its codes. Only those who store half precision are taken to mind."""
    if X.values.dtype.itemsize != 2:
        return inf
    codes = ceil(columns / LINE_BYTES) * LINE_BYTES
    return columns * tuning.HALF_PRECISION_BYTES - codes - ROW_TERM_BYTES


def _widest_head(X: Rows, columns: int) -> int:
    room = spare_bytes(X, columns) - ROW_TERM_BYTES
    room = min(room, tuning.WIDEST_HEAD) // LINE_BYTES * LINE_BYTES
    return int(max(0, min(room, columns / 2)) // HEAD_UNIT * HEAD_UNIT)


def _largest_per_length(along: Singles) -> float:
    """For a typical column."""
    lengths, largest = np.sqrt(np.square(along).sum(0)), np.abs(along).max(0)
    return float(np.median(np.divide(largest, lengths, np.ones_like(largest), where=lengths > 0)))


class _Sample:
    """The leading directions of `size` random rows, and how other rows fare along them.

    The first of those others are trial queries, each with the limit that its nearest sample rows give it.
    """

    def __init__(
        self, quantiser: "Quantiser", X: Rows, columns: int, size: int, directions: int, threads: int
    ) -> None:
        count = len(X.values)
        tested = tuning.TRIAL_QUERIES + min(size // 2, tuning.SMALL_SAMPLE)
        drawn = np.random.default_rng(0).choice(count, size + tested, replace=False).astype(np.int32)
        self._threads = threads
        self._codes = self._quantised(quantiser, X, drawn[:size], columns)
        self._matrix = self._codes.matrix()
        self._steps, self._own_offsets, self._margins, squares = self._codes.terms()
        self._packed = simd.kernels.PackedCodes(self._codes)
        self._others = others = self._quantised(quantiser, X, drawn[size:], columns)
        _, self._offsets, _, self._squares = others.terms()

        self.trials = self._quantised(quantiser, X, drawn[size:][: tuning.TRIAL_QUERIES], columns)
        self._rank = max(1, tuning.TRIAL_K * size // count)
        self._limits = self._screen(self.trials)[1]
        halves = self._at_rank(squares / 2 - self._packed.products(self.trials))
        self._nearest = halves + self._squares[: tuning.TRIAL_QUERIES] / 2

        self._directions = leading_directions(self._matrix, directions, threads)
        self._along = simd.kernels.PackedCodes(others).products(self._coded(self._directions))

    def _quantised(self, quantiser: "Quantiser", X: Rows, rows: RowNumbers, columns: int) -> "Codes":
        codes = simd.kernels.Codes(len(rows), columns)
        fill = partial(quantiser.quantise, codes, X.values, rows)
        build_in_chunks(fill, len(rows), len(rows) * columns, self._threads)
        return codes

    def _coded(self, padded: Singles) -> "Codes":
        return simd.kernels.Codes.of(self._unpadded(padded))

    def _unpadded(self, padded: Singles) -> Singles:
        return np.ascontiguousarray(padded[:, : self._codes.columns])

    def directions_lead(self) -> bool:
        rows = self._others.matrix()
        return do_lead(variance_held(self._directions, rows), self._codes.columns)

    def _at_rank(self, values: Singles) -> Singles:
        return np.partition(values, self._rank - 1)[:, self._rank - 1]

    def _screen(self, queries: "Codes") -> tuple[Singles, Singles]:
        """Each query's bounds on the sample's rows, and its limit."""
        _, offsets, margins, _ = queries.terms()
        bounds = offsets[:, None] + self._own_offsets - self._packed.products(queries)
        return bounds, self._at_rank(bounds + self._margins) + margins

    def gains_from_cells(self, queries: "Codes", share: float) -> bool:
        """Whether codes let many rows through for this share of the queries, and rows have near neighbours.

        If they have none, a cell is as wide as all the rows, and its codes are no finer.
        """
        bounds, limits = self._screen(queries)
        are_poor = np.mean((bounds <= limits[:, None]).sum(1) > tuning.POOR_CODES_FROM * self._rank) > share
        squares = self._squares[: tuning.TRIAL_QUERIES]
        return bool(are_poor and np.median(self._nearest - tuning.NEAR_NEIGHBOURS_BELOW * squares) < 0)

    def scanned_share(self) -> float:
        """The share of the rows that a query could not skip if they were in cells."""
        axes = self._along[: tuning.CELL_AXES]
        trials = tuning.TRIAL_QUERIES
        reduced = np.square(axes[:, :trials, None] - axes[:, None, trials:]).sum(0) / 2
        return float(np.mean(reduced <= tuning.BOX_REACH**2 * self._limits[:, None]))

    def best_head(self) -> tuple[int, float]:
        """Its width, and the cost of a pair with it."""
        surviving = simd.kernels.surviving_shares(self._along, self._squares, self._offsets, self._limits)
        widths = HEAD_UNIT * np.arange(1, len(surviving) + 1)
        costs = widths + tuning.PAIR_COLUMNS + surviving * rescoring_cost(self._codes.columns)
        return int(widths[costs.argmin()]), costs.min()

    def subspace(self, width: int) -> "Subspace":
        directions, along = self._directions[:width], self._along[:width]
        return simd.kernels.Subspace(self._unpadded(directions), _largest_per_length(along))

    def centres(self, count: int) -> tuple["ClusterCentres", Floats]:
        """Up to so many, and how far apart they are."""

        def assign(centres: Singles, start: int) -> Labels:
            return simd.kernels.ClusterCentres(self._coded(centres)).nearest(
                self._codes, start, self._codes.count
            )

        first = self._matrix[:count] * self._steps[:count, None]
        means = self._coded(k_means(self._matrix, self._steps, first, assign))
        products = simd.kernels.PackedCodes(means).products(means).astype(float)
        squares = products.diagonal()
        return simd.kernels.ClusterCentres(means), squares + squares[:, None] - 2 * products
