"""SciPy takes a sparse matrix's structure on trust, and crashes on one that has been damaged."""

from typing import Any


def is_sparse(data: object) -> bool:
    """`scipy.sparse.issparse`, which is slow to import."""
    return hasattr(type(data), "tocsr") and hasattr(type(data), "toarray")


def check_structure(matrix: Any, what: str) -> None:
    """Raise a ValueError unless the matrix is safe to convert and to slice."""
    try:
        if matrix.format == "coo":
            type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
        elif matrix.format in ("csr", "csc", "bsr"):
            # A view, because checking may change the matrix.
            type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape).check_format()
            if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy looks only if the last is above 0
                raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{what} is a malformed sparse matrix: {error}. Build it again.") from error
