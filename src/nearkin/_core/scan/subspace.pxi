# Orthonormal directions, on which rows are projected for a lower bound on their distance.

cdef extern from *:
    # As shares of a vector's squared length before the other directions were taken out:
    const double REPEAT_BELOW "1e-2"  # so much cancelled that it must be done again
    const double DEPENDENT_BELOW "1e-12"  # what is left is rounding error
    const double LEAST_SQUARED_LENGTH "1e-200"  # not a share: anything shorter may have underflowed


cdef void orthonormalise(double* vectors, Py_ssize_t count, Py_ssize_t padded, bint always_twice) noexcept nogil:
    """Gram-Schmidt. Done twice, it is orthogonal to rounding. A vector with nothing left becomes 0."""
    cdef Py_ssize_t a, b, j
    cdef double* vector
    cdef double before, after, scale
    for a in range(count):
        vector = vectors + a * padded
        for _ in range(2):
            before = dot(vector, vector, padded)
            for b in range(a):
                add_scaled(vector, vectors + b * padded, -dot(vector, vectors + b * padded, padded), padded)
            after = dot(vector, vector, padded)
            scale = 1 / sqrt(after) if after > max(DEPENDENT_BELOW * before, LEAST_SQUARED_LENGTH) else 0
            for j in range(padded):
                vector[j] *= scale
            if not always_twice and after > REPEAT_BELOW * before:
                break
