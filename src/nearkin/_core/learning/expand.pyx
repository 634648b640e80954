"""Expand rows of numbers, category codes and missing values into the functions of a `Basis`."""

from libc.stdint cimport int64_t

import numpy as np


cdef packed struct Layout:
    # Where one column's functions go. `nearkin._learning.basis` describes them.
    int64_t first  # function
    int64_t size  # the number of functions, without the flag for a missing value
    int64_t flagged
    int64_t categorical
    int64_t first_knot
    int64_t n_knots


cdef inline Py_ssize_t last_at_most(const double* knots, Py_ssize_t count, double x) noexcept nogil:
    """Or 0 if there is none. The search has no branch to mispredict."""
    cdef Py_ssize_t half, low = 0
    while count > 1:
        half = count // 2
        low += half * (knots[low + half] <= x)
        count -= half
    return low


cdef inline void expand_number(
    double x, const double* knots, const double* heights, Py_ssize_t n_knots, double* out, Py_ssize_t size
) noexcept nogil:
    cdef double low = knots[0], high = knots[n_knots - 1]
    x = min(max(x, low), high)
    cdef Py_ssize_t ramp, ramps = size - 2, j = last_at_most(knots, n_knots - 1, x)
    cdef double warped = heights[j] + (heights[j + 1] - heights[j]) * ((x - knots[j]) / (knots[j + 1] - knots[j]))
    out[0] = warped
    if size > 1:
        out[1] = (x - low) / (high - low)
    for ramp in range(ramps):
        out[2 + ramp] = min(max(warped * ramps - ramp, 0), 1)


def expand(
    const double[:, :] matrix, const Layout[::1] layouts, const double[::1] knots, const double[::1] heights,
    const double[::1] fills,
):
    """The functions of each row. Those of a missing value are taken from `fills`."""
    result = np.zeros((matrix.shape[0], fills.shape[0]))
    cdef double[:, ::1] functions = result
    cdef Py_ssize_t row, column, j
    cdef Layout layout
    cdef double* out
    cdef double x
    with nogil:
        for row in range(matrix.shape[0]):
            out = &functions[row, 0]
            for column in range(layouts.shape[0]):
                layout = layouts[column]
                x = matrix[row, column]
                if x != x:
                    for j in range(layout.first, layout.first + layout.size):
                        out[j] = fills[j]
                    if layout.flagged:
                        out[layout.first + layout.size] = 1
                elif layout.size and layout.categorical:
                    j = last_at_most(&knots[layout.first_knot], layout.n_knots, x)
                    out[layout.first + j] = knots[layout.first_knot + j] == x
                elif layout.size:
                    j = layout.first_knot
                    expand_number(x, &knots[j], &heights[j], layout.n_knots, &out[layout.first], layout.size)
    return result
