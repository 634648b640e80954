"""The graph: each row has edges to some that are near it, and a query walks along them."""

from math import prod
from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin._input import Ids
from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks
from nearkin._search.methods import tuning, work
from nearkin._search.methods.approximate.costs import graph_cost
from nearkin._search.methods.approximate.effort import Safeguards, log_miss, verify_depth
from nearkin._search.methods.approximate.linking import Linker
from nearkin._search.methods.approximate.sketches import Arrays, Frame, checked, sketched
from nearkin._search.methods.approximate.structure import NO_SAFEGUARDS, Effort, Structure, Task
from nearkin._search.methods.learning import Labels, squares_of
from nearkin._search.methods.method import Request, build_in_chunks

if TYPE_CHECKING:
    from nearkin._core.kernels import GraphEngine, SketchedRows

# The build numbers each row's candidates in 32 bits.
MOST_ROWS = (2**31 - 1) // (tuning.LEAVES_PER_ROW * tuning.EDGES_PER_LEAF)
_MOST_LINES = 4  # of a node
_ALIGNMENT = 128  # processors fetch cache lines in pairs
_PERCENT = 100  # a depth is the slack in percent


class WalkEffort(TypedDict):
    """The kernels' `WalkEffort`. Distances are squared."""

    spare_rows: int  # the limit is set by the estimate that comes so many places after the k-th, ...
    slack: float  # ... and lies beyond it by this share of its distance ...
    noise: float  # ... and of this share of the query's distance from the origin
    tail_weight: float
    verify_depth: float  # see `effort.verify_depth`
    most_met: int  # a query that meets more rows is left to exact search
    most_tail: float  # see `Safeguards`
    most_remote: float  # likewise
    hides: bool  # whether rows that a query may not be given are as if they were not there


class Graph(Structure):
    """Of a frame, nodes and edges, which `built` makes and `read` checks."""

    engine: "GraphEngine"

    def __init__(
        self, task: Task, arrays: Arrays, frame: Frame, nodes: NDArray[np.uint8], edges: Labels
    ) -> None:
        super().__init__(task, arrays)
        self.frame, self._nodes, self._edges = frame, nodes, edges
        self._lists: Structure | None = None  # which find near copies, for as long as trials need that
        entries = np.random.default_rng(0).choice(self.count, tuning.FEW_ROWS, replace=False).astype(np.int32)
        X = task.X
        self.engine = simd.kernels.GraphEngine(
            frame.sketcher(task.compiled), X.values, X.extent, nodes, edges, entries
        )

    @classmethod
    def read(cls, task: Task, arrays: Arrays) -> Self:
        """Arrays that are mapped from a file stay there."""
        count, frame = len(task.X.values), Frame.read(arrays, task.compiled, task.X)
        nodes = checked(arrays, "nodes", np.uint8, (count, _node_bytes(len(frame.basis))))
        edges = checked(arrays, "edges", np.int32, (count, simd.kernels.DEGREE), 0, count - 1)
        if "settings" not in arrays:
            raise ValueError("The array 'settings' for approximate search is missing.")
        return cls(task, arrays, frame, _aligned(nodes), _aligned(edges))

    @classmethod
    def built(cls, lists: Structure, threads: int) -> Self:
        """For the task of these lists. It must be prepared before it is searched."""
        task, count, kernels = lists.task, lists.count, simd.kernels
        widths = [2 * (lines * kernels.NODE_LINE - kernels.TERM_BYTES) for lines in range(1, _MOST_LINES + 1)]
        frame = Frame.learn(task.compiled, task.X, widths, np.random.default_rng(0), threads)
        width = len(frame.basis)
        nodes = _zeros((count, _node_bytes(width)), np.uint8)
        padded = _zeros((count, 2 * nodes.shape[1]), np.int8)
        codes, steps, biases = sketched(frame.sketcher(task.compiled), task.X, threads, padded)

        def fill(start: int, end: int) -> None:
            some = slice(start, end)
            biases[some] *= np.float32(tuning.TAIL_WEIGHT)  # they were the tails
            biases[some] += squares_of(codes[some]).astype(np.float32) * steps[some] * steps[some]
            kernels.fill_nodes(codes[some], steps[some], biases[some], width, nodes[some])

        build_in_chunks(fill, count, codes.size, threads)
        linker, edges = Linker(codes, steps, biases), _zeros((count, kernels.DEGREE), np.int32)
        linker.link(edges, threads)
        graph = cls(task, {}, frame, nodes, edges)
        graph._connect(linker.points, threads)
        graph._lists = lists
        return graph

    def _connect(self, points: "SketchedRows", threads: int) -> None:
        """Walk towards some rows, and add an edge to each that is not found, from where the walk ended.

        Leaves link only near rows, so a cluster would otherwise have no way in. One edge serves all of its
        rows, which is why the sample is taken in rounds of growing size.
        """
        rng, added = np.random.default_rng(1), np.zeros(self.count, np.uint8)
        rows = rng.choice(self.count, int(self.count * tuning.SMALL_SHARE), replace=False).astype(np.int32)
        walk = self._effort(0, tuning.TRIAL_K)
        for some in np.split(rows, len(rows) >> np.arange(len(rows).bit_length())[:0:-1]):

            def ends(start: int, end: int, some: Labels = some) -> Labels:
                return self.engine.ends_of_walks(points, some[start:end], tuning.TRIAL_K, walk)

            sources = np.concatenate(in_chunks(ends, len(some), tuning.MANY_QUERIES, threads))
            simd.kernels.add_edges(self._edges, added, sources, some)

    def prepare(self, threads: int) -> None:
        super().prepare(threads)
        self._lists = None

    def arrays(self) -> dict[str, NDArray[Any]]:
        return super().arrays() | {"nodes": self._nodes, "edges": self._edges}

    def without_near_copies(self, request: Request) -> Request:
        assert self._lists is not None
        return self._lists.without_near_copies(request)

    def _effort(self, depth: float, k: int, safeguards: Safeguards = NO_SAFEGUARDS) -> Effort:
        return WalkEffort(
            spare_rows=tuning.SPARE_ROWS,
            slack=depth / _PERCENT,
            noise=tuning.ESTIMATE_NOISE,
            tail_weight=tuning.TAIL_WEIGHT,
            verify_depth=verify_depth(depth, log_miss(self.task.target)),
            most_met=int(self.count * tuning.SMALL_SHARE),
            most_tail=safeguards.most_tail,
            most_remote=safeguards.most_remote,
            hides=False,
        )

    def _trial_target(self) -> float:
        """A query between two clusters of rows may find only one, and nothing in its walk shows that."""
        target = self.task.target
        return max(target, 1 - (1 - target + tuning.UNCHECKED_TOLERANCE) / tuning.UNLIKE_MISS_FACTOR)

    def _trial_effort(self, depth: float, k: int) -> Effort:
        """A stored row's own edges would lead straight to its neighbours."""
        return {**self._effort(depth, k), "hides": True}

    def _cost(self, counters: Ids) -> float:
        totals = counters.sum(axis=0) / len(counters)
        return graph_cost(self.task.X, self._nodes.shape[1], totals[work.SCREENED], totals[work.VERIFIED])


def _node_bytes(width: int) -> int:
    line = simd.kernels.NODE_LINE
    return -(-(width // 2 + simd.kernels.TERM_BYTES) // line) * line


def _zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Itself if its rows start at cache lines, as in a mapped file, or else a copy whose rows do."""
    if array.ctypes.data % simd.kernels.NODE_LINE == 0:
        return array
    copy = _zeros(array.shape, array.dtype)
    copy[:] = array
    return copy
