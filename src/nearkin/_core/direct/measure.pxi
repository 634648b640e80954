# The exact distances of pairs of a query and a row of the strip, WIDTH at a time. They have the bits of `distance`.

cdef inline void measure_pairs_as(
    int norm, bint one_query, Strips* s, const Point* points, const real* X, const int32_t* places, int count,
    int32_t coming, double* out,
) noexcept nogil:
    """L0 stands for angles. It writes WIDTH distances, and fetches the row at the place `coming`."""
    cdef const Metric* m = s.job.metric
    cdef const double* q[WIDTH]
    cdef const real* x[WIDTH + 1]
    cdef double[WIDTH] factors
    cdef uint32_t usual = <uint32_t>first_bits(WIDTH)
    cdef const Point* point
    cdef Py_ssize_t place
    cdef int i
    for i in range(WIDTH):
        point, place = points if one_query else points + min(i, count - 1), places[min(i, count - 1)]
        q[i] = point.transformed
        x[i] = X + row_in(s, place) * m.columns
        if norm == L0:
            if not s.inverse_lengths[place]:
                s.inverse_lengths[place] = inverse_length(m, x[i], 0) or NAN
            factors[i] = NAN if point.blank else s.inverse_lengths[place]
    x[WIDTH] = X + row_in(s, coming) * m.columns
    cdef dvec sums
    if norm == L0:
        sums = dmul(pair_sums_as(L2, one_query, m.columns, q, x, factors, count), dsplat(0.5))
        usual = dat_most(dsplat(NEARLY_RIGHT_ANGLE), dabs(dsub(sums, dsplat(1))))
        sums = dmin(sums, dsplat(2))
    else:
        sums = pair_sums_as(norm, one_query, m.columns, q, x, NULL, count)
    if norm == L2 and m.takes_root:
        usual = dat_most(dsplat(2 * LEAST_SUM), sums) & dat_most(sums, dsplat(GREATEST_SUM / 2))
        sums = dsqrt(sums)
    dstore(out, dadd(sums, dsplat(0)))  # -0.0 would sort before 0.0
    if ~usual & first_bits(count):
        measure_singly(s, points, one_query, places, ~usual & <uint32_t>first_bits(count), out)


cdef void measure_singly(
    Strips* s, const Point* points, bint one_query, const int32_t* places, uint32_t lanes, double* out
) noexcept nogil:
    cdef Py_ssize_t row
    cdef int i
    while lanes:
        i = lowest_bit(lanes)
        lanes &= lanes - 1
        row = row_in(s, places[i])
        out[i] = distance(s.job.metric, points if one_query else points + i, &s.job.X, row, row, s.spare) + 0.0


cdef inline void measure_lines_as(
    int norm, bint one_query, Strips* s, const Point* points, const real* X, const int32_t* places, Py_ssize_t count,
    Py_ssize_t lines, double* out,
) noexcept nogil:
    cdef Py_ssize_t line
    cdef int32_t size, coming
    for line in range(lines):
        size = <int32_t>(min(count - line * WIDTH, WIDTH) if one_query else count)
        if real is double and X == NULL:
            measure_singly(s, points, one_query, places + line * WIDTH, <uint32_t>first_bits(size), out + line * WIDTH)
        else:
            coming = places[min(line + 1, lines - 1) * WIDTH]
            measure_pairs_as(norm, one_query, s, points, X, places + line * WIDTH, size, coming, out + line * WIDTH)


cdef inline void measure_lines_of(
    bint one_query, Strips* s, const Point* points, const real* X, const int32_t* places, Py_ssize_t count,
    Py_ssize_t lines, double* out,
) noexcept nogil:
    if s.by_angle:
        measure_lines_as(L0, one_query, s, points, X, places, count, lines, out)
    elif s.norm == L2:
        measure_lines_as(L2, one_query, s, points, X, places, count, lines, out)
    elif s.norm == L1:
        measure_lines_as(L1, one_query, s, points, X, places, count, lines, out)
    elif s.norm == LINF:
        measure_lines_as(LINF, one_query, s, points, X, places, count, lines, out)
    else:
        measure_lines_as(PRODUCT, one_query, s, points, X, places, count, lines, out)


cdef void measure_places(
    Strips* s, const Point* point, const int32_t* places, Py_ssize_t count, double* out
) noexcept nogil:
    """From one query. `out` has room for whole lines of WIDTH."""
    cdef Py_ssize_t lines = (count + WIDTH - 1) // WIDTH
    if floats_of(&s.job.X) != NULL:
        measure_lines_of(True, s, point, floats_of(&s.job.X), places, count, lines, out)
    else:
        measure_lines_of(True, s, point, doubles_of(&s.job.X), places, count, lines, out)


cdef void measure_ranks(
    Strips* s, const Point* points, const int32_t* places, Py_ssize_t count, Py_ssize_t lines, double* out
) noexcept nogil:
    """From `count` queries, up to WIDTH, each of which has a place in every line of WIDTH."""
    if floats_of(&s.job.X) != NULL:
        measure_lines_of(False, s, points, floats_of(&s.job.X), places, count, lines, out)
    else:
        measure_lines_of(False, s, points, doubles_of(&s.job.X), places, count, lines, out)
