# The exact distance between sparse rows. Terms are added in the order of dense rows, by `sparse_sum`.

cpdef enum SparseFormula:
    SPARSE_SUM  # a sum of w * |q - x|**p; with p = 0, of w wherever q and x differ
    SPARSE_MAX  # the largest w * |q - x|
    SPARSE_COSINE  # between rows of length 1 or 0
    SPARSE_PRODUCT  # minus the inner product
    SPARSE_BOOLEAN  # a BooleanFormula, between rows of ones and zeros


cdef inline double sparse_term(double p, double weight, double difference) noexcept nogil:
    if p == 2:
        return weight * difference * difference
    if p == 1 or p == INFINITY:
        return weight * fabs(difference)
    return weight * pow(fabs(difference), p) if difference and weight else 0


@cython.final
cdef class SparseMetric:
    """A metric as the sparse kernels see it. Methods that take `terms` need room there for the line's values."""
    cdef int formula, boolean_formula
    cdef double p, divisor
    cdef Py_ssize_t columns
    cdef const double[::1] weights

    def __init__(
        self, SparseFormula formula, Py_ssize_t columns, double p=2, weights=None, double divisor=0,
        int boolean_formula=0,
    ):
        """With a `divisor`, a sum of terms is divided by it, and no root is taken."""
        self.formula = formula
        self.columns = columns
        self.p = p
        self.weights = weights
        self.divisor = divisor
        self.boolean_formula = boolean_formula

    cdef inline double weight(self, Py_ssize_t column) noexcept nogil:
        return 1 if self.weights is None else self.weights[column]

    cdef double total(self, Line x, double* terms) noexcept nogil:
        """The sum of the line's terms, or for SPARSE_MAX the largest."""
        cdef double largest = 0
        cdef Py_ssize_t i
        for i in range(x.count):
            terms[i] = sparse_term(self.p, self.weight(x.places[i]), x.values[i])
        if self.formula != SPARSE_MAX:
            return sparse_sum(x.places, terms, x.count, self.columns)
        for i in range(x.count):
            largest = max(largest, terms[i])
        return largest

    cdef inline double distance_at(self, double total) noexcept nogil:
        if self.divisor:
            return total / self.divisor
        if self.p == 1 or self.p == INFINITY:
            return total
        return sqrt(total) if self.p == 2 else pow(total, 1 / self.p)

    cdef double total_at(self, double distance) noexcept nogil:
        if self.divisor:
            return distance * self.divisor
        return distance * distance if self.p == 2 else pow(distance, self.p)

    cdef double length(self, Line x, double* terms) noexcept nogil:
        """The distance of the line from 0."""
        cdef double total = self.total(x, terms), largest = 0
        cdef Py_ssize_t i
        if self.divisor or self.p == 1 or self.p == INFINITY or (self.p > 1 and LEAST_SUM < total < GREATEST_SUM):
            return self.distance_at(total)
        # The sum overflows or underflows, or the root would magnify its rounding.
        for i in range(x.count):
            if self.weight(x.places[i]):
                largest = max(largest, fabs(x.values[i]))
        total = 0
        for i in range(x.count if largest else 0):
            total += sparse_term(self.p, self.weight(x.places[i]), min(fabs(x.values[i]) / largest, 1))
        return largest * pow(total, 1 / self.p)

    def normalise(self, const int64_t[::1] starts, const int32_t[::1] places, double[::1] values):
        """Scale the rows of a CSR matrix to length 1, in place. Rows of zeros stay as they are."""
        cdef Lines lines = Lines(starts, places, values)
        cdef double[::1] terms = np.empty(lines.longest + 1)
        cdef Py_ssize_t i, j
        cdef double length, factor
        with nogil:
            for i in range(lines.count):
                length = self.length(lines.line(i), &terms[0])
                if length < 1 / MAGNIFICATION:
                    for j in range(starts[i], starts[i + 1]):
                        values[j] *= MAGNIFICATION
                    length = self.length(lines.line(i), &terms[0])
                factor = 1 / length if length else 0
                for j in range(starts[i], starts[i + 1]):
                    values[j] *= factor
