# One pass over all the values of a matrix.

cdef void survey_values(const real* values, Py_ssize_t n, real* copy, double* found) noexcept nogil:
    cdef dvec zero = dsplat(0), one = dsplat(1), most = zero, numbers = zero, tiny = zero, size
    cdef real[WIDTH] tail
    cdef Py_ssize_t i, block, end
    for block in range(0, n, 4096):
        end = min(block + 4096, n)
        if copy != NULL:
            memcpy(copy + block, values + block, (end - block) * sizeof(real))
        for i from block <= i < end by WIDTH:
            if i + WIDTH > n:
                memset(tail, 0, sizeof(tail))
                memcpy(tail, values + i, (n - i) * sizeof(real))
            size = dabs(load(values + i if i + WIDTH <= n else &tail[0]))
            numbers = dadd_if_less(numbers, one, dsplat(-1), size)
            size = dadd_if_less(zero, size, zero, size)
            most = dmax(most, size)
            if real is double:
                tiny = dadd_if_less(tiny, size, size, dsplat(1e-120))
    found[0], found[1], found[2] = dmost(most), round_up(n, WIDTH) - dsum(numbers), dsum(tiny)


def survey(array, copy=None):
    """Return the largest magnitude, whether there is a NaN, and whether a value is too small to square.

    Fills `copy`, an array like the first, in the same pass.
    """
    cdef Matrix X = matrix_of(array)
    cdef void* out = NULL if copy is None else <void*>matrix_of(copy).data
    cdef double[3] found
    with nogil:
        if X.single:
            survey_values(<const float*>X.data, X.rows * X.columns, <float*>out, found)
        else:
            survey_values(<const double*>X.data, X.rows * X.columns, <double*>out, found)
    return found[0], found[1] > 0, found[2] > 0


def add_by_label(array, const int64_t[::1] labels, double[:, ::1] totals):
    """Add each row to the line of `totals` that its label names."""
    cdef Matrix X = matrix_of(array)
    cdef double[::1] row = np.empty(X.columns)
    cdef double* total
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(X.rows):
            read_row(&X, i, &row[0])
            total = &totals[labels[i], 0]
            for j in range(X.columns):
                total[j] += row[j]
