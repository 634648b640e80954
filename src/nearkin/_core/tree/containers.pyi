from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

_Ids = NDArray[np.int64]
_Words = NDArray[np.int32]

class Integers:
    def __init__(self, count: int, uses: int) -> None: ...
    def lists(
        self, parts: Sequence[tuple[_Ids, _Ids, _Ids, object]], query_count: int
    ) -> list[list[int]]: ...
    def add_pairs(self, found: set[tuple[int, int]], pairs: _Words) -> None: ...
    def entries(
        self, rows: _Words, columns: _Words, values: Iterable[float]
    ) -> dict[tuple[int, int], float]: ...
