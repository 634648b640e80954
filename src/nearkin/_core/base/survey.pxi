# One pass over all the values of a matrix.

cdef enum:
    SURVEY_BLOCK = 2048  # values, which stay in the first-level cache between being copied and looked at

cdef struct Survey:
    double extent  # the largest magnitude
    double missing  # above 0 if some value is NaN
    double tiny  # the sum of the magnitudes below LEAST_SQUARABLE


cdef inline void survey_block(const real* values, Py_ssize_t count, Survey* found) noexcept nogil:
    cdef dvec zero = dsplat(0), largest = zero, numbers = zero, tiny = zero, size
    cdef real[WIDTH] last
    cdef Py_ssize_t i
    for i from 0 <= i < count by WIDTH:
        if i + WIDTH > count:
            memset(last, 0, sizeof(last))
            memcpy(last, values + i, (count - i) * sizeof(real))
        size = dabs(load(values + i if i + WIDTH <= count else &last[0]))
        numbers = dadd_if_less(numbers, dsplat(1), dsplat(-1), size)
        size = dadd_if_less(zero, size, zero, size)  # NaN becomes 0
        largest = dmax(largest, size)
        if real is double:
            tiny = dadd_if_less(tiny, size, size, dsplat(LEAST_SQUARABLE))
    found.extent = max(found.extent, dmost(largest))
    found.missing += round_up(count, WIDTH) - dsum(numbers)
    found.tiny += dsum(tiny)


cdef inline void survey_floats(const float* values, Py_ssize_t count, Survey* found) noexcept nogil:
    """Without their signs, floats are in the order of their bits, and NaN comes last."""
    cdef Py_ssize_t whole = count - count % LANES, i
    cdef ivec largest = isplat(0)
    cdef float[LANES] sizes
    cdef int32_t[LANES] bits
    for i from 0 <= i < whole by LANES:
        largest = imax(largest, iand(iload(<const int32_t*>values + i), isplat(INT32_MAX)))
    istore(bits, largest)
    memcpy(sizes, bits, sizeof(bits))
    survey_block(<const float*>sizes, LANES, found)
    if found.missing:  # a NaN hides the other values of its lane
        whole = 0
    survey_block(values + whole, count - whole, found)


def survey(array, copy=None):
    """Return the `extent`, `missing` and `squares_fit` of `Rows`. Fill `copy`, a like array, in the same pass."""
    cdef Matrix X = matrix_of(array)
    cdef char* out = NULL if copy is None else <char*>matrix_of(copy).data
    cdef Py_ssize_t size = X.rows * X.columns, value_bytes = X.value_bits // 8, start, count
    cdef double[SURVEY_BLOCK] widened
    cdef const char* block
    cdef Survey found = Survey(0, 0, 0)
    with nogil:
        for start from 0 <= start < size by SURVEY_BLOCK:
            count = min(size - start, SURVEY_BLOCK)
            block = X.data + start * value_bytes
            if out != NULL:
                memcpy(out + start * value_bytes, block, count * value_bytes)
            if floats_of(&X) != NULL:
                survey_floats(<const float*>block, count, &found)
            elif doubles_of(&X) != NULL:
                survey_block(<const double*>block, count, &found)
            else:
                widen_narrow(&X, block, count, widened)
                survey_block(<const double*>widened, count, &found)
    return found.extent, found.missing > 0, found.extent < GREATEST_SQUARABLE and not found.tiny
