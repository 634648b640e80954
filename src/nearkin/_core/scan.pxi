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
    for start from 0 <= start < (count if n else 0) by PANEL:
        if job.stop[0]:
            break
        size = min(count - start, PANEL)
        for i in range(size if n > 1 else 0):  # laying a panel out costs as much as verifying it once
            prefetch_row(&job.X, rows[min(start + i + 4, count - 1)])
            place(m, &job.X, rows[start + i], w.spare, w.spare + m.padded)
            for j in range(m.placed):
                w.panel[j * PANEL + i] = w.spare[j]
        for i in range(n):
            mask = <uint32_t>first_bits(size)
            if n > 1:
                panel_sums(&m.bound, queries[i].point.placed, <const double*>w.panel, PANEL, sums)
                mask &= lanes_at_most(sums, PANEL, queries[i].bar)
            if mask:
                verify_lanes(job, queries[i], rows + start, mask, w.spare)
                tighten(job, queries[i], queries[i].found.k // 2)
    return 0


cdef Py_ssize_t harvest(
    Pass* w, const Grid* grid, const int32_t* rows, Py_ssize_t count, Coded* c, const Hits* hits
) except -1 nogil:
    """Verify the rows that beat the bar, and return how many. Where they are many the best go first,
    which raises the bar above most of the rest.
    """
    cdef const Job* job = w.job
    cdef Query* q = c.query
    cdef Py_ssize_t scores = hits.count * BLOCK, wanted = q.found.k, verified = 0, n, h, first
    cdef int32_t ceiling = INT32_MAX, cut
    cdef uint64_t mask
    while c.bar < ceiling:
        cut = c.bar
        if scores > 2 * wanted and hits.count > 1 and count_above(hits.scores, scores, cut) > 2 * wanted + 8:
            cut = min(cut_for(hits.scores, scores, wanted, cut), ceiling)
        n = 0
        for h in range(hits.count):
            first = hits.blocks[h] * BLOCK
            mask = block_above(&hits.scores[h * BLOCK], cut) & first_bits(count - first)
            if ceiling != INT32_MAX:
                mask &= ~block_above(&hits.scores[h * BLOCK], ceiling)
            while mask:
                w.rows[n] = rows[first + lowest_bit(mask)]
                n += 1
                mask &= mask - 1
        verify(job, q, w.rows, n, w.spare)
        if tighten(job, q, q.found.k // 8):
            set_bar(job.metric, grid, c)
        verified, ceiling, wanted = verified + n, cut, (count if q.found.settled == q.found.k else 4 * wanted)
    return verified


cdef int visit(Pass* w, const Cell* cell, Query** queries, Py_ssize_t n) except -1 nogil:
    cdef const Job* job = w.job
    cdef const Metric* m = job.metric
    cdef Py_ssize_t words = words_of(m), stride = m.padded // 4, on = 0, off = 0, i, t, start, count, size, verified
    cdef Py_ssize_t strip = max(BLOCK, min(STRIP, STRIP_WORDS // words // BLOCK * BLOCK))  # stays in the L2 cache
    cdef int outcome
    for i in range(n):
        if cell.copies:
            verify_copies(job, queries[i], cell.rows, cell.count, w.spare)
            tighten(job, queries[i], 0)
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


cdef class Scan(Cells):
    cdef Pass start_pass(self, const Job* job, Py_ssize_t start, Answers answers, Memory memory) except *:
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
                begin(job, q, start + i, values, values + m.padded, w.spare)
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
        cdef Py_ssize_t n = end - start, wide = round_up(self.count, FAN), i, c, count, axes = self.axes.form.columns
        cdef Answers answers = Answers(n)
        cdef Memory memory = Memory()
        cdef Pass w = self.start_pass(&job, start, answers, memory)
        cdef double* gaps = memory.doubles(n * (wide + 2))
        cdef double* nearest = gaps + n * wide
        cdef Query** queries = <Query**>(nearest + n)
        cdef double[MOST_AXES] along
        cdef double share, bar
        cdef Query* q
        with nogil:
            for i in range(n):
                q = answers.queries + i
                if axes and q.embedded != NULL:
                    project(&self.axes, q.embedded, m.padded, along)
                    for c from 0 <= c < wide by FAN:
                        box_sums(&self.axes.form, along, <const double*>self.boxes + 2 * axes * c, gaps + i * wide + c)
                    span(<const double*>gaps + i * wide, self.count, nearest + i, &bar)
            # Home cells, then near ones, then the rest. A gap of NaN marks a cell as done.
            for stage in range(0 if axes and job.k else 2, 3):
                share = NEAR if stage == 1 else 1
                for c from part <= c < self.count by parts:
                    count = 0
                    for i in range(n):
                        q = answers.queries + i
                        if stage == 0:
                            bar = nearest[i]
                        else:
                            bar = share * sum_at(&self.axes.form, reach_of(m, &q.point, q.found.limit) + q.drift)
                        if gaps[i * wide + c] <= bar:
                            gaps[i * wide + c], nearest[i], queries[count] = NAN, NAN, q
                            count += 1
                    if job.stop[0]:
                        break
                    visit(&w, self.cells + c, queries, count)
            for i in range(n):
                deliver(&job, answers.queries + i, &answers.pile)
        return answers.within(&job, start, end)

cdef double NEAR = 0.2
cdef Py_ssize_t STRIP_WORDS = 65536


def tune_scan(near, words):
    global NEAR, STRIP_WORDS
    NEAR, STRIP_WORDS = near, words
