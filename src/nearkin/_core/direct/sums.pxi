# Sums in float32 between a few rows and a packet of queries. `norm` is a constant: L1, L2, LINF or PRODUCT.
#
# The lanes hold columns (along), rows (down) or queries (across).

cdef enum:
    PACKET = 2 * LANES  # queries that meet the rows together
    SUMS_AT_ONCE = 8  # vectors: enough independent sums that no addition waits for another
    ROWS_ALONG = 4  # at once; their squares take as many sums again
    MOST_DOWN = 64  # columns
    LINE_FLOATS = CACHE_LINE // 4

cdef struct FewRows:
    # LANES rows, and then some more, to fetch meanwhile.
    const float* values[LANES + SUMS_AT_ONCE]


cdef inline ivec bits_of(svec values) noexcept nogil:
    cdef ivec bits
    memcpy(&bits, &values, sizeof(ivec))
    return bits


cdef inline svec floats_from(ivec bits) noexcept nogil:
    cdef svec values
    memcpy(&values, &bits, sizeof(ivec))
    return values


cdef inline svec masked(svec values, ivec mask) noexcept nogil:
    return floats_from(iand(bits_of(values), mask))


cdef inline ivec lane_numbers() noexcept nogil:
    cdef int32_t[LANES] numbers
    cdef int i
    for i in range(LANES):
        numbers[i] = i
    return iload(numbers)


cdef inline svec joined(int norm, svec a, svec b) noexcept nogil:
    """Two sums as one. Without their signs, floats are in the order of their bits, and NaN comes last."""
    return floats_from(imax(bits_of(a), bits_of(b))) if norm == LINF else sadd(a, b)


cdef inline svec add_term(int norm, svec total, svec q, svec x) noexcept nogil:
    """A NaN is never lost. The product is not negated."""
    if norm == PRODUCT:
        return smul_add(total, q, x)
    x = ssub(q, x)
    return smul_add(total, x, x) if norm == L2 else joined(norm, total, masked(x, isplat(INT32_MAX)))


cdef inline void fold_halves(int norm, svec* sums, int half) noexcept nogil:
    cdef ivec a, b
    cdef int i
    for i in range(half):
        a = bits_of(sums[i])
        b = bits_of(sums[i + half])
        sums[i] = joined(norm, floats_from(izip_low(a, b)), floats_from(izip_high(a, b)))


cdef inline svec totals_of(int norm, svec* sums) noexcept nogil:
    """Lane i gets the total of the i-th of LANES vectors, which are overwritten."""
    if LANES == 16:
        fold_halves(norm, sums, 8)
    if LANES >= 8:
        fold_halves(norm, sums, 4)
    fold_halves(norm, sums, 2)
    fold_halves(norm, sums, 1)
    return sums[0]


cdef inline svec sums_along(
    int norm, const float* q, const FewRows* rows, Py_ssize_t count, Py_ssize_t columns, svec* squares
) noexcept nogil:
    """One query's sums with `count` rows, of LANES columns or more. Unless it is NULL, also their `squares`."""
    cdef svec[LANES] all_totals, all_lengths
    cdef svec[ROWS_ALONG] totals, lengths
    cdef svec query, x
    cdef ivec unseen = ishift(isub(isplat(<int32_t>(LANES - 1 - (columns & (LANES - 1)))), lane_numbers()), isplat(31))
    cdef const float* const* some
    cdef Py_ssize_t block, j
    cdef int part, r
    for part in range(LANES // ROWS_ALONG):
        some = &rows.values[part * ROWS_ALONG]
        for r in range(ROWS_ALONG):
            totals[r] = lengths[r] = ssplat(0)
        for block in range(columns // LANES if part * ROWS_ALONG < count else 0):
            j = block * LANES
            query = sload(q + j)
            for r in range(ROWS_ALONG):
                prefetch(some[r + SUMS_AT_ONCE] + j)
                x = sload(some[r] + j)
                if squares != NULL:  # or else GCC loads it once for each use
                    x = sadd(x, ssplat(0))
                totals[r] = add_term(norm, totals[r], query, x)
                lengths[r] = smul_add(lengths[r], x, x)
        if columns & (LANES - 1):  # the last vector overlaps the one before
            query = masked(sload(q + columns - LANES), unseen)
            for r in range(ROWS_ALONG):
                x = masked(sload(some[r] + columns - LANES), unseen)
                totals[r] = add_term(norm, totals[r], query, x)
                lengths[r] = smul_add(lengths[r], x, x)
        for r in range(ROWS_ALONG):
            all_totals[part * ROWS_ALONG + r] = totals[r]
            all_lengths[part * ROWS_ALONG + r] = lengths[r]
    if squares != NULL:
        squares[0] = totals_of(L2, all_lengths)
    return totals_of(norm, all_totals)


cdef void lay_down(const FewRows* rows, Py_ssize_t columns, const float* end, float* out) noexcept nogil:
    """Write a vector for each column. A narrow row is read with what follows it, but never past `end`."""
    cdef ivec[LANES] lines
    cdef Py_ssize_t block, j
    cdef int r
    if columns < LANES and end - rows.values[LANES - 1] < LANES:
        for j in range(columns):
            for r in range(LANES):
                out[j * LANES + r] = rows.values[r][j]
        return
    for block in range((columns + LANES - 1) // LANES):
        j = max(min(block * LANES, columns - LANES), 0)
        for r in range(LANES):
            lines[r] = iload(<const int32_t*>rows.values[r] + j)
        store_transposed(lines, <int32_t*>out + j * LANES, LANES)


cdef inline svec sums_down(int norm, const float* q, const float* by_column, Py_ssize_t columns) noexcept nogil:
    """One query's sums with rows that were laid down. For a q of NULL, their squares."""
    cdef svec even = ssplat(0), odd = ssplat(0), x
    cdef Py_ssize_t pair, j
    for pair in range(columns >> 1):
        j = 2 * pair
        x = sload(by_column + j * LANES)
        even = add_term(norm, even, x if q == NULL else ssplat(q[j]), x)
        x = sload(by_column + (j + 1) * LANES)
        odd = add_term(norm, odd, x if q == NULL else ssplat(q[j + 1]), x)
    if columns & 1:
        x = sload(by_column + (columns - 1) * LANES)
        even = add_term(norm, even, x if q == NULL else ssplat(q[columns - 1]), x)
    return joined(norm, even, odd)


cdef inline float square_of(const float* x, Py_ssize_t columns) noexcept nogil:
    cdef svec even = ssplat(0), odd = ssplat(0)
    cdef Py_ssize_t whole = columns - columns % PACKET, block, j
    cdef float total = 0
    for block in range(columns // PACKET):
        j = block * PACKET
        even = smul_add(even, sload(x + j), sload(x + j))
        odd = smul_add(odd, sload(x + j + LANES), sload(x + j + LANES))
    for j in range(whole, columns):
        total += x[j] * x[j]
    return total + ssum(sadd(even, odd)) if whole else total


cdef inline void add_column(
    int norm, int halves, const float* by_column, const float* const* rows, Py_ssize_t j, svec* totals
) noexcept nogil:
    cdef svec x
    cdef int r, half
    for r in range(SUMS_AT_ONCE // halves):
        x = ssplat(rows[r][j])
        for half in range(halves):
            totals[r * halves + half] = add_term(
                norm, totals[r * halves + half], sload(by_column + j * PACKET + half * LANES), x
            )


cdef inline void sums_across(
    int norm, int halves, const float* by_column, const float* const* rows, const float* const* coming,
    Py_ssize_t columns, svec* totals,
) noexcept nogil:
    """SUMS_AT_ONCE vectors, with one or both halves of a packet for each row. It fetches as many `coming` rows."""
    cdef Py_ssize_t block, j
    cdef int r
    for r in range(SUMS_AT_ONCE):
        totals[r] = ssplat(0)
    for block in range(columns // LINE_FLOATS):
        for r in range(SUMS_AT_ONCE // halves):
            prefetch(coming[r] + block * LINE_FLOATS)
        for j in range(LINE_FLOATS):
            add_column(norm, halves, by_column, rows, block * LINE_FLOATS + j, totals)
    for j in range(columns - columns % LINE_FLOATS, columns):
        add_column(norm, halves, by_column, rows, j, totals)


cdef inline void lay_by_column(
    const float* queries, Py_ssize_t size, Py_ssize_t columns, const float* end, float* out
) noexcept nogil:
    """Transpose `size` queries, and fetch those after them. Lanes that are left over repeat the last.

    As in `lay_down`, narrow ones are read up to `end`, and then `out` gets LANES lines.
    """
    cdef ivec[LANES] lines
    cdef const float* query
    cdef Py_ssize_t block, half, i, j
    if end - (queries + (size - 1) * columns) < LANES:
        for i in range(round_up(size, LANES)):
            query = queries + min(i, size - 1) * columns
            for j in range(columns):
                out[j * PACKET + i] = query[j]
        return
    for half in range(1 + (size > LANES)):
        for block in range((columns + LANES - 1) // LANES):
            j = max(min(block * LANES, columns - LANES), 0)
            for i in range(LANES):
                query = queries + min(half * LANES + i, size - 1) * columns + j
                prefetch(query + PACKET * columns)
                lines[i] = iload(<const int32_t*>query)
            store_transposed(lines, <int32_t*>out + j * PACKET + half * LANES, PACKET)
