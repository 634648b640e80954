# Sorting pairs by (key, row) with few branches.
# Rows are held as doubles, so that they go through the same vector comparisons as keys.

cdef enum:
    FEW = 32  # up to this many pairs are sorted by counting
    BUCKETS = 512  # the most that one pass of the radix sort deals pairs into

ctypedef fused row_number:
    double
    int64_t


cdef inline uint64_t ordinal(double value) noexcept nogil:
    """An integer that sorts as the number does."""
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(double))
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | <uint64_t>1 << 63)


cdef inline int32_t leading_bits(double value) noexcept nogil:
    """The upper half of the ordinal, as a signed word."""
    return <int32_t>(<uint32_t>(ordinal(value) >> 32) ^ 0x80000000U)


cdef inline bint comes_after(double key, double row, double other_key, double other_row) noexcept nogil:
    return (key > other_key) | ((key == other_key) & (row > other_row))


cdef inline void count_smaller(const int32_t* keys, int n, int room, int32_t* ranks) noexcept nogil:
    """For each of `room` keys, how many of the first n are smaller."""
    cdef ivec[FEW] counts
    cdef int i, v
    for v in range(room // LANES):
        counts[v] = isplat(0)
    for i in range(n):
        for v in range(room // LANES):
            counts[v] = icount_above(counts[v], iload(keys + v * LANES), isplat(keys[i]))
    for v in range(room // LANES):
        istore(ranks + v * LANES, counts[v])


cdef inline int32_t tie_breaker(int32_t rank, double row, int position) noexcept nogil:
    """A distinct word for each of FEW pairs: 5 bits of rank, 21 leading bits of the row, and 5 of position."""
    # From 2 to 2**32, a double's upper exponent bits are constant, so they can be masked off.
    return rank << 26 | (leading_bits(row + 2) >> 5 & 0x1fffff) << 5 | position


cdef inline void insertion_sort(double* keys, row_number* rows, int n) noexcept nogil:
    cdef double key
    cdef row_number row
    cdef int i, j
    for i in range(1, n):
        key = keys[i]
        row = rows[i]
        j = i
        while j and comes_after(keys[j - 1], <double>rows[j - 1], key, <double>row):
            keys[j] = keys[j - 1]
            rows[j] = rows[j - 1]
            j -= 1
        keys[j] = key
        rows[j] = row


cdef inline void sort_few_as(double* keys, double* rows, int n, int room) noexcept nogil:
    """Each pair goes to the place given by how many keys are smaller, which vectors count without a branch."""
    cdef double[FEW] old_keys, old_rows
    cdef int32_t[FEW] words, ranks
    cdef int i, sum_of_ranks = 0
    memcpy(old_keys, keys, room * sizeof(double))
    memcpy(old_rows, rows, room * sizeof(double))
    for i in range(room):
        words[i] = leading_bits(old_keys[i])
    count_smaller(words, n, room, ranks)
    for i in range(n):
        keys[ranks[i]] = old_keys[i]
        rows[ranks[i]] = old_rows[i]
        sum_of_ranks += ranks[i]
    if 2 * sum_of_ranks == n * (n - 1):  # no two keys share their leading bits
        return

    for i in range(room):
        words[i] = tie_breaker(ranks[i], old_rows[i], i)
    count_smaller(words, n, room, ranks)
    for i in range(n):
        keys[ranks[i]] = old_keys[i]
        rows[ranks[i]] = old_rows[i]
    insertion_sort(keys, rows, n)  # mends the little that leading bits got wrong


cdef void sort_few(double* keys, double* rows, int n) noexcept nogil:
    """Sort up to FEW pairs. FEW values can be read from both arrays."""
    if n <= FEW // 2:
        sort_few_as(keys, rows, n, FEW // 2)
    else:
        sort_few_as(keys, rows, n, FEW)


cdef inline uint64_t ordinal_span(const double* values, Py_ssize_t n, uint64_t* least) noexcept nogil:
    """From the least ordinal to the greatest. Unlike a span of floats it takes in NaN, as changed rows may hold."""
    cdef uint64_t low = ordinal(values[0]), high = low
    cdef Py_ssize_t i
    for i in range(n):
        low = min(low, ordinal(values[i]))
        high = max(high, ordinal(values[i]))
    least[0] = low
    return high - low


cdef void sort_pairs(double* keys, double* rows, Py_ssize_t n, Py_ssize_t wanted, double* spare) noexcept nogil:
    """Put the `wanted` least pairs first, in order: a radix sort, so no input is slow.

    `spare` has room for 2n, and FEW values past the end of `keys` and `rows` can be read.
    """
    cdef Py_ssize_t[BUCKETS + 1] ends
    cdef Py_ssize_t i, b, start = 0, buckets
    cdef double* spare_keys = spare
    cdef double* spare_rows = spare + n
    cdef uint64_t base
    cdef int shift = 0
    if n <= FEW:
        sort_few(keys, rows, <int>n)
        return
    cdef uint64_t width = ordinal_span(keys, n, &base)
    if not width:
        if ordinal_span(rows, n, &base):
            sort_pairs(rows, keys, n, wanted, spare)
        return

    while width >> shift >= <uint64_t>min(n // 2, BUCKETS):
        shift += 4 if width >> shift >= BUCKETS << 4 else 1
    buckets = <Py_ssize_t>(width >> shift) + 1
    memset(ends, 0, (buckets + 1) * sizeof(Py_ssize_t))
    memcpy(spare_keys, keys, n * sizeof(double))
    memcpy(spare_rows, rows, n * sizeof(double))
    for i in range(n):
        ends[((ordinal(spare_keys[i]) - base) >> shift) + 1] += 1
    for b in range(buckets):
        ends[b + 1] += ends[b]
    for i in range(n):
        b = (ordinal(spare_keys[i]) - base) >> shift
        keys[ends[b]] = spare_keys[i]
        rows[ends[b]] = spare_rows[i]
        ends[b] += 1
    for b in range(buckets):
        if b + 1 == buckets or ends[b + 1] - start > FEW // 2:  # small buckets are sorted together
            sort_pairs(keys + start, rows + start, ends[b] - start, wanted - start, spare)
            start = ends[b]
            if start >= wanted:
                break
