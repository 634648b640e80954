# From a query's hits to its verified rows. See "Putting verification off" in docs/exactness.md.

cdef struct VisitTuning:
    # `tuning.VISITS` explains each field.
    double near_share, typical_radius
    Py_ssize_t strip_bytes, panel_rows, panel_queries
    Py_ssize_t first_room, most_room
    Py_ssize_t sets_per_wanted, crowd_per_wanted, crowd_extra, growth
    int eager_shift, usual_shift, lazy_shift
    Py_ssize_t trial_tiles, poor_one_in

cdef struct Tour:
    # Working memory for one chunk of queries on their way through the cells.
    const Job* job
    VisitTuning tuning
    Visitor* visitors
    Visitor** present  # those at the cell in hand, of whom ...
    GridQuery* on_grid  # ... some are on its grid, with their codes a padded row apart ...
    int32_t* codes
    Visitor** off_grid  # ... and some are not
    Hits* hits  # of one tile's queries
    int32_t* chosen  # up to STRIP rows to verify
    double* panel
    double* row
    double* spare  # two padded rows


cdef int verify_candidates(Tour* tour, Visitor* visitor, bint last) except -1 nogil:
    """Verify the candidates that are probably wanted, or at `last` all that may be. The others wait, since most of
    them will fall out of reach before the end.
    """
    cdef Query* q = visitor.query
    cdef Py_ssize_t i, waiting = 0, chosen = 0
    cdef Unverified candidate
    cdef bint possible, now
    for i in range(visitor.candidate_count):
        candidate = visitor.candidates[i]
        possible = candidate.bound <= q.reach
        now = possible & (last | (candidate.estimate <= q.reach))
        tour.chosen[chosen] = candidate.row
        chosen += now
        visitor.candidates[waiting] = candidate
        waiting += possible ^ now
        if chosen == STRIP:
            verify(tour.job, q, tour.chosen, chosen, tour.spare)
            chosen = 0
    verify(tour.job, q, tour.chosen, chosen, tour.spare)
    visitor.candidate_count = waiting
    visitor.promising = 0
    tighten(tour.job, q, q.k >> tour.tuning.usual_shift)
    return 0


cdef int make_room(Tour* tour, Visitor* visitor) except -1 nogil:
    """Let one more candidate wait."""
    cdef Py_ssize_t room = 2 * visitor.candidate_room + tour.tuning.first_room
    if visitor.candidate_room > tour.tuning.most_room + visitor.query.k:
        verify_candidates(tour, visitor, False)
        if 2 * visitor.candidate_count > visitor.candidate_room:
            verify_candidates(tour, visitor, True)
        return 0
    cdef Unverified* candidates = <Unverified*>realloc(visitor.candidates, room * sizeof(Unverified))
    if candidates == NULL:
        with gil:
            raise MemoryError("There is no memory for the search.")
    visitor.candidates = candidates
    visitor.candidate_room = room
    return 0


cdef inline int add_candidate(
    Tour* tour, const Grid* grid, const GridQuery* g, int32_t row, int32_t score
) except -1 nogil:
    cdef Visitor* visitor = g.visitor
    cdef double steps = steps_at(tour.job.metric, g, score)
    cdef double estimate = (steps + g.shortfall) * grid.step
    if visitor.candidate_count == visitor.candidate_room:
        make_room(tour, visitor)
    visitor.candidates[visitor.candidate_count] = Unverified((steps - g.allowance) * grid.step, estimate, row)
    visitor.candidate_count += 1
    visitor.promising += estimate <= visitor.query.reach
    return 0


cdef inline int32_t next_cut(const Tour* tour, const Hits* hits, int32_t threshold, Py_ssize_t wanted) noexcept nogil:
    """The threshold, or where hits are many a higher score that about `wanted` of them exceed."""
    cdef Py_ssize_t scores = hits.count * BLOCK
    cdef Py_ssize_t crowd = tour.tuning.crowd_per_wanted * wanted + tour.tuning.crowd_extra
    if scores <= 2 * wanted:
        return threshold
    if threshold != INT32_MIN:
        if hits.count <= tour.tuning.crowd_per_wanted or count_above(hits.scores, scores, threshold) <= crowd:
            return threshold
    return cut_for(hits.scores, scores, wanted, threshold, tour.tuning.sets_per_wanted)


cdef void drop_refused(const Filter* filter, const Strip* strip, Hits* hits) noexcept nogil:
    cdef Py_ssize_t h, first, lane
    for h in range(hits.count):
        first = hits.blocks[h] * BLOCK
        for lane in range(min(BLOCK, strip.count - first)):
            if not admits(filter, strip.rows[first + lane]):
                hits.scores[h * BLOCK + lane] = INT32_MIN


cdef Py_ssize_t take_hits(Tour* tour, const Grid* grid, const Strip* strip, GridQuery* g, Hits* hits) except -1 nogil:
    """Take in the rows that beat the threshold, and return how many. Where they are many the best are verified
    first, which raises the threshold above most of the rest.
    """
    cdef const Job* job = tour.job
    cdef Query* q = g.visitor.query
    cdef Py_ssize_t wanted = q.k + (q.filter.own >= 0), taken = 0, chosen, h, at, lane
    cdef int32_t cut, score
    cdef uint64_t mask
    cdef bint at_once, dropped = False
    while True:
        cut = next_cut(tour, hits, g.threshold, wanted)
        at_once = cut > g.threshold or cut == INT32_MIN or not job.k
        chosen = 0
        for h in range(hits.count):
            mask = block_above(&hits.scores[h * BLOCK], cut)
            while mask:
                lane = lowest_bit(mask)
                mask &= mask - 1
                score = hits.scores[h * BLOCK + lane]
                hits.scores[h * BLOCK + lane] = INT32_MIN  # taken
                at = hits.blocks[h] * BLOCK + lane
                if at >= strip.count or (q.filter.refuses and not admits(&q.filter, strip.rows[at])):
                    continue
                taken += 1
                if at_once:
                    tour.chosen[chosen] = strip.rows[at]
                    chosen += 1
                else:
                    add_candidate(tour, grid, g, strip.rows[at], score)
        if at_once:
            verify(job, q, tour.chosen, chosen, tour.spare)
            tighten(job, q, q.k >> tour.tuning.eager_shift)
        elif g.visitor.promising > q.k >> tour.tuning.lazy_shift:
            verify_candidates(tour, g.visitor, False)
        set_threshold(job.metric, grid, g)
        if g.threshold >= cut:
            return taken
        if q.filter.refuses and not (dropped or taken):  # the best were all refused, and so may many more be
            drop_refused(&q.filter, strip, hits)
            dropped = True
        else:
            wanted = hits.count * BLOCK if q.has_k else tour.tuning.growth * wanted
