# From a query's hits to its verified rows. See "Putting verification off" in docs/exactness.md.

cdef enum:
    MOST_WAITING = 256  # candidates of a query, and k more; then they are verified

cdef struct CellTuning:
    # `CellStage` explains each field.
    Py_ssize_t strip_bytes, panel_queries

cdef struct Workspace:
    # Working memory for one chunk of queries on their way through the cells.
    const Job* job
    CellTuning tuning
    CellQuery* queries
    CellQuery** active  # those at the cell in hand, of whom ...
    GridQuery* on_grid  # ... some are on its grid, with their codes a padded row apart ...
    int32_t* codes
    CellQuery** off_grid  # ... and some are not
    Hits* hits  # of one tile's queries
    int32_t* chosen  # up to STRIP rows to verify
    double* panel
    double* row
    double* spare  # two padded rows


cdef int verify_candidates(Workspace* space, CellQuery* query, bint last) except -1 nogil:
    """Verify the candidates that are probably wanted, or at `last` all that may be. The others wait, since most of
    them will fall out of reach before the end.
    """
    cdef Query* q = query.state
    cdef Py_ssize_t i, waiting = 0, chosen = 0
    cdef Unverified candidate
    cdef bint possible, now
    for i in range(query.candidate_count):
        candidate = query.candidates[i]
        possible = candidate.bound <= q.reach
        now = possible & (last | (candidate.estimate <= q.reach))
        space.chosen[chosen] = candidate.row
        chosen += now
        query.candidates[waiting] = candidate
        waiting += possible ^ now
        if chosen == STRIP:
            verify(space.job, q, space.chosen, chosen, space.spare)
            chosen = 0
    verify(space.job, q, space.chosen, chosen, space.spare)
    query.candidate_count = waiting
    query.promising = 0
    tighten(space.job, q, q.patience)
    return 0


cdef int make_room(Workspace* space, CellQuery* query) except -1 nogil:
    """Let one more candidate wait."""
    cdef Py_ssize_t room = 2 * query.candidate_room + FEW
    if query.candidate_room > MOST_WAITING + query.state.k:
        verify_candidates(space, query, False)
        if 2 * query.candidate_count > query.candidate_room:
            verify_candidates(space, query, True)
        return 0
    cdef Unverified* candidates = <Unverified*>realloc(query.candidates, room * sizeof(Unverified))
    if candidates == NULL:
        with gil:
            raise MemoryError("There is no memory for the search.")
    query.candidates = candidates
    query.candidate_room = room
    return 0


cdef inline int add_candidate(Workspace* space, const GridQuery* g, int32_t row, int32_t score) except -1 nogil:
    cdef CellQuery* query = g.query
    cdef double steps = steps_at(space.job.metric, g, score)
    cdef double estimate = (steps + g.shortfall) * g.step
    if query.candidate_count == query.candidate_room:
        make_room(space, query)
    query.candidates[query.candidate_count] = Unverified((steps - g.allowance) * g.step, estimate, row)
    query.candidate_count += 1
    query.promising += estimate <= query.state.reach
    return 0


cdef inline int32_t next_cut(const Hits* hits, int32_t threshold, Py_ssize_t wanted) noexcept nogil:
    """The threshold, or where hits are many a higher score that about `wanted` of them exceed."""
    cdef int32_t[STRIP + KEY_RUN] minima
    cdef Py_ssize_t scores = hits.count * BLOCK, many = SETS_PER_KEY * wanted + LEAST_BLOCK
    if scores <= 2 * wanted or (threshold != INT32_MIN and count_above(hits.scores, scores, threshold) <= many):
        return threshold
    cdef int32_t cut = cut_at_rank_as(SCORES, BLOCK, hits.scores, scores, wanted, minima)
    return threshold if cut == ABSENT else max(threshold, ~cut)


cdef void drop_refused(const Filter* filter, const Strip* strip, Hits* hits) noexcept nogil:
    cdef Py_ssize_t h, first, lane
    for h in range(hits.count):
        first = hits.blocks[h] * BLOCK
        for lane in range(min(BLOCK, strip.count - first)):
            if not admits(filter, strip.rows[first + lane]):
                hits.scores[h * BLOCK + lane] = INT32_MIN


cdef int take_hits(Workspace* space, const Strip* strip, GridQuery* g, Hits* hits) except -1 nogil:
    """Take in the rows that beat the threshold. Where they are many the best are verified first, which
    raises the threshold above most of the rest.
    """
    cdef const Job* job = space.job
    cdef Query* q = g.query.state
    cdef Py_ssize_t wanted = q.k + (q.filter.own >= 0), taken = 0, chosen, h, at, lane
    cdef int32_t cut, score
    cdef uint64_t mask
    cdef bint at_once, dropped = False
    while True:
        cut = next_cut(hits, g.threshold, wanted)
        at_once = cut > g.threshold or not q.has_k  # until then the reach stays, so waiting would spare none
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
                    space.chosen[chosen] = strip.rows[at]
                    chosen += 1
                else:
                    add_candidate(space, g, strip.rows[at], score)
        if at_once:
            verify(job, q, space.chosen, chosen, space.spare)
            tighten(job, q, q.patience)
        elif g.query.promising > q.patience:
            verify_candidates(space, g.query, False)
        set_threshold(job.metric, g)
        if g.threshold >= cut:
            return 0
        if q.filter.refuses and not (dropped or taken):  # the best were all refused, and so may many more be
            drop_refused(&q.filter, strip, hits)
            dropped = True
        else:
            wanted = hits.count * BLOCK if q.has_k else 2 * wanted
