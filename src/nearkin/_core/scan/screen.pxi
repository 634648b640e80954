# One cell meets its queries: the 8-bit or floating-point screen, and verifying what survives.

cdef struct Pass:
    # Working memory for one chunk of queries.
    const Job* job
    Coded* coded
    int32_t* codes
    Query** off_grid
    Hits* hits
    int32_t* rows
    double* panel
    double* spare


cdef int screen_floats(Pass* w, const int32_t* rows, Py_ssize_t count, Query** queries, Py_ssize_t n) except -1 nogil:
    """The floating-point screen, for metrics without a grid and for rows that their grid cannot tell apart."""
    cdef const Job* job = w.job
    cdef const Metric* m = job.metric
    cdef double[PANEL] sums
    cdef Py_ssize_t start, size, i, j
    cdef uint32_t mask
    # Laying a panel out costs as much as a plain distance to each of its rows.
    cdef bint worthwhile = count >= 8 and (n > 1 or m.exact.norm == LP)
    for start from 0 <= start < (count if n else 0) by PANEL:
        if job.stop[0]:
            break
        size = min(count - start, PANEL)
        for i in range(size if worthwhile else 0):
            prefetch_row(&job.X, rows[min(start + i + 4, count - 1)])
            transform(m, &job.X, rows[start + i], w.spare, w.spare + m.padded)
            for j in range(m.transformed):
                w.panel[j * PANEL + i] = w.spare[j]
        for i in range(n):
            mask = <uint32_t>first_bits(size)
            if worthwhile:
                panel_sums(&m.bound, queries[i].point.transformed, <const double*>w.panel, PANEL, sums)
                mask &= lanes_at_most(sums, PANEL, queries[i].threshold)
            if mask:
                verify_lanes(job, queries[i], rows + start, mask, w.spare)
                tighten(job, queries[i], queries[i].found.k // 2)
    return 0


cdef int examine(Pass* w, Query* q, bint last) except -1 nogil:
    """Verify the candidates that are probably wanted, or all that may be. The others wait, since most of
    them will fall out of reach before the end.
    """
    cdef Py_ssize_t i, kept = 0, n = 0
    cdef Candidate candidate
    cdef bint possible, now
    for i in range(q.candidate_count):
        candidate = q.candidates[kept] = q.candidates[i]
        possible = candidate.bound <= q.reach
        now = possible & (last | (candidate.guess <= q.reach))
        w.rows[n] = candidate.row
        n, kept = n + now, kept + (possible ^ now)
        if n == STRIP:
            verify(w.job, q, w.rows, n, w.spare)
            n = 0
    verify(w.job, q, w.rows, n, w.spare)
    q.candidate_count, q.promising = kept, 0
    tighten(w.job, q, q.found.k // 8)
    return 0


cdef int make_room(Pass* w, Query* q) except -1 nogil:
    cdef Py_ssize_t room = 2 * q.candidate_room + 24
    cdef Candidate* candidates
    if q.candidate_room > 256 + q.found.k:
        examine(w, q, False)
        if 2 * q.candidate_count > q.candidate_room:
            examine(w, q, True)
        return 0
    candidates = <Candidate*>realloc(q.candidates, room * sizeof(Candidate))
    if candidates == NULL:
        with gil:
            raise MemoryError("There is no memory for the search.")
    q.candidates, q.candidate_room = candidates, room
    return 0


cdef inline int candidate(Pass* w, const Grid* grid, const Coded* c, int32_t row, int32_t score) except -1 nogil:
    cdef Query* q = c.query
    cdef double steps = steps_at(w.job.metric, c, score), guess = (steps + c.excess) * grid.step
    if q.candidate_count == q.candidate_room:
        make_room(w, q)
    q.candidates[q.candidate_count] = Candidate((steps - c.slack) * grid.step, guess, row)
    q.candidate_count += 1
    q.promising += guess <= q.reach
    return 0


cdef Py_ssize_t harvest(
    Pass* w, const Grid* grid, const int32_t* rows, Py_ssize_t count, Coded* c, Hits* hits
) except -1 nogil:
    """Take in the rows that beat the threshold, and return how many. Where they are many the best are verified
    first, which raises the threshold above most of the rest.
    """
    cdef const Job* job = w.job
    cdef Query* q = c.query
    cdef Py_ssize_t scores = hits.count * BLOCK, wanted = q.found.k, taken = 0, n, h, first, lane
    cdef int32_t cut, score
    cdef uint64_t mask
    cdef bint at_once
    while True:
        cut = c.threshold
        if scores > 2 * wanted:
            if cut == INT32_MIN or (hits.count > 3 and count_above(hits.scores, scores, cut) > 3 * wanted + 16):
                cut = cut_for(hits.scores, scores, wanted, cut)
        n, at_once = 0, cut > c.threshold or cut == INT32_MIN or not job.k
        for h in range(hits.count):
            first, mask = hits.blocks[h] * BLOCK, block_above(&hits.scores[h * BLOCK], cut)
            while mask:
                lane, mask = lowest_bit(mask), mask & (mask - 1)
                score, hits.scores[h * BLOCK + lane] = hits.scores[h * BLOCK + lane], INT32_MIN
                if first + lane >= count:
                    continue
                if at_once:
                    w.rows[n] = rows[first + lane]
                    n += 1
                else:
                    candidate(w, grid, c, rows[first + lane], score)
                    taken += 1
        if at_once:
            verify(job, q, w.rows, n, w.spare)
            tighten(job, q, q.found.k // 16)
        elif q.promising > q.found.k // 2:
            examine(w, q, False)
        set_threshold(job.metric, grid, c)
        taken += n
        if c.threshold >= cut:
            return taken
        wanted = scores if q.found.settled == q.found.k else 4 * wanted


cdef int visit(Pass* w, const Cell* cell, Query** queries, Py_ssize_t n) except -1 nogil:
    cdef const Job* job = w.job
    cdef const Metric* m = job.metric
    cdef Py_ssize_t words = words_of(m), stride = m.padded // 4, on = 0, off = 0, i, t, start, count, size, verified
    cdef Py_ssize_t strip = max(BLOCK, min(STRIP, 65536 // words // BLOCK * BLOCK))  # stays in the L2 cache
    cdef int outcome
    for i in range(n):
        if cell.copies:
            verify_copies(job, queries[i], cell.rows, cell.count, w.spare)
            continue
        outcome = OFF_GRID
        if cell.codes != NULL and queries[i].embedded != NULL:
            outcome = code_query(m, &cell.grid, queries[i], w.coded + on, <uint8_t*>(w.codes + on * stride))
        w.off_grid[off] = queries[i]
        on, off = on + (outcome == ON_GRID), off + (outcome == OFF_GRID)
    screen_floats(w, cell.rows, cell.count, w.off_grid, off)

    for start from 0 <= start < (cell.count if on else 0) by strip:
        count, verified = min(strip, cell.count - start), 0
        for t from 0 <= t < on by TILE_QUERIES:
            if job.stop[0]:
                return 0
            if t >= 2 * TILE_QUERIES and verified > t * (count // 4 + 2 * job.k + 16) and job.k:  # a poor grid
                for i in range(t, on):
                    w.off_grid[i - t] = w.coded[i].query
                screen_floats(w, cell.rows + start, count, w.off_grid, on - t)
                for i in range(t, on):
                    set_threshold(m, &cell.grid, w.coded + i)
                break
            size = min(TILE_QUERIES, on - t)
            tile(
                m.bound.norm, size, cell.codes + start * words, cell.bias + start, (count + BLOCK - 1) // BLOCK, words,
                w.coded + t, w.codes + t * stride, stride, w.hits,
            )
            for i in range(size):
                if w.hits[i].count:
                    verified += harvest(w, &cell.grid, cell.rows + start, count, w.coded + t + i, w.hits + i)
    return 0


cdef int conclude(Pass* w, Answers answers) except -1 nogil:
    cdef Query* q
    cdef Py_ssize_t i
    for i in range(answers.size):
        if w.job.stop[0]:
            break
        q = answers.queries + i
        if q.promising:
            examine(w, q, False)
        examine(w, q, True)
        deliver(w.job, q, &answers.pile)
    return 0
