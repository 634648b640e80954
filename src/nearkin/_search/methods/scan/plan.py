"""Chooses, from a sample, whether wide rows are searched by their codes alone, with heads, or in cells.

Nothing here bears on the answers: the kernels' bounds hold for any directions and any centres.
"""

from enum import Enum, auto
from functools import partial
from math import ceil, inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input import Floats, Rows
from nearkin._runtime import simd
from nearkin._runtime.lazy import lazy
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning
from nearkin._search.methods.scan.stage import RowNumbers, building_threads, compiled_of, for_width
from nearkin._search.metrics.metric import Metric

if TYPE_CHECKING:
    from nearkin._core.kernels import Codes, GroupCentres, Quantiser, Subspace

Singles = NDArray[np.float32]
LEVEL_COLUMNS = simd.kernels.LEVEL_COLUMNS
LEVEL_BYTES = 4  # a head's tail for each level
LINE_BYTES = 64  # the kernels store each vector's codes in whole cache lines


class Head(NamedTuple):
    """How to make heads, and the groups in which they are kept."""

    subspace: "Subspace"
    centres: "GroupCentres"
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
        self._has_cells = self._compiled.embedded_norm == "L2"
        self._whole = self._columns + tuning.PAIR_COLUMNS
        sample = np.random.default_rng(0).integers(self._count, size=tuning.CENTRE_SAMPLE, dtype=np.int32)
        grid = for_width(tuning.GRIDS, self._columns)
        self.quantiser = simd.kernels.Quantiser(self._compiled, X.values, X.extent, sample, grid)

    def best_form(self, self_join: bool, with_head: bool) -> Form:
        """`self_join` says that the rows are searched against themselves, and `with_head` that there are
        enough queries to repay a head.
        """
        if self._count < tuning.WIDE_FROM_ROWS:
            return Form.CODES
        costs, head_may_pay = self._first_look
        if head_may_pay and not self._cells_win(
            costs._replace(codes=tuning.CLEARLY_CELLS_COLUMNS), self_join
        ):
            if not with_head:
                return Form.CODES
            costs = self._with_heads
        if self._cells_win(costs, self_join):
            return Form.CELLS
        return Form.CODES if costs.head is None else Form.HEADS

    @property
    def head(self) -> Head | None:
        return self._with_heads.head

    def _cells_win(self, costs: _Costs, self_join: bool) -> bool:
        codes = costs.codes
        if self_join:
            codes = codes * tuning.MUTUAL_PAIR_FACTOR + tuning.MUTUAL_LISTING_COLUMNS / self._count
        return self._has_cells and costs.cells < codes

    def _cost_of_cells(self, sample: "_Sample") -> float:
        return tuning.CELL_PAIR_FACTOR * self._whole * sample.visited_share()

    @lazy
    def _first_look(self) -> tuple[_Costs, bool]:
        """The costs without heads, and whether a head may pay. A small sample settles the clear cases."""
        columns = self._columns
        sample = _Sample(
            self.quantiser, self._X, columns, tuning.FIRST_SAMPLE, min(LEVEL_COLUMNS, columns), 1
        )
        if sample.surviving_codes > tuning.POOR_CODES_FROM and sample.has_near_neighbours():
            return _Costs(self._whole, inf), False
        least = max(tuning.FLAT_BELOW_SHARE, tuning.FLAT_BELOW_GAIN * LEVEL_COLUMNS / columns)
        head_may_pay = _widest_head(self._X, columns) > 0 and sample.variance_held() >= least
        return _Costs(self._cost_of_cells(sample), self._whole), head_may_pay

    @lazy
    def _with_heads(self) -> _Costs:
        widest, size = _widest_head(self._X, self._columns), min(tuning.HEAD_SAMPLE, self._count // 2)
        sample = _Sample(self.quantiser, self._X, self._columns, size, widest, self._threads)
        widths = np.arange(LEVEL_COLUMNS, widest + 1, LEVEL_COLUMNS)
        rescoring = tuning.RESCORE_COLUMNS + tuning.RESCORE_PER_COLUMN * self._columns
        by_width = widths + tuning.PAIR_COLUMNS + sample.surviving_heads() * rescoring
        costs = _Costs(self._cost_of_cells(sample), min(by_width.min(), self._whole))
        if self._whole * tuning.HEAD_BELOW_SHARE <= by_width.min():
            return costs
        groups = min(ceil(self._count / tuning.GROUP_ROWS), tuning.MOST_GROUPS)
        width = min(widths[by_width.argmin()] + tuning.SPARE_HEAD_COLUMNS, widest)
        return costs._replace(head=Head(sample.subspace(width), *sample.centres(groups)))


def spare_bytes(X: Rows, columns: int) -> float:
    """What each row may take beyond its codes. Only those who store half precision are taken to mind."""
    if X.values.dtype.itemsize != 2:
        return inf
    codes = ceil(columns / LINE_BYTES) * LINE_BYTES
    return columns * tuning.HALF_PRECISION_BYTES - codes - tuning.ROW_TERM_BYTES


def _widest_head(X: Rows, columns: int) -> int:
    room = (spare_bytes(X, columns) - tuning.ROW_TERM_BYTES) / (1 + LEVEL_BYTES / LEVEL_COLUMNS)
    room = min(room, tuning.WIDEST_HEAD) // LINE_BYTES * LINE_BYTES
    return int(max(0, min(room, columns * tuning.WIDEST_HEAD_SHARE)) // LEVEL_COLUMNS * LEVEL_COLUMNS)


class _Sample:
    """The leading directions of `size` random rows, and how other rows fare along them.

    The first of those others are trial queries, each with the limit that its nearest sample rows give it.
    """

    def __init__(
        self, quantiser: "Quantiser", X: Rows, columns: int, size: int, directions: int, threads: int
    ) -> None:
        count = len(X.values)
        size -= size % LEVEL_COLUMNS
        tested = tuning.SCAN_TRIAL_QUERIES + int(size * tuning.TEST_ROWS_SHARE)
        drawn = np.random.default_rng(0).choice(count, size + tested, replace=False).astype(np.int32)
        self._threads = building_threads(size * columns, threads)
        self._codes = self._quantised(quantiser, X, drawn[:size], columns)
        self._by_row = simd.kernels.PackedCodes(self._codes)
        self._by_column = simd.kernels.PackedCodes.of_columns(self._codes)
        self._steps, offsets, margins, _ = self._codes.terms()
        others = self._quantised(quantiser, X, drawn[size:], columns)
        _, self._offsets, other_margins, self._squares = others.terms()

        trials = slice(tuning.SCAN_TRIAL_QUERIES)
        products = self._by_row.products(self._quantised(quantiser, X, drawn[size:][trials], columns))
        bounds = self._offsets[trials, None] + offsets - products
        rank = max(1, tuning.SCAN_TRIAL_K * size // count)
        self._limits = np.partition(bounds + margins, rank - 1)[:, rank - 1] + other_margins[trials]
        self.surviving_codes = float(np.median((bounds <= self._limits[:, None]).sum(1))) / rank

        self._directions = self._leading_directions(directions)
        self._along = simd.kernels.PackedCodes(others).products(simd.kernels.Codes.of(self._directions))

    def _quantised(self, quantiser: "Quantiser", X: Rows, rows: RowNumbers, columns: int) -> "Codes":
        codes = simd.kernels.Codes(len(rows), columns)
        size = max(tuning.FIRST_SAMPLE, ceil(len(rows) / self._threads))
        in_chunks(partial(quantiser.quantise, codes, X.values, rows), len(rows), size, self._threads)
        return codes

    def _combined(self, weights: Singles) -> Singles:
        """For each line of weights, that sum of the rows' codes."""
        return self._by_column.products(simd.kernels.Codes.of(np.ascontiguousarray(weights)))

    def _leading_directions(self, count: int) -> Singles:
        """Subspace iteration. It ignores the rows' steps, so that long rows count no more than short ones."""
        per_step = np.divide(1, self._steps, np.zeros_like(self._steps), where=self._steps > 0)
        directions = np.random.default_rng(0).random((count, self._codes.columns), np.float32) - 0.5

        def improve(start: int, end: int) -> Singles:
            along = self._by_row.products(simd.kernels.Codes.of(directions[start:end]))
            return self._combined(along * per_step)

        for _ in range(tuning.SUBSPACE_ITERATIONS + 1):
            parts = in_chunks(improve, count, ceil(count / self._threads), self._threads)
            directions = simd.kernels.nearly_orthonormal(np.concatenate(parts))
        return directions

    def _held(self, directions: int) -> Singles:
        """Of each tested row's squared length, what lies along the first directions."""
        return np.square(self._along[:directions]).sum(0)

    def variance_held(self) -> float:
        """The share of a typical row's squared length that lies along all the directions."""
        lengthy = self._squares > 0
        return (
            float(np.mean(self._held(len(self._along))[lengthy] / self._squares[lengthy]))
            if lengthy.any()
            else 0
        )

    def has_near_neighbours(self) -> bool:
        """Whether a typical query is clearly nearer to its neighbours than to other rows.

        If not, a cell is as wide as all the rows, and its codes are no finer.
        """
        squares = self._squares[: tuning.SCAN_TRIAL_QUERIES]
        return bool(np.median(self._limits - tuning.NEAR_NEIGHBOURS_BELOW * squares) < 0)

    def visited_share(self) -> float:
        """The share of the rows that a query could not skip if they were in cells."""
        axes = self._along[: tuning.CELL_AXES]
        trials = tuning.SCAN_TRIAL_QUERIES
        gauges = np.square(axes[:, :trials, None] - axes[:, None, trials:]).sum(0) / 2
        return float(np.mean(gauges <= tuning.BOX_REACH**2 * self._limits[:, None]))

    def surviving_heads(self) -> Floats:
        """The share of pairs that heads of each width would not rule out."""
        return simd.kernels.surviving_shares(self._along, self._squares, self._offsets, self._limits)

    def subspace(self, width: int) -> "Subspace":
        lengths = np.sqrt(self._held(width))
        largest = np.abs(self._along[:width]).max(0)
        peak = np.median(np.divide(largest, lengths, np.ones_like(largest), where=lengths > 0))
        return simd.kernels.Subspace(self._directions[:width], peak)

    def centres(self, count: int) -> tuple["GroupCentres", Floats]:
        """A few rounds of k-means, and how far apart the centres are."""
        size = self._codes.count
        members = np.eye(count, size, dtype=np.float32)
        for rounds_left in reversed(range(tuning.CENTRE_ITERATIONS + 1)):
            weights = members * self._steps / members.sum(1, keepdims=True).clip(1)
            means = simd.kernels.Codes.of(np.ascontiguousarray(self._combined(weights)))
            centres = simd.kernels.GroupCentres(means)
            if rounds_left:
                members = (centres.nearest(self._codes, 0, size) == np.arange(count)[:, None]).astype(
                    np.float32
                )
        products = simd.kernels.PackedCodes(means).products(means).astype(float)
        return centres, products.diagonal() + products.diagonal()[:, None] - 2 * products
