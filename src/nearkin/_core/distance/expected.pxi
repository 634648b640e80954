# "expected_euclidean": a column with a missing value adds the term that it would add on average.
# See "Missing values" in docs/exactness.md.

cdef bint transform_expected(const Metric* m, const double* x, double* out) noexcept nogil:
    """Embed the row, with means for its missing values. The last coordinate holds the variance that they hide."""
    cdef double cost = 0
    cdef Py_ssize_t j, at = 0
    for j in range(m.columns):
        if x[j] == x[j]:
            embed_value(m, j, x[j], out + at)
        else:
            widen(m.moments.missing_place + at, m.slots[j], out + at)
            cost += m.moments.missing_costs[j]
        at += m.slots[j]
    out[at] = sqrt(cost)
    return False


cdef inline double frequency_of(const Moments* moments, Py_ssize_t column, double level) noexcept nogil:
    """The share of the training rows at this level, found by bisection. 0 for a level that none had."""
    cdef int64_t low = moments.level_starts[column], high = moments.level_starts[column + 1], middle
    while low < high:
        middle = (low + high) // 2
        if moments.levels[middle] == level:
            return moments.frequencies[middle]
        if moments.levels[middle] < level:
            low = middle + 1
        else:
            high = middle
    return 0


cdef inline double mismatch_chance(const Moments* moments, Py_ssize_t column, double a, double b) noexcept nogil:
    if a == a and b == b:
        return a != b
    if a != a and b != b:
        return 2 * moments.variances[column]
    return 1 - frequency_of(moments, column, a if a == a else b)


cdef inline dvec expected_terms(const Metric* m, dvec q, dvec x, Py_ssize_t column) noexcept nogil:
    """The terms of the columns from `column` on, taken as numbers."""
    cdef uint32_t in_query = dat_most(q, q), in_row = dat_most(x, x)  # every number but NaN
    cdef dvec mean = dload(m.moments.means + column), variance = dload(m.moments.variances + column)
    cdef dvec weight = dload(m.exact.weights + column)
    cdef dvec apart = dsub(dchoose(in_query, q, mean), dchoose(in_row, x, mean))
    cdef dvec hidden = dadd(dchoose(in_query, dsplat(0), variance), dchoose(in_row, dsplat(0), variance))
    return dadd(dmul(dmul(weight, apart), apart), dmul(weight, hidden))


cdef double measure_expected(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """Between complete rows, the bits of "euclidean"."""
    cdef Form terms = plain_form(L1, m.columns)
    cdef double share, total
    cdef Py_ssize_t i, j
    widen(x, m.columns, spare)
    for j from 0 <= j < m.columns by WIDTH:
        prefetch(x + ahead + j)
        dstore(spare + j, expected_terms(m, dload(q.raw + j), dload(spare + j), j))
    for i in range(m.moments.category_count):
        j = m.moments.categories[i]
        spare[j] = m.exact.weights[j] * mismatch_chance(&m.moments, j, q.raw[j], x[j])
    total = row_sum(&terms, m.origin, <const double*>spare, 0, &share)
    return sqrt(total) if total > LEAST_SUM else rescaled_norm(m, &m.exact, q.raw, x)
