"""Tensors, and the types of number that they bring, as NumPy arrays. No tensor library is imported."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin._input.stored import dtype_named
from nearkin._runtime import simd

_USER_DEFINED = 2  # the value of `dtype.isbuiltin` for the types of ml_dtypes


def as_array(data: object, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`np.asarray` for whatever a user passes: it also takes any tensor, or a list of them.

    Types such as bfloat16, float8 and int4 become the narrowest of NumPy's own that holds them.
    """
    array = data if type(data) is np.ndarray else array_of(data)
    if array.dtype.isbuiltin == _USER_DEFINED:
        array = widened(array)
    return array if dtype is None else np.asarray(array, dtype)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """The same values in one of NumPy's own types."""
    if array.dtype.isbuiltin != _USER_DEFINED:
        return array
    wider = (each for each in (np.int8, np.float32, np.complex64) if np.can_cast(array.dtype, each))
    return array.astype(next(wider, object))


def is_tensor(data: object) -> bool:
    """An Arrow array has DLPack too, but is a column. The sparse tensors of JAX have none."""
    kind = type(data)
    if hasattr(data, "__dlpack__"):
        return not (isinstance(data, np.ndarray) or hasattr(kind, "null_count"))
    return hasattr(kind, "todense") and not hasattr(kind, "toarray")


def array_of(data: Any) -> NDArray[Any]:
    """As `as_array`, but the values keep their type wherever NumPy can hold it."""
    if isinstance(data, list | tuple):
        return np.asarray([*map(array_of, data)] if holds_tensors(data) else data)
    if isinstance(data, int | float) or not is_tensor(data):
        return np.asarray(data)
    if hasattr(data, "todense") or "sparse" in str(getattr(data, "layout", "")):
        raise TypeError(
            f"A sparse tensor ({type(data).__name__}) cannot be read. Make it dense, or pass rows as a "
            "scipy.sparse.csr_array."
        )
    try:
        return _from_tensor(data)
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(
            f"A {type(data).__name__} of {getattr(data, 'dtype', 'unknown type')} cannot be read. Convert it "
            f"to a NumPy array. Its library says: {error}"
        ) from error


def holds_tensors(items: Any) -> bool:
    """Whether this is a tensor, or a list of them, at any depth."""
    while isinstance(items, list | tuple) and items:
        items = items[0]
    return not isinstance(items, int | float) and is_tensor(items)


def _from_tensor(tensor: Any) -> NDArray[Any]:
    # A library's own conversion comes first. DLPack hands over bare memory, which knows nothing of a
    # pending negation, a mask, or shards on other devices.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        if tensor.dtype == torch.bfloat16:
            return tensor.resolve_neg().view(torch.int16).numpy(force=True).view(dtype_named("bfloat16"))
        is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
        return (tensor.float() if is_float8 else tensor).numpy(force=True)
    if hasattr(tensor, "__array__"):
        return np.asarray(tensor)
    export = _Export(tensor)
    array = np.from_dlpack(export)
    return array.view(dtype_named("bfloat16")) if export.was_bfloat16 else array


class _Export:
    """A tensor whose bfloat16 values, which NumPy refuses, are handed over as uint16."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.was_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        self.was_bfloat16 = simd.kernels.relabel_bfloat16(capsule)
        return capsule
