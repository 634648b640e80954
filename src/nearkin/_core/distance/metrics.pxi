# The one exact distance, and the space in which the screens bound it.
#
# A row is first *transformed*: left as it is, or mapped so that the metric becomes Euclidean. The
# floating-point screen and the tree work on transformed rows. For the 8-bit screen a transformed row is then
# *embedded*: weights and categories become plain coordinates.

cpdef enum Formula:
    NORM  # the p-th root of the sum, scaled up for missing columns
    SQUARE  # the sum of squares itself
    MEAN  # the sum over the shares of the columns present
    COSINE
    CORRELATION
    MAHALANOBIS
    HAVERSINE

cdef struct Metric:
    int formula
    double p
    Py_ssize_t columns, transformed, embedded  # how many coordinates a row has at each stage
    Py_ssize_t padded  # room for any of the three
    bint transforms  # whether transforming changes a row
    bint embeds  # whether embedding does
    Form exact, bound
    const double* scales  # weights ** (1 / p)
    const double* root  # MAHALANOBIS: a matrix with root @ root.T = VI
    const double* origin  # zeros
    const int64_t* slots  # embedded coordinates of each column
    double stretch  # from a distance to the norm of `bound`, with room for rounding
    double gain  # the error of transforming, per unit of a row's largest value

cdef struct Point:
    const double* raw
    const double* transformed
    double transform_error  # how far rounding may have moved it and any stored row, when transformed
    bint blank  # equally far from every row: a zero vector has no angle, and a row of gaps nothing to compare


cdef class CompiledMetric:
    """A metric as the kernels see it. `nearkin._search.metrics.metric` explains the arguments."""
    cdef Metric metric
    cdef Memory memory

    def __init__(
        self, int formula, int norm, double p, Py_ssize_t columns, *, bint missing, bint weighted,
        weights, scales, caps, shares, slots, root, int bound_norm, uint64_t power, int roots,
        double stretch, double gain,
    ):
        cdef Metric* m = &self.metric
        self.memory = Memory()
        m.formula, m.p, m.columns, m.stretch, m.gain = formula, p, columns, stretch, gain
        m.transforms = formula >= COSINE
        m.embeds = weighted and not m.transforms
        m.transformed = 3 if formula == HAVERSINE else columns
        m.embedded = slots.sum() if m.embeds else m.transformed
        m.padded = round_up(max(m.embedded, m.transformed), PAD)
        m.origin = self.memory.doubles(m.padded)
        m.scales, m.root, m.slots = <double*>self.keep(scales), <double*>self.keep(root), <int64_t*>self.keep(slots)
        m.exact = Form(
            norm, weighted * WEIGHTED | missing * MISSING, columns, <double*>self.keep(weights),
            <double*>self.keep(caps), <double*>self.keep(shares), shares.sum(), 0, 0,
        )
        m.bound = m.exact
        m.bound.norm, m.bound.power, m.bound.roots = bound_norm, power, roots
        if norm == LP:
            m.bound.weights = m.scales
        if m.transforms:
            m.bound.mode, m.bound.columns = PLAIN, m.transformed

    cdef void* keep(self, array) except NULL:
        cdef bytes data = array.tobytes()
        self.memory.blocks.append(data)
        return <char*>data

    @property
    def embedded(self):
        return self.metric.embedded

    @property
    def transformed(self):
        return self.metric.transformed


cdef double scaled_norm(const Metric* m, const Form* form, const double* q, const real* x) noexcept nogil:
    """The p-norm for sums that overflow or underflow: every term is divided by the largest first."""
    cdef double largest = 0, total = 0, size
    cdef Py_ssize_t j
    for summing in range(2):
        for j in range(form.columns):
            size = fabs(q[j] - x[j])
            if size != size:
                continue
            if form.mode & WEIGHTED:
                size = min(size, form.caps[j]) * m.scales[j]
            if not summing:
                largest = max(largest, size)
            elif size:
                total += pow(size / largest, m.p)
        if largest == 0 or largest == INFINITY:
            return largest
    return largest * pow(total, 1 / m.p)


cdef double power_sum(const Metric* m, const double* q, const real* x) noexcept nogil:
    cdef double total = 0, size
    cdef bint cheap = m.bound.norm == LP and ldexp(<double>m.bound.power, -m.bound.roots) == m.p
    cdef Py_ssize_t j
    for j in range(m.columns):
        size = min(fabs(q[j] - x[j]), m.exact.caps[j])
        size = dfirst(raised(dsplat(size), m.bound.power, m.bound.roots)) if cheap else pow(size, m.p)
        total += m.exact.weights[j] * size
    return total


cdef inline double minkowski(
    const Metric* m, const Form* form, const double* q, const real* x, Py_ssize_t ahead
) noexcept nogil:
    cdef double share = form.all_shares, total
    if form.norm == LP and m.p < 1:  # the root would magnify the rounding of the largest term
        return scaled_norm(m, form, q, x)
    total = power_sum(m, q, x) if form.norm == LP else row_sum(form, q, x, ahead, &share)
    if share == 0:
        return INFINITY
    if m.formula == MEAN:
        return total / share
    if m.formula == SQUARE or (form.norm != L2 and form.norm != LP):
        return total
    if not 1e-280 < total < 1e280:
        return scaled_norm(m, form, q, x) * sqrt(form.all_shares / share)
    if form.norm == LP:
        return pow(total, 1 / m.p)
    return sqrt(total if share == form.all_shares else total / share * form.all_shares)


cdef bint to_unit(const Metric* m, double* x) noexcept nogil:
    """Make x, in place, the unit vector whose angles the metric measures. Return whether it is blank."""
    cdef double centre = 0, length
    cdef Py_ssize_t j
    if m.formula == CORRELATION:
        # Measured from its least value, a row's sum is its L1 norm, and a constant row is exactly 0.
        span(<const double*>x, m.columns, &centre, &length)
        for j in range(m.columns):
            x[j] -= centre
        centre = row_sum(&m.exact, m.origin, <const double*>x, 0, &length)
        centre /= length
        for j in range(m.columns):
            x[j] -= centre
    if m.exact.mode & WEIGHTED:
        for j in range(m.columns):
            x[j] *= m.scales[j]
    length = minkowski(m, &m.bound, m.origin, <const double*>x, 0)
    if length < 1e-300:
        for j in range(m.columns):
            x[j] *= 1e300
        length = minkowski(m, &m.bound, m.origin, <const double*>x, 0)
    if length:
        length = 1 / length
        for j in range(m.columns):
            x[j] *= length
    return length == 0


cdef void whiten(const Metric* m, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    memset(out, 0, m.columns * sizeof(double))
    for j in range(m.columns):
        for i in range(m.columns):
            out[i] += m.root[j * m.columns + i] * x[j]


cdef bint transform(const Metric* m, const Matrix* X, Py_ssize_t row, double* out, double* spare) noexcept nogil:
    """Write the transformed row, leaving the padding alone. Return whether it is blank."""
    if m.formula < MAHALANOBIS:
        read_row(X, row, out)
        return m.transforms and to_unit(m, out)
    read_row(X, row, spare)
    if m.formula == MAHALANOBIS:
        whiten(m, spare, out)
    else:
        out[0], out[1], out[2] = cos(spare[0]) * cos(spare[1]), cos(spare[0]) * sin(spare[1]), sin(spare[0])
    return False


cdef void embed(const Metric* m, const double* transformed, double* out) noexcept nogil:
    """A category sets one of a few slots; two that share a slot only loosen the bound."""
    cdef double height = 1 if m.bound.norm == LINF else 0.5 if m.bound.norm == L1 else sqrt(0.5)
    cdef Py_ssize_t j
    for j in range(m.columns):
        if m.exact.caps[j] == INFINITY:
            out[0] = transformed[j] * m.scales[j]
        else:
            memset(out, 0, m.slots[j] * sizeof(double))
            out[<uint64_t><int64_t>transformed[j] % <uint64_t>m.slots[j]] = m.scales[j] * height
        out += m.slots[j]


cdef inline void embed_row(
    const Metric* m, const Matrix* X, Py_ssize_t row, double* out, double* spare
) noexcept nogil:
    if m.embeds:
        read_row(X, row, spare)
        embed(m, spare, out)
    elif m.transforms:
        transform(m, X, row, out, spare)
    else:
        read_row(X, row, out)


cdef double transformed_distance(
    const Metric* m, const Point* q, const Matrix* X, Py_ssize_t row, double* x
) noexcept nogil:
    cdef double value, across, along
    cdef Py_ssize_t j
    read_row(X, row, x)
    if m.formula == HAVERSINE:
        along, across = sin((q.raw[0] - x[0]) / 2), sin((q.raw[1] - x[1]) / 2)
        value = along * along + cos(q.raw[0]) * cos(x[0]) * across * across
        return 2 * asin(sqrt(min(max(value, 0), 1)))
    if m.formula == MAHALANOBIS:
        for j in range(m.columns):
            x[j] = q.raw[j] - x[j]
        whiten(m, x, x + m.padded)
        return minkowski(m, &m.bound, m.origin, <const double*>x + m.padded, 0)
    if q.blank or to_unit(m, x):
        return 1
    # Half the squared chord is 1 - cos without the cancellation at small angles.
    value = row_sum(&m.bound, q.transformed, <const double*>x, 0, &along) / 2
    if fabs(value - 1) < 1e-9:  # at right angles the product is the accurate one, so such rows tie
        along = 0
        for j in range(m.columns):
            along += q.transformed[j] * x[j]
        return 1 - along
    return min(value, 2)


cdef inline double distance(
    const Metric* m, const Point* q, const Matrix* X, Py_ssize_t row, Py_ssize_t coming, double* spare
) noexcept nogil:
    """The exact distance; meanwhile fetches row `coming`. `spare` has room for two padded rows."""
    cdef Py_ssize_t ahead = (coming - row) * X.columns
    if m.transforms or X.row_bytes <= 1024:
        if ahead:
            prefetch_row(X, coming)
        ahead = 0
    if m.transforms:
        return transformed_distance(m, q, X, row, spare)
    if X.single:
        return minkowski(m, &m.exact, q.raw, <const float*>(X.data + row * X.row_bytes), ahead)
    return minkowski(m, &m.exact, q.raw, <const double*>(X.data + row * X.row_bytes), ahead)


cdef inline double reach_of(const Metric* m, const Point* q, double limit) noexcept nogil:
    """A length, between transformed rows, that no row at a distance up to `limit` exceeds."""
    if m.formula == SQUARE or m.formula == COSINE or m.formula == CORRELATION:
        limit = sqrt(limit + 1e-280)
    return limit * m.stretch + q.transform_error
