import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

class Members:
    rows: NDArray[np.int32]
    starts: _Ids
    def __init__(self, codes: NDArray[np.int32], counts: _Ids) -> None: ...
    def expand(
        self,
        k: int,
        distances: _Floats,
        found: _Ids,
        begins: _Ids,
        ends: _Ids,
        allowed: NDArray[np.uint8] | None,
        own: _Ids | None,
        groups: tuple[_Ids, _Ids] | None,
        out_distances: _Floats,
        out_rows: _Ids,
    ) -> _Ids: ...
