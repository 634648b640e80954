# The formulas that are one sum over the raw columns.

cdef inline double column_size(const Form* form, Py_ssize_t column, double q, double x) noexcept nogil:
    """The size of one column's difference, before its weight. NaN if a value is missing."""
    cdef double size = fabs(q - x)
    if form.mode & PERIODIC:
        size = min(size, form.periods[column] - size)
    return form.caps[column] if form.mode & WEIGHTED and size > form.caps[column] else size


cdef double rescaled_norm(const Metric* m, const Form* form, const double* q, const real* x) noexcept nogil:
    """The p-norm of the columns present, safe from overflow and underflow: each is first divided by the largest."""
    cdef double largest = 0, total = 0, size
    cdef Py_ssize_t j
    for j in range(form.columns):
        size = column_size(form, j, q[j], x[j]) * (m.scales[j] if form.mode & WEIGHTED else 1)
        if size > largest:
            largest = size
    if largest == 0 or largest == INFINITY:
        return largest
    for j in range(form.columns):
        size = column_size(form, j, q[j], x[j]) * (m.scales[j] if form.mode & WEIGHTED else 1)
        if size > 0:
            total += pow(size / largest, m.p)
    return largest * pow(total, 1 / m.p)


cdef inline double euclidean_norm(
    const Metric* m, const Form* form, const double* q, const real* x, Py_ssize_t ahead
) noexcept nogil:
    cdef double share, total = row_sum(form, q, x, ahead, &share)
    if share == 0:
        return INFINITY
    cdef double square = over_all_columns(form, total, share)
    if not LEAST_SUM < total < GREATEST_SUM or square == INFINITY:
        return rescaled_norm(m, form, q, x) * sqrt(form.all_shares / share)
    return sqrt(square)


cdef inline double over_all_columns(const Form* form, double total, double share) noexcept nogil:
    """Scale a sum up for the columns that were missing."""
    if share == form.all_shares:
        return total
    return total / share * form.all_shares if share else INFINITY


cdef double measure_euclidean(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    return euclidean_norm(m, &m.exact, q.raw, x, ahead)


cdef double measure_sum(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """The sum itself: Manhattan, Chebyshev, squared Euclidean or minus the inner product."""
    cdef double share, total = row_sum(&m.exact, q.raw, x, ahead, &share)
    return over_all_columns(&m.exact, total, share)


cdef double measure_mean(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """The sum over the shares of the columns present."""
    cdef double share, total = row_sum(&m.exact, q.raw, x, ahead, &share)
    return total / share if share else INFINITY


cdef double measure_minkowski(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """The norm for any other p. Its terms are added one by one."""
    cdef bint by_products = m.bound.norm == LP and ldexp(<double>m.bound.power, -m.bound.roots) == m.p
    cdef double total = 0, size
    cdef Py_ssize_t j
    prefetch_values(x + ahead, m.columns if ahead else 0)
    if m.rescales:
        return rescaled_norm(m, &m.exact, q.raw, x)
    for j in range(m.columns):
        size = column_size(&m.exact, j, q.raw[j], x[j])
        size = dfirst(raised(dsplat(size), m.bound.power, m.bound.roots)) if by_products else pow(size, m.p)
        total += m.exact.weights[j] * size
    if not LEAST_SUM < total < GREATEST_SUM:
        return rescaled_norm(m, &m.exact, q.raw, x)
    return pow(total, 1 / m.p)
