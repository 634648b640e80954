"""Rows that come through DLPack alone, or as plain Python, need no other library."""

import ctypes
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from nearkin import Index

VECTORS = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)


class Tensor:
    """Exports an array through DLPack alone. A bfloat16 is labelled as the standard has it."""

    def __init__(self, array, versioned):
        self.array, self.shape, self.ndim, self.versioned = array, array.shape, array.ndim, versioned

    def __len__(self):
        return len(self.array)

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        bfloat = self.array.dtype == ml_dtypes.bfloat16
        plain = self.array.view(np.uint16) if bfloat else self.array
        capsule = plain.__dlpack__(max_version=(1, 0) if self.versioned else None)
        if bfloat:
            pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
                ("PyCapsule_GetPointer", ctypes.pythonapi)
            )
            name, offset = (b"dltensor_versioned", 52) if self.versioned else (b"dltensor", 20)
            ctypes.c_uint8.from_address(pointer_in(capsule, name) + offset).value = 4
        return capsule


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("versioned", [False, True])
def test_tensors(dtype, versioned):
    X = (VECTORS * 20).astype(dtype)
    for data in (Tensor(X, versioned), Tensor(np.asfortranarray(X), versioned)):
        np.testing.assert_array_equal(Index(data).rows(), X, strict=True)
    rows = [Tensor(row, versioned) for row in X]
    for data in (rows, np.fromiter(rows, object, len(rows))):
        np.testing.assert_array_equal(Index(data).rows(), X, strict=True)


def test_lists_and_objects_are_read_without_a_heavy_library():
    code = (
        "import sys, numpy; from nearkin import Index;"
        "Index(numpy.array([[2**53, None]]), 'nan_euclidean').search([[0, 1]], 1); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"narwhals", "scipy.sparse"} & set(loaded.split()) == set()
