# What the lists and the graph share: sketching a query, verifying its shortlist, and the entry points.

cdef enum:
    LEAST_COMPARED = 4  # fewer rows than this tell too little of how good the order is
    BYTES_AHEAD = 6144  # of rows that are on their way from memory ...
    MOST_ROWS_AHEAD = 12  # ... unless that is more rows than this

cdef double PLAIN_VALUE = 1e100  # no metric refuses a smaller magnitude


cdef class SketchSearcher:
    """Answers one query after another, for one thread. A subclass finds each one's shortlist."""
    cdef Sketcher sketcher
    cdef Memory memory
    cdef Answers answers
    cdef Query* query
    cdef Collector sorter
    cdef double* raw
    cdef double* transformed
    cdef double* spare
    cdef int8_t* values  # a tile of queries, rounded ...
    cdef int32_t* products_with_basis  # ... and multiplied
    cdef double* distances  # of the rows that have been verified, in that order
    cdef Py_ssize_t ahead  # how many rows early one is fetched
    cdef double remoteness  # of the last query: see `Safeguards`

    def __init__(self, Engine engine, Sketcher sketcher):
        cdef Py_ssize_t padded = engine.compiled.metric.padded
        self.sketcher = sketcher
        self.memory = Memory()
        self.answers = Answers(1)
        self.query = self.answers.queries
        self.raw = self.memory.doubles(padded)
        self.transformed = self.memory.doubles(padded)
        self.spare = self.memory.doubles(2 * padded)
        self.values = <int8_t*>self.memory.take(SKETCH_TILE * padded)
        self.products_with_basis = <int32_t*>self.memory.take(SKETCH_TILE * sketcher.basis.count * sizeof(int32_t))
        self.distances = <double*>self.memory.take(engine.X.rows * sizeof(double), False)
        self.ahead = min(max(BYTES_AHEAD // engine.X.row_bytes, 2), MOST_ROWS_AHEAD)

    def __dealloc__(self):
        release(&self.sorter)

    cdef int set_effort(self, effort) except -1:
        raise NotImplementedError

    cdef bint answer(self, const Job* job, Py_ssize_t number) except -1 nogil:
        """Answer one query. Return False if it needs exact search."""
        raise NotImplementedError

    @cython.final
    cdef inline uint32_t sketch_queries(
        self, const Job* job, int count, const int64_t* numbers, Sketch** sketches, bint products
    ) noexcept nogil:
        """Sketch a constant number of queries, up to SKETCH_TILE. Return a bit for each that can have no sketch."""
        cdef Py_ssize_t padded = job.metric.padded, line = self.sketcher.basis.count
        cdef double[SKETCH_TILE] steps
        cdef const double* embedded
        cdef Point point
        cdef uint32_t failed = 0
        cdef int i
        for i in range(count):
            prepare_point(job.metric, &job.Q, numbers[i], job.extent, &point, self.raw, self.transformed, self.spare)
            embedded = embed_point(job.metric, &point, self.transformed)
            steps[i] = INFINITY
            if embedded != NULL and not point.blank:
                steps[i] = self.sketcher.round_query(embedded, not products, self.values + i * padded)
            failed |= <uint32_t>(not steps[i] / self.sketcher.unit < LARGEST_STEP) << i
        self.sketcher.basis.multiply(count, self.values, self.products_with_basis)
        for i in range(count):
            self.sketcher.finish(self.values + i * padded, steps[i], self.products_with_basis + i * line, sketches[i])
        return failed

    @cython.final
    cdef inline void fetch_first(self, const Job* job, const int32_t* rows, Py_ssize_t listed) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(min(self.ahead, listed)):
            prefetch_row(&job.X, rows[i])

    @cython.final
    cdef int verify_rows(
        self, const Job* job, const int32_t* rows, Py_ssize_t count, Py_ssize_t listed
    ) except -1 nogil:
        """Verify the first `count` of the listed rows."""
        cdef Query* q = self.query
        cdef Py_ssize_t i
        cdef int32_t coming
        cdef double value
        for i in range(count):
            coming = rows[min(i + self.ahead, listed - 1)]
            prefetch_value(&job.X, coming, job.X.columns - 1)  # which may lie in a line of its own
            value = distance(job.metric, &q.point, &job.X, rows[i], coming, self.spare)
            self.distances[q.verified + i] = value
            offer(&q.found, value, rows[i])
        q.verified += count
        return 0

    @cython.final
    cdef Py_ssize_t rows_to_verify(self, double depth) except -1 nogil:
        """Beyond k, `depth` rows for each place by which the nearest so far came late on average, and for one more."""
        cdef Query* q = self.query
        cdef Py_ssize_t hits = 0, total = 0, i
        cdef bint hit
        if not q.verified:
            return max(q.k + <Py_ssize_t>depth, 2 * LEAST_COMPARED)
        update_limit(q, 0)
        cdef double limit = q.limit
        if q.k < LEAST_COMPARED:
            reset(&self.sorter, LEAST_COMPARED, INFINITY, True)
            for i in range(q.verified):
                offer(&self.sorter, self.distances[i], i)
            limit = limit_of(&self.sorter, 0).distance
        for i in range(q.verified):
            hit = (hits < max(q.k, LEAST_COMPARED)) & (self.distances[i] <= limit)
            total += hit * (i - hits)
            hits += hit
        return q.k + <Py_ssize_t>(depth * (1 + <double>total / max(hits, 1)))


cdef class SketchEngine(Engine):
    """Searches rows by their sketches. An `effort` is what the subclass's searcher takes."""
    cdef Sketcher sketcher
    cdef list idle  # searchers that no thread is using

    def __init__(self, Sketcher sketcher, X, double extent):
        Engine.__init__(self, sketcher.compiled, X, extent)
        self.sketcher = sketcher
        self.idle = []

    cdef SketchSearcher new_searcher(self):
        raise NotImplementedError

    cdef SketchSearcher borrow(self):
        try:
            return self.idle.pop()
        except IndexError:
            return self.new_searcher()

    def search(self, Batch batch, effort, const int64_t[::1] numbers):
        """Answer these queries one by one. Return the numbers of those that need exact search instead."""
        cdef Job job = self.job_for(batch)
        cdef SketchSearcher searcher = self.borrow()
        cdef Py_ssize_t i
        left = []
        searcher.set_effort(effort)
        with nogil:
            for i in range(numbers.shape[0]):
                if job.stop[0]:
                    break
                if not searcher.answer(&job, numbers[i]):
                    with gil:
                        left.append(numbers[i])
        self.idle.append(searcher)
        return left

    def search_one(self, Q, Py_ssize_t k, const uint8_t[::1] allowed, effort):
        """The distances and rows that `search` gives for one query, without a Batch.

        None if it needs exact search, or if Q is anything but a C-ordered array of one row of plain values.
        """
        cdef Job job
        cdef bint answered
        if plain_columns(Q) != self.X.columns or len(Q) != 1:
            return None
        result = empty_answer(1, k)
        job = self.plain_job(Q, k, result, None)
        if allowed is not None:
            job.allowed = &allowed[0]
        cdef SketchSearcher searcher = self.borrow()
        searcher.set_effort(effort)
        with nogil:
            read_row(&job.Q, 0, searcher.raw)
            answered = dot(searcher.raw, searcher.raw, job.metric.padded) < PLAIN_VALUE * PLAIN_VALUE
            answered = answered and searcher.answer(&job, 0) and job.rows[k - 1] >= 0
        self.idle.append(searcher)
        return result if answered else None

    def remoteness(self, Batch batch, effort):
        """That of each query, or 1 for one that is given up before it is known."""
        cdef Job job = self.job_for(batch)
        cdef SketchSearcher searcher = self.borrow()
        cdef double[::1] found = np.empty(job.Q.rows)
        cdef Py_ssize_t number
        searcher.set_effort(effort)
        with nogil:
            for number in range(job.Q.rows):
                searcher.remoteness = 1
                searcher.answer(&job, number)
                found[number] = searcher.remoteness
        self.idle.append(searcher)
        return np.asarray(found)

    def tail_shares(self, Batch batch):
        """The `tail_share` of each query."""
        cdef Job job = self.job_for(batch)
        cdef SketchSearcher searcher = self.borrow()
        cdef int8_t[::1] codes = np.empty(self.sketcher.width, np.int8)
        cdef Sketch sketch
        cdef Sketch* sketches = &sketch
        cdef int64_t number
        sketch.codes = &codes[0]
        shares = []
        for number in range(job.Q.rows):
            failed = searcher.sketch_queries(&job, 1, &number, &sketches, job.metric.embedded_norm == PRODUCT)
            shares.append(0 if failed else tail_share(&sketch))
        self.idle.append(searcher)
        return shares
