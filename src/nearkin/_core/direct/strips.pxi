# Screening a strip of rows for a group of queries. See "Direct search" in docs/exactness.md.
#
# Each pair gets a key: an integer that sorts as its float32 sum does, with the row's place in the lowest bits.

from libc.math cimport sqrtf

cdef enum:
    MOST_KEYED = 1 << 10  # rows of a strip
    STAGED_VALUES = 1 << 13  # for each query: what is rounded to float32 at a time
    MOST_SINGLE_COLUMNS = 1 << 16  # below this, rounding errors add up and hardly compound
    FOLDING_CYCLES = 8  # to add up the lanes of a sum

cdef extern from *:
    const double SINGLE_ROUNDING "1.1920928955078125e-07"  # 2**-23: twice what one float32 operation errs by
    const double LEAST_SINGLE_SUM "1e-25"  # far above all that a sum can lose by underflow
    const double GREATEST_SINGLE "3e38"

cdef struct Group:
    Py_ssize_t first, size  # its lines in the batch
    bint across  # whether its queries are in the lanes
    const float* queries
    float* by_column  # followed by room for the queries, if they are not stored as float32
    float[GROUP] lengths  # each query's, if they are needed. 0 for one that is too short to have a sure angle.

cdef struct Strips:
    # One thread's screen.
    const Job* job
    const int64_t* listed  # the rows to search, or NULL for all
    Py_ssize_t length  # of a whole strip
    double* spare  # two padded rows
    int norm  # between the rows as they are stored, which for angles is PRODUCT
    bint by_angle
    double margin  # the relative error of a sum
    double displacement  # the most that rounding to float32 adds to a distance, over the query's length

    # The strip. The arrays have a value for each row.
    Py_ssize_t first, count  # places in the list
    float* staged  # its rows, or NULL if they are stored as float32
    bint has_factors
    float* factors  # from a product to a distance: -1, and for angles over the row's length
    double longest  # no row's length is greater, if the norm is PRODUCT
    double* inverse_lengths  # for angles, in float64; 0 until a row is verified

    # What the latest group made of it.
    int32_t* keys  # a line of GROUP for each row
    int32_t* lines  # as many, and two more, to work in
    bint overflowed  # some sum is not finite, so the keys mean nothing


cdef inline bint has_single_screen(const Metric* m) noexcept nogil:
    cdef int norm = m.exact.norm
    if m.exact.mode != PLAIN or m.columns >= MOST_SINGLE_COLUMNS:
        return False
    return m.transform_row == transform_cosine if m.transforms else norm != L0 and norm != LP


cdef int open_strips(Strips* s, Group* groups, Memory memory, Py_ssize_t rows, Py_ssize_t queries) except -1:
    """Complete one that has its job, and enough groups, for so many rows and for so many queries at a time."""
    cdef const Job* job = s.job
    cdef Py_ssize_t columns = job.X.columns, count = (queries + GROUP - 1) // GROUP, i
    s.by_angle = job.metric.transforms
    s.norm = PRODUCT if s.by_angle else job.metric.exact.norm
    s.margin = (columns + 8) * SINGLE_ROUNDING
    s.displacement = 0 if job.X.fits_float32 and job.Q.fits_float32 else 2 * SINGLE_ROUNDING * sqrt(columns)
    s.length = min(rows, MOST_KEYED, rows if floats_of(&job.X) else 1 + STAGED_VALUES * queries // columns)
    cdef Py_ssize_t lines = round_up(s.length, LINE_FLOATS), staged = 0 if floats_of(&job.X) else s.length * columns
    cdef Py_ssize_t each = GROUP * columns * (1 if floats_of(&job.Q) else 2)
    s.keys = <int32_t*>memory.take(((2 * lines + 2) * GROUP + 3 * lines + count * each + staged) * 4, False)
    s.lines = s.keys + lines * GROUP
    s.inverse_lengths = <double*>(s.lines + (lines + 2) * GROUP)
    s.factors = <float*>(s.inverse_lengths + lines)
    for i in range(count):
        groups[i].by_column = s.factors + lines + i * each
    s.staged = s.factors + lines + count * each if staged else NULL
    return 0


cdef inline Py_ssize_t row_in(const Strips* s, Py_ssize_t place) noexcept nogil:
    return s.first + place if s.listed == NULL else s.listed[s.first + place]


cdef void round_rows(const Matrix* X, Py_ssize_t first, Py_ssize_t count, float* out, double* spare) noexcept nogil:
    cdef const double* values = doubles_of(X)
    cdef Py_ssize_t columns = X.columns, i, j
    if values != NULL:
        for j in range(count * columns):
            out[j] = <float>values[first * columns + j]
        return
    for i in range(count):
        read_row(X, first + i, spare)
        for j in range(columns):
            out[i * columns + j] = <float>spare[j]


cdef void take_group(const Strips* s, Group* g) noexcept nogil:
    """Complete a group that has its lines."""
    cdef const Matrix* Q = &s.job.Q
    cdef Py_ssize_t columns = Q.columns, half, i
    cdef svec squares, column
    g.across = g.size * (columns // LANES + FOLDING_CYCLES) > columns or columns < LANES
    if floats_of(Q) != NULL:
        g.queries = floats_of(Q) + g.first * columns
    else:
        g.queries = g.by_column + GROUP * columns
        round_rows(Q, g.first, g.size, g.by_column + GROUP * columns, s.spare)
    if g.across:
        lay_by_column(g.queries, g.size, columns, g.by_column)
    if s.norm != PRODUCT and not s.displacement:
        return
    memset(g.lengths, 0, sizeof(g.lengths))
    for half in range(1 + (g.size > LANES) if g.across else 0):
        squares = ssplat(0)
        for i in range(columns):
            column = sload(g.by_column + i * GROUP + half * LANES)
            squares = smul_add(squares, column, column)
        sstore(&g.lengths[half * LANES], squares)
    for i in range(0 if g.across else g.size):
        g.lengths[i] = square_of(g.queries + i * columns, columns)
    for i in range(g.size):
        if s.by_angle:
            g.lengths[i] = 0 if g.lengths[i] <= LEAST_SINGLE_SUM else sqrtf(g.lengths[i])
        else:
            g.lengths[i] = sqrtf(g.lengths[i] + <float>LEAST_SINGLE_SUM)


cdef void take_strip(Strips* s, Py_ssize_t first, Py_ssize_t end, bint screens) noexcept nogil:
    """Move to the strip that begins at this place, of those before `end`."""
    cdef const Matrix* X = &s.job.X
    cdef Py_ssize_t i
    if s.first == first:
        return
    s.first = first
    s.count = min(s.length, end - first)
    s.has_factors = False
    if not screens:
        return
    if s.by_angle:
        memset(s.inverse_lengths, 0, s.count * sizeof(double))
    if s.staged != NULL and s.listed == NULL:
        round_rows(X, first, s.count, s.staged, s.spare)
    elif s.staged != NULL:
        for i in range(s.count):
            prefetch_row(X, row_in(s, min(i + rows_ahead(X), s.count - 1)))
            round_rows(X, row_in(s, i), 1, s.staged + i * X.columns, s.spare)


cdef float angle_factor(const Strips* s, Py_ssize_t place) noexcept nogil:
    """For a row whose square is out of range: 0 if it is all zeros, as the metric has it, and else NaN."""
    cdef Py_ssize_t j
    for j in range(s.job.X.columns):
        if value_at(&s.job.X, row_in(s, min(place, s.count - 1)), j) != 0:
            return NAN
    return 0


cdef inline float factor_of(const Strips* s, Py_ssize_t place, float square) noexcept nogil:
    if not s.by_angle:
        return -1
    return -1 / sqrtf(square) if LEAST_SINGLE_SUM < square < INFINITY else angle_factor(s, place)


cdef inline ivec keys_at(int norm, svec sums, float factor, svec offsets, ivec place, ivec* largest) noexcept nogil:
    if norm == PRODUCT:
        sums = smul_add(offsets, sums, ssplat(factor))
    cdef ivec sizes = iand(bits_of(sums), isplat(INT32_MAX & -MOST_KEYED))
    largest[0] = imax(largest[0], sizes)
    return ixor(iand(keys_of(sums), isplat(-MOST_KEYED)) if norm == PRODUCT else sizes, place)


cdef inline void make_keys_as(int norm, int halves, Strips* s, const Group* g, Py_ssize_t end) noexcept nogil:
    """With no `halves`, the queries go one by one."""
    cdef const float* floats = floats_of(&s.job.X) if s.staged == NULL else s.staged
    cdef const int64_t* listed = s.listed if s.staged == NULL else NULL
    cdef const float* by_column = g.by_column
    cdef int32_t* keys = s.keys
    cdef float* factors = s.factors
    cdef Py_ssize_t columns = s.job.X.columns, first = s.first if s.staged == NULL else 0, count = s.count
    cdef Py_ssize_t block, place, at, i
    cdef bint measures = norm == PRODUCT and not s.has_factors
    cdef svec[2 * ROWS_AT_ONCE] totals
    cdef float[ROWS_AT_ONCE] sums, squares
    cdef float[GROUP] offsets  # so that a small angle has a small sum, whose leading bits tell more
    cdef float longest = 0
    cdef ivec largest = isplat(0), places = isplat(0), key
    cdef FewRows rows
    cdef int r, half
    for i in range(GROUP if norm == PRODUCT else 0):
        offsets[i] = g.lengths[i] if s.by_angle and i < g.size else 0
    for block in range((count + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
        place = block * ROWS_AT_ONCE
        for r in range(ROWS_AT_ONCE):
            at = first + min(place + r, count - 1)
            rows.values[r] = floats + (at if listed == NULL else listed[at]) * columns
            rows.coming[r] = rows.values[r] + 2 * ROWS_AT_ONCE * columns
            if listed != NULL:
                rows.coming[r] = floats + listed[min(at + 2 * ROWS_AT_ONCE, end - 1)] * columns
        for i in range(1 if halves else g.size):
            if halves:
                sums_across(norm, halves, by_column, &rows, columns, totals)
            else:
                sums_along(norm, g.queries + i * columns, &rows, columns, sums, squares)
            for r in range(ROWS_AT_ONCE if measures and i == 0 else 0):
                if halves:
                    squares[r] = square_of(rows.values[r], columns)
                longest = max(longest, squares[r])
                factors[place + r] = factor_of(s, place + r, squares[r])
            for r in range(0 if halves else ROWS_AT_ONCE):
                key = isplat(<int32_t>place + r)
                key = keys_at(norm, ssplat(sums[r]), factors[place + r], ssplat(offsets[i]), key, &largest)
                memcpy(keys + (place + r) * GROUP + i, &key, sizeof(int32_t))
        for r in range(ROWS_AT_ONCE):
            for half in range(halves):
                key = keys_at(
                    norm, totals[2 * r + half], factors[place + r], sload(&offsets[half * LANES]), places, &largest
                )
                istore(keys + (place + r) * GROUP + half * LANES, key)
            places = iadd(places, isplat(1))
    s.overflowed = iabove(largest, isplat(ABSENT - 1)) != 0
    if measures:
        s.has_factors = True
        s.longest = sqrt(longest + LEAST_SINGLE_SUM)


cdef inline void make_keys_in(int norm, Strips* s, const Group* g, Py_ssize_t end) noexcept nogil:
    if not g.across:
        make_keys_as(norm, 0, s, g, end)
    elif g.size <= LANES:
        make_keys_as(norm, 1, s, g, end)
    else:
        make_keys_as(norm, 2, s, g, end)


cdef void make_keys(Strips* s, const Group* g, Py_ssize_t end) noexcept nogil:
    """Meanwhile fetches the rows of later places, before `end`. Lanes without a query may hold anything."""
    if s.norm == L2:
        make_keys_in(L2, s, g, end)
    elif s.norm == L1:
        make_keys_in(L1, s, g, end)
    elif s.norm == LINF:
        make_keys_in(LINF, s, g, end)
    else:
        make_keys_in(PRODUCT, s, g, end)
