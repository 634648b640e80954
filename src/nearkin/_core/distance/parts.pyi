from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

class Norm(IntEnum):
    L0 = ...
    L1 = ...
    L2 = ...
    LP = ...
    LINF = ...

class Formula(IntEnum):
    NORM = ...
    SQUARE = ...
    MEAN = ...
    COSINE = ...
    CORRELATION = ...
    MAHALANOBIS = ...
    HAVERSINE = ...

class CompiledMetric:
    embedded: int
    transformed: int
    def __init__(
        self,
        formula: Formula,
        norm: Norm,
        p: float,
        columns: int,
        *,
        missing: bool,
        weighted: bool,
        weights: _Floats,
        scales: _Floats,
        caps: _Floats,
        shares: _Floats,
        slots: _Ids,
        root: _Floats,
        bound_norm: Norm,
        power: int,
        roots: int,
        stretch: float,
        gain: float,
    ) -> None: ...
