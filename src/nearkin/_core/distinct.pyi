from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_rows(rows: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def number_objects(items: list[Any]) -> tuple[NDArray[np.int32], list[Any]]: ...
