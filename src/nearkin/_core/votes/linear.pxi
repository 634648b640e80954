# The local linear fit, as weights on the neighbours.
#
# A ridge regression through the weighted neighbours, read off at the query, is linear in their outcomes.
# It gives neighbour i the weight w_i (1 + (x_i - mean) . s), where (covariance + ridge I) s = query - mean.
# These weights sum to 1, may be negative, and serve every output and class at once.

cimport cython
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport sqrt

import numpy as np

include "votes/linear_algebra.pxi"


@cython.final
@cython.internal
cdef class Plane:
    """Working memory for one query at a time. Write each neighbour less the query to `offsets`, and `tilt`.

    The system is solved by conjugate gradients, whose steps cost neighbours x columns. The ridge is a share
    of the covariance's trace, which bounds the condition number, so few steps are needed at any width.
    """

    cdef real[:, ::1] offsets  # its array goes on with the five vectors below
    cdef real* mean
    cdef real* solution
    cdef real* residual
    cdef real* direction
    cdef real* product
    cdef real[::1] factors, halves  # one and `HALF` for each neighbour
    cdef Py_ssize_t columns  # padded with zeros
    cdef double per_unit  # what this query's offsets are multiplied by
    cdef double tolerance  # of the residual, relative to the right-hand side

    def __init__(self, Py_ssize_t neighbors, Py_ssize_t columns, double tolerance):
        dtype = np.float32 if sizeof(real) == sizeof(float) else np.float64
        self.columns = padded(columns)
        cdef real[:, ::1] memory = np.zeros((neighbors + 5, self.columns), dtype)
        self.offsets = memory[:neighbors]
        cdef real[:, ::1] vectors = memory[neighbors:]
        self.mean = &vectors[0, 0]
        self.solution = &vectors[1, 0]
        self.residual = &vectors[2, 0]
        self.direction = &vectors[3, 0]
        self.product = &vectors[4, 0]
        self.factors = np.zeros(neighbors, dtype)
        self.halves = np.zeros(neighbors * HALF, dtype)
        self.tolerance = tolerance

    cdef void tilt(self, double* weights, Py_ssize_t count, double ridge) noexcept nogil:
        """Turn the weights of a mean, which sum to 1, into those of the plane."""
        cdef Py_ssize_t i
        cdef double squares = 0
        cdef real* factors = &self.factors[0]
        for i in range(self.columns):
            self.mean[i] = 0
        for i in range(count):
            factors[i] = weights[i]
        add_multiples(self.mean, factors, &self.offsets[0, 0], self.columns, count, self.columns)
        self.project(&self.offsets[0, 0], self.columns, count)
        for i in range(count):
            squares += weights[i] * factors[i]
        cdef double trace = squares - dot(self.mean, self.mean, self.columns)
        if not trace > self.tolerance * squares:  # seen from the query, the neighbours are at one point
            return
        if squares < (FLT_MIN if sizeof(real) == sizeof(float) else DBL_MIN):
            return
        # In units of the neighbours' distance, so that the products neither vanish nor overflow.
        self.per_unit = 1 / sqrt(squares)
        self.solve(weights, count, ridge * trace / squares)
        cdef double at_mean = dot(self.mean, self.solution, self.columns)
        cdef double per_unit = self.per_unit
        self.project(self.solution, 0, count)
        for i in range(count):
            weights[i] *= 1 + (factors[i] - at_mean) * per_unit

    cdef void project(self, const real* vectors, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """factors = each offset's dot product with its vector, which at a `stride` of 0 is the same for all"""
        cdef Py_ssize_t i, columns = self.columns
        cdef const real* offsets = &self.offsets[0, 0]
        cdef real* halves = &self.halves[0]
        cdef real* factors = &self.factors[0]
        for i in range(count):
            start_dot(halves + i * HALF, offsets + i * columns, vectors + i * stride, columns)
        for i in range(count):
            factors[i] = finish_dot(halves + i * HALF)

    cdef void solve(self, const double* weights, Py_ssize_t count, double penalty) noexcept nogil:
        cdef Py_ssize_t j, columns = self.columns
        cdef real* residual = self.residual
        cdef real* direction = self.direction
        for j in range(columns):
            self.solution[j] = 0
            residual[j] = direction[j] = -self.mean[j] * self.per_unit
        cdef double step, before, left = dot(residual, residual, columns)
        cdef double enough = left * self.tolerance * self.tolerance
        # Exact arithmetic would end within half as many steps.
        for _ in range(2 * min(count, columns)):
            if left <= enough:
                return
            self.multiply(weights, count, penalty)
            step = left / dot(direction, self.product, columns)
            add_multiple(self.solution, step, direction, columns)
            add_multiple(residual, -step, self.product, columns)
            before = left
            left = dot(residual, residual, columns)
            for j in range(columns):
                direction[j] = residual[j] + left / before * direction[j]

    cdef void multiply(self, const double* weights, Py_ssize_t count, double penalty) noexcept nogil:
        """product = (covariance + penalty I) direction"""
        cdef Py_ssize_t i, j
        cdef double at_mean = dot(self.mean, self.direction, self.columns), per_unit = self.per_unit
        cdef real* factors = &self.factors[0]
        for j in range(self.columns):
            self.product[j] = penalty * self.direction[j]
        self.project(self.direction, 0, count)
        for i in range(count):
            factors[i] = weights[i] * ((factors[i] - at_mean) * per_unit) * per_unit
        add_multiples(self.product, factors, &self.offsets[0, 0], self.columns, count, self.columns)
