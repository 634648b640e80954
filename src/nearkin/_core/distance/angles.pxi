# The formulas that measure angles: cosine, correlation and haversine. Each transforms a row to a unit vector.

cdef extern from *:
    # "The one distance" in docs/exactness.md: a cosine distance this close to 1 is computed from the product.
    const double NEARLY_RIGHT_ANGLE "1e-9"
    # A vector shorter than the inverse of this is first multiplied by it, or 1 / length could overflow.
    const double MAGNIFICATION "1e300"
    const double HALF_TURN "3.141592653589793"


cdef inline void scale_row(const double* x, double factor, Py_ssize_t columns, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        out[j] = x[j] * factor


cdef bint transform_cosine(const Metric* m, const double* x, double* out) noexcept nogil:
    """`out` may be x."""
    cdef double length
    cdef Py_ssize_t j
    if m.exact.mode & WEIGHTED:
        for j in range(m.columns):
            out[j] = x[j] * m.scales[j]
        x = out
    length = euclidean_norm(m, &m.bound, m.origin, x, 0)
    if length < 1 / MAGNIFICATION:
        scale_row(x, MAGNIFICATION, m.columns, out)
        x = out
        length = euclidean_norm(m, &m.bound, m.origin, x, 0)
    scale_row(x, 1 / length if length else 0, m.columns, out)
    return length == 0


cdef bint transform_correlation(const Metric* m, const double* x, double* out) noexcept nogil:
    """`out` may be x."""
    cdef Form weighted_sum = m.exact
    cdef double least, greatest, share, mean
    cdef Py_ssize_t j
    if m.ignores_columns:  # those must not even change the rounding, so they take the value of another
        for j in range(m.columns):
            out[j] = x[j if m.exact.weights[j] else m.heaviest_column]
        x = out
    span(x, m.columns, &least, &greatest)
    # Measured from its least value, a row's sum is its L1 norm, and a constant row is exactly 0.
    for j in range(m.columns):
        out[j] = x[j] - least
    weighted_sum.norm = L1
    mean = row_sum(&weighted_sum, m.origin, <const double*>out, 0, &share) / m.exact.all_shares
    for j in range(m.columns):
        out[j] -= mean
    return transform_cosine(m, out, out)


cdef inline double cosine_distance(const Metric* m, const Point* q, const real* x, double factor) noexcept nogil:
    """To the unit vector x * factor."""
    cdef double share, product = 0
    cdef Py_ssize_t j
    # Half the squared chord is 1 - cos without the cancellation at small angles.
    cdef double half_square = row_sum_as(&m.bound, L2, PLAIN, q.transformed, x, factor, 0, &share) / 2
    if fabs(half_square - 1) >= NEARLY_RIGHT_ANGLE:
        return min(half_square, 2)
    for j in range(m.columns):  # here the product is the accurate one, so rows at right angles tie
        product += q.transformed[j] * (x[j] * factor)
    return 1 - product


cdef double measure_angle(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """The cosine distance between transformed rows."""
    prefetch_values(x + ahead, m.columns if ahead else 0)
    widen(x, m.columns, spare)
    if q.blank or m.transform_row(m, spare, spare):
        return 1
    return cosine_distance(m, q, <const double*>spare, 1)


cdef inline double inverse_length(const Metric* m, const real* x, Py_ssize_t ahead) noexcept nogil:
    """Of a row without weights. 0 if its square is out of range."""
    cdef double share, squares = row_sum_as(&m.bound, L2, PLAIN, m.origin, x, 1, ahead, &share)
    return 1 / sqrt(squares) if LEAST_SUM < squares < GREATEST_SUM else 0


cdef double measure_cosine(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """The bits of `measure_angle`, where possible without writing the unit vector out."""
    if m.exact.mode & WEIGHTED or q.blank:
        return measure_angle(m, q, x, ahead, spare)
    cdef double factor = inverse_length(m, x, ahead)
    return cosine_distance(m, q, x, factor) if factor else measure_angle(m, q, x, 0, spare)


cdef bint transform_haversine(const Metric* m, const double* x, double* out) noexcept nogil:
    """From latitude and longitude to a point on the unit sphere."""
    out[0] = cos(x[0]) * cos(x[1])
    out[1] = cos(x[0]) * sin(x[1])
    out[2] = sin(x[0])
    return False


cdef double measure_haversine(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    cdef double north = sin((q.raw[0] - x[0]) / 2)
    cdef double east = sin((q.raw[1] - x[1]) / 2)
    cdef double haversine = north * north + cos(q.raw[0]) * cos(x[0]) * east * east
    return 2 * asin(sqrt(min(max(haversine, 0), 1)))
