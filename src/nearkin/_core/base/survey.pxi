# One pass over all the values of a matrix.

cdef enum:
    SURVEY_BLOCK = 2048  # values, which stay in the first-level cache between being copied and looked at

cdef struct Survey:
    double extent  # the largest magnitude
    double missing  # how many values are NaN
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
                survey_block(<const float*>block, count, &found)
            elif doubles_of(&X) != NULL:
                survey_block(<const double*>block, count, &found)
            else:
                widen_narrow(&X, block, count, widened)
                survey_block(<const double*>widened, count, &found)
    return found.extent, found.missing > 0, found.extent < GREATEST_SQUARABLE and not found.tiny
