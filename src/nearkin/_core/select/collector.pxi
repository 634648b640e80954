# Selection by (distance, row). Candidates are appended, and sorted in batches without branches.
# Rows are held as doubles, so that they go through the same vector comparisons as distances.

cdef enum:
    FEW = 32  # up to this many pairs are sorted by counting
    SMALL = 256
    BUCKETS = 512

cdef struct Collector:
    double* distances
    double* rows
    Py_ssize_t count, capacity
    Py_ssize_t settled  # the first this many are in order
    Py_ssize_t k
    double limit  # no row farther than this is wanted
    bint squared  # those after the settled ones are still squares, whose roots are cheaper taken together
    bint borrowed  # its first block of 2 * FEW pairs is not its own to free


cdef inline uint64_t ordinal(double value) noexcept nogil:
    """An integer that sorts as the number does."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | <uint64_t>1 << 63)


cdef inline int32_t leading_bits(double value) noexcept nogil:
    return <int32_t>(<uint32_t>(ordinal(value) >> 32) ^ 0x80000000U)


cdef inline void count_smaller(const int32_t* keys, int n, int room, int32_t* ranks) noexcept nogil:
    cdef ivec[FEW] counts
    cdef int i, v
    for v in range(room // LANES):
        counts[v] = isplat(0)
    for i in range(n):
        for v in range(room // LANES):
            counts[v] = icount_above(counts[v], iload(keys + v * LANES), isplat(keys[i]))
    for v in range(room // LANES):
        istore(ranks + v * LANES, counts[v])


cdef inline void sort_few_as(double* keys, double* rows, int n, int room) noexcept nogil:
    """Each pair goes to the place given by how many keys are smaller, which vectors count without a branch."""
    cdef double[FEW] old_keys, old_rows
    cdef int32_t[FEW] tops, ranks
    cdef double key, row
    cdef int i, j, total = 0
    memcpy(old_keys, keys, room * sizeof(double))
    memcpy(old_rows, rows, room * sizeof(double))
    for i in range(room):
        tops[i] = leading_bits(old_keys[i])
    count_smaller(tops, n, room, ranks)
    for i in range(n):
        keys[ranks[i]], rows[ranks[i]] = old_keys[i], old_rows[i]
        total += ranks[i]
    if 2 * total == n * (n - 1):
        return

    # Some share their leading bits: rank again, by rank, the row's leading bits and the position.
    for i in range(room):
        tops[i] = ranks[i] << 26 | (leading_bits(old_rows[i] + 2) >> 5 & 0x1fffff) << 5 | i
    count_smaller(tops, n, room, ranks)
    for i in range(n):
        keys[ranks[i]], rows[ranks[i]] = old_keys[i], old_rows[i]
    for i in range(1, n):  # what leading bits got wrong
        j, key, row = i, keys[i], rows[i]
        while j and (keys[j - 1] > key) | ((keys[j - 1] == key) & (rows[j - 1] > row)):
            keys[j], rows[j] = keys[j - 1], rows[j - 1]
            j -= 1
        keys[j], rows[j] = key, row


cdef void sort_few(double* keys, double* rows, int n) noexcept nogil:
    if n <= FEW // 2:
        sort_few_as(keys, rows, n, FEW // 2)
    else:
        sort_few_as(keys, rows, n, FEW)


cdef void sort_pairs(double* keys, double* rows, Py_ssize_t n, Py_ssize_t wanted, double* spare) noexcept nogil:
    """Put the `wanted` least pairs first, in order: a radix sort, so no input is slow.

    `spare` has room for 2n, and FEW values past the end of both arrays can be read.
    """
    cdef Py_ssize_t[BUCKETS + 1] ends
    cdef Py_ssize_t i, b, start = 0, buckets
    cdef double low, high
    cdef int shift = 0
    if n <= FEW:
        sort_few(keys, rows, <int>n)
        return
    span(<const double*>keys, n, &low, &high)
    if low == high:
        span(<const double*>rows, n, &low, &high)
        if low != high:
            sort_pairs(rows, keys, n, wanted, spare)
        return
    cdef uint64_t base = ordinal(low), width = ordinal(high) - base
    while width >> shift >= <uint64_t>min(n // 2, BUCKETS):
        shift += 4 if width >> shift >= 16 * BUCKETS else 1
    buckets = <Py_ssize_t>(width >> shift) + 1
    memset(ends, 0, (buckets + 1) * sizeof(Py_ssize_t))
    memcpy(spare, keys, n * sizeof(double))
    memcpy(spare + n, rows, n * sizeof(double))
    for i in range(n):
        ends[((ordinal(spare[i]) - base) >> shift) + 1] += 1
    for b in range(buckets):
        ends[b + 1] += ends[b]
    for i in range(n):
        b = (ordinal(spare[i]) - base) >> shift
        keys[ends[b]], rows[ends[b]] = spare[i], spare[n + i]
        ends[b] += 1
    for b in range(buckets):
        if b + 1 == buckets or ends[b + 1] - start > FEW // 2:  # small buckets are sorted together
            sort_pairs(keys + start, rows + start, ends[b] - start, wanted - start, spare)
            start = ends[b]
            if start >= wanted:
                break


cdef inline Collector collector_for(Py_ssize_t k) noexcept nogil:
    """An empty collector. Call `release` when done with it."""
    return Collector(NULL, NULL, 0, 0, 0, k, INFINITY, False, False)


cdef inline void release(Collector* c) noexcept nogil:
    if not c.borrowed:
        free(c.distances)


cdef int enlarge(Collector* c, Py_ssize_t count) except -1 nogil:
    """One block holds the distances, the rows and, if the stack is too small for it, room to sort them."""
    cdef Py_ssize_t capacity = round_up(max(count + FEW, 2 * c.capacity, 2 * FEW), 8)
    cdef double* block = <double*>malloc((2 if capacity <= SMALL else 4) * capacity * sizeof(double))
    if block == NULL:
        with gil:
            raise MemoryError(f"There is no memory for {count} neighbours.")
    if c.count:
        memcpy(block, c.distances, c.count * sizeof(double))
        memcpy(block + capacity, c.rows, c.count * sizeof(double))
    release(c)
    c.distances, c.rows, c.capacity, c.borrowed = block, block + capacity, capacity, False
    return 0


cdef inline int reserve(Collector* c, Py_ssize_t more) except -1 nogil:
    if c.count + more + FEW > c.capacity:
        enlarge(c, c.count + more)
    return 0


cdef inline void offer(Collector* c, double distance, double row) noexcept nogil:
    """Needs reserved room."""
    c.distances[c.count], c.rows[c.count] = distance, row
    c.count += distance <= c.limit


cdef inline void append_lanes(Collector* c, const double* keys, const int32_t* rows, uint32_t mask) noexcept nogil:
    """Append the lanes of a panel that `mask` marks. Needs reserved room."""
    cdef Py_ssize_t count = c.count
    cdef double* distances = c.distances
    cdef double* kept_rows = c.rows
    cdef int v
    for v in range(PANEL // WIDTH):
        dstore(distances + count, dpack(mask, dload(keys + v * WIDTH)))
        dstore(kept_rows + count, dpack(mask, dload_ints(rows + v * WIDTH)))
        count += bit_count(mask & <uint32_t>first_bits(WIDTH))
        mask >>= WIDTH
    c.count = count


cdef inline void settle(Collector* c) noexcept nogil:
    """Sort, keep the k best and lower the limit."""
    cdef double[2 * SMALL] spare
    cdef Py_ssize_t i
    if c.squared:
        for i from c.settled <= i < c.count by WIDTH:
            dstore(c.distances + i, dsqrt(dload(c.distances + i)))
    if c.count > max(c.settled, FEW):
        sort_pairs(c.distances, c.rows, c.count, c.k, &spare[0] if c.capacity <= SMALL else c.rows + c.capacity)
    elif c.count > max(c.settled, 1):
        sort_few(c.distances, c.rows, <int>c.count)
    c.count = min(c.count, c.k)
    while c.count and c.distances[c.count - 1] > c.limit:  # append_lanes goes by a bound
        c.count -= 1
    if c.count == c.k:
        c.limit = c.distances[c.k - 1]
    c.settled = c.count


cdef inline bint is_due(const Collector* c, Py_ssize_t patience) noexcept nogil:
    """Whether sorting now would pay: it gives a first limit, or drops more than `patience` rows."""
    return c.count >= c.k and (c.settled < c.k or c.count - c.k > patience)


def select(const double[:, ::1] distances, const int64_t[:, :] rows, Py_ssize_t k):
    """The k least (distance, row) pairs of each line. Negative rows are blanks, in the result too."""
    cdef Py_ssize_t i, j, n = distances.shape[1], block
    if rows.shape[0] != distances.shape[0] or rows.shape[1] != n or k < 1:
        raise ValueError("The distances and rows differ in shape, or k is below 1.")
    result = np.full((distances.shape[0], k), INFINITY), np.full((distances.shape[0], k), -1, np.int64)
    cdef double[:, ::1] best = result[0]
    cdef int64_t[:, ::1] best_rows = result[1]
    cdef Collector c = collector_for(k)
    try:
        with nogil:
            for i in range(distances.shape[0]):
                c.count, c.settled, c.limit = 0, 0, INFINITY
                for block in range(0, n, 64):
                    reserve(&c, 64)
                    for j in range(block, min(block + 64, n)):
                        if distances[i, j] <= c.limit and rows[i, j] >= 0:
                            offer(&c, distances[i, j] + 0.0, rows[i, j])  # + 0.0 turns -0.0 into 0.0
                    if is_due(&c, k):
                        settle(&c)
                settle(&c)
                for j in range(c.count):
                    best[i, j], best_rows[i, j] = c.distances[j], <int64_t>c.rows[j]
    finally:
        release(&c)
    return result


def order_by_row(double[::1] distances, int64_t[::1] rows, const int64_t[::1] offsets):
    """Sort each span between two offsets by row, in place."""
    cdef Collector c = collector_for(0)
    cdef Py_ssize_t i, j, start
    try:
        with nogil:
            for i in range(offsets.shape[0] - 1):
                start, c.k = offsets[i], offsets[i + 1] - offsets[i]
                if c.k < 2:
                    continue
                c.count, c.settled, c.limit = 0, 0, INFINITY
                reserve(&c, c.k)
                for j in range(start, start + c.k):
                    offer(&c, rows[j], distances[j])  # rows are distinct, so they alone decide
                settle(&c)
                for j in range(c.k):
                    rows[start + j], distances[start + j] = <int64_t>c.distances[j], c.rows[j]
    finally:
        release(&c)
