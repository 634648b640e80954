"""Number the distinct values of a column in one pass. NumPy would sort it, which is slow for text."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15


cdef inline uint64_t hash_of(const uint8_t* data, Py_ssize_t size) noexcept nogil:
    cdef uint64_t mixed = 0
    cdef uint32_t word
    cdef Py_ssize_t at
    for at in range(size >> 2):
        memcpy(&word, data + 4 * at, 4)
        mixed = mixed * 1000003 + word
    for at in range(size & ~3, size):
        mixed = mixed * 1000003 + data[at]
    return mixed * GOLDEN


def number_bytes(const uint8_t[:, ::1] items):
    """Each row's code, counted in order of appearance, and the first row that has each code."""
    cdef Py_ssize_t i, count = items.shape[0], size = items.shape[1]
    # Large enough never to fill. Pages that no value falls in are never touched.
    cdef int bits = int(count).bit_length() + 1
    cdef int32_t[::1] slots = np.zeros(<int64_t>1 << bits, np.int32)  # a code plus 1
    cdef int32_t[::1] codes = np.empty(count, np.int32)
    cdef int64_t[::1] first = np.empty(count, np.int64)
    cdef int32_t found = 0
    cdef uint64_t at
    with nogil:
        for i in range(count):
            at = hash_of(&items[i, 0], size) >> (64 - bits)
            while slots[at] and memcmp(&items[i, 0], &items[first[slots[at] - 1], 0], size):
                at = (at + 1) & (slots.shape[0] - 1)
            if not slots[at]:
                first[found] = i
                found += 1
                slots[at] = found
            codes[i] = slots[at] - 1
    return np.asarray(codes), np.asarray(first[:found])


def number_objects(list items):
    """Each item's code, counted in order of appearance, and the item that has each code."""
    cdef dict known = {}
    cdef int32_t[::1] codes = np.empty(len(items), np.int32)
    cdef PyObject* code
    cdef Py_ssize_t i
    for i, item in enumerate(items):
        if i == codes.shape[0]:
            raise RuntimeError("The list grew while it was being read.")
        code = PyDict_GetItemWithError(known, item)
        codes[i] = known.setdefault(item, len(known)) if code == NULL else <object>code
    return np.asarray(codes), list(known)
