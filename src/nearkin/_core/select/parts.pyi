from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._search.methods.method import TieRule

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

def flagged(mask: NDArray[np.uint8], most: int) -> NDArray[np.int64] | None: ...
def order_by_row(distances: _Floats, rows: _Ids, offsets: _Ids) -> None: ...

class Batch:
    Q: Any
    distances: _Floats
    rows: _Ids
    counts: _Ids
    stop: bytearray
    def __init__(
        self,
        Q: Any,
        k: int,
        radii: _Floats | None = None,
        allowed: NDArray[np.bool_] | None = None,
        own: _Ids | None = None,
        squares_fit: bool = False,
        groups: tuple[_Ids, _Ids] | None = None,
        work: _Ids | None = None,
        heap: bool = False,
        patience: int = 0,
        ties: TieRule | None = None,
    ) -> None: ...
    def limit_chunks(self, pairs: int) -> None: ...

class OverBudget(MemoryError): ...

class RowsWithin:
    count: int
    def move_to(self, batch: Batch, distances: _Floats, rows: _Ids, at: int) -> None: ...

class Selection:
    def __init__(self, batch: Batch, start: int, end: int) -> None: ...
    def offer(self, distances: _Floats, first_row: int) -> None: ...
    def finish(self) -> RowsWithin: ...
