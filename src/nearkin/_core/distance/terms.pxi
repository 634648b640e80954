# A sum over columns is three small operations: a difference, its term, and combining the terms.
# `norm` and `mode` repeat the form's own, so that a caller that passes constants gets code without branches.
# With `along_row` the lanes hold the columns from `column` on. Otherwise all hold that one column.

cpdef enum Norm:
    L0  # counts the columns that differ
    L1
    L2
    LP
    LINF
    PRODUCT  # minus the inner product, which is summed like a norm but may be negative

cdef enum:  # the flags of a mode
    PLAIN = 0
    WEIGHTED = 1  # a column has a weight, and a cap on its difference
    MISSING = 2  # a column that is NaN on either side is left out
    PERIODIC = 4  # a column wraps round

cdef struct Form:
    # Which sum to take between two rows. The arrays have one value for each column.
    int norm, mode
    Py_ssize_t columns
    const double* weights
    const double* caps  # 1 for a category, and infinity for a number
    const double* shares  # what a column counts for when others are missing
    const double* periods  # infinity for a column that does not wrap
    double all_shares
    uint64_t power  # LP: the exponent is power / 2**roots
    int roots


cdef inline Form plain_form(int norm, Py_ssize_t columns) noexcept nogil:
    """L1, L2, LINF or PRODUCT over columns that all count alike."""
    return Form(norm, PLAIN, columns, NULL, NULL, NULL, NULL, columns, 0, 0)


cdef inline dvec of_column(const double* values, Py_ssize_t column, bint along_row) noexcept nogil:
    return dload(values + column) if along_row else dsplat(values[column])


cdef inline dvec raised(dvec base, uint64_t power, int roots) noexcept nogil:
    """base ** (power / 2**roots), by square roots and products."""
    cdef dvec result = dsplat(1)
    for _ in range(roots):
        base = dsqrt(base)
    while True:
        if power & 1:
            result = dmul(result, base)
        power >>= 1
        if not power:
            return result
        base = dmul(base, base)


cdef inline dvec difference(
    const Form* form, int norm, int mode, dvec q, dvec x, Py_ssize_t column, bint along_row
) noexcept nogil:
    """What a column's term is made from. Under a norm its sign does not matter."""
    cdef dvec size
    if norm == PRODUCT:
        return dmul(q, x)
    if not mode & PERIODIC:  # times -1 nothing is rounded, and along a row the adders have enough to do
        return dmul_add(q, x, dsplat(-1)) if along_row else dsub(q, x)
    size = dabs(dsub(q, x))
    return dmin(size, dsub(of_column(form.periods, column, along_row), size))


cdef inline dvec to_nearest_point(dvec q, dvec low, dvec high) noexcept nogil:
    return dsub(q, dmin(dmax(q, low), high))


cdef inline dvec to_farthest_point(dvec q, dvec low, dvec high) noexcept nogil:
    return dmax(dabs(dsub(q, low)), dabs(dsub(q, high)))


cdef inline dvec least_difference(
    const Form* form, int norm, int mode, dvec q, dvec low, dvec high, Py_ssize_t column
) noexcept nogil:
    """The difference whose term is least, among all values from low to high."""
    if norm == PRODUCT:
        return dmax(dmul(q, low), dmul(q, high))
    if not mode & PERIODIC:
        return to_nearest_point(q, low, high)
    return dmin(
        dabs(to_nearest_point(q, low, high)), dsub(dsplat(form.periods[column]), to_farthest_point(q, low, high))
    )


cdef inline dvec greatest_difference(
    const Form* form, int norm, int mode, dvec q, dvec low, dvec high, Py_ssize_t column
) noexcept nogil:
    """A difference whose term no value from low to high exceeds."""
    cdef dvec period
    if norm == PRODUCT:
        return dmin(dmul(q, low), dmul(q, high))
    if not mode & PERIODIC:
        return to_farthest_point(q, low, high)
    period = dsplat(form.periods[column])
    return dmin(
        dmin(to_farthest_point(q, low, high), dmul(period, dsplat(0.5))),
        dsub(period, dabs(to_nearest_point(q, low, high))),
    )


cdef inline dvec term_of(
    const Form* form, int norm, int mode, dvec difference, Py_ssize_t column, bint along_row
) noexcept nogil:
    cdef dvec size, weighted
    if norm == PRODUCT:
        return difference
    if norm == L0:
        weighted = of_column(form.weights, column, along_row) if mode & WEIGHTED else dsplat(1)
        return dadd_if_less(dsplat(0), weighted, dsplat(0), dabs(difference))
    if mode & WEIGHTED:
        size = dmin(dabs(difference), of_column(form.caps, column, along_row))
        weighted = dmul(of_column(form.weights, column, along_row), size)
    else:
        size = weighted = difference if norm == L2 else dabs(difference)
    if norm == L2:
        return dmul(weighted, size)
    return raised(weighted, form.power, form.roots) if norm == LP else weighted


cdef inline dvec combine(int norm, dvec total, dvec term) noexcept nogil:
    if norm == PRODUCT:
        return dsub(total, term)
    return dmax(total, term) if norm == LINF else dadd(total, term)


cdef inline void accumulate(
    const Form* form, int norm, int mode, dvec difference, Py_ssize_t column, bint along_row,
    dvec* total, dvec* present,
) noexcept nogil:
    """Combine the difference's term into `total`. In mode MISSING, also add the column's share to `present`."""
    cdef dvec term = term_of(form, norm, mode, difference, column, along_row), share
    if not mode & MISSING:
        total[0] = combine(norm, total[0], term)
        return
    share = of_column(form.shares, column, along_row) if mode & WEIGHTED else dsplat(1)
    total[0] = dadd_if_less(total[0], term, dsplat(-INFINITY), difference)  # every number but NaN
    present[0] = dadd_if_less(present[0], share, dsplat(-INFINITY), difference)
