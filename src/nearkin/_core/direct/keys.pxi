# Choosing rows by their keys, for all the queries of a group at once. A query's cut is a key that is above those of
# all rows within its reach.

cdef enum:
    MARKED = 32  # rows to a word of marks


cdef inline int32_t key_above(double bound) noexcept nogil:
    """A key above that of any row whose sum is at most the bound, but for underflow."""
    cdef int32_t bits
    if not bound < GREATEST_SINGLE:
        return INT32_MAX
    cdef float rounded = <float>(max(bound, -GREATEST_SINGLE) + LEAST_SINGLE_SUM)
    memcpy(&bits, &rounded, sizeof(float))
    return (((bits ^ ((bits >> 31) & INT32_MAX)) + 1) | (MOST_KEYED - 1)) + 1


cdef inline int32_t cut_for(const Strips* s, const Group* g, Py_ssize_t lane, double reach) noexcept nogil:
    if s.by_angle:
        return key_above(g.lengths[lane] * (reach * reach / 2 + 2 * s.margin)) if g.lengths[lane] else INT32_MAX
    if s.norm == PRODUCT:
        return key_above(reach + s.margin * g.lengths[lane] * s.longest)
    if s.displacement:
        reach += s.displacement * g.lengths[lane]
    return key_above((1 + s.margin) * reach * (reach if s.norm == L2 else 1))


cdef void rank_keys(Strips* s, int halves, Py_ssize_t wanted) noexcept nogil:
    """Put each query's least keys in order, in `lines`."""
    cdef const int32_t* keys
    cdef int32_t* ranked
    cdef Py_ssize_t count = s.count, half, place, rank
    cdef ivec key, other, held, last
    for half in range(halves):
        keys = s.keys + half * LANES
        ranked = s.lines + half * LANES
        held = last = isplat(INT32_MAX)
        if wanted == 2:  # which stay in registers
            if count & 1:
                held = iload(keys + (count - 1) * GROUP)
            for place in range(count >> 1):  # in pairs, so that fewer steps wait for the one before
                key = iload(keys + 2 * place * GROUP)
                other = iload(keys + (2 * place + 1) * GROUP)
                last = imin(last, imin(imax(key, other), imax(held, imin(key, other))))
                held = imin(held, imin(key, other))
            istore(ranked, held)
            istore(ranked + GROUP, last)
            continue
        for rank in range(wanted):
            istore(ranked + rank * GROUP, held)
        for place in range(count):
            key = iload(keys + place * GROUP)
            # Most early rows get a rank in some lane, so testing them would only mislead.
            if place < 2 * LANES * wanted or iabove(iload(ranked + (wanted - 1) * GROUP), key):
                for rank in range(wanted):
                    held = iload(ranked + rank * GROUP)
                    istore(ranked + rank * GROUP, imin(held, key))
                    key = imax(held, key)


cdef void lower_each(Strips* s, uint32_t lanes, int32_t wanted, int32_t* cuts) noexcept nogil:
    """`lower_to_rank`, where each query has a line of keys."""
    cdef Py_ssize_t lane
    cdef int32_t cut
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        cut = cut_at_rank_as(KEYS, KEY_RUN, s.keys + lane * s.stride, round_up(s.count, KEY_RUN), wanted, s.lines)
        if cut != ABSENT:
            cuts[lane] = min(cuts[lane], cut)


cdef void lower_to_rank(Strips* s, const Group* g, uint32_t lanes, int32_t wanted, int32_t* cuts) noexcept nogil:
    """Lower each cut until only a little over `wanted` keys are below it, by the method of `cut_at_rank_as`."""
    cdef Py_ssize_t count = s.count, sets = min(count, SETS_PER_KEY * wanted), half, i, place
    cdef const int32_t* keys
    cdef ivec least, low, high, step, middle, below, too_few
    cdef uint32_t unsettled
    if g.lanes != ACROSS:
        lower_each(s, lanes, wanted, cuts)
        return
    for half in range(1 + (g.size > LANES)):
        keys = s.keys + half * LANES
        low = isplat(INT32_MAX)
        high = isplat(INT32_MIN)
        for i in range(sets):
            least = isplat(INT32_MAX - 1)
            place = i
            while place < count:
                least = imin(least, iload(keys + place * GROUP))
                place += sets
            istore(s.lines + i * LANES, least)
            low = imin(low, least)
            high = imax(high, least)
        high = iadd(high, isplat(1))
        unsettled = (lanes >> half * LANES) & <uint32_t>first_bits(LANES)
        while unsettled:  # too few keys are below `low`, and enough below `high`
            step = isub(ishift(high, isplat(1)), ishift(low, isplat(1)))
            middle = iadd(low, step)
            below = isplat(0)
            for i in range(sets):
                below = icount_above(below, middle, iload(s.lines + i * LANES))
            too_few = ishift(isub(below, isplat(wanted)), isplat(31))
            low = iadd(low, iand(too_few, step))
            high = iadd(middle, iand(too_few, isub(high, middle)))
            unsettled &= iabove(step, isplat(MOST_KEYED))
            unsettled &= iabove(isplat(wanted), below) | iabove(below, isplat(wanted + wanted // SURPLUS_SHARE))
        istore(cuts + half * LANES, imin(high, iload(cuts + half * LANES)))


cdef inline ivec least_in_word(const int32_t* keys) noexcept nogil:
    cdef ivec even = isplat(INT32_MAX), odd = even
    cdef int pair
    for pair in range(MARKED // 2):
        even = imin(even, iload(keys + 2 * pair * GROUP))
        odd = imin(odd, iload(keys + (2 * pair + 1) * GROUP))
    return imin(even, odd)


cdef uint32_t mark_each(
    const Strips* s, const Group* g, const int32_t* cuts, int32_t most, int32_t* marks, uint32_t* crowded
) noexcept nogil:
    """`mark_keys`, where each query has a line of keys."""
    cdef Py_ssize_t lane, word, total
    cdef const int32_t* keys
    cdef uint32_t lanes = 0, bits
    cdef ivec cut
    cdef int v
    for lane in range(g.size):
        keys = s.keys + lane * s.stride
        cut = isplat(min(cuts[lane], <int32_t>ABSENT))
        total = 0
        for word in range((s.count + MARKED - 1) // MARKED):
            bits = 0
            for v in range(MARKED // LANES):
                bits |= iabove(cut, iload(keys + word * MARKED + v * LANES)) << v * LANES
            marks[word * GROUP + lane] = <int32_t>bits
            total += bit_count(bits)
        lanes |= <uint32_t>(total > 0) << lane
        crowded[0] |= <uint32_t>(total > most) << lane
    return lanes


cdef uint32_t mark_keys(
    const Strips* s, const Group* g, const int32_t* cuts, int32_t most, int32_t* marks, uint32_t* crowded
) noexcept nogil:
    """Set a bit for each key below its cut, the lowest for the first row. `marks` has a line for each word.

    Return the lanes that have any. Those with more than `most` go to `crowded`.
    """
    cdef Py_ssize_t count = s.count, half, word, size, place
    cdef const int32_t* keys
    cdef ivec cut, bits, total, marked, key
    cdef uint32_t lanes = 0
    crowded[0] = 0
    if g.lanes != ACROSS:
        return mark_each(s, g, cuts, most, marks, crowded)
    for half in range(1 + (g.size > LANES)):
        cut = iload(cuts + half * LANES)
        total = isplat(0)
        for word in range((count + MARKED - 1) // MARKED):
            keys = s.keys + word * MARKED * GROUP + half * LANES
            size = min(MARKED, count - word * MARKED)
            bits = marked = isplat(0)
            if size < MARKED or iabove(cut, least_in_word(keys)):
                for place in reversed(range(size)):
                    key = iload(keys + place * GROUP)
                    bits = icount_above(iadd(bits, bits), cut, key)
                    marked = icount_above(marked, cut, key)
            total = iadd(total, marked)
            istore(marks + word * GROUP + half * LANES, bits)
        lanes |= iabove(total, isplat(0)) << half * LANES
        crowded[0] |= iabove(total, isplat(most)) << half * LANES
    return lanes
