# Ordinary kriging on a query's neighbours, as weights on their outcomes.
#
# Outcomes are taken to covary as 1 / (1 + r / reach), where r is the Manhattan distance, and each to have
# noise of its own. Neighbours that repeat each other then share a weight, and one that lies behind another
# gets little. Unlike the Euclidean distance, the Manhattan suits a step or a kink along one coordinate.

from libc.math cimport fabsf, sqrtf


cdef enum:
    # Inner loops take this many neighbours at a time.
    BLOCK = 8


@cython.final
@cython.internal
cdef class Kriging:
    """Working memory for one query at a time.

    The equations have a row for each neighbour. After the neighbours' columns come two right-hand sides: the
    covariances with the query, and ones, which make the weights sum to 1.
    """

    cdef float[:, ::1] by_column  # the neighbours' offsets from the query, transposed, then the query's own
    cdef float[:, ::1] equations  # only the upper triangle is kept
    cdef float[::1] roots, towards_query, towards_mean
    cdef float reach  # as a multiple of the neighbours' mean distance

    def __init__(self, Py_ssize_t neighbors, columns, reach):
        width = (neighbors + 2 + BLOCK - 1) // BLOCK * BLOCK
        self.by_column = np.zeros((columns, width), np.float32)
        self.equations = np.zeros((neighbors + 3, width), np.float32)  # and the three vectors
        self.roots = self.equations[neighbors]
        self.towards_query = self.equations[neighbors + 1]
        self.towards_mean = self.equations[neighbors + 2]
        self.reach = reach

    cdef void fit(self, const float[:, ::1] offsets, double* weights, Py_ssize_t count, double noise) noexcept nogil:
        """Turn the weights of a mean into kriging's. A neighbour of average weight has this variance of noise."""
        cdef Py_ssize_t i, j
        cdef double own_length, length = 0, query_total = 0, mean_total = 0
        for i in range(count):
            own_length = 0
            for j in range(self.by_column.shape[0]):
                self.by_column[j, i] = offsets[i, j]
                own_length += fabsf(offsets[i, j])
            length += own_length
            # Rows and columns are multiplied by these, so that a weight of 0 needs no infinite noise.
            self.roots[i] = sqrtf(count * weights[i])
        if length < FLT_MIN * count:  # the neighbours are all at the query
            return
        for j in range(self.by_column.shape[0]):
            self.by_column[j, count] = 0
        self.roots[count] = 1
        for i in range(count):
            self.write_equation(i, count, self.reach * length / count)
            self.equations[i, i] += noise
            self.equations[i, count + 1] = self.roots[i]
        self.solve(count)
        for i in range(count):
            query_total += self.roots[i] * self.towards_query[i]
            mean_total += self.roots[i] * self.towards_mean[i]
        for i in range(count):
            weights[i] = self.roots[i] * (self.towards_query[i] + (1 - query_total) / mean_total * self.towards_mean[i])

    cdef void write_equation(self, Py_ssize_t i, Py_ssize_t count, float reach) noexcept nogil:
        """Neighbour i's covariances with those after it, and with the query."""
        cdef Py_ssize_t block, column, j
        cdef float[BLOCK] distances
        cdef const float* others
        cdef float* equation = &self.equations[i, 0]
        cdef const float* roots = &self.roots[0]
        cdef float own
        for block in range(i // BLOCK, count // BLOCK + 1):
            for j in range(BLOCK):
                distances[j] = reach
            for column in range(self.by_column.shape[0]):
                own = self.by_column[column, i]
                others = &self.by_column[column, block * BLOCK]
                for j in range(BLOCK):
                    distances[j] += fabsf(others[j] - own)
            for j in range(BLOCK):
                distances[j] = roots[i] * roots[block * BLOCK + j] * (reach / distances[j])
            for j in range(BLOCK):
                equation[block * BLOCK + j] = distances[j]

    cdef void solve(self, Py_ssize_t count) noexcept nogil:
        """By elimination, which needs no pivoting as the noise keeps the matrix positive definite."""
        cdef Py_ssize_t i, j, first
        cdef const float* pivot
        cdef float query_side, mean_side
        cdef float* equations = &self.equations[0, 0]
        cdef float* factors = &self.towards_mean[0]  # which is not yet needed
        cdef Py_ssize_t width = self.equations.shape[1]
        for j in range(1, count):
            for i in range(j):
                factors[i] = -equations[i * width + j] / equations[i * width + i]
            first = j // BLOCK * BLOCK
            add_multiples(equations + j * width + first, factors, equations + first, width, j, count + 2 - first)
        for i in reversed(range(count)):
            pivot = &self.equations[i, 0]
            query_side = pivot[count]
            mean_side = pivot[count + 1]
            for j in range(i + 1, count):
                query_side -= pivot[j] * self.towards_query[j]
                mean_side -= pivot[j] * self.towards_mean[j]
            self.towards_query[i] = query_side / pivot[i]
            self.towards_mean[i] = mean_side / pivot[i]
