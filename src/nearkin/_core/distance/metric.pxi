# All that the search kernels know of a metric: how to place rows and queries, the exact distance, and the reach.
#
# A row is first *transformed*: left as it is, or mapped so that the metric becomes Euclidean. The
# floating-point screen and the tree work on transformed rows. For the 8-bit screen a transformed row is then
# *embedded*: weights and categories become plain coordinates. Buffers for either hold `padded` doubles.

cdef struct Point:
    # A query, as its metric has placed it.
    const double* raw
    const double* transformed
    double transform_error  # how far rounding may have displaced it and any stored row
    bint blank  # equally far from every row: zeros under an angle or a product, or a row with no known value
    double offset  # a length at right angles to all transformed rows, which is part of each of its distances

cdef struct Moments:
    # What "expected_euclidean" has learnt. `nearkin._search.metrics.space.Moments` explains the fields.
    const double* means
    const double* variances
    const double* missing_place
    const double* missing_costs
    const int64_t* categories
    Py_ssize_t category_count
    const int64_t* level_starts
    const double* levels
    const double* frequencies

# The operations of a formula. A transform maps the stored row x to `out`, and returns whether it is blank.
# A measure is the exact distance to x. It may fetch the row `ahead` values after x, and write to one padded `spare`.
ctypedef bint (*Transform)(const Metric* m, const double* x, double* out) noexcept nogil
ctypedef double (*MeasureFloats)(
    const Metric* m, const Point* q, const float* x, Py_ssize_t ahead, double* spare
) noexcept nogil
ctypedef double (*MeasureDoubles)(
    const Metric* m, const Point* q, const double* x, Py_ssize_t ahead, double* spare
) noexcept nogil

cdef struct Metric:
    # A fitted metric. `nearkin._search.metrics.space.Space` explains the fields that it fills.
    Py_ssize_t columns, transformed, embedded  # how many coordinates a row has at each stage
    Py_ssize_t padded  # room for any of the three
    Form bound  # the sum between transformed rows
    int embedded_norm  # L1, L2, LINF or PRODUCT between embedded rows, if the 8-bit screen can be used
    const double* origin  # zeros

    bint transforms  # whether transforming changes a row
    bint embeds  # whether embedding does
    bint skips_missing  # transformed rows may hold NaN, which sums leave out
    bint weighs_columns  # see column_spread
    bint symmetric  # a query is placed as a stored row is, and has no offset
    bint sums_squares  # `bound` is a plain sum of squared differences
    bint sums_are_exact  # barring overflow and underflow, a panel's sum is the distance itself ...
    bint takes_root  # ... or, with this, its square

    # The rest is for this folder only.
    Transform transform_row
    MeasureFloats measure_floats
    MeasureDoubles measure_doubles
    Form exact  # the sum between raw rows
    double p
    bint rescales, squared
    double stretch, relative_error, absolute_error
    bint ignores_columns  # some have a weight of 0
    Py_ssize_t heaviest_column
    const double* scales
    const int64_t* slots
    const double* root
    Moments moments


cdef inline bint transform(
    const Metric* m, const Matrix* X, Py_ssize_t row, double* out, double* spare
) noexcept nogil:
    """Write the transformed stored row, leaving the padding alone. Return whether it is blank."""
    if not m.transforms:
        read_row(X, row, out)
        return False
    read_row(X, row, spare)
    return m.transform_row(m, spare, out)


cdef inline void embed_value(const Metric* m, Py_ssize_t column, double value, double* out) noexcept nogil:
    """Write a column's slots. A category sets one of a few, and two that share it only loosen the bound."""
    cdef int norm = m.embedded_norm
    cdef double height = 1 if norm == LINF else 0.5 if norm == L1 else sqrt(0.5)  # so that two slots are 1 apart
    if m.exact.caps[column] == INFINITY:
        out[0] = value * m.scales[column]
        return
    memset(out, 0, m.slots[column] * sizeof(double))
    out[<uint64_t><int64_t>fabs(value) % <uint64_t>m.slots[column]] = m.scales[column] * height


cdef void embed(const Metric* m, const double* transformed, double* out) noexcept nogil:
    cdef Py_ssize_t j
    if m.embedded == m.columns:  # no categories
        for j in range(m.columns):
            out[j] = transformed[j] * m.scales[j]
        return
    for j in range(m.columns):
        embed_value(m, j, transformed[j], out)
        out += m.slots[j]


cdef inline bint embed_row(
    const Metric* m, const Matrix* X, Py_ssize_t row, double* out, double* spare
) noexcept nogil:
    """Write the embedded stored row, leaving the padding alone. Return whether it is blank."""
    if not m.embeds:  # only one of the two steps ever changes a row
        return transform(m, X, row, out, spare)
    read_row(X, row, spare)
    embed(m, spare, out)
    return False


cdef inline void prepare_point(
    const Metric* m, const Matrix* Q, Py_ssize_t number, double extent, Point* q, double* raw, double* transformed,
    double* spare,
) noexcept nogil:
    """Place a query among rows with no magnitude above `extent`. The point refers to `raw` and `transformed`."""
    cdef double share, largest
    read_row(Q, number, raw)
    q.raw = q.transformed = raw
    q.transform_error = m.absolute_error
    q.offset = 0
    q.blank = False
    if m.transforms:
        q.transformed = transformed
        q.blank = m.transform_row(m, raw, transformed)
    elif m.skips_missing:
        row_sum(&m.exact, raw, m.origin, 0, &share)
        q.blank = share == 0
    elif m.bound.norm == PRODUCT:
        largest = farthest(raw, m.origin, m.padded)
        q.blank = largest == 0
        q.transform_error += m.relative_error * (largest * extent)
        return
    if not m.symmetric:
        q.offset = transformed[m.transformed - 1]
        transformed[m.transformed - 1] = 0
    if m.relative_error:
        q.transform_error += m.relative_error * rounded_size(m, raw, extent)


cdef double rounded_size(const Metric* m, const double* raw, double extent) noexcept nogil:
    """The size of the numbers that are rounded when this query meets a row."""
    cdef double largest = 0
    cdef Py_ssize_t j
    for j in range(m.columns):
        if fabs(raw[j]) > largest:  # which NaN is not
            largest = fabs(raw[j])
    return largest + extent


cdef inline const double* embed_point(const Metric* m, const Point* q, double* out) noexcept nogil:
    """The embedded query, in `out` if need be. NULL if it has a missing value that the metric leaves out."""
    cdef Py_ssize_t j
    if m.skips_missing:
        for j in range(m.columns):
            if q.raw[j] != q.raw[j]:
                return NULL
    if not m.embeds:
        return q.transformed
    embed(m, q.transformed, out)
    return out


cdef inline double distance(
    const Metric* m, const Point* q, const Matrix* X, Py_ssize_t row, Py_ssize_t coming, double* spare
) noexcept nogil:
    """The exact distance; meanwhile fetches row `coming`. `spare` has room for two padded rows."""
    cdef Py_ssize_t ahead = (coming - row) * X.columns
    cdef const float* floats = floats_of(X)
    cdef const double* doubles = doubles_of(X)
    if ahead and (X.row_bytes <= WIDE_ROW or (floats == NULL and doubles == NULL)):
        prefetch_row(X, coming)
        ahead = 0
    if floats != NULL:
        return m.measure_floats(m, q, floats + row * X.columns, ahead, spare)
    if doubles != NULL:
        return m.measure_doubles(m, q, doubles + row * X.columns, ahead, spare)
    read_row(X, row, spare)
    return m.measure_doubles(m, q, spare, 0, spare + m.padded)


cdef inline double reach_of(const Metric* m, const Point* q, double limit) noexcept nogil:
    """A length, between transformed rows, that no row at a distance up to `limit` exceeds."""
    cdef double reach = (sqrt(limit + LEAST_SUM) if m.squared else limit + LEAST_LENGTH) * m.stretch
    if not m.symmetric:  # Pythagoras, in a form that cannot overflow
        reach = sqrt(max(reach - q.offset, 0)) * sqrt(reach + q.offset)
    return reach + q.transform_error


cdef inline double column_spread(const Metric* m, Py_ssize_t column, double variance) noexcept nogil:
    """What a transformed column with this variance counts for in the distance."""
    if not m.weighs_columns:
        return variance
    # Categories are never more than 1 apart, however large their codes, which allows a variance of 1 / 4.
    return min(variance, m.exact.caps[column] / 4) * m.scales[column] * m.scales[column]
