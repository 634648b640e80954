"""Rows that have been read, and the limits on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._input.stored import Bits, common_type, converted, raw, type_name

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]

LARGEST = 1e300  # leaves room for the differences and sums of values
BATCH_VALUES = 1 << 22  # how many values are copied at a time where all of them might not fit
MOST_ROWS = 2**31 - 1024  # the kernels number rows in 32 bits
MOST_SPARSE_COLUMNS = 2**31 - 1
LAYOUTS = ("ndarray", "csr_array", "csr_matrix")
_DENSE = (np.ndarray, Bits)


class Rows(NamedTuple):
    """A matrix, and what the kernels need to know of its values."""

    values: Any  # a C-ordered array of a stored type, `Bits`, or a CSR matrix of float32 or float64
    extent: float = 0.0  # no magnitude is larger
    missing: bool = False  # some value may be NaN
    squares_fit: bool = True  # no squared difference overflows or underflows

    @property
    def sparse(self) -> bool:
        return not isinstance(self.values, _DENSE)

    @property
    def layout(self) -> str:
        """One of `LAYOUTS`."""
        return "ndarray" if isinstance(self.values, _DENSE) else type(self.values).__name__

    def take(self, which: Any) -> "Rows":
        return Rows(rows_at(self.values, which), self.extent, self.missing, self.squares_fit)

    def freeze(self) -> None:
        """Make the arrays read-only."""
        values = self.values.packed if isinstance(self.values, Bits) else self.values
        for array in (
            [values] if isinstance(values, np.ndarray) else [values.data, values.indices, values.indptr]
        ):
            array.setflags(write=False)

    def laid_out(self, layout: str) -> "Rows":
        """The same rows in one of the `LAYOUTS`."""
        values = self.values
        if self.layout == layout:
            return self
        if layout == "ndarray":
            return self._replace(values=values.toarray())
        if not self.sparse:
            values = converted(values, common_type([type_name(values), "float32"]))
        return self._replace(values=_scipy_sparse(layout)(values))


def rows_at(matrix: Any, which: Any) -> Any:
    """`matrix[which]`, for a slice, a mask or positions."""
    # `take` is several times faster than indexing, but would first copy a matrix in any other order.
    by_position = isinstance(which, np.ndarray) and which.dtype.kind == "i"
    if by_position and isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous and matrix.flags.aligned:
        return matrix.take(which, axis=0)
    return matrix[which]


def _scipy_sparse(name: str) -> Any:
    import scipy.sparse  # slow to import, and dense rows do without it

    return getattr(scipy.sparse, name)


def cells_of(values: Any) -> NDArray[Any]:
    """Dense rows as an array, or the values that a sparse matrix stores."""
    return np.asarray(values) if isinstance(values, _DENSE) else values.data


def stack(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, which have one layout, in a type that rounds none of them."""
    if len(parts) == 1:
        return parts[0]
    matrices = [part.values for part in parts]
    if parts[0].sparse:
        values = _scipy_sparse("vstack")(matrices)
    elif (name := common_type(map(type_name, matrices))) == "bit":
        values = Bits(np.concatenate([raw(matrix) for matrix in matrices]), matrices[0].columns)
    else:
        values = np.concatenate([converted(matrix, name) for matrix in matrices])
    return Rows(
        values,
        max(part.extent for part in parts),
        any(part.missing for part in parts),
        all(part.squares_fit for part in parts),
    )


def check_count(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(f"An index holds at most {MOST_ROWS} rows, not {count}. Use nearkin.dask.")
