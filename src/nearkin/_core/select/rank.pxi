# Cutting many values at a rank. They are compared as keys: integers that sort as the values do, best first.

cdef enum:
    ABSENT = 0x7f800000  # the key of infinity
    KEY_RUN = 64  # keys that are looked at together; arrays of keys are filled up to whole runs
    SETS_PER_KEY = 3  # see cut_at_rank_as
    SURPLUS_SHARE = 8  # a cut may let in one more key for every so many that are wanted

cdef enum Ranked:
    KEYS
    SCORES  # integers, of which the greatest is best; a key is the complement
    SINGLES  # float32, of which the least is best


cdef inline ivec mirror_negatives(ivec bits) noexcept nogil:
    """From a float's bits to its key, and back."""
    return ixor(bits, iand(ishift(bits, isplat(31)), isplat(INT32_MAX)))


cdef inline ivec keys_of(svec estimates) noexcept nogil:
    cdef ivec bits
    memcpy(&bits, &estimates, sizeof(ivec))
    return mirror_negatives(bits)


cdef inline svec estimates_of(ivec keys) noexcept nogil:
    cdef ivec bits = mirror_negatives(keys)
    cdef svec estimates
    memcpy(&estimates, &bits, sizeof(ivec))
    return estimates


cdef inline float estimate_of(int32_t key) noexcept nogil:
    cdef float[LANES] lanes
    sstore(lanes, estimates_of(isplat(key)))
    return lanes[0]


cdef inline ivec load_keys(Ranked kind, const void* values, Py_ssize_t at) noexcept nogil:
    if kind == SINGLES:
        return keys_of(sload(<const float*>values + at))
    return ixor(iload(<const int32_t*>values + at), isplat(-1 if kind == SCORES else 0))


cdef inline Py_ssize_t fill_runs(int32_t* keys, Py_ssize_t count) noexcept nogil:
    """Mark a run after `count` keys as absent. Return the count in whole runs."""
    cdef Py_ssize_t i
    for i from count <= i < count + KEY_RUN by LANES:
        istore(keys + i, isplat(ABSENT))
    return round_up(count, KEY_RUN)


cdef inline ivec count_lanes_below(const int32_t* keys, Py_ssize_t count, int32_t cut) noexcept nogil:
    """Lanes whose sum is how many of the keys are below the cut."""
    cdef ivec even = isplat(0), odd = isplat(0)
    cdef Py_ssize_t i
    cdef int v
    for i from 0 <= i < count by KEY_RUN:
        for v from 0 <= v < KEY_RUN by 2 * LANES:
            even = icount_above(even, isplat(cut), iload(keys + i + v))
            odd = icount_above(odd, isplat(cut), iload(keys + i + v + LANES))
    return iadd(even, odd)


cdef inline Py_ssize_t count_below(const int32_t* keys, Py_ssize_t count, int32_t cut) noexcept nogil:
    return isum(count_lanes_below(keys, count, cut))


cdef inline int32_t least_lane(ivec keys) noexcept nogil:
    cdef int32_t[LANES] lanes
    cdef int32_t least = INT32_MAX
    cdef int i
    istore(lanes, keys)
    for i in range(LANES):
        least = min(least, lanes[i])
    return least


cdef inline int32_t cut_at_rank_as(
    Ranked kind, int run, const void* values, Py_ssize_t count, Py_ssize_t wanted, int32_t* minima
) noexcept nogil:
    """A key that a little over `wanted` of the values' keys are below, or ABSENT if they are too few.

    The values, in whole runs of the constant `run`, are dealt into sets. The best few mostly fall in different ones,
    so a set's best stands for it. `minima` is working memory, with room for the values and KEY_RUN more.
    """
    cdef Py_ssize_t sets = min(count, round_up(SETS_PER_KEY * wanted, run)), start, i, below
    cdef ivec least = isplat(ABSENT), most = isplat(INT32_MIN), absent
    cdef ivec[KEY_RUN] bests
    cdef int v
    for start from 0 <= start < sets by run:
        for v in range(run // LANES):
            bests[v] = isplat(ABSENT)
        for i from start <= i < count by sets:
            for v in range(run // LANES):
                bests[v] = imin(bests[v], load_keys(kind, values, i + v * LANES))
        for v in range(run // LANES):
            istore(minima + start + v * LANES, bests[v])
            least = imin(least, bests[v])
            absent = icount_above(isplat(0), bests[v], isplat(ABSENT - 1))
            most = imax(most, ixor(bests[v], isub(isplat(0), absent)))  # ABSENT's complement is below any other key
    if run < KEY_RUN:
        sets = fill_runs(minima, sets)
    if count_below(minima, sets, ABSENT) <= wanted:
        return ABSENT

    cdef int64_t low = least_lane(least), high = ~least_lane(ixor(most, isplat(-1))) + 1, middle
    while high - low > 1:
        middle = (low + high) >> 1
        below = count_below(minima, sets, <int32_t>middle)
        low = middle if below < wanted else low
        high = high if below < wanted else middle
        if <size_t>(below - wanted) <= <size_t>(wanted // SURPLUS_SHARE):
            break
    return <int32_t>high
