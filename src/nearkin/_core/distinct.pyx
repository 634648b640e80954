"""Number distinct rows or objects in one pass. NumPy would sort them, which is slow for text and rows."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

# The bits of one value.
ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads products evenly


cdef inline uint64_t scrambled(uint64_t value) noexcept nogil:
    value *= GOLDEN
    return (value ^ value >> 32) * GOLDEN


cdef inline word canonical(word value, word minus_zero) noexcept nogil:
    return 0 if value == minus_zero else value


cdef inline uint64_t hash_of(
    const word* row, Py_ssize_t columns, const uint32_t* multipliers, word minus_zero
) noexcept nogil:
    """A sum of independent products, which compilers vectorise."""
    cdef uint64_t total = 0, value
    cdef Py_ssize_t j
    for j in range(columns):
        value = canonical(row[j], minus_zero)
        total += <uint64_t><uint32_t>value * multipliers[j] + (value >> 32) * multipliers[columns + j]
    return scrambled(total)


cdef inline bint are_equal(const word* a, const word* b, Py_ssize_t columns, word minus_zero) noexcept nogil:
    cdef word differences = 0
    cdef Py_ssize_t j
    for j in range(columns):
        differences |= canonical(a[j], minus_zero) ^ canonical(b[j], minus_zero)
    return differences == 0


cdef tuple number_words(const word[:, ::1] rows, word minus_zero):
    cdef Py_ssize_t count = rows.shape[0], columns = rows.shape[1], i
    cdef uint32_t[::1] multipliers = np.empty(2 * columns + 1, np.uint32)
    # A hash table large enough never to fill. Pages that no row falls in are never touched.
    cdef int bits = int(count).bit_length() + 1
    cdef int32_t[::1] slots = np.zeros(<int64_t>1 << bits, np.int32)  # a code plus 1
    cdef int32_t[::1] codes = np.empty(count, np.int32)
    cdef int64_t[::1] first = np.empty(count, np.int64)
    cdef int32_t found = 0
    cdef uint64_t at
    with nogil:
        for i in range(2 * columns):
            multipliers[i] = <uint32_t>(scrambled(i + 1) >> 32) | 1
        for i in range(count):
            at = hash_of(&rows[i, 0], columns, &multipliers[0], minus_zero) >> (64 - bits)
            while slots[at] and not are_equal(&rows[i, 0], &rows[first[slots[at] - 1], 0], columns, minus_zero):
                at = (at + 1) & (slots.shape[0] - 1)
            if not slots[at]:
                first[found] = i
                found += 1
                slots[at] = found
            codes[i] = slots[at] - 1
    return np.asarray(codes), np.asarray(first[:found])


def number_rows(rows):
    """Each row's code, counted in order of appearance, and the first row that has each code.

    `rows` is a C-ordered matrix of numbers. Rows are the same if their bits are, but -0.0 equals 0.0.
    """
    cdef int size = rows.itemsize
    cdef uint64_t minus_zero = <uint64_t>1 << (8 * size - 1) if rows.dtype.kind == "f" else 0
    if size == 1:
        return number_words[uint8_t](rows.view(np.uint8), <uint8_t>minus_zero)
    if size == 2:
        return number_words[uint16_t](rows.view(np.uint16), <uint16_t>minus_zero)
    if size == 4:
        return number_words[uint32_t](rows.view(np.uint32), <uint32_t>minus_zero)
    return number_words[uint64_t](rows.view(np.uint64), minus_zero)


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
