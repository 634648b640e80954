# Loops over vectors of `real`, which the including module defines, in a form that compilers vectorise.

cdef enum:
    PARTIAL_SUMS = 8
    HALF = PARTIAL_SUMS // 2


cdef inline void start_dot(real* halves, const real* a, const real* b, Py_ssize_t count) noexcept nogil:
    """`count` is `padded`. Writes `HALF` sums for `finish_dot`, which is quicker in a loop of its own."""
    cdef real[PARTIAL_SUMS] sums
    cdef Py_ssize_t block, j
    for j in range(PARTIAL_SUMS):
        sums[j] = 0
    for block in range(count // PARTIAL_SUMS):
        for j in range(PARTIAL_SUMS):
            sums[j] += a[block * PARTIAL_SUMS + j] * b[block * PARTIAL_SUMS + j]
    for j in range(HALF):
        halves[j] = sums[j] + sums[HALF + j]


cdef inline real finish_dot(const real* halves) noexcept nogil:
    return (halves[0] + halves[1]) + (halves[2] + halves[3])


cdef inline real dot(const real* a, const real* b, Py_ssize_t count) noexcept nogil:
    cdef real[HALF] halves
    start_dot(halves, a, b, count)
    return finish_dot(halves)


cdef inline void add_multiple(real* total, real factor, const real* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        total[j] += factor * row[j]


cdef inline void add_multiples(
    real* total, const real* factors, const real* rows, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t count
) noexcept nogil:
    """`add_multiple` of each row in turn, in one pass for every four."""
    cdef Py_ssize_t i, j
    cdef const real* row
    cdef real a, b, c, d
    for i in range(n_rows // 4):
        a, b, c, d = factors[4 * i], factors[4 * i + 1], factors[4 * i + 2], factors[4 * i + 3]
        row = rows + 4 * i * stride
        for j in range(count):
            total[j] = total[j] + a * row[j] + b * row[stride + j] + c * row[2 * stride + j] + d * row[3 * stride + j]
    for i in range(n_rows // 4 * 4, n_rows):
        add_multiple(total, factors[i], rows + i * stride, count)


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PARTIAL_SUMS - 1) // PARTIAL_SUMS * PARTIAL_SUMS
