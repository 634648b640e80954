"""Column statistics and scaling for a chunk of rows of any layout, with the GIL released."""

from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp, sqrt

import numpy as np

ctypedef fused real:
    float
    double


def summarise(const real[:, :] rows):
    """The count, minimum, maximum, mean and deviation of each column's finite values: shape (5, columns).

    Each column is summed in row order, so the result does not depend on the layout.
    """
    cdef Py_ssize_t i, j, width = rows.shape[1]
    cdef double value
    cdef int exponent
    result = np.zeros((5, width))
    cdef double[::1] count = result[0]
    cdef double[::1] low = result[1]
    cdef double[::1] high = result[2]
    cdef double[::1] mean = result[3]
    cdef double[::1] deviation = result[4]
    # Working in units of a power of two is exact, and keeps the squares from overflowing or vanishing.
    cdef double[::1] factor = np.empty(width)
    with nogil:
        low[:] = INFINITY
        high[:] = -INFINITY
        for i in range(rows.shape[0]):
            for j in range(width):
                value = rows[i, j]
                if isfinite(value):
                    count[j] += 1
                    low[j] = min(low[j], value)
                    high[j] = max(high[j], value)
        for j in range(width):
            frexp(max(fabs(low[j]), fabs(high[j])) if count[j] else 1, &exponent)
            factor[j] = ldexp(1, -min(max(exponent, -1000), 1000))
        # Summing from the minimum keeps the digits that a large offset would cost.
        for i in range(rows.shape[0]):
            for j in range(width):
                if isfinite(rows[i, j]):
                    mean[j] += rows[i, j] * factor[j] - low[j] * factor[j]
        for j in range(width):
            mean[j] = mean[j] / count[j] + low[j] * factor[j] if count[j] else 0
        for i in range(rows.shape[0]):
            for j in range(width):
                if isfinite(rows[i, j]):
                    value = rows[i, j] * factor[j] - mean[j]
                    deviation[j] += value * value
        for j in range(width):
            mean[j] /= factor[j]
            deviation[j] = sqrt(deviation[j] / max(count[j], 1)) / factor[j]
    return result


def scale_rows(const real[:, :] rows, const double[:] centre, const double[:] spread, double[:, ::1] out):
    """Write (rows - centre) / spread to `out`."""
    cdef Py_ssize_t i, j
    if not rows.shape[1] == centre.shape[0] == spread.shape[0] == out.shape[1] or len(rows) != len(out):
        raise ValueError("The rows, the scaling and the result differ in shape.")
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(rows.shape[1]):
                out[i, j] = (rows[i, j] - centre[j]) / spread[j]
