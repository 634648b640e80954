# Rounding a vector to 8-bit codes, and measuring what the rounding lost. All lengths are in steps.

cdef enum:
    LARGEST_CODE = 127
    BYTE_ZERO = 128  # the unsigned byte that stands for the code 0
    WORD_CODES = 4  # codes in a 32-bit word

cdef struct Quantised:
    # What `quantise` measured.
    double residual  # the distance from the clipped values to the codes, with its margin
    double clipped  # the distance from the values to the clipped values (not under L2)
    double code_sum
    double code_squares  # (L2 only)
    double value_squares  # (L2 only)


cdef inline Py_ssize_t words_for(Py_ssize_t columns) noexcept nogil:
    return (columns + WORD_CODES - 1) // WORD_CODES


cdef inline Quantised quantise(
    int norm, const double* values, const double* centre, double steps_per_unit, double largest_code, double zero,
    Py_ssize_t padded, uint8_t* codes, const Matrix* X, Py_ssize_t coming,
) noexcept nogil:
    """Write round((values - centre) * steps_per_unit) + zero, modulo 256.

    Under L2 the caller sees to it that nothing needs clipping. Meanwhile fetches row `coming` of X, unless X is NULL.
    """
    cdef dvec rounder = dsplat(1.5 * 2.0**52 + zero)  # adding it rounds, and leaves the byte in the lowest bits
    cdef dvec residual = dsplat(0), clipped = dsplat(0)
    cdef dvec code_sum = dsplat(0), code_squares = dsplat(0), value_squares = dsplat(0)
    cdef dvec value, inside, rounded, code, lost
    cdef Py_ssize_t j
    cdef Quantised result
    cdef Matrix fetched  # a copy, or the compiler would read X again after each byte that is stored
    if X != NULL:
        fetched = X[0]
    for j from 0 <= j < padded by WIDTH:
        if X != NULL:
            prefetch_value(&fetched, coming, j)
        value = inside = dmul(dsub(dload(values + j), dload(centre + j)), dsplat(steps_per_unit))
        if norm != L2:
            inside = dmin(dmax(value, dsplat(-largest_code)), dsplat(largest_code))
            clipped = combine(norm, clipped, dabs(dsub(value, inside)))
        rounded = dadd(inside, rounder)
        dstore_low_bytes(codes + j, rounded)
        code = dsub(rounded, rounder)
        lost = dsub(inside, code)
        residual = dmul_add(residual, lost, lost) if norm == L2 else combine(norm, residual, dabs(lost))
        code_sum = dadd(code_sum, code)
        if norm == L2:
            code_squares = dmul_add(code_squares, code, code)
            value_squares = dmul_add(value_squares, value, value)
    result.residual = norm_of_lanes(norm, residual) + RESIDUAL_MARGIN * padded
    result.clipped = 0 if norm == L2 else norm_of_lanes(norm, clipped) * (1 - LENGTH_MARGIN)
    result.code_sum = dsum(code_sum)
    result.code_squares = dsum(code_squares)
    result.value_squares = dsum(value_squares)
    return result


cdef inline double norm_of_lanes(int norm, dvec terms) noexcept nogil:
    if norm == LINF:
        return dmost(terms)
    return sqrt(dsum(terms)) if norm == L2 else dsum(terms)
