# Telling from a row's sum whether it lies within a radius. See "Listing and counting" in docs/exactness.md.

cdef extern from *:
    const double SHELL_MARGIN "1e-10"  # of a length: far more than a sum of under 16 terms and its root can err by

cdef struct Shell:
    # A row whose sum is at most `inner` is within the radius, and one whose sum is above `outer` is not.
    # Those between must be verified. Where sums are the distances there are none.
    double radius, inner, outer

cdef struct Centre:
    # A query. It refers to its own arrays, so it is never copied.
    const Metric* metric
    const Matrix* X
    Point point
    double[PAD] raw, transformed
    double[2 * PAD] spare


cdef inline bint has_shells(const Metric* m) noexcept nogil:
    if m.padded > PAD:
        return False
    if m.transforms:
        return m.transform_row == transform_haversine
    return m.sums_are_exact or (m.exact.norm == LP and m.p >= 1)


cdef inline double exact_threshold(const Metric* m, double radius) noexcept nogil:
    """The greatest sum that gives a distance of at most `radius`, which its rounded square need not be."""
    if not m.takes_root:
        return radius
    cdef double threshold = radius * radius
    if threshold < LEAST_SUM:  # only a sum of 0 is this small, and steps among subnormals may be flushed to nothing
        return 0
    while sqrt(threshold) > radius:
        threshold = nextafter(threshold, 0)
    while sqrt(nextafter(threshold, INFINITY)) <= radius:
        threshold = nextafter(threshold, INFINITY)
    return threshold


cdef Shell shell_of(const Metric* m, double radius, double error) noexcept nogil:
    """For queries whose `transform_error` is at most `error`."""
    cdef double length = radius, inner
    if radius == INFINITY or (m.transforms and radius >= HALF_TURN * m.stretch):
        return Shell(radius, INFINITY, INFINITY)
    if m.sums_are_exact:
        inner = exact_threshold(m, radius)
        return Shell(radius, inner, inner)
    if m.transforms:  # the chord
        length = 2 * sin(min(radius, HALF_TURN) / 2)
    inner = length / (1 + SHELL_MARGIN) - error
    if m.bound.norm == LINF:
        inner /= pow(m.columns, 1 / m.p)
    inner = min(threshold_of(&m.bound, max(inner, 0)), GREATEST_SUM)
    length = (length + LEAST_LENGTH) * m.stretch + error
    return Shell(radius, inner if inner > LEAST_SUM else -1, threshold_of(&m.bound, length))


cdef inline void open_centre(Centre* c, const Metric* m, const Matrix* X) noexcept nogil:
    memset(c, 0, sizeof(Centre))
    c.metric = m
    c.X = X
    c.point.raw = c.point.transformed = c.raw


cdef inline void move_centre(Centre* c, const Matrix* Q, Py_ssize_t number, double extent) noexcept nogil:
    prepare_point(c.metric, Q, number, extent, &c.point, c.raw, c.transformed, c.spare)


cdef double distance_to(Centre* c, Py_ssize_t row) noexcept nogil:
    return distance(c.metric, &c.point, c.X, row, row, c.spare)


cdef inline uint32_t lanes_within(
    Centre* c, Shell shell, const double* sums, const int32_t* rows, uint32_t mask
) noexcept nogil:
    """Those lanes of `mask` whose rows are within the radius."""
    mask &= lanes_at_most(sums, PANEL, shell.outer)
    cdef uint32_t doubtful = 0 if shell.inner == shell.outer else mask & ~lanes_at_most(sums, PANEL, shell.inner)
    while doubtful:
        if distance_to(c, rows[lowest_bit(doubtful)]) > shell.radius:
            mask ^= <uint32_t>1 << lowest_bit(doubtful)
        doubtful &= doubtful - 1
    return mask
