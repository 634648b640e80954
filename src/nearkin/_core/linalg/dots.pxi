# Dot products of padded vectors. BLAS would round differently from machine to machine, and start threads of its own.

cdef inline double dot(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    """In a fixed order, so the same on every instruction set."""
    cdef dvec[STRANDS] strands
    cdef Py_ssize_t j
    cdef int v
    for v in range(STRANDS // WIDTH):
        strands[v] = dsplat(0)
    for j from 0 <= j < padded by STRANDS:
        for v in range(STRANDS // WIDTH):
            strands[v] = dadd(strands[v], dmul(dload(a + j + v * WIDTH), dload(b + j + v * WIDTH)))
    return dfirst(fold(strands, False))


cdef double shrink_for(const double* matrix, Py_ssize_t count, Py_ssize_t padded) except -1:
    """A factor times which the matrix lengthens no vector. It is nearly 1 if the rows are nearly orthonormal."""
    cdef Memory memory = Memory()
    cdef double* sums = memory.doubles(count)
    cdef double overlap, largest = 1
    cdef Py_ssize_t a, b
    with nogil:
        for a in range(count):
            for b in range(a + 1):
                overlap = fabs(dot(matrix + a * padded, matrix + b * padded, padded))
                sums[a] += overlap
                sums[b] += overlap if b < a else 0
        for a in range(count):  # by Gershgorin, no eigenvalue of the rows' products exceeds the largest sum
            largest = max(largest, sums[a])
    return 1 / sqrt(largest * (1 + SINGLE_MARGIN))
