"""Methods for precomputed distances, as a matrix or as a sparse graph."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._input import Floats, Ids
from nearkin._runtime import simd
from nearkin._search.methods import tuning
from nearkin._search.methods.method import Chunked, Request
from nearkin._search.methods.pairwise import Pairwise
from nearkin._search.methods.sparse import lines_of

if TYPE_CHECKING:
    from nearkin._core.kernels import Batch, RowsWithin


def check_graph(graph: Any) -> None:
    if graph.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {graph.format!r} format is not supported due to its handling of explicit "
            "zeros, which are distances. Build the graph as CSR."
        )


class Graph(Chunked):
    """Sparse precomputed distances: only the rows that a query stores can be its neighbours."""

    shortest_chunk = longest_chunk = tuning.MOST_QUERIES

    def _fill(self, request: Request, batch: "Batch") -> list["RowsWithin"]:
        return self._run(
            request, batch, partial(simd.kernels.search_graph, batch, lines_of(request.Q.values))
        )

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        distances, rows = super().nearest(request)
        # As in scikit-learn, a stored row needs an entry to spare for itself.
        itself = request.own is not None
        fewest = min(np.diff(request.Q.values.indptr).min(), (rows >= 0).sum(1).min() + itself)
        if fewest < request.k + itself:
            raise ValueError(
                f"{request.k + itself} neighbors per samples are required, but some samples have only "
                f"{fewest} in the precomputed graph. Lower k, or compute the graph with more neighbours."
            )
        return distances, rows


class Precomputed(Pairwise):
    """The queries hold the distances, so their layout decides how to search, not that of the rows."""

    def _distances(self, Q: Floats, start: int, end: int) -> Floats:
        return np.ascontiguousarray(Q[:, start:end], np.float64)

    def nearest(self, request: Request) -> tuple[Floats, Ids]:
        return Graph(0).nearest(request) if request.Q.sparse else super().nearest(request)

    def within(self, request: Request) -> tuple[Floats, Ids, Ids]:
        return Graph(0).within(request) if request.Q.sparse else super().within(request)
