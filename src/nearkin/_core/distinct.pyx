"""Number distinct rows or objects in one pass. NumPy would sort them, which is slow for text and rows."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from nearkin._core.hashing cimport bits_of, cell_hash, mixed, spread

import numpy as np

# The bits of one value.
ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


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
    return total


cdef inline bint are_equal(const word* a, const word* b, Py_ssize_t columns, word minus_zero) noexcept nogil:
    cdef word differences = 0
    cdef Py_ssize_t j
    for j in range(columns):
        differences |= canonical(a[j], minus_zero) ^ canonical(b[j], minus_zero)
    return differences == 0


@cython.final
cdef class Numbering:
    """A hash table of the distinct rows so far. It never fills, and pages that no row falls in are never touched."""

    cdef int32_t[::1] slots  # a code plus 1
    cdef int32_t[::1] codes
    cdef int64_t[::1] first
    cdef int32_t found
    cdef int bits

    def __cinit__(self, count):
        self.bits = count.bit_length() + 1
        self.slots = np.zeros(<int64_t>1 << self.bits, np.int32)
        self.codes = np.empty(count, np.int32)
        self.first = np.empty(count, np.int64)

    cdef inline uint64_t slot_of(self, uint64_t total) noexcept nogil:
        return spread(mixed(total)) >> (64 - self.bits)

    cdef inline uint64_t after(self, uint64_t slot) noexcept nogil:
        return (slot + 1) & (self.slots.shape[0] - 1)

    cdef inline int64_t row_in(self, uint64_t slot) noexcept nogil:
        return self.first[self.slots[slot] - 1]

    cdef inline void enter(self, Py_ssize_t row, uint64_t slot) noexcept nogil:
        """The slot is empty, or holds a copy of the row."""
        if not self.slots[slot]:
            self.first[self.found] = row
            self.found += 1
            self.slots[slot] = self.found
        self.codes[row] = self.slots[slot] - 1

    cdef tuple result(self):
        return np.asarray(self.codes), np.asarray(self.first[:self.found])


cdef tuple number_words(const word[:, ::1] rows, word minus_zero):
    cdef Py_ssize_t columns = rows.shape[1], i
    cdef uint32_t[::1] multipliers = np.empty(2 * columns + 1, np.uint32)
    cdef Numbering table = Numbering(rows.shape[0])
    cdef uint64_t slot
    with nogil:
        for i in range(2 * columns):
            multipliers[i] = <uint32_t>(spread(mixed(i + 1)) >> 32) | 1
        for i in range(rows.shape[0]):
            slot = table.slot_of(hash_of(&rows[i, 0], columns, &multipliers[0], minus_zero))
            while table.slots[slot] and not are_equal(&rows[i, 0], &rows[table.row_in(slot), 0], columns, minus_zero):
                slot = table.after(slot)
            table.enter(i, slot)
    return table.result()


cdef inline bint are_equal_sparse(
    const int64_t* starts, const int64_t* columns, const double* values, int64_t a, int64_t b
) noexcept nogil:
    cdef int64_t at, shift = starts[b] - starts[a]
    if starts[b + 1] - starts[a + 1] != shift:
        return False
    for at in range(starts[a], starts[a + 1]):
        if columns[at] != columns[at + shift] or bits_of(values[at]) != bits_of(values[at + shift]):
            return False
    return True


def number_sparse_rows(const int64_t[::1] starts, const int64_t[::1] columns, const double[::1] values):
    """As `number_rows`, for a CSR matrix with ascending columns and no stored zeros."""
    cdef Numbering table = Numbering(starts.shape[0] - 1)
    cdef uint64_t total, slot
    cdef int64_t i, at
    with nogil:
        for i in range(starts.shape[0] - 1):
            total = 0
            for at in range(starts[i], starts[i + 1]):
                total += cell_hash(values[at], columns[at])
            slot = table.slot_of(total)
            while table.slots[slot] and not are_equal_sparse(
                &starts[0], &columns[0], &values[0], i, table.row_in(slot)
            ):
                slot = table.after(slot)
            table.enter(i, slot)
    return table.result()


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
