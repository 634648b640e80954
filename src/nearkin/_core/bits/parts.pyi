from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from nearkin._core.select.parts import Batch, RowsWithin

class BooleanFormula(IntEnum):
    DICE = 0
    HAMMING = 1
    JACCARD = 2
    ROGERSTANIMOTO = 3
    RUSSELLRAO = 4
    SOKALSNEATH = 5
    YULE = 6

class BitSearch:
    count: int
    mean_bits: float
    def __init__(self, packed: NDArray[np.uint8], columns: int, formula: BooleanFormula) -> None: ...
    def fill(self, start: int, end: int) -> None: ...
    def search(self, batch: Batch, queries: NDArray[np.uint8], start: int, end: int) -> RowsWithin: ...
