from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distance.parts import CompiledMetric
from nearkin._core.select.parts import Batch, RowsWithin
from nearkin._core.team import Crew

def screens_directly(compiled: CompiledMetric) -> bool: ...

class DirectSearch:
    gave_up: bool
    def __init__(
        self,
        compiled: CompiledMetric,
        X: NDArray[Any],
        extent: float,
        rows: NDArray[np.int64] | None = None,
        unchecked: bool = False,
    ) -> None: ...
    def search(self, batch: Batch, start: int, end: int, crew: Crew | None = None) -> RowsWithin: ...
    def nearest(
        self, Q: NDArray[Any], k: int, work: NDArray[np.int64] | None, crew: Crew | None
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]] | None: ...
    def within(
        self, Q: NDArray[Any], radius: float, work: NDArray[np.int64] | None, crew: Crew | None
    ) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]] | None: ...
