# Compressed sparse matrices, a line at a time.

cdef struct Line:
    # The stored values of one row or column.
    const int32_t* places
    const double* values
    Py_ssize_t count


@cython.final
cdef class Lines:
    """The rows of a CSR matrix, or the columns of a CSC one, whose structure has been checked."""
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] places
    cdef const double[::1] values
    cdef Py_ssize_t count, longest

    def __init__(self, starts, places, values):
        """The arguments are SciPy's indptr, indices and data."""
        self.starts = np.ascontiguousarray(starts, np.int64)
        self.places = np.ascontiguousarray(places, np.int32)
        self.values = np.ascontiguousarray(values, np.float64)
        self.count = len(starts) - 1
        cdef Py_ssize_t i
        for i in range(self.count):
            self.longest = max(self.longest, self.starts[i + 1] - self.starts[i])

    cdef inline Line line(self, Py_ssize_t i) noexcept nogil:
        cdef int64_t start = self.starts[i]
        return Line(&self.places[start], &self.values[start], self.starts[i + 1] - start)


cdef Line subtract_lines(Line a, Line b, int32_t* places, double* values) noexcept nogil:
    """The difference of two lines with ascending places, but for its signs, written to `places` and `values`."""
    cdef Py_ssize_t i = 0, j = 0, count = 0
    cdef bint from_a, from_b
    while i < a.count and j < b.count:
        from_a = a.places[i] <= b.places[j]
        from_b = b.places[j] <= a.places[i]
        places[count] = min(a.places[i], b.places[j])
        values[count] = a.values[i] * from_a - b.values[j] * from_b
        i += from_a
        j += from_b
        count += 1
    if i == a.count:
        a = b
        i = j
    memcpy(places + count, a.places + i, (a.count - i) * sizeof(int32_t))
    memcpy(values + count, a.values + i, (a.count - i) * sizeof(double))
    return Line(places, values, count + a.count - i)


cdef Line multiply_lines(Line a, Line b, int32_t* places, double* values) noexcept nogil:
    """The products at the places that both lines have, written to `places` and `values`."""
    cdef Py_ssize_t i = 0, j = 0, count = 0
    cdef bint from_a, from_b
    while i < a.count and j < b.count:
        from_a = a.places[i] <= b.places[j]
        from_b = b.places[j] <= a.places[i]
        places[count] = a.places[i]
        values[count] = a.values[i] * b.values[j]
        i += from_a
        j += from_b
        count += from_a & from_b
    return Line(places, values, count)
