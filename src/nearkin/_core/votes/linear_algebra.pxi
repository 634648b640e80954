# Loops over vectors of `real`, which the including module defines, in a form that compilers vectorise.

cdef enum:
    PARTIAL_SUMS = 8


cdef inline real dot(const real* a, const real* b, Py_ssize_t count) noexcept nogil:
    """`count` is `padded`."""
    cdef real[PARTIAL_SUMS] sums
    cdef Py_ssize_t block, j
    for j in range(PARTIAL_SUMS):
        sums[j] = 0
    for block in range(count // PARTIAL_SUMS):
        for j in range(PARTIAL_SUMS):
            sums[j] += a[block * PARTIAL_SUMS + j] * b[block * PARTIAL_SUMS + j]
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]))


cdef inline void add_multiple(real* total, real factor, const real* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        total[j] += factor * row[j]


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PARTIAL_SUMS - 1) // PARTIAL_SUMS * PARTIAL_SUMS
