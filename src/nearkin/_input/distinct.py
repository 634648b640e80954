"""Which rows of a matrix are identical."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin._core.distinct import number_rows, number_sparse_rows
from nearkin._input.matrix import Ids, Rows
from nearkin._input.stored import Bits


def number_copies(matrix: Any) -> tuple[NDArray[np.int32], Ids]:
    """As `number_rows`, for dense rows in any order, packed bits and sparse rows."""
    if not Rows(matrix).sparse:
        return number_rows(np.ascontiguousarray(matrix.packed if isinstance(matrix, Bits) else matrix))
    matrix = matrix.tocsr()
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    starts, columns = (np.ascontiguousarray(each, np.int64) for each in (matrix.indptr, matrix.indices))
    return number_sparse_rows(starts, columns, np.ascontiguousarray(matrix.data, np.float64))
