from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_rows(rows: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def number_objects(items: list[Any]) -> tuple[NDArray[np.int32], list[Any]]: ...
def number_sparse_rows(
    starts: NDArray[np.int64], columns: NDArray[np.int64], values: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
