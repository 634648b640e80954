# Samples of embedded rows, as codes on a scale of their own, so that outliers do not rule what is learnt from them.

cdef inline double to_codes(const double* x, const double* centre, Py_ssize_t padded, int8_t* out) noexcept nogil:
    """Round x - centre, and return the step."""
    cdef double step = max(farthest(x, centre, padded), LEAST_SUM) / LARGEST_CODE
    quantise(L2, x, centre, 1 / step, LARGEST_CODE, 0, padded, <uint8_t*>out, NULL, 0)
    return step


def embedded_rows(CompiledMetric compiled, array):
    """The rows as the metric embeds them, padded."""
    cdef const Metric* m = &compiled.metric
    cdef Matrix X = matrix_of(array)
    cdef double[::1] spare = np.zeros(m.padded)
    result = np.zeros((X.rows, m.padded))
    cdef double[:, ::1] rows = result
    cdef Py_ssize_t i
    for i in range(X.rows):
        embed_row(m, &X, i, &rows[i, 0], &spare[0])
    return result


def rounded_rows(CompiledMetric compiled, array, const double[::1] origin):
    """The codes of each embedded row less the origin, and its largest magnitude."""
    cdef const Metric* m = &compiled.metric
    cdef Matrix X = matrix_of(array)
    cdef double[::1] embedded = np.zeros(m.padded), spare = np.zeros(m.padded), steps = np.empty(X.rows)
    cdef int8_t[:, ::1] codes = np.empty((X.rows, m.padded), np.int8)
    cdef Py_ssize_t i
    for i in range(X.rows):
        embed_row(m, &X, i, &embedded[0], &spare[0])
        steps[i] = to_codes(&embedded[0], &origin[0], m.padded, &codes[i, 0])
    return np.asarray(codes), np.asarray(steps) * LARGEST_CODE


def rounded_differences(CompiledMetric compiled, array, Py_ssize_t count):
    """The codes of differences of random embedded rows. They spread as the rows do, and need no origin."""
    cdef const Metric* m = &compiled.metric
    cdef Matrix X = matrix_of(array)
    cdef Memory memory = Memory()
    cdef double* row = memory.doubles(m.padded)
    cdef double* before = memory.doubles(m.padded)
    cdef double* spare = memory.doubles(m.padded)
    cdef uint64_t state = 1
    result = np.empty((count, m.padded), np.int8)
    cdef int8_t[:, ::1] codes = result
    cdef Py_ssize_t i
    embed_row(m, &X, draw(&state, X.rows), row, spare)
    for i in range(count):
        row, before = before, row
        embed_row(m, &X, draw(&state, X.rows), row, spare)
        to_codes(row, before, m.padded, &codes[i, 0])
    return result


def add_by_label(const int8_t[:, ::1] codes, const float[::1] steps, const int32_t[::1] labels, float[:, ::1] totals):
    """Add each vector, its codes times its step, to the line of `totals` that its label names."""
    cdef Py_ssize_t width = codes.shape[1], i, j
    cdef float* total
    cdef float step
    with nogil:
        for i in range(codes.shape[0]):
            total = &totals[labels[i], 0]
            step = steps[i]
            for j in range(width):
                total[j] += codes[i, j] * step
