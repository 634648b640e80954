# Sums in float32 between a few rows and a group of queries. `norm` is a constant: L1, L2, LINF or PRODUCT.

cdef enum:
    GROUP = 2 * LANES  # queries that meet the rows together
    ROWS_AT_ONCE = 4  # with a group, enough independent sums that no addition waits for another
    LINE_FLOATS = CACHE_LINE // 4

cdef struct FewRows:
    const float* values[ROWS_AT_ONCE]
    const float* coming[ROWS_AT_ONCE]  # to fetch meanwhile


cdef inline ivec bits_of(svec values) noexcept nogil:
    cdef ivec bits
    memcpy(&bits, &values, sizeof(ivec))
    return bits


cdef inline svec masked(svec values, ivec mask) noexcept nogil:
    mask = iand(bits_of(values), mask)
    memcpy(&values, &mask, sizeof(ivec))
    return values


cdef inline svec add_term(int norm, svec total, svec q, svec x) noexcept nogil:
    """A NaN is never lost. The product is not negated."""
    cdef ivec greater
    if norm == PRODUCT:
        return smul_add(total, q, x)
    x = ssub(q, x)
    if norm == L2:
        return smul_add(total, x, x)
    x = masked(x, isplat(INT32_MAX))
    if norm == L1:
        return sadd(total, x)
    greater = imax(bits_of(total), bits_of(x))  # without their signs, floats are in the order of their bits
    memcpy(&total, &greater, sizeof(ivec))
    return total


cdef inline float total_of(int norm, svec lanes) noexcept nogil:
    cdef int32_t greatest
    cdef float total
    if norm != LINF:
        return ssum(lanes)
    greatest = ~least_lane(ixor(bits_of(lanes), isplat(-1)))
    memcpy(&total, &greatest, sizeof(float))
    return total


cdef inline void sums_along(
    int norm, const float* q, const FewRows* rows, Py_ssize_t columns, float* sums, float* squares
) noexcept nogil:
    """One query's sums, with columns in the lanes, of which there are enough. For PRODUCT, also the rows' squares."""
    cdef svec[ROWS_AT_ONCE] totals, lengths
    cdef svec query, x
    cdef int32_t[LANES] places
    cdef ivec unseen
    cdef Py_ssize_t block, j
    cdef int r
    for r in range(ROWS_AT_ONCE):
        totals[r] = lengths[r] = ssplat(0)
    for block in range(columns // LANES):
        j = block * LANES
        query = sload(q + j)
        for r in range(ROWS_AT_ONCE):
            prefetch(rows.coming[r] + j)
            x = sload(rows.values[r] + j)
            totals[r] = add_term(norm, totals[r], query, x)
            lengths[r] = smul_add(lengths[r], x, x)
    if columns % LANES:  # the last vector overlaps the one before
        j = columns - LANES
        for r in range(LANES):
            places[r] = r
        unseen = ishift(isub(isplat(<int32_t>(LANES - 1 - columns % LANES)), iload(places)), isplat(31))
        query = masked(sload(q + j), unseen)
        for r in range(ROWS_AT_ONCE):
            x = masked(sload(rows.values[r] + j), unseen)
            totals[r] = add_term(norm, totals[r], query, x)
            lengths[r] = smul_add(lengths[r], x, x)
    for r in range(ROWS_AT_ONCE):
        sums[r] = total_of(norm, totals[r])
        if norm == PRODUCT:
            squares[r] = ssum(lengths[r])


cdef inline float square_of(const float* x, Py_ssize_t columns) noexcept nogil:
    cdef svec even = ssplat(0), odd = ssplat(0)
    cdef Py_ssize_t whole = columns - columns % GROUP, block, j
    cdef float total = 0
    for block in range(columns // GROUP):
        j = block * GROUP
        even = smul_add(even, sload(x + j), sload(x + j))
        odd = smul_add(odd, sload(x + j + LANES), sload(x + j + LANES))
    for j in range(whole, columns):
        total += x[j] * x[j]
    return total + ssum(sadd(even, odd)) if whole else total


cdef inline void add_column(
    int norm, int halves, const float* by_column, const FewRows* rows, Py_ssize_t j, svec* totals
) noexcept nogil:
    cdef svec x
    cdef int r, half
    for r in range(ROWS_AT_ONCE):
        x = ssplat(rows.values[r][j])
        for half in range(halves):
            totals[2 * r + half] = add_term(norm, totals[2 * r + half], sload(by_column + j * GROUP + half * LANES), x)


cdef inline void sums_across(
    int norm, int halves, const float* by_column, const FewRows* rows, Py_ssize_t columns, svec* totals
) noexcept nogil:
    """The sums of one or both halves of a group, with queries in the lanes. Each row has room for two vectors."""
    cdef Py_ssize_t block, j
    cdef int r
    for r in range(2 * ROWS_AT_ONCE):
        totals[r] = ssplat(0)
    for block in range(columns // LINE_FLOATS):
        for r in range(ROWS_AT_ONCE):
            prefetch(rows.coming[r] + block * LINE_FLOATS)
        for j in range(LINE_FLOATS):
            add_column(norm, halves, by_column, rows, block * LINE_FLOATS + j, totals)
    for j in range(columns - columns % LINE_FLOATS, columns):
        add_column(norm, halves, by_column, rows, j, totals)


cdef inline void lay_by_column(const float* queries, Py_ssize_t size, Py_ssize_t columns, float* out) noexcept nogil:
    """Transpose `size` queries, and fetch those after them. Lanes that are left over repeat the last."""
    cdef ivec[LANES] lines
    cdef const float* query
    cdef Py_ssize_t block, half, i, j
    for half in range(1 + (size > LANES)):
        for block in range((columns + LANES - 1) // LANES if columns >= LANES else 0):
            j = min(block * LANES, columns - LANES)
            for i in range(LANES):
                query = queries + min(half * LANES + i, size - 1) * columns + j
                prefetch(query + GROUP * columns)
                lines[i] = iload(<const int32_t*>query)
            store_transposed(lines, <int32_t*>out + j * GROUP + half * LANES, GROUP)
    for i in range(round_up(size, LANES) if columns < LANES else 0):
        query = queries + min(i, size - 1) * columns
        for j in range(columns):
            out[j * GROUP + i] = query[j]
