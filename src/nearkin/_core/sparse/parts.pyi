from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.select.parts import Batch, RowsWithin

_Floats = NDArray[np.float64]
_Places = NDArray[np.int32]

class SparseFormula(IntEnum):
    SPARSE_SUM = 0
    SPARSE_MAX = 1
    SPARSE_COSINE = 2
    SPARSE_PRODUCT = 3
    SPARSE_BOOLEAN = 4

class Lines:
    def __init__(self, starts: NDArray[Any], places: NDArray[Any], values: NDArray[Any]) -> None: ...

class SparseMetric:
    def __init__(
        self,
        formula: SparseFormula,
        columns: int,
        p: float = 2,
        weights: _Floats | None = None,
        divisor: float = 0,
        boolean_formula: int = 0,
    ) -> None: ...
    def normalise(self, starts: NDArray[np.int64], places: _Places, values: _Floats) -> None: ...

class InvertedFile:
    def __init__(
        self,
        metric: SparseMetric,
        rows: Lines,
        postings: Lines,
        first_row: int,
        vocabulary: _Places | None,
        dense: _Floats,
        dense_at: _Places,
    ) -> None: ...

def search_graph(batch: Batch, graph: Lines, start: int, end: int) -> RowsWithin: ...
def search_sparse(
    files: list[InvertedFile], rows_per_seed: int, batch: Batch, Q: Lines, start: int, end: int
) -> RowsWithin: ...
