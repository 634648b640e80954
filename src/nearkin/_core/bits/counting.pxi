# Counting bits for many rows at once, by carry-save adders (the Harley-Seal method).
#
# A *slice* is one vector with a bit for each of SLICE_ROWS rows. A count for each of those rows is held in
# *planes*: slice p has bit p of every count.

cdef enum:
    WORD_BITS = 32
    SLICE_ROWS = WORD_BITS * LANES
    ROUND_PLANES = 4  # a round of adders takes in ...
    ROUND_SLICES = 1 << ROUND_PLANES  # ... this many slices, and passes on one of carries
    MOST_PLANES = 32  # a count is a 32-bit word


cdef inline ivec add_three(ivec a, ivec b, ivec c, ivec* carry) noexcept nogil:
    """A carry-save adder. Its result is ready soonest if `c` is the last to be ready."""
    carry[0] = imajority(a, b, c)
    return iparity(a, b, c)


cdef inline ivec add_to_plane(ivec* slices, int count, ivec plane) noexcept nogil:
    """Add a multiple of four slices to the plane. The first half of `slices` becomes the carries."""
    cdef ivec three
    cdef int i
    for i in range(count // 4):  # only every other adder waits for the one before
        three = add_three(slices[4 * i], slices[4 * i + 1], slices[4 * i + 2], slices + 2 * i)
        plane = add_three(slices[4 * i + 3], three, plane, slices + 2 * i + 1)
    return plane


cdef inline void add_rounds(
    const int32_t* source, const int32_t* offsets, bint gathered, Py_ssize_t rounds, int32_t* planes, int32_t* carries
) noexcept nogil:
    """Sum `rounds` times ROUND_SLICES slices into ROUND_PLANES planes and `rounds` slices of carries.

    The slices lie at `offsets` from `source` if `gathered`, or else in a row. `carries` may be `source`.
    """
    cdef ivec[ROUND_SLICES] slices
    cdef ivec ones = isplat(0), twos = ones, fours = ones, eights = ones
    cdef Py_ssize_t r, at
    cdef int i
    for r in range(rounds):
        for i in range(ROUND_SLICES):
            at = r * ROUND_SLICES + i
            slices[i] = iload(source + (offsets[at] if gathered else at * LANES))
        ones = add_to_plane(slices, 16, ones)
        twos = add_to_plane(slices, 8, twos)
        fours = add_to_plane(slices, 4, fours)
        eights = add_three(slices[0], slices[1], eights, slices)
        istore(carries + r * LANES, slices[0])
    istore(planes, ones)
    istore(planes + LANES, twos)
    istore(planes + 2 * LANES, fours)
    istore(planes + 3 * LANES, eights)


cdef inline void add_few(const int32_t* slices, Py_ssize_t count, int32_t* planes) noexcept nogil:
    """Sum fewer than ROUND_SLICES slices in a row into ROUND_PLANES planes, by half adders."""
    cdef ivec[ROUND_PLANES] totals
    cdef ivec carry, added
    cdef Py_ssize_t i
    cdef int p
    for p in range(ROUND_PLANES):
        totals[p] = isplat(0)
    for i in range(count):
        carry = iload(slices + i * LANES)
        for p in range(ROUND_PLANES):
            added = ixor(totals[p], carry)
            carry = iand(totals[p], carry)
            totals[p] = added
    for p in range(ROUND_PLANES):
        istore(planes + p * LANES, totals[p])


cdef inline void sum_slices(
    const int32_t* source, const int32_t* offsets, Py_ssize_t rounds, int32_t* planes, int32_t* carries
) noexcept nogil:
    """Count each row's bits in the slices at `offsets`. `carries` has room for rounds + ROUND_SLICES slices."""
    cdef int i
    add_rounds(source, offsets, True, rounds, planes, carries)
    planes += ROUND_PLANES * LANES
    while rounds >= ROUND_SLICES:
        for i in range(ROUND_SLICES - 1):
            istore(carries + (rounds + i) * LANES, isplat(0))
        rounds = (rounds + ROUND_SLICES - 1) >> ROUND_PLANES
        add_rounds(carries, NULL, False, rounds, planes, carries)
        planes += ROUND_PLANES * LANES
    add_few(carries, rounds, planes)


cdef inline ivec counts_at_least(const int32_t* planes, int depth, int32_t least) noexcept nogil:
    """The slice of rows whose count, in `depth` planes, is at least `least`, which is below 2**depth."""
    cdef ivec enough = isplat(-1)
    cdef int p
    for p in range(depth):  # where `least` has a 1 this is `and`, and where it has a 0, `or`
        enough = imajority(iload(planes + p * LANES), isplat((least >> p & 1) - 1), enough)
    return enough


cdef inline int32_t count_at(const int32_t* planes, int depth, int lane, int bit) noexcept nogil:
    cdef int32_t count = 0
    cdef int p
    for p in range(depth):
        count |= (planes[p * LANES + lane] >> bit & 1) << p
    return count


cdef inline uint32_t occupied_lanes(ivec rows) noexcept nogil:
    return iabove(rows, isplat(0)) | iabove(isplat(0), rows)


cdef inline int rows_in(ivec rows) noexcept nogil:
    cdef int32_t[LANES] words
    cdef int lane, count = 0
    istore(words, rows)
    for lane in range(LANES):
        count += bit_count(words[lane])
    return count


cdef inline int32_t kth_largest_count(const int32_t* planes, int depth, Py_ssize_t k) noexcept nogil:
    """Found a bit at a time, from the top."""
    cdef int32_t count = 0
    cdef int p
    for p in reversed(range(depth)):
        count |= (rows_in(counts_at_least(planes, depth, count | 1 << p)) >= k) << p
    return count
