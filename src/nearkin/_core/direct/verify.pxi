# Verifying the rows of a strip that their keys do not rule out.

cdef enum:
    MOST_RANKED = 32  # the greatest k for which keys are ever put in order, ...
    RANKED_KEYS = 1 << 11  # ... if k times the rows is at most this, ...
    ALWAYS_RANKED = 4  # ... or k at most this
    RANK_GROWTH = 4  # where the best few keys did not settle a query, this many times as many come next
    WIDENED_VALUES = 256  # of queries at a time, which stay in the first-level cache
    MARK_WORDS = MOST_KEYED // MARKED * GROUP


cdef inline void measure_places_as(
    int norm, Strips* s, const Point* q, const real* X, const int32_t* places, Py_ssize_t count, double* out
) noexcept nogil:
    """The bits of `distance`, with nothing to decide for each row. L0 stands for angles."""
    cdef const Metric* m = s.job.metric
    cdef Py_ssize_t columns = m.columns, i
    cdef const real* x
    cdef double share
    for i in range(count):
        x = X + row_in(s, places[i]) * columns
        if norm != L0:
            out[i] = row_sum_as(&m.exact, norm, PLAIN, q.raw, x, 1, 0, &share) + 0.0
            if norm == L2 and m.takes_root:
                out[i] = sqrt(out[i]) if LEAST_SUM < out[i] < GREATEST_SUM else rescaled_norm(m, &m.exact, q.raw, x)
            continue
        if not s.inverse_lengths[places[i]]:
            s.inverse_lengths[places[i]] = inverse_length(m, x, 0)
        if q.blank or not s.inverse_lengths[places[i]]:
            out[i] = measure_angle(m, q, x, 0, s.spare)
        else:
            out[i] = cosine_distance(m, q, x, s.inverse_lengths[places[i]])


cdef void measure_places_of(
    Strips* s, const Point* q, const real* X, const int32_t* places, Py_ssize_t count, double* out
) noexcept nogil:
    if s.by_angle:
        measure_places_as(L0, s, q, X, places, count, out)
    elif s.norm == L2:
        measure_places_as(L2, s, q, X, places, count, out)
    elif s.norm == L1:
        measure_places_as(L1, s, q, X, places, count, out)
    elif s.norm == LINF:
        measure_places_as(LINF, s, q, X, places, count, out)
    else:
        measure_places_as(PRODUCT, s, q, X, places, count, out)


cdef inline void measure_places(
    Strips* s, const Point* q, const int32_t* places, Py_ssize_t count, double* out
) noexcept nogil:
    cdef const Matrix* X = &s.job.X
    cdef Py_ssize_t i
    if floats_of(X) != NULL:
        measure_places_of(s, q, floats_of(X), places, count, out)
    elif doubles_of(X) != NULL:
        measure_places_of(s, q, doubles_of(X), places, count, out)
    else:
        for i in range(count):
            out[i] = distance(s.job.metric, q, X, row_in(s, places[i]), row_in(s, places[i]), s.spare) + 0.0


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
    cdef int32_t[MOST_KEYED] places
    cdef double[MOST_KEYED] distances
    cdef Py_ssize_t count = 0, word, i
    cdef uint32_t bits
    for word in range((s.count + MARKED - 1) // MARKED):
        bits = marks[word * GROUP] & ~done[word * GROUP]
        done[word * GROUP] |= bits
        while bits:
            places[count] = <int32_t>word * MARKED + lowest_bit(bits)
            count += not q.filter.refuses or admits(&q.filter, row_in(s, places[count]))
            bits &= bits - 1
    measure_places(s, &q.point, places, count, distances)
    for i in range(count):
        offer(&q.found, distances[i], row_in(s, places[i]))
    q.verified += count
    return 0


cdef int verify_strip(Strips* s, const Group* g, Query* queries, uint32_t lanes) except -1 nogil:
    """For these queries of the group, verify the rows whose keys are below their cuts.

    Where those are many, the best few come first, and then mostly rule the others out.
    """
    cdef const Job* job = s.job
    cdef int32_t wanted = <int32_t>min(job.k + (job.own != NULL), MOST_KEYED) if job.k else MOST_KEYED
    cdef int32_t[GROUP] cuts
    cdef int32_t[MARK_WORDS] marks, done
    cdef uint32_t crowded, waiting = 0
    cdef Py_ssize_t lane
    cdef bint narrows
    cdef Query* q
    memset(done, 0, (s.count + MARKED - 1) // MARKED * GROUP * sizeof(int32_t))
    while lanes:
        crowded = 0
        for lane in range(GROUP):
            cuts[lane] = cut_for(s, g, lane, queries[lane].reach) if lanes >> lane & 1 else INT32_MIN
            crowded |= cuts[lane] == INT32_MAX and s.count > wanted + wanted // SURPLUS_SHARE
        if not crowded:
            waiting = mark_keys(s, g, cuts, 2 * wanted, marks, &crowded)
        narrows = crowded != 0
        if narrows:
            lower_to_rank(s, g, lanes, wanted, cuts)
            mark_keys(s, g, cuts, 0, marks, &crowded)
            waiting = lanes
        lanes = 0
        while waiting:
            lane = lowest_bit(waiting)
            waiting &= waiting - 1
            q = queries + lane
            verify_marked(s, q, marks + lane, done + lane)
            if job.k:
                tighten(job, q, 0 if narrows else q.patience)
            if narrows and cut_for(s, g, lane, q.reach) > cuts[lane]:
                lanes |= <uint32_t>1 << lane
        wanted *= RANK_GROWTH
    return 0


# Where one strip holds all the rows and none is refused, most queries need no collector.

cdef inline bint ranks_pay(const Job* job, Py_ssize_t count) noexcept nogil:
    if job.radii != NULL or job.ties.extra or filter_for(job, 0).refuses or job.k > min(count, MOST_RANKED):
        return False
    return job.k <= ALWAYS_RANKED or job.k * count <= RANKED_KEYS


cdef inline uint32_t assign_by_squares(const Strips* s, const Group* g, double* raw) noexcept nogil:
    """`answer_by_rank` for k = 1 and squared differences of float32, whose sum in float64 never needs rescaling."""
    cdef const Metric* m = s.job.metric
    cdef const float* X = floats_of(&s.job.X)
    cdef double* distances = s.job.distances + g.first
    cdef int64_t* rows = s.job.rows + g.first
    cdef Py_ssize_t columns = m.columns, size = g.size, at_once = 1 + WIDENED_VALUES // columns, widened = 0, used = 0
    cdef Py_ssize_t lane
    cdef double widening = (1 + s.margin) * m.stretch * m.stretch, share
    cdef uint32_t unclear = 0
    for lane in range(size):
        rows[lane] = row_in(s, s.lines[lane] & (MOST_KEYED - 1))
    for lane in range(size):
        if used == widened:
            used, widened = 0, min(size - lane, at_once) * columns
            widen(g.queries + lane * columns, widened, raw)
        distances[lane] = row_sum_as(&m.exact, L2, PLAIN, raw + used, X + rows[lane] * columns, 1, 0, &share)
        used += columns
    for lane in range(size):
        unclear |= <uint32_t>(s.lines[GROUP + lane] < key_above(distances[lane] * widening)) << lane
    for lane in range(size if m.takes_root else 0):
        distances[lane] = sqrt(distances[lane])
    return unclear


cdef uint32_t answer_by_rank(Strips* s, const Group* g, double* raw) noexcept nogil:
    """Answer each query with the rows of its k least keys. Return the lanes whose next key is below the cut."""
    cdef const Job* job = s.job
    cdef const Metric* m = job.metric
    cdef Py_ssize_t k = job.k, lane, rank
    cdef uint32_t unclear = 0
    cdef int32_t[MOST_RANKED] places
    cdef double[MOST_RANKED] rows
    cdef double* distances
    cdef Point point
    rank_keys(s, 1 + (g.size > LANES), k + 1)
    if k == 1 and s.norm == L2 and floats_of(&job.X) != NULL and floats_of(&job.Q) != NULL:
        return assign_by_squares(s, g, raw)
    for lane in range(g.size):
        distances = job.distances + (g.first + lane) * k
        for rank in range(k):
            places[rank] = s.lines[rank * GROUP + lane] & (MOST_KEYED - 1)
            rows[rank] = row_in(s, places[rank])
        prepare_point(m, &job.Q, g.first + lane, job.extent, &point, raw, raw + m.padded, s.spare)
        measure_places(s, &point, places, k, distances)
        insertion_sort(distances, rows, <int>k)
        for rank in range(k):
            job.rows[(g.first + lane) * k + rank] = <int64_t>rows[rank]
        if s.lines[k * GROUP + lane] < cut_for(s, g, lane, reach_of(m, &point, distances[k - 1])):
            unclear |= <uint32_t>1 << lane
    return unclear
