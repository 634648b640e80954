# Picking the least of many estimates, which are held as the keys of select/rank.pxi.

cdef enum:
    COUNTED_BITS = 7  # up to 2 ** this many keys are sorted by counting


cdef inline int32_t key_of(float estimate) noexcept nogil:
    cdef int32_t[LANES] lanes
    istore(lanes, keys_of(ssplat(estimate)))
    return lanes[0]


cdef int32_t key_cut(const int32_t* keys, Py_ssize_t count, Py_ssize_t wanted, int32_t* minima) noexcept nogil:
    return cut_at_rank_as(KEYS, KEY_RUN, keys, count, wanted, minima)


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
