# Picking the least of many estimates. They are held as keys: integers that sort as the estimates do.

cdef enum:
    ABSENT = 0x7f800000  # the key of infinity
    KEY_RUN = 64  # keys that are looked at together; arrays of keys are filled up to whole runs
    GROUPS_PER_KEY = 3  # see key_cut
    COUNTED_BITS = 7  # up to 2 ** this many keys are sorted by counting
    SURPLUS_SHARE = 8  # a cut may let in one more key for every so many that are wanted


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


cdef int32_t key_cut(const int32_t* keys, Py_ssize_t count, Py_ssize_t wanted, int32_t* minima) noexcept nogil:
    """A key with a little over `wanted` keys below it, or ABSENT if there are too few. `minima` is working memory.

    The keys are dealt into groups. The least few mostly fall in different ones, so a group's least stands for it.
    """
    cdef Py_ssize_t groups = min(count, round_up(GROUPS_PER_KEY * wanted, KEY_RUN)), start, i, below
    cdef ivec least = isplat(ABSENT), most = isplat(INT32_MIN), absent
    cdef ivec[KEY_RUN] run
    cdef int v
    for start from 0 <= start < groups by KEY_RUN:
        for v in range(KEY_RUN // LANES):
            run[v] = isplat(ABSENT)
        for i from start <= i < count by groups:
            for v in range(KEY_RUN // LANES):
                run[v] = imin(run[v], iload(keys + i + v * LANES))
        for v in range(KEY_RUN // LANES):
            istore(minima + start + v * LANES, run[v])
            least = imin(least, run[v])
            absent = icount_above(isplat(0), run[v], isplat(ABSENT - 1))
            most = imax(most, ixor(run[v], isub(isplat(0), absent)))  # ABSENT's complement is below any other key
    if count_below(minima, groups, ABSENT) <= wanted:
        return ABSENT

    cdef int64_t low = least_lane(least), high = ~least_lane(ixor(most, isplat(-1))) + 1, middle
    while high - low > 1:
        middle = (low + high) >> 1
        below = count_below(minima, groups, <int32_t>middle)
        low = middle if below < wanted else low
        high = high if below < wanted else middle
        if <size_t>(below - wanted) <= <size_t>(wanted // SURPLUS_SHARE):
            break
    return <int32_t>high


cdef Py_ssize_t places_below(const int32_t* keys, Py_ssize_t count, int32_t cut, int32_t* places) noexcept nogil:
    """List where the keys below the cut are, and return how many."""
    cdef Py_ssize_t start, found = 0
    cdef uint64_t mask
    cdef int v
    for start from 0 <= start < count by KEY_RUN:
        mask = 0
        for v from 0 <= v < KEY_RUN by LANES:
            mask |= <uint64_t>iabove(isplat(cut), iload(keys + start + v)) << v
        # Most runs have no more than one, so the first is taken without a branch.
        places[found] = <int32_t>start + lowest_bit(mask | <uint64_t>1 << (KEY_RUN - 1))
        found += mask != 0
        mask &= mask - 1
        while mask:
            places[found] = <int32_t>start + lowest_bit(mask)
            found += 1
            mask &= mask - 1
    return found


cdef Py_ssize_t place_of_least(const int32_t* keys, Py_ssize_t count) noexcept nogil:
    """The first, if several are equal."""
    cdef int32_t least = ABSENT
    cdef Py_ssize_t i
    cdef uint32_t mask
    for i in range(count):
        least = min(least, keys[i])
    for i from 0 <= i < count by LANES:
        mask = iabove(isplat(least + 1), iload(keys + i))
        if mask:
            return i + lowest_bit(mask)
    return 0


cdef int sort_by_key(int32_t* keys, int32_t* places, Py_ssize_t count, Collector* sorter) except -1 nogil:
    """Order the places by their keys, but for the last few bits. The keys are overwritten."""
    cdef int32_t[1 << COUNTED_BITS] unsorted
    cdef Py_ssize_t runs = fill_runs(keys, count), i
    cdef Pairs pairs
    if count <= 1 << COUNTED_BITS:
        for i in range(count):
            keys[i] = keys[i] & -(1 << COUNTED_BITS) | <int32_t>i  # makes them distinct
            unsorted[i] = places[i]
        for i in range(count):
            places[count_below(keys, runs, keys[i])] = unsorted[i]
        return 0
    reset(sorter, count, INFINITY, False)
    for i in range(count):
        offer(sorter, keys[i], places[i])
    pairs = finish(sorter)
    for i in range(count):
        places[i] = <int32_t>pairs.rows[i]
    return 0
