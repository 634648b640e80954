# Screening a strip of rows for a packet of queries. See "Direct search" in docs/exactness.md.
#
# Each pair gets a key: an integer that sorts as its float32 sum does. If keys are ranked, their lowest bits hold the
# row's place.

from libc.math cimport sqrtf

cdef enum:
    MOST_KEYED = 1 << 10  # rows of a strip
    MARKED = 32  # rows to a word of marks
    MOST_RANKED = 11  # the greatest k for which keys are put in order, in registers
    EXPANDED_FROM_PACKETS = 4  # of queries, of which the first may be spent on finding products too coarse
    STAGED_VALUES = 1 << 13  # for each query: what is rounded to float32 at a time
    MOST_SINGLE_COLUMNS = 1 << 16  # below this, rounding errors add up and hardly compound
    # Vector operations, which choose what the lanes hold.
    KEYING_COST = 14  # to make a vector of keys and choose among them
    FOLDING_COST = 4  # to start a sum along a row, and add up its lanes
    LAYING_COST = 10  # to lay a vector of a row down
    COLLECTING_COST = 600  # for a query that has a strip's keys to itself

cdef enum:
    EXPANDED = PRODUCT + 1  # as a norm: half the square of L2, from a product

cdef enum Lanes:  # see sums.pxi
    ALONG
    DOWN
    ACROSS

cdef extern from *:
    const double SINGLE_ROUNDING "1.1920928955078125e-07"  # 2**-23: twice what one float32 operation errs by
    const double LEAST_SINGLE_SUM "1e-25"  # far above all that a sum can lose by underflow
    const double GREATEST_SINGLE "3e38"

cdef struct Packet:
    Py_ssize_t first, size  # its lines in the batch
    Lanes lanes
    const float* queries
    float* by_column  # followed by room for the queries, if they are not stored as float32
    float[PACKET] lengths  # each query's, if they are needed. 0 for one that is too short to have a sure angle.

cdef struct Strips:
    # One thread's screen.
    const Job* job
    const int64_t* listed  # the rows to search, or NULL for all
    Py_ssize_t length  # of a whole strip
    double* spare  # two padded rows
    int norm  # between the rows as they are screened
    bint by_angle  # the norm is then PRODUCT, or L2 between unit vectors
    # Many queries are screened by products, which are quicker, until those prove too coarse.
    bint may_take_units, wants_units  # for angles
    bint may_expand  # for L2, whose square is then |q|^2 + |x|^2 - 2 q.x
    bint ranks  # see `ranks_pay`
    int32_t place_bits  # of a key, as a mask
    float* staging  # room for a strip's rows, or NULL if they are never staged
    double margin  # the relative error of a sum
    double displacement  # the most that rounding to float32 adds to a distance, over the query's length

    # The strip. The arrays have a value for each row.
    Py_ssize_t first, count  # places in the list
    float* staged  # its rows, or NULL if they are stored as float32
    bint has_factors
    float* factors  # from a product to a distance: -1, for angles over the row's length; for L2, half its square
    double longest  # no row's length is greater, if the norm is PRODUCT
    double* inverse_lengths  # for angles, in float64; 0 until a row is verified

    # What the latest packet made of it.
    int32_t* keys  # a line of PACKET for each row if it goes ACROSS, and otherwise a line for each query ...
    Py_ssize_t stride  # ... of this length
    int32_t* minima  # if it goes ACROSS, a line with the least keys of every MARKED rows
    int32_t* lines  # to work in
    bint expanded  # see `may_expand`
    bint overflowed  # some sum is not finite, so the keys mean nothing


cdef inline bint has_single_screen(const Metric* m) noexcept nogil:
    cdef int norm = m.exact.norm
    if m.exact.mode != PLAIN or m.columns >= MOST_SINGLE_COLUMNS:
        return False
    return m.transform_row == transform_cosine if m.transforms else norm != L0 and norm != LP


cdef Lanes lanes_for(Py_ssize_t queries, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """The cheapest way for a row to meet the queries. A term takes two operations, and more where loads straddle."""
    cdef Py_ssize_t vectors = (columns + LANES - 1) // LANES, across = 2 * columns + KEYING_COST
    cdef Py_ssize_t along = queries * (5 * vectors + FOLDING_COST) if columns >= LANES else INT32_MAX
    cdef Py_ssize_t down = vectors * LAYING_COST + queries * (across + columns) // LANES
    if columns > MOST_DOWN:
        down = INT32_MAX
    if queries > LANES or (across - min(along, down)) * rows < queries * COLLECTING_COST:
        return ACROSS
    return ALONG if along < down else DOWN


cdef inline bint ranks_pay(const Job* job, Py_ssize_t rows) noexcept nogil:
    """Where one strip holds all the rows and none is refused, most queries need no collector."""
    if job.radii != NULL or job.ties.extra or filter_for(job, 0).refuses or job.k > min(rows, MOST_RANKED):
        return False
    return job.k * rows <= MOST_KEYED * LANES * 3 // 4


cdef int open_strips(
    Strips* s, Packet* packets, Memory memory, Py_ssize_t rows, Py_ssize_t total, Py_ssize_t queries, bint has_all_rows
) except -1:
    """Complete one that has its job, and enough packets, for so many rows, and `queries` at a time of a `total`."""
    cdef const Job* job = s.job
    cdef Py_ssize_t columns = job.X.columns, count = (queries + PACKET - 1) // PACKET, i
    s.by_angle = job.metric.transforms
    s.norm = PRODUCT if s.by_angle else job.metric.exact.norm
    s.margin = (columns + 8) * SINGLE_ROUNDING
    s.displacement = 0 if job.X.fits_float32 and job.Q.fits_float32 else 2 * SINGLE_ROUNDING * sqrt(columns)
    s.length = min(rows, MOST_KEYED)
    if floats_of(&job.X) == NULL:
        s.length = min(s.length, round_up(1 + STAGED_VALUES * queries // columns, LANES))
    s.stride = round_up(s.length, KEY_RUN) + KEY_RUN
    cdef bint goes_across = lanes_for(queries, s.length, columns) == ACROSS
    s.ranks = goes_across and has_all_rows and s.length == rows and ranks_pay(job, rows)
    while s.ranks and s.place_bits < rows - 1:
        s.place_bits = 2 * s.place_bits + 1
    cdef bint may_take_units = s.by_angle and queries >= LANES  # fewer would not repay them
    cdef Py_ssize_t lines = round_up(s.length, MARKED)
    cdef Py_ssize_t staged = s.length * columns if may_take_units or floats_of(&job.X) == NULL else 0
    cdef Py_ssize_t each = PACKET * max(columns, LANES) * (2 if may_take_units or floats_of(&job.Q) == NULL else 1)
    cdef Py_ssize_t keys = s.stride * (PACKET if goes_across else queries)
    cdef Py_ssize_t work = max((lines + 2) * PACKET if goes_across else 0, s.stride)
    s.keys = <int32_t*>memory.take((keys + work + 4 * lines + count * each + staged) * 4, False)
    s.lines = s.keys + keys
    s.minima = s.lines + work
    s.inverse_lengths = <double*>(s.minima + lines)
    s.factors = <float*>(s.inverse_lengths + lines)
    for i in range(count):
        packets[i].by_column = s.factors + lines + i * each
    s.staging = s.factors + lines + count * each if staged else NULL
    s.may_take_units = may_take_units
    s.may_expand = s.norm == L2 and columns >= STRANDS and total >= EXPANDED_FROM_PACKETS * PACKET
    return 0


cdef inline void take_units(Strips* s) noexcept nogil:
    """From now on, screen angles by the differences of unit vectors. The packets must be taken again."""
    s.norm = L2
    s.first = -1
    s.may_take_units = s.wants_units = False


cdef inline bint has_units(const Strips* s) noexcept nogil:
    return s.by_angle and s.norm == L2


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


cdef inline void scale_floats(const float* row, float factor, Py_ssize_t columns, float* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        out[j] = row[j] * factor


cdef inline float sure_length(float square) noexcept nogil:
    return 0 if square <= LEAST_SINGLE_SUM else sqrtf(square)


cdef void take_packet(const Strips* s, Packet* packet) noexcept nogil:
    """Complete a packet that has its lines."""
    cdef const Matrix* Q = &s.job.Q
    cdef Py_ssize_t columns = Q.columns, half, i
    cdef svec squares, column
    cdef float length, factor
    packet.lanes = lanes_for(packet.size, s.length, columns)
    cdef bint across = packet.lanes == ACROSS
    cdef float* rounded = packet.by_column + PACKET * max(columns, LANES)
    if floats_of(Q) != NULL:
        packet.queries = floats_of(Q) + packet.first * columns
    else:
        packet.queries = rounded
        round_rows(Q, packet.first, packet.size, rounded, s.spare)
    if has_units(s):  # negated, as the rows are by their factors
        for i in range(packet.size):
            packet.lengths[i] = length = sure_length(square_of(packet.queries + i * columns, columns))
            factor = 0 if length == 0 else -1 / length if length < INFINITY else NAN
            scale_floats(packet.queries + i * columns, factor, columns, rounded + i * columns)
        packet.queries = rounded
    # Few columns are quicker to lay out one by one.
    cdef Py_ssize_t readable = (
        Q.rows - packet.first if packet.queries != rounded and 3 * columns > LANES else packet.size
    )
    if across:
        lay_by_column(packet.queries, packet.size, columns, packet.queries + readable * columns, packet.by_column)
    if has_units(s) or not (s.norm == PRODUCT or s.displacement or s.may_expand):
        return
    memset(packet.lengths, 0, sizeof(packet.lengths))
    for half in range(1 + (packet.size > LANES) if across else 0):
        squares = ssplat(0)
        for i in range(columns):
            column = sload(packet.by_column + i * PACKET + half * LANES)
            squares = smul_add(squares, column, column)
        sstore(&packet.lengths[half * LANES], squares)
    for i in range(0 if across else packet.size):
        packet.lengths[i] = square_of(packet.queries + i * columns, columns)
    for i in range(packet.size):
        packet.lengths[i] = (
            sure_length(packet.lengths[i]) if s.by_angle else sqrtf(packet.lengths[i] + <float>LEAST_SINGLE_SUM)
        )


cdef void take_strip(Strips* s, Py_ssize_t first, Py_ssize_t end, bint screens) noexcept nogil:
    """Move to the strip that begins at this place, of those before `end`."""
    cdef const Matrix* X = &s.job.X
    cdef Survey found = Survey(0, 0, 0)
    cdef Py_ssize_t i
    if s.first == first:
        return
    s.first = first
    s.count = min(s.length, end - first)
    s.has_factors = False
    s.staged = NULL if floats_of(X) else s.staging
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
    if s.norm == PRODUCT and not s.by_angle and X.columns < STRANDS and (s.staged != NULL or s.listed == NULL):
        # Narrow rows are slow to measure one by one, and their largest value bounds them well enough.
        survey_floats(s.staged if s.staged != NULL else floats_of(X) + first * X.columns, s.count * X.columns, &found)
        s.longest = sqrt(X.columns * found.extent * found.extent + LEAST_SINGLE_SUM)
        s.has_factors = True
        for i in range(round_up(s.count, MARKED)):
            s.factors[i] = -1
