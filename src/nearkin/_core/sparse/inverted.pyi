from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

class Lines:
    def __init__(self, matrix: Any) -> None: ...

class Wanted:
    def __init__(
        self, count: int, k: int, radii: _Floats | None, allowed: NDArray[np.uint8] | None, own: _Ids | None
    ) -> None: ...
    def take(self) -> tuple[_Floats, _Ids, _Ids]: ...

def read_graph(graph: Lines, wanted: Wanted) -> None: ...

class Norm:
    def __init__(
        self, p: float, columns: int, weights: _Floats | None = None, divisor: float = 0
    ) -> None: ...
    def normalise(self, matrix: Any) -> None: ...

class Inverted:
    def __init__(
        self,
        norm: Norm,
        cosine: bool,
        rows: Lines,
        postings: Lines,
        full: _Floats,
        full_at: _Ids,
        offset: int,
    ) -> None: ...
    def search(self, Q: Lines, terms: _Ids, wanted: Wanted) -> None: ...
