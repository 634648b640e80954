"""Column statistics and scaling for a chunk of rows of any layout, with the GIL released."""

from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt

import numpy as np

ctypedef fused real:
    float
    double


cdef enum:
    STRANDS = 8  # independent running results, so that none waits for its own last step
    LARGEST_EXPONENT = 1000  # of a power of two whose inverse is a normal number too

cdef struct Summary:
    # Of one column's finite values.
    double count, low, high, mean, deviation

cdef Summary NO_VALUES = Summary(0, INFINITY, -INFINITY, 0, 0)


cdef inline void pad(double* values, Py_ssize_t count, double value) noexcept nogil:
    """Fill the last round of the strands with a value that changes nothing."""
    cdef Py_ssize_t i
    for i in range(count, count + STRANDS):
        values[i] = value


cdef Summary summary_of(double* values, Py_ssize_t count) noexcept nogil:
    """Of one or more finite values, which have room for STRANDS more. They are overwritten."""
    cdef double[STRANDS] lows, highs, sums, squares
    cdef double low = INFINITY, high = -INFINITY, mean = 0, variance = 0
    cdef Py_ssize_t i, j
    cdef int exponent
    for j in range(STRANDS):
        lows[j] = highs[j] = values[0]
        sums[j] = squares[j] = 0
    pad(values, count, values[0])
    for i from 0 <= i < count by STRANDS:
        for j in range(STRANDS):
            lows[j] = min(lows[j], values[i + j])
            highs[j] = max(highs[j], values[i + j])
    for j in range(STRANDS):
        low = min(low, lows[j])
        high = max(high, highs[j])

    # Working in units of a power of two is exact, and keeps the squares from overflowing or vanishing.
    frexp(max(fabs(low), fabs(high)), &exponent)
    cdef double factor = ldexp(1, -min(max(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT))
    # Summing from the minimum keeps the digits that a large offset would cost.
    pad(values, count, low)
    for i from 0 <= i < count by STRANDS:
        for j in range(STRANDS):
            values[i + j] = values[i + j] * factor - low * factor
            sums[j] += values[i + j]
    for j in range(STRANDS):
        mean += sums[j]
    mean /= count

    pad(values, count, mean)
    for i from 0 <= i < count by STRANDS:
        for j in range(STRANDS):
            squares[j] += (values[i + j] - mean) * (values[i + j] - mean)
    for j in range(STRANDS):
        variance += squares[j]
    return Summary(count, low, high, (mean + low * factor) / factor, sqrt(variance / count) / factor)


def summarise(const real[:, :] rows):
    """The count, minimum, maximum, mean and deviation of each column's finite values: shape (5, columns).

    The order of the sums does not depend on the layout, and so neither does the result.
    """
    cdef Py_ssize_t i, j, count
    cdef double value
    result = np.empty((rows.shape[1], 5))
    cdef double[:, ::1] summaries = result
    cdef double[::1] finite = np.empty(rows.shape[0] + STRANDS)
    with nogil:
        for j in range(rows.shape[1]):
            count = 0
            for i in range(rows.shape[0]):
                value = rows[i, j]
                finite[count] = value
                count += fabs(value) < INFINITY
            (<Summary*>&summaries[j, 0])[0] = summary_of(&finite[0], count) if count else NO_VALUES
    return result.T


def scale_rows(const real[:, :] rows, const double[:] centre, const double[:] spread, double[:, ::1] out):
    """Write (rows - centre) / spread to `out`."""
    cdef Py_ssize_t i, j
    if not rows.shape[1] == centre.shape[0] == spread.shape[0] == out.shape[1] or len(rows) != len(out):
        raise ValueError("The rows, the scaling and the result differ in shape.")
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(rows.shape[1]):
                out[i, j] = (rows[i, j] - centre[j]) / spread[j]
