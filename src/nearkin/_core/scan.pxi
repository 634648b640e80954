# The scan: each cell meets all the queries that cannot skip it, nearest cells first.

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
    cdef bint worthwhile = n > 1 or m.exact.norm == LP  # laying a panel out costs as much as a plain distance
    for start from 0 <= start < (count if n else 0) by PANEL:
        if job.stop[0]:
            break
        size = min(count - start, PANEL)
        for i in range(size if worthwhile else 0):
            prefetch_row(&job.X, rows[min(start + i + 4, count - 1)])
            place(m, &job.X, rows[start + i], w.spare, w.spare + m.padded)
            for j in range(m.placed):
                w.panel[j * PANEL + i] = w.spare[j]
        for i in range(n):
            mask = <uint32_t>first_bits(size)
            if worthwhile:
                panel_sums(&m.bound, queries[i].point.placed, <const double*>w.panel, PANEL, sums)
                mask &= lanes_at_most(sums, PANEL, queries[i].bar)
            if mask:
                verify_lanes(job, queries[i], rows + start, mask, w.spare)
                tighten(job, queries[i], queries[i].found.k // 2)
    return 0


cdef int examine(Pass* w, Query* q, bint last) except -1 nogil:
    """Verify the suspects that are probably wanted, or all that may be. The others wait, since most of
    them will fall out of reach before the end.
    """
    cdef Py_ssize_t i, kept = 0, n = 0
    cdef Suspect suspect
    cdef bint possible, now
    for i in range(q.suspect_count):
        suspect = q.suspects[kept] = q.suspects[i]
        possible = suspect.bound <= q.reach
        now = possible & (last | (suspect.guess <= q.reach))
        w.rows[n] = suspect.row
        n, kept = n + now, kept + (possible ^ now)
        if n == STRIP:
            verify(w.job, q, w.rows, n, w.spare)
            n = 0
    verify(w.job, q, w.rows, n, w.spare)
    q.suspect_count, q.promising = kept, 0
    tighten(w.job, q, q.found.k // 8)
    return 0


cdef int make_room(Pass* w, Query* q) except -1 nogil:
    cdef Py_ssize_t room = 2 * q.suspect_room + 24
    cdef Suspect* suspects
    if q.suspect_room > 256 + q.found.k:
        examine(w, q, False)
        if 2 * q.suspect_count > q.suspect_room:
            examine(w, q, True)
        return 0
    suspects = <Suspect*>realloc(q.suspects, room * sizeof(Suspect))
    if suspects == NULL:
        with gil:
            raise MemoryError("There is no memory for the search.")
    q.suspects, q.suspect_room = suspects, room
    return 0


cdef inline int suspect(Pass* w, const Grid* grid, const Coded* c, int32_t row, int32_t score) except -1 nogil:
    cdef Query* q = c.query
    cdef double steps = steps_at(w.job.metric, c, score), guess = (steps + c.excess) * grid.step
    if q.suspect_count == q.suspect_room:
        make_room(w, q)
    q.suspects[q.suspect_count] = Suspect((steps - c.slack) * grid.step, guess, row)
    q.suspect_count += 1
    q.promising += guess <= q.reach
    return 0


cdef Py_ssize_t harvest(
    Pass* w, const Grid* grid, const int32_t* rows, Py_ssize_t count, Coded* c, Hits* hits
) except -1 nogil:
    """Take in the rows that beat the bar, and return how many. Where they are many the best are verified
    first, which raises the bar above most of the rest.
    """
    cdef const Job* job = w.job
    cdef Query* q = c.query
    cdef Py_ssize_t scores = hits.count * BLOCK, wanted = q.found.k, taken = 0, n, h, first, lane
    cdef int32_t cut
    cdef uint64_t mask
    cdef bint at_once
    while True:
        cut = c.bar
        if scores > 2 * wanted:
            if cut == INT32_MIN or (hits.count > 3 and count_above(hits.scores, scores, cut) > 3 * wanted + 16):
                cut = cut_for(hits.scores, scores, wanted, cut)
        n, at_once = 0, cut > c.bar or cut == INT32_MIN or not job.k
        for h in range(hits.count):
            first, mask = hits.blocks[h] * BLOCK, block_above(&hits.scores[h * BLOCK], cut)
            while mask:
                lane, mask = lowest_bit(mask), mask & (mask - 1)
                if first + lane >= count:
                    pass
                elif at_once:
                    w.rows[n] = rows[first + lane]
                    n += 1
                else:
                    suspect(w, grid, c, rows[first + lane], hits.scores[h * BLOCK + lane])
                    taken += 1
                hits.scores[h * BLOCK + lane] = INT32_MIN
        if at_once:
            verify(job, q, w.rows, n, w.spare)
            tighten(job, q, q.found.k // 16)
        elif q.promising > q.found.k // 2:
            examine(w, q, False)
        set_bar(job.metric, grid, c)
        taken += n
        if c.bar >= cut:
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
            if t >= 2 * TILE_QUERIES and verified > t * (count // 4 + 2 * job.k + 16) and job.k:
                for i in range(t, on):
                    w.off_grid[i - t] = w.coded[i].query
                screen_floats(w, cell.rows + start, count, w.off_grid, on - t)
                for i in range(t, on):
                    set_bar(m, &cell.grid, w.coded + i)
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


@cython.final
cdef class Scan(Cells):
    cdef Pass start_pass(self, const Job* job, const int64_t[::1] numbers, Answers answers, Memory memory) except *:
        cdef const Metric* m = job.metric
        cdef Py_ssize_t n = answers.size, copies = 1 + (m.moved or m.stretched), i, j
        cdef Pass w
        cdef Query* q
        cdef double* values = memory.doubles((n * copies + 2 + PANEL) * m.padded)
        w.job, w.spare = job, values + n * copies * m.padded
        w.panel = w.spare + 2 * m.padded
        w.codes = <int32_t*>memory.take((n + TILE_QUERIES) * (m.padded + sizeof(Coded) + sizeof(Query*)))
        w.coded = <Coded*>(w.codes + (n + TILE_QUERIES) * (m.padded // 4))
        w.off_grid = <Query**>(w.coded + n + TILE_QUERIES)
        w.hits = <Hits*>memory.take(TILE_QUERIES * sizeof(Hits) + STRIP * sizeof(int32_t), False)
        w.rows = <int32_t*>(w.hits + TILE_QUERIES)
        with nogil:
            for i in range(n):
                q = answers.queries + i
                prefetch_row(&job.Q, numbers[min(i + 2, n - 1)])
                begin(job, q, numbers[i], values, values + m.padded, w.spare)
                q.embedded = values + (copies - 1) * m.padded
                for j in range(m.columns if m.exact.mode & GAPS else 0):
                    if values[j] != values[j]:
                        q.embedded = NULL
                if q.embedded != NULL:
                    if m.stretched:
                        embed(m, values, values + m.padded)
                    q.drift = farthest(q.embedded, m.origin, m.padded) * (m.padded + 8) * sqrt(m.padded) * 1e-15
                values += copies * m.padded
        return w

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, Py_ssize_t part=0, Py_ssize_t parts=1):
        """Answer these queries from every `parts`-th cell, starting at `part`."""
        cdef Job job = self.job_for(batch)
        cdef const Metric* m = job.metric
        cdef Py_ssize_t n = end - start, wide = round_up(n, PANEL) + 8, i, c, count, first
        cdef Answers answers = Answers(n)
        cdef Memory memory = Memory()
        cdef Pass w = self.start_pass(&job, np.arange(start, end, dtype=np.int64), answers, memory)
        cdef double* gaps = memory.doubles(wide * (round_up(self.count, FAN) + 2))
        cdef double* bars = gaps + wide * round_up(self.count, FAN)
        cdef Query** queries = <Query**>(bars + wide)
        cdef double share
        cdef uint32_t mask
        cdef int v
        with nogil:
            for i in range(n):
                bars[i] = self.measure_gaps(answers.queries + i, gaps + i, wide)
            # Home cells, then near ones, then the rest. A gap of NaN marks a cell as done.
            for stage in range(0 if self.axes.form.columns and job.k else 2, 3):
                share = 0 if stage == 0 else 0.1 if stage == 1 else 1
                for i in range(n if stage else 0):
                    bars[i] = share * self.widest_gap(answers.queries + i)
                for c from part <= c < self.count by parts:
                    count = 0
                    for first from 0 <= first < n by PANEL:
                        mask = 0
                        for v from 0 <= v < PANEL by WIDTH:
                            mask |= dat_most(dload(gaps + c * wide + first + v), dload(bars + first + v)) << v
                        mask &= <uint32_t>first_bits(n - first)
                        while mask:
                            i = first + lowest_bit(mask)
                            gaps[c * wide + i], queries[count] = NAN, answers.queries + i
                            count, mask = count + 1, mask & (mask - 1)
                    if job.stop[0]:
                        break
                    visit(&w, self.cells + c, queries, count)
                    for i in range(count):
                        bars[queries[i] - answers.queries] = share * self.widest_gap(queries[i]) if stage else -1
            conclude(&w, answers)
        return answers.within(&job, start, end)

    def probe(self, Batch batch, const int64_t[::1] numbers, const int32_t[:, ::1] probes):
        """Answer each of these queries from the cells in its line of `probes`, nearest first."""
        cdef Job job = self.job_for(batch)
        cdef Py_ssize_t n = numbers.shape[0], depth = probes.shape[1], first = 0, width, i, j, c
        cdef Answers answers = Answers(n)
        cdef Memory memory = Memory()
        cdef Pass w = self.start_pass(&job, numbers, answers, memory)
        cdef Query** queries = <Query**>memory.take(n * sizeof(Query*))
        cdef int32_t* keys = <int32_t*>memory.take((2 * n * depth + self.count + 1) * sizeof(int32_t), False)
        cdef int32_t* order = keys + n * depth
        cdef int32_t* ends = order + n * depth
        with nogil:
            while first < depth:  # the first cell, the next few, then the rest
                width = min(depth - first, 1 if first == 0 else 4 if first == 1 and depth > 12 else depth)
                for i in range(n):
                    memcpy(keys + i * width, &probes[i, first], width * sizeof(int32_t))
                group(keys, n * width, self.count, ends, order)
                i = 0
                for c in range(self.count):
                    for j in range(ends[c] - i):
                        queries[j] = answers.queries + <uint32_t>order[i + j] // <uint32_t>width
                    visit(&w, self.cells + c, queries, ends[c] - i)
                    i = ends[c]
                first += width
            conclude(&w, answers)

    cdef inline double widest_gap(self, const Query* q) noexcept nogil:
        return sum_at(&self.axes.form, q.reach + q.drift)

    cdef double measure_gaps(self, const Query* q, double* gaps, Py_ssize_t stride) noexcept nogil:
        """Write the query's sum to each cell's box, and return the least."""
        cdef Py_ssize_t axes = self.axes.form.columns, c, lane
        cdef double[MOST_AXES] along
        cdef double[FAN] sums
        cdef double least = INFINITY
        if not axes or q.embedded == NULL:
            return 0
        project(&self.axes, q.embedded, self.measure.metric.padded, along)
        for c from 0 <= c < self.count by FAN:
            box_sums(&self.axes.form, along, <const double*>self.boxes + 2 * axes * c, sums)
            least = min(least, least_of(sums, FAN, <uint32_t>first_bits(self.count - c)))
            for lane in range(FAN):
                gaps[(c + lane) * stride] = sums[lane]
        return least
