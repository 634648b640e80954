"""Numbers that stand for the content of rows, whatever the order of the rows and of the columns.

A value is hashed as its position in its column's range, so its unit does not matter either. A column is
told from the others by a salt, which is a sum over its values, and not by its position.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from nearkin._core.hashing cimport cell_hash, mixed

import numpy as np

# The low bits of a fingerprint do depend on the order of the columns. They tell apart the rows of a table
# so symmetric that nothing else can.
cdef uint64_t POSITIONAL_BITS = (1 << 20) - 1


@cython.final
cdef class Values:
    """Some rows, in CSR form. Dense rows have no `columns`."""

    cdef const double[::1] values, low, scale
    cdef const int64_t[::1] offsets, columns
    cdef bint dense

    def __cinit__(self, values, offsets, columns, low, scale):
        self.values = values
        self.offsets = offsets
        self.dense = columns is None
        if not self.dense:
            self.columns = columns
        self.low = low
        self.scale = scale

    cdef inline int64_t column(self, int64_t row, int64_t at) noexcept nogil:
        return at - self.offsets[row] if self.dense else self.columns[at]

    cdef inline bint counts(self, int64_t at, int64_t column) noexcept nogil:
        """Not at the column's `low`, which is NaN in an empty one, so a column that never varies changes nothing."""
        return (self.values[at] != self.low[column]) & (self.low[column] == self.low[column])

    cdef inline uint64_t position(self, int64_t at, int64_t column) noexcept nogil:
        """In single precision, which a change of unit seldom rounds another way."""
        cdef float position = <float>((self.values[at] - self.low[column]) * self.scale[column])
        cdef uint32_t bits = 1
        if position == position:
            memcpy(&bits, &position, sizeof(bits))
        return bits

    def salts(self, const uint64_t[::1] seeds):
        """For each column, a sum over these rows, each with its seed."""
        result = np.zeros(self.low.shape[0], np.uint64)
        cdef uint64_t[::1] salts = result
        cdef int64_t row, at, column
        cdef uint64_t term
        with nogil:
            for row in range(seeds.shape[0]):
                for at in range(self.offsets[row], self.offsets[row + 1]):
                    column = self.column(row, at)
                    term = mixed(mixed(self.position(at, column) ^ (seeds[row] & ~POSITIONAL_BITS)))
                    salts[column] += term * self.counts(at, column)
        return result

    def fingerprints(self, const uint64_t[::1] seeds, const uint64_t[::1] salts):
        result = np.empty(seeds.shape[0], np.uint64)
        cdef uint64_t[::1] out = result
        cdef int64_t row, at, column
        cdef uint64_t content, positional, counts
        with nogil:
            for row in range(seeds.shape[0]):
                content = seeds[row] & ~POSITIONAL_BITS
                positional = seeds[row]
                for at in range(self.offsets[row], self.offsets[row + 1]):
                    column = self.column(row, at)
                    counts = self.counts(at, column)
                    content += counts * mixed(mixed(self.position(at, column) ^ salts[column]))
                    positional += counts * cell_hash(self.values[at], column)
                out[row] = (mixed(mixed(content)) & ~POSITIONAL_BITS) | (mixed(positional) & POSITIONAL_BITS)
        return result
