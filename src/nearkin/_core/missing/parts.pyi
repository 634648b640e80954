from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distance.parts import CompiledMetric
from nearkin._core.select.parts import Batch, RowsWithin

class MaskedSearch:
    slabs: int
    slab_bytes: int
    def __init__(self, compiled: CompiledMetric, X: NDArray[Any], extent: float, step: float) -> None: ...
    def fill(self, start: int, end: int) -> None: ...
    def search(
        self, tuning: dict[str, int], given_up: NDArray[np.uint8], batch: Batch, start: int, end: int
    ) -> RowsWithin: ...
