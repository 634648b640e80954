from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ids = NDArray[np.int64]

def survey(array: NDArray[Any], copy: NDArray[Any] | None = None) -> tuple[float, bool, bool]: ...
def relabel_bfloat16(capsule: object) -> bool: ...
