# Verifying the rows of a strip that their keys do not rule out.

cdef enum:
    RANK_GROWTH = 4  # where the best few keys did not settle a query, this many times as many come next
    MARKS_AT_ONCE = 4  # that are read with no branch between them
    COARSE_MARGINS = 256  # a squared reach under so many margins is too short for products to rank rows by
    MARK_WORDS = MOST_KEYED // MARKED * PACKET


cdef int verify_all(const Strips* s, Query* q) except -1 nogil:
    cdef int32_t[MOST_KEYED] rows
    cdef Py_ssize_t place
    for place in range(s.count):
        rows[place] = <int32_t>row_in(s, place)
    verify(s.job, q, rows, s.count, s.spare)
    tighten(s.job, q, q.patience)
    return 0


cdef int verify_marked(Strips* s, Query* q, const int32_t* marks, int32_t* done) except -1 nogil:
    """The rows that one lane of `marks` has, and that of `done` has not yet."""
    cdef int32_t[MOST_KEYED + MARKS_AT_ONCE] places
    cdef double[MOST_KEYED] distances
    cdef Py_ssize_t count = 0, admitted = 0, word, i
    cdef uint32_t bits
    for word in range((s.count + MARKED - 1) // MARKED):
        bits = marks[word * PACKET] & ~done[word * PACKET]
        done[word * PACKET] |= bits
        while bits:
            for i in range(MARKS_AT_ONCE):
                places[count] = <int32_t>word * MARKED + lowest_bit(bits | <uint64_t>1 << MARKED)
                count += bits != 0
                bits &= bits - 1
    if q.filter.refuses:
        for i in range(count):
            places[admitted] = places[i]
            admitted += admits(&q.filter, row_in(s, places[i]))
        count = admitted
    measure_places(s, &q.point, places, count, distances)
    for i in range(count):
        places[i] = <int32_t>row_in(s, places[i])
    offer_all(&q.found, distances, places, count)
    q.verified += count
    return 0


cdef inline bint are_products_coarse(
    const Strips* s, const Packet* packet, Py_ssize_t lane, double reach
) noexcept nogil:
    cdef double length = packet.lengths[lane] if s.expanded else s.may_take_units
    return reach * reach < COARSE_MARGINS * s.margin * length * length


cdef int verify_strip(Strips* s, const Packet* packet, Query* queries, uint32_t lanes) except -1 nogil:
    """For these queries of the packet, verify the rows whose keys are below their cuts.

    Where those are many, the best few come first, and then mostly rule the others out.
    """
    cdef const Job* job = s.job
    cdef int32_t wanted = <int32_t>min(job.k + (job.own != NULL), MOST_KEYED) if job.k else MOST_KEYED
    cdef int32_t[PACKET] cuts
    cdef int32_t[MARK_WORDS] marks, done
    cdef uint32_t crowded, waiting = 0
    cdef Py_ssize_t lane, surplus
    cdef bint narrows
    cdef Query* q
    memset(done, 0, (s.count + MARKED - 1) // MARKED * PACKET * sizeof(int32_t))
    while lanes:
        crowded = 0
        for lane in range(PACKET):
            cuts[lane] = cut_for(s, packet, lane, queries[lane].reach) if lanes >> lane & 1 else INT32_MIN
            crowded |= cuts[lane] == INT32_MAX and s.count > wanted + wanted // SURPLUS_SHARE
        if not crowded:
            waiting = mark_keys(s, packet, cuts, 2 * wanted, marks, &crowded)
        narrows = crowded != 0
        if narrows:
            lower_to_rank(s, packet, lanes, wanted, cuts)
            mark_keys(s, packet, cuts, 0, marks, &crowded)
            waiting = lanes
        lanes = 0
        while waiting:
            lane = lowest_bit(waiting)
            waiting &= waiting - 1
            q = queries + lane
            surplus = -q.verified - job.k
            verify_marked(s, q, marks + lane, done + lane)
            surplus += q.verified
            if job.k:
                tighten(job, q, 0 if narrows else q.patience)
            if surplus * MARKED > s.count and are_products_coarse(s, packet, lane, q.reach):
                s.wants_units, s.may_expand = s.may_take_units, False
            if narrows and cut_for(s, packet, lane, q.reach) > cuts[lane]:
                lanes |= <uint32_t>1 << lane
        wanted *= RANK_GROWTH
    return 0


cdef inline void place_queries(
    const Strips* s, Py_ssize_t first, Py_ssize_t count, Point* points, double* room
) noexcept nogil:
    """Far enough to measure from them. Plain floats need only be side by side in float64."""
    cdef const Job* job = s.job
    cdef Py_ssize_t columns = job.Q.columns, padded = job.metric.padded, i
    cdef const double* values = doubles_of(&job.Q)
    if s.by_angle or (values == NULL and floats_of(&job.Q) == NULL):
        for i in range(count):
            prepare_point(job.metric, &job.Q, first + i, job.extent, points + i, room, room + padded, s.spare)
            room += 2 * padded
        return
    if values == NULL:
        widen(floats_of(&job.Q) + first * columns, count * columns, room)
    values = room if values == NULL else values + first * columns
    for i in range(count):
        points[i] = Point(values + i * columns, values + i * columns, 0, False, 0)


cdef inline uint32_t answer_by_rank_as(Py_ssize_t k, Strips* s, const Packet* packet, double* room) noexcept nogil:
    cdef double* distances = s.job.distances + packet.first * k
    cdef int64_t* rows = s.job.rows + packet.first * k
    cdef Py_ssize_t first, count, lane, rank, i
    cdef uint32_t unclear = 0
    cdef int32_t[MOST_RANKED * WIDTH] places
    cdef double[MOST_RANKED * WIDTH] measured
    cdef Point[WIDTH] points
    cdef bint in_order = True
    for first from 0 <= first < packet.size by WIDTH:
        count = min(packet.size - first, WIDTH)
        place_queries(s, packet.first + first, count, points, room)
        for rank in range(k):
            for i in range(WIDTH):
                places[rank * WIDTH + i] = s.lines[rank * PACKET + first + i] & s.place_bits
        measure_ranks(s, points, places, count, k, measured)
        for i in range(count):
            for rank in range(k):
                distances[(first + i) * k + rank] = measured[rank * WIDTH + i]
                rows[(first + i) * k + rank] = row_in(s, places[rank * WIDTH + i])
        for rank in range(1, k):
            in_order &= not dat_most(dload(&measured[rank * WIDTH]), dload(&measured[(rank - 1) * WIDTH]))
    for lane in range(0 if in_order else packet.size):
        insertion_sort(distances + lane * k, rows + lane * k, <int>k)
    cdef Point plain = Point(NULL, NULL, 0, False, 0)  # the screen's margin covers all that float64 rounds
    cdef double reach
    for lane in range(packet.size):
        reach = reach_of(s.job.metric, &plain, distances[(lane + 1) * k - 1])
        unclear |= <uint32_t>(s.lines[k * PACKET + lane] < cut_for(s, packet, lane, reach)) << lane
    return unclear


cdef uint32_t answer_by_rank(Strips* s, const Packet* packet, double* room) noexcept nogil:
    """Answer each query with the rows of its k least keys. Return the lanes whose next key is below the cut."""
    rank_keys(s, 1 + (packet.size > LANES), s.job.k + 1)
    return answer_by_rank_as(1, s, packet, room) if s.job.k == 1 else answer_by_rank_as(s.job.k, s, packet, room)
