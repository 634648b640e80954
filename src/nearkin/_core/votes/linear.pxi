# The local linear fit, as weights on the neighbours.
#
# A ridge regression through the weighted neighbours, read off at the query, is linear in their outcomes.
# It gives neighbour i the weight w_i (1 + (x_i - mean) . s), where (covariance + ridge I) s = query - mean.
# These weights sum to 1, may be negative, and serve every output and class at once.

cimport cython

import numpy as np


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """Four partial sums, so that the additions need not wait for each other."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t block, lane, j
    for block in range(count // 4):
        for lane in range(4):
            sums[lane] += a[4 * block + lane] * b[4 * block + lane]
    for j in range(count - count % 4, count):
        sums[0] += a[j] * b[j]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void add_multiple(double* total, double factor, const double* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        total[j] += factor * row[j]


@cython.final
@cython.internal
cdef class Plane:
    """Working memory for one query at a time. Write each neighbour less the query to `offsets`, and `tilt`.

    The system is solved by conjugate gradients, whose steps cost neighbours x columns. The ridge is a share
    of the covariance's trace, which bounds the condition number, so few steps are needed at any width.
    """

    cdef double[:, ::1] offsets
    cdef double[::1] mean, solution, residual, direction, product
    cdef Py_ssize_t columns
    cdef double tolerance  # of the residual, relative to the right-hand side

    def __init__(self, neighbors, columns, tolerance):
        self.offsets = np.empty((neighbors, columns))
        self.mean, self.solution, self.residual, self.direction, self.product = np.empty((5, columns))
        self.columns = columns
        self.tolerance = tolerance

    cdef void tilt(self, double* weights, Py_ssize_t count, double ridge) noexcept nogil:
        """Turn the weights of a mean, which sum to 1, into those of the plane."""
        cdef Py_ssize_t i
        cdef double squares = 0
        self.mean[:] = 0
        for i in range(count):
            add_multiple(&self.mean[0], weights[i], &self.offsets[i, 0], self.columns)
            squares += weights[i] * dot(&self.offsets[i, 0], &self.offsets[i, 0], self.columns)
        cdef double trace = squares - dot(&self.mean[0], &self.mean[0], self.columns)
        if not trace > self.tolerance * squares:  # the neighbours are at one point, which gives no slope
            return
        self.solve(weights, count, ridge * trace)
        cdef double at_mean = dot(&self.mean[0], &self.solution[0], self.columns)
        for i in range(count):
            weights[i] *= 1 + dot(&self.offsets[i, 0], &self.solution[0], self.columns) - at_mean

    cdef void solve(self, const double* weights, Py_ssize_t count, double penalty) noexcept nogil:
        cdef Py_ssize_t j, columns = self.columns
        cdef double* residual = &self.residual[0]
        cdef double* direction = &self.direction[0]
        for j in range(columns):
            self.solution[j] = 0
            residual[j] = direction[j] = -self.mean[j]
        cdef double step, before, left = dot(residual, residual, columns)
        cdef double enough = left * self.tolerance * self.tolerance
        # Exact arithmetic would end within half as many steps.
        for _ in range(2 * min(count, columns)):
            if left <= enough:
                return
            self.multiply(weights, count, penalty)
            step = left / dot(direction, &self.product[0], columns)
            add_multiple(&self.solution[0], step, direction, columns)
            add_multiple(residual, -step, &self.product[0], columns)
            before = left
            left = dot(residual, residual, columns)
            for j in range(columns):
                direction[j] = residual[j] + left / before * direction[j]

    cdef void multiply(self, const double* weights, Py_ssize_t count, double penalty) noexcept nogil:
        """product = (covariance + penalty I) direction"""
        cdef Py_ssize_t i, j
        cdef double along, at_mean = dot(&self.mean[0], &self.direction[0], self.columns)
        for j in range(self.columns):
            self.product[j] = penalty * self.direction[j]
        for i in range(count):
            along = dot(&self.offsets[i, 0], &self.direction[0], self.columns) - at_mean
            add_multiple(&self.product[0], weights[i] * along, &self.offsets[i, 0], self.columns)
