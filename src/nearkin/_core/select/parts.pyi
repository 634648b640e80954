from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

def order_by_row(distances: _Floats, rows: _Ids, offsets: _Ids) -> None: ...
def select(distances: _Floats, rows: _Ids, k: int) -> tuple[_Floats, _Ids]: ...

class Batch:
    distances: _Floats
    rows: _Ids
    counts: _Ids
    stop: bytearray
    visited: int
    def __init__(
        self,
        Q: NDArray[Any],
        k: int,
        radii: _Floats | None,
        allowed: NDArray[np.uint8] | None,
        own: _Ids | None,
        squares_fit: bool,
    ) -> None: ...
