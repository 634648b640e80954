from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distance.parts import CompiledMetric
from nearkin._core.select.parts import Batch, RowsWithin

class DirectSearch:
    screens: bool
    gave_up: bool
    def __init__(
        self,
        compiled: CompiledMetric,
        X: NDArray[Any],
        extent: float,
        rows: NDArray[np.int32] | None,
        unchecked: bool = False,
    ) -> None: ...
    def search(self, batch: Batch, start: int, end: int) -> RowsWithin: ...
