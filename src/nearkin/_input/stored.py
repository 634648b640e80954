"""The table of the types that dense rows are stored in. _core/base/matrix.pxi reads each of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class StoredType(NamedTuple):
    raw: str  # the plain NumPy dtype that holds its bytes
    holds: tuple[str, ...] = ()  # the other types whose every value it can hold
    module: str = "numpy"  # which defines a scalar type of its name


_BYTES = ("bit", "int8", "uint8")
# Narrowest first.
STORED_TYPES = {
    "bit": StoredType("uint8"),
    "uint8": StoredType("uint8", ("bit",)),
    "int8": StoredType("int8", ("bit",)),
    "float16": StoredType("float16", _BYTES),
    "bfloat16": StoredType("uint16", _BYTES, "ml_dtypes"),
    "float32": StoredType("float32", (*_BYTES, "float16", "bfloat16")),
    "float64": StoredType("float64", (*_BYTES, "float16", "bfloat16", "float32")),
}
# By the name of a dtype's scalar type. Its character code will not do: ml_dtypes reuses NumPy's.
NAME_OF_SCALAR = {"bool" if name == "bit" else name: name for name in STORED_TYPES}


@dataclass(frozen=True, eq=False)
class Bits:
    """Boolean rows at a bit for each value, with the shape and indexing of the array that they stand for."""

    packed: NDArray[np.uint8]  # C-ordered, as np.packbits(rows, axis=1) gives it
    columns: int
    dtype: ClassVar = np.dtype(bool)
    ndim: ClassVar = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.packed), self.columns

    @property
    def size(self) -> int:
        return len(self.packed) * self.columns

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, which: Any) -> Any:
        """Whole rows stay packed. Anything else is taken from the unpacked array."""
        if isinstance(which, tuple):
            return np.asarray(self)[which]
        packed = self.packed[which]
        return Bits(packed, self.columns) if packed.ndim == 2 else np.asarray(self[[which]])[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(np.unpackbits(self.packed, axis=1, count=self.columns).view(bool), dtype)


Dense = NDArray[Any] | Bits


def as_bits(values: Dense) -> Bits:
    """Whether each value is not 0."""
    if isinstance(values, Bits):
        return values
    flags = values if values.dtype == bool else values != 0
    return Bits(np.ascontiguousarray(np.packbits(flags, axis=1)), values.shape[1])


def type_name(values: Dense) -> str:
    return NAME_OF_SCALAR[values.dtype.type.__name__]


def dtype_named(name: str) -> np.dtype[Any]:
    """The dtype of this type's values once unpacked."""
    return Bits.dtype if name == "bit" else np.dtype(getattr(import_module(STORED_TYPES[name].module), name))


def type_for(dtype: np.dtype[Any]) -> str:
    """The type that stores values of this real dtype: its own, or else a wider one."""
    wider = (name for name in ("int8", "float32") if np.can_cast(dtype, name))
    return NAME_OF_SCALAR.get(dtype.type.__name__) or next(wider, "float64")


def common_type(names: Iterable[str]) -> str:
    """The narrowest type that holds every value of all these."""
    wanted = set(names)
    return next(name for name, stored in STORED_TYPES.items() if wanted <= {name, *stored.holds})


def converted(values: Dense, name: str) -> Dense:
    """The same values in a type that holds them all."""
    return as_bits(values) if name == "bit" else np.asarray(values, dtype_named(name))


def raw(values: Dense) -> NDArray[Any]:
    """The rows' own memory, as an array of a plain NumPy dtype."""
    return values.packed if isinstance(values, Bits) else values.view(STORED_TYPES[type_name(values)].raw)


def from_raw(name: str, array: NDArray[Any], columns: int) -> Dense:
    """The inverse of `raw`, or a ValueError if it cannot have given this array."""
    width = -(-columns // 8) if name == "bit" else columns
    if name not in STORED_TYPES or array.dtype.name != STORED_TYPES[name].raw or array.shape[1:] != (width,):
        raise ValueError(
            f"An array of {array.dtype} with shape {array.shape} cannot hold {columns} columns of {name}."
        )
    if name != "bit":
        return np.asarray(array, STORED_TYPES[name].raw).view(dtype_named(name))
    spare = (1 << -columns % 8) - 1
    if spare and (array[:, -1] & spare).any():
        raise ValueError(f"Packed rows have bits set past their {columns} columns.")
    return Bits(np.ascontiguousarray(array), columns)
