# The scan: each cell meets all the queries that cannot skip it, nearest cells first.

@cython.final
cdef class Scan(Cells):
    cdef Pass start_pass(self, const Job* job, const int64_t[::1] numbers, Answers answers, Memory memory) except *:
        cdef const Metric* m = job.metric
        cdef Py_ssize_t n = answers.size, copies = 1 + (m.transforms or m.embeds), i, j
        cdef Pass w
        cdef Query* q
        cdef double* values = memory.doubles((n * copies + 2 + PANEL * (job.X.rows >= 8)) * m.padded)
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
                for j in range(m.columns if m.exact.mode & MISSING else 0):
                    if values[j] != values[j]:
                        q.embedded = NULL
                if q.embedded != NULL:
                    if m.embeds:
                        embed(m, values, values + m.padded)
                    q.projection_error = farthest(q.embedded, m.origin, m.padded) * (m.padded + 8) * sqrt(m.padded) * 1e-15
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
        cdef double* thresholds = gaps + wide * round_up(self.count, FAN)
        cdef Query** queries = <Query**>(thresholds + wide)
        cdef double share
        cdef uint32_t mask
        cdef int v
        with nogil:
            for i in range(n):
                thresholds[i] = self.measure_gaps(answers.queries + i, gaps + i, wide)
                if answers.queries[i].point.blank:
                    verify_copies(&job, answers.queries + i, NULL, job.X.rows if part == 0 else 0, w.spare)
                    for c in range(self.count):
                        gaps[c * wide + i] = NAN
            # Home cells, then near ones, then the rest. A gap of NaN marks a cell as done.
            for stage in range(0 if self.axes.form.columns and job.k else 2, 3):
                share = 0 if stage == 0 else 0.1 if stage == 1 else 1
                for i in range(n if stage else 0):
                    thresholds[i] = share * self.widest_gap(answers.queries + i)
                for c from part <= c < self.count by parts:
                    count = 0
                    for first from 0 <= first < n by PANEL:
                        mask = 0
                        for v from 0 <= v < PANEL by WIDTH:
                            mask |= dat_most(dload(gaps + c * wide + first + v), dload(thresholds + first + v)) << v
                        mask &= <uint32_t>first_bits(n - first)
                        while mask:
                            i = first + lowest_bit(mask)
                            gaps[c * wide + i], queries[count] = NAN, answers.queries + i
                            count, mask = count + 1, mask & (mask - 1)
                    if job.stop[0]:
                        break
                    visit(&w, self.cells + c, queries, count)
                    for i in range(count):
                        thresholds[queries[i] - answers.queries] = share * self.widest_gap(queries[i]) if stage else -1
            conclude(&w, answers)
        return answers.within(&job, start, end)

    def probe(self, Batch batch, const int64_t[::1] numbers, const int32_t[:, ::1] probes):
        """Answer each of these queries from the cells in its line of `probes`, nearest first. `count` is none."""
        cdef Job job = self.job_for(batch)
        cdef Py_ssize_t n = numbers.shape[0], depth = probes.shape[1], first = 0, width, i, j, c
        cdef Answers answers = Answers(n)
        cdef Memory memory = Memory()
        cdef Pass w = self.start_pass(&job, numbers, answers, memory)
        cdef Query** queries = <Query**>memory.take(n * sizeof(Query*))
        cdef int32_t* keys = <int32_t*>memory.take((2 * n * depth + self.count + 2) * sizeof(int32_t), False)
        cdef int32_t* order = keys + n * depth
        cdef int32_t* ends = order + n * depth
        with nogil:
            while first < depth:  # the first cell, the next few, then the rest
                width = min(depth - first, 1 if first == 0 else 4 if first == 1 and depth > 12 else depth)
                for i in range(n):
                    memcpy(keys + i * width, &probes[i, first], width * sizeof(int32_t))
                group(keys, n * width, self.count + 1, ends, order)
                i = 0
                for c in range(self.count):
                    for j in range(ends[c] - i):
                        queries[j] = answers.queries + <uint32_t>order[i + j] // <uint32_t>width
                    visit(&w, self.cells + c, queries, ends[c] - i)
                    i = ends[c]
                first += width
            conclude(&w, answers)

    cdef inline double widest_gap(self, const Query* q) noexcept nogil:
        return sum_at(&self.axes.form, q.reach + q.projection_error)

    cdef double measure_gaps(self, const Query* q, double* gaps, Py_ssize_t stride) noexcept nogil:
        """Write the query's sum to each cell's box, and return the least."""
        cdef Py_ssize_t axes = self.axes.form.columns, c, lane
        cdef double[MOST_AXES] along
        cdef double[FAN] sums
        cdef double least = INFINITY
        if not axes or q.embedded == NULL:
            return 0
        project(&self.axes, q.embedded, self.compiled.metric.padded, along, NULL, 0)
        for c from 0 <= c < self.count by FAN:
            box_sums(&self.axes.form, along, <const double*>self.boxes + 2 * axes * c, sums)
            least = min(least, least_of(sums, FAN, <uint32_t>first_bits(self.count - c)))
            for lane in range(FAN):
                gaps[(c + lane) * stride] = sums[lane]
        return least
