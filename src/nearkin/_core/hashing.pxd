# What every hash of a row is made from.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline uint64_t spread(uint64_t bits) noexcept nogil:
    """Times 2**64 over the golden ratio, so that the high bits depend on all the others."""
    return bits * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t mixed(uint64_t bits) noexcept nogil:
    return spread(bits) ^ (spread(bits) >> 32)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    """The same for every NaN, and for both zeros."""
    cdef uint64_t bits = 1
    value += 0.0
    if value == value:
        memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline uint64_t cell_hash(double value, uint64_t column) noexcept nogil:
    """A row's hash is the sum of these over its cells."""
    return mixed(mixed(bits_of(value)) + column)
