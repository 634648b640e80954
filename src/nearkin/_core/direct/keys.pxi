# Choosing rows by their keys, for all the queries of a packet at once. A query's cut is a key that is above those of
# all rows within its reach.

cdef inline int32_t key_above(const Strips* s, double bound) noexcept nogil:
    """A key above that of any row whose sum is at most the bound, but for underflow."""
    cdef int32_t bits
    if not bound < GREATEST_SINGLE:
        return INT32_MAX
    cdef float rounded = <float>(max(bound, -GREATEST_SINGLE) + LEAST_SINGLE_SUM)
    memcpy(&bits, &rounded, sizeof(float))
    return (((bits ^ ((bits >> 31) & INT32_MAX)) + 1) | s.place_bits) + 1


cdef inline int32_t cut_for(const Strips* s, const Packet* packet, Py_ssize_t lane, double reach) noexcept nogil:
    cdef double lengths
    if s.by_angle and not packet.lengths[lane]:
        return INT32_MAX
    if s.by_angle and s.norm == PRODUCT:
        return key_above(s, packet.lengths[lane] * (reach * reach / 2 + 2 * s.margin))
    if s.norm == PRODUCT:
        return key_above(s, reach + s.margin * packet.lengths[lane] * s.longest)
    if s.by_angle:
        reach += 2 * s.margin
    elif s.displacement:
        reach += s.displacement * packet.lengths[lane]
    if s.expanded:
        lengths = 2 * packet.lengths[lane] + reach  # of the query and a wanted row
        return key_above(s, (reach * reach + s.margin * lengths * lengths) / 2)
    return key_above(s, (1 + s.margin) * reach * (reach if s.norm == L2 else 1))


cdef inline void rank_keys_as(int ranks, const int32_t* keys, Py_ssize_t count, int32_t* ranked) noexcept nogil:
    cdef ivec[MOST_RANKED + 1] least
    cdef ivec key, place = isplat(0)
    cdef Py_ssize_t i
    cdef int rank
    for rank in range(ranks):
        least[rank] = isplat(INT32_MAX)
    for i in range(count):
        key = ixor(iload(keys + i * PACKET), place)
        place = iadd(place, isplat(1))
        for rank in reversed(range(1, ranks)):
            least[rank] = imin(least[rank], imax(least[rank - 1], key))
        least[0] = imin(least[0], key)
    for rank in range(ranks):
        istore(ranked + rank * PACKET, least[rank])


cdef void rank_keys(Strips* s, int halves, Py_ssize_t wanted) noexcept nogil:
    """Put each query's least keys in order, in `lines`, with their places."""
    cdef int half
    for half in range(halves):
        if wanted <= 2:
            rank_keys_as(2, s.keys + half * LANES, s.count, s.lines + half * LANES)
        elif wanted <= 4:
            rank_keys_as(4, s.keys + half * LANES, s.count, s.lines + half * LANES)
        elif wanted <= 7:
            rank_keys_as(7, s.keys + half * LANES, s.count, s.lines + half * LANES)
        else:
            rank_keys_as(MOST_RANKED + 1, s.keys + half * LANES, s.count, s.lines + half * LANES)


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


cdef void lower_to_rank(Strips* s, const Packet* packet, uint32_t lanes, int32_t wanted, int32_t* cuts) noexcept nogil:
    """Lower each cut until only a little over `wanted` keys are below it, by the method of `cut_at_rank_as`."""
    cdef Py_ssize_t count = s.count, sets = min(count, SETS_PER_KEY * wanted), half, i, place
    cdef const int32_t* keys
    cdef ivec least, low, high, step, middle, below, too_few
    cdef uint32_t unsettled
    if packet.lanes != ACROSS:
        lower_each(s, lanes, wanted, cuts)
        return
    for half in range(1 + (packet.size > LANES)):
        keys = s.keys + half * LANES
        low = isplat(INT32_MAX)
        high = isplat(INT32_MIN)
        for i in range(sets):
            least = isplat(INT32_MAX - 1)
            place = i
            while place < count:
                least = imin(least, iload(keys + place * PACKET))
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
            unsettled &= iabove(step, isplat(s.place_bits + 1))
            unsettled &= iabove(isplat(wanted), below) | iabove(below, isplat(wanted + wanted // SURPLUS_SHARE))
        istore(cuts + half * LANES, imin(high, iload(cuts + half * LANES)))


cdef uint32_t mark_each(
    const Strips* s, const Packet* packet, const int32_t* cuts, int32_t most, int32_t* marks, uint32_t* crowded
) noexcept nogil:
    """`mark_keys`, where each query has a line of keys."""
    cdef Py_ssize_t lane, word, total
    cdef const int32_t* keys
    cdef uint32_t lanes = 0, bits
    cdef ivec cut, least
    cdef int v
    for lane in range(packet.size):
        keys = s.keys + lane * s.stride
        cut = isplat(min(cuts[lane], <int32_t>ABSENT))
        total = 0
        for word in range((s.count + MARKED - 1) // MARKED):
            bits, least = 0, cut
            for v in range(MARKED // LANES):
                least = imin(least, iload(keys + word * MARKED + v * LANES))
            for v in range(MARKED // LANES if iabove(cut, least) else 0):
                bits |= iabove(cut, iload(keys + word * MARKED + v * LANES)) << v * LANES
            marks[word * PACKET + lane] = <int32_t>bits
            total += bit_count(bits)
        lanes |= <uint32_t>(total > 0) << lane
        crowded[0] |= <uint32_t>(total > most) << lane
    return lanes


cdef uint32_t mark_keys(
    const Strips* s, const Packet* packet, const int32_t* cuts, int32_t most, int32_t* marks, uint32_t* crowded
) noexcept nogil:
    """Set a bit for each key below its cut, the lowest for the first row. `marks` has a line for each word.

    Return the lanes that have any. Those with more than `most` go to `crowded`.
    """
    cdef Py_ssize_t count = s.count, half, word, size, place
    cdef const int32_t* keys
    cdef ivec cut, bits, total, marked, key
    cdef uint32_t lanes = 0
    crowded[0] = 0
    if packet.lanes != ACROSS:
        return mark_each(s, packet, cuts, most, marks, crowded)
    for half in range(1 + (packet.size > LANES)):
        cut = iload(cuts + half * LANES)
        total = isplat(0)
        for word in range((count + MARKED - 1) // MARKED):
            keys = s.keys + word * MARKED * PACKET + half * LANES
            size = min(MARKED, count - word * MARKED)
            bits = marked = isplat(0)
            if iabove(cut, iload(s.minima + word * PACKET + half * LANES)):
                for place in reversed(range(size)):
                    key = iload(keys + place * PACKET)
                    bits = icount_above(iadd(bits, bits), cut, key)
                    marked = icount_above(marked, cut, key)
            total = iadd(total, marked)
            istore(marks + word * PACKET + half * LANES, bits)
        lanes |= iabove(total, isplat(0)) << half * LANES
        crowded[0] |= iabove(total, isplat(most)) << half * LANES
    return lanes
