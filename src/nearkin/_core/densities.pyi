import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

def neighbor_means(
    starts: _Ids,
    ends: _Ids,
    rows: _Ids,
    weights: _Floats | None,
    values: _Floats,
    floors: _Floats | None = None,
) -> _Floats: ...
