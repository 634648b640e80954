# Making the keys of a strip for a packet of queries.

cdef float angle_factor(const Strips* s, Py_ssize_t place) noexcept nogil:
    """For a row whose square is out of range: 0 if it is all zeros, as the metric has it, and else NaN."""
    cdef Py_ssize_t j
    for j in range(s.job.X.columns if place < s.count else 0):
        if value_at(&s.job.X, row_in(s, place), j) != 0:
            return NAN
    return 0


cdef inline void set_factors(Strips* s, Py_ssize_t place, svec squares, ivec* greatest) noexcept nogil:
    """For LANES rows. Their squares raise the bits of the `greatest`."""
    cdef float[LANES] lanes
    cdef float* factors = s.factors + place
    cdef uint32_t odd
    cdef int r
    greatest[0] = imax(greatest[0], bits_of(squares))
    if not s.by_angle:
        sstore(factors, smul(squares, ssplat(0.5)) if s.norm == L2 else ssplat(-1))
        return
    sstore(lanes, squares)
    for r in range(LANES):
        factors[r] = <float>-1 / sqrtf(lanes[r])
    odd = sat_most(ssplat(<float>LEAST_SINGLE_SUM), squares) & sat_most(squares, ssplat(<float>GREATEST_SINGLE))
    odd ^= <uint32_t>first_bits(LANES)
    while odd:
        factors[lowest_bit(odd)] = angle_factor(s, place + lowest_bit(odd))
        odd &= odd - 1


cdef inline ivec keys_at(int norm, svec sums, svec factors, svec offsets, ivec kept, ivec* largest) noexcept nogil:
    """`kept` has the bits that are not a place's, but for the sign under a norm."""
    if norm == PRODUCT:
        sums = smul_add(offsets, sums, factors)
    elif norm == EXPANDED:  # rounding may leave it below 0, but by no more than its margin
        sums = ssub(sadd(offsets, factors), sums)
    cdef ivec sizes = iand(bits_of(sums), isplat(INT32_MAX) if norm == PRODUCT else kept)
    largest[0] = imax(largest[0], sizes)
    return iand(keys_of(sums), kept) if norm == PRODUCT else sizes


cdef inline const float* find_rows(
    const Strips* s, Py_ssize_t place, Py_ssize_t end, int count, const float** rows
) noexcept nogil:
    """Point to so many rows from this place on, and repeat the last that there is. Return the end of their array."""
    cdef const float* floats = floats_of(&s.job.X)
    cdef Py_ssize_t columns = s.job.X.columns, total = s.job.X.rows, first = s.first + place
    cdef int r
    if s.staged != NULL:
        floats, first, total, end = s.staged, place, s.count, s.count
    if s.listed != NULL and s.staged == NULL:
        for r in range(count):
            rows[r] = floats + s.listed[min(first + r, end - 1)] * columns
    elif first + count <= end:
        for r in range(count):
            rows[r] = floats + first * columns + r * columns
    else:
        for r in range(count):
            rows[r] = floats + min(first + r, end - 1) * columns
    return floats + total * columns


cdef void measure_rows(Strips* s, Py_ssize_t place, Py_ssize_t end, ivec* greatest) noexcept nogil:
    """`set_factors`, where no query's sums bring the squares along."""
    cdef Py_ssize_t columns = s.job.X.columns
    cdef float[LANES * LANES] by_column
    cdef FewRows rows
    cdef svec squares
    cdef const float* last = find_rows(s, place, end, LANES + SUMS_AT_ONCE, rows.values)
    if columns < LANES:
        lay_down(&rows, columns, last, by_column)
        squares = sums_down(PRODUCT, NULL, by_column, columns)
    else:
        sums_along(PRODUCT, rows.values[0], &rows, s.count - place, columns, &squares)
    set_factors(s, place, squares, greatest)


cdef void stage_units(Strips* s, Py_ssize_t end) noexcept nogil:
    """Multiply the rows by their factors."""
    cdef Py_ssize_t columns = s.job.X.columns, place
    cdef ivec greatest = isplat(0)
    cdef const float* row
    for place from 0 <= place < s.count by LANES:
        measure_rows(s, place, end, &greatest)
    for place in range(s.count):
        find_rows(s, place, end, 1, &row)
        scale_floats(row, s.factors[place], columns, s.staging + place * columns)
    s.staged = s.staging
    s.has_factors = True


cdef inline ivec keys_by_query(
    int norm, Strips* s, const Packet* packet, Py_ssize_t end, ivec* greatest
) noexcept nogil:
    """Return the largest sizes of the sums. `greatest` is NULL unless the rows still need their factors."""
    cdef Py_ssize_t columns = s.job.X.columns, count = s.count, place, i
    cdef float[MOST_DOWN * LANES] by_column
    cdef ivec largest = isplat(0), kept = isplat(-1 if norm == PRODUCT else INT32_MAX), keys
    cdef const float* query
    cdef const float* last
    cdef svec sums, squares, offset
    cdef FewRows rows
    for place from 0 <= place < count by LANES:
        last = find_rows(s, place, end, LANES + SUMS_AT_ONCE, rows.values)
        if packet.lanes == DOWN:
            lay_down(&rows, columns, last, by_column)
            if greatest != NULL:
                set_factors(s, place, sums_down(PRODUCT, NULL, by_column, columns), greatest)
        for i in range(packet.size):
            query = packet.queries + i * columns
            if packet.lanes == DOWN:
                sums = sums_down(norm, query, by_column, columns)
            elif greatest != NULL and i == 0:
                sums = sums_along(norm, query, &rows, count - place, columns, &squares)
                set_factors(s, place, squares, greatest)
            else:
                sums = sums_along(norm, query, &rows, count - place, columns, NULL)
            offset = ssplat(packet.lengths[i] if norm == PRODUCT and s.by_angle else 0)
            keys = keys_at(norm, sums, sload(s.factors + place), offset, kept, &largest)
            istore(s.keys + i * s.stride + place, keys)
    for i in range(packet.size):
        fill_runs(s.keys + i * s.stride, count)
    return largest


cdef inline ivec keys_by_row(
    int norm, int halves, Strips* s, const Packet* packet, Py_ssize_t end, ivec* greatest
) noexcept nogil:
    """The same, for one or both halves of a packet that goes ACROSS."""
    cdef const float* by_column = packet.by_column
    cdef int32_t* keys = s.keys
    cdef float* factors = s.factors
    cdef Py_ssize_t columns = s.job.X.columns, count = s.count, place = 0, measured = 0, i
    cdef int at_once = SUMS_AT_ONCE // halves, r, half
    cdef svec[SUMS_AT_ONCE] totals
    cdef const float* rows[SUMS_AT_ONCE]
    cdef const float* coming[SUMS_AT_ONCE]
    cdef float[PACKET] offsets  # so that a small angle has a small sum, whose leading bits tell more
    cdef ivec largest = isplat(0), kept = isplat(~s.place_bits & (-1 if norm == PRODUCT else INT32_MAX)), key
    cdef ivec[2] least
    cdef int32_t* minima = s.minima
    cdef svec sums
    for i in range(PACKET if norm == PRODUCT or norm == EXPANDED else 0):
        offsets[i] = packet.lengths[i] if s.by_angle and i < packet.size else 0
        if norm == EXPANDED and i < packet.size:
            offsets[i] = packet.lengths[i] * packet.lengths[i] / 2
    while place < count:
        while greatest != NULL and measured < round_up(place + 1, SUMS_AT_ONCE):  # for any later packet
            measure_rows(s, measured, end, greatest)
            measured += LANES
        find_rows(s, place, end, at_once, rows)
        if columns >= LINE_FLOATS:
            find_rows(s, place + LANES, end, at_once, coming)
        sums_across(PRODUCT if norm == EXPANDED else norm, halves, by_column, rows, coming, columns, totals)
        for half in range(halves):
            if not place & (MARKED - 1):
                least[half] = isplat(INT32_MAX)
            for r in range(at_once):
                sums = totals[r * halves + half]
                key = keys_at(norm, sums, ssplat(factors[place + r]), sload(&offsets[half * LANES]), kept, &largest)
                istore(keys + (place + r) * PACKET + half * LANES, key)
                least[half] = imin(least[half], key)
            istore(minima + <size_t>place // MARKED * PACKET + half * LANES, least[half])
        place += at_once
    return largest


cdef inline void make_keys_as(int norm, Strips* s, const Packet* packet, Py_ssize_t end) noexcept nogil:
    cdef ivec largest, squares = isplat(0)
    cdef ivec* greatest = &squares if (norm == PRODUCT or norm == EXPANDED) and not s.has_factors else NULL
    if norm != EXPANDED and packet.lanes != ACROSS:
        largest = keys_by_query(norm, s, packet, end, greatest)
    elif packet.size <= LANES:
        largest = keys_by_row(norm, 1, s, packet, end, greatest)
    else:
        largest = keys_by_row(norm, 2, s, packet, end, greatest)
    s.overflowed = iabove(largest, isplat(ABSENT - 1)) != 0
    if greatest != NULL:
        s.has_factors = True
        s.longest = sqrt(estimate_of(~least_lane(ixor(squares, isplat(-1)))) + LEAST_SINGLE_SUM)


cdef void make_keys(Strips* s, const Packet* packet, Py_ssize_t end) noexcept nogil:
    """Meanwhile fetches the rows of later places, before `end`. Lanes without a query may hold anything."""
    if has_units(s) and not s.has_factors:
        stage_units(s, end)
    s.expanded = s.may_expand and packet.lanes == ACROSS
    if s.expanded:
        make_keys_as(EXPANDED, s, packet, end)
        if not s.overflowed:
            return
        s.expanded = s.may_expand = False  # differences may yet be in range
    if s.norm == L2:
        make_keys_as(L2, s, packet, end)
    elif s.norm == L1:
        make_keys_as(L1, s, packet, end)
    elif s.norm == LINF:
        make_keys_as(LINF, s, packet, end)
    else:
        make_keys_as(PRODUCT, s, packet, end)
