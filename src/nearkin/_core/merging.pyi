import numpy as np
from numpy.typing import NDArray

_Answer = tuple[NDArray[np.float64], NDArray[np.int64]]

def merge_nearest(parts: list[_Answer], queries: int, k: int) -> _Answer: ...
