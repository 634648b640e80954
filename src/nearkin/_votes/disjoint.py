"""Sparse rows that share no column with a query. Only their size tells how far they are, so thousands tie."""

import numpy as np
from scipy.sparse import csr_array

from nearkin._core.distinct import number_rows
from nearkin._input import Ids, Mask
from nearkin._input.types import MatrixInput
from nearkin._search.index import Index


class DisjointRows:
    """Tells which rows of an index are interchangeable for some queries. The ids must count from 0."""

    def __init__(self, index: Index) -> None:
        rows = index.rows()
        # There may be billions of columns, so those in use are numbered.
        self._columns, numbers = np.unique(rows.indices, return_inverse=True)
        held = csr_array((rows.data != 0, numbers, rows.indptr), (len(index), max(len(self._columns), 1)))
        self._by_column = held.tocsc()
        # A size is a distance from zero. Some boolean metrics set an empty row apart only for other queries.
        distances, ids, _ = index.within(csr_array((1, index.n_features)), np.inf)
        self._sizes = number_rows(np.column_stack([distances[ids.argsort()], held.sum(axis=1) == 0]))[0]

    def representatives(self, Q: MatrixInput, poolable: Mask) -> Ids:
        """For each `poolable` row that shares no column with Q, one such row of its size; else itself."""
        wanted = np.unique(csr_array(Q).indices)
        starts, ends = (self._columns.searchsorted(wanted, side) for side in ("left", "right"))
        disjoint = poolable.copy()
        disjoint[self._by_column[:, starts[starts < ends]].indices] = False
        ids = np.arange(len(disjoint))
        of_size, sizes = np.empty_like(ids), self._sizes[disjoint]
        of_size[sizes] = ids[disjoint]
        ids[disjoint] = of_size[sizes]
        return ids
