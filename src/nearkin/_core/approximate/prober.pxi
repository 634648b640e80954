# The steps of a query, from its sketch to its answer.

cdef enum:
    LEAST_COMPARED = 4  # fewer rows than this tell too little of how good the order is
    BYTES_AHEAD = 6144  # of rows that are on their way from memory ...
    MOST_ROWS_AHEAD = 12  # ... unless that is more rows than this


@cython.final
cdef class Prober:
    """Answers one query after another, for one thread."""
    cdef ListStore store
    cdef Memory memory
    cdef ProbeQueue queue
    cdef Estimates alone  # for a query that is in no BatchedProber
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

    def __init__(self, ListStore store):
        cdef Py_ssize_t padded = store.compiled.metric.padded, line = store.sketcher.basis.count
        self.store = store
        self.memory = Memory()
        self.queue = ProbeQueue(store, 1)
        self.alone = Estimates(store, 0)
        self.answers = Answers(1)
        self.query = self.answers.queries
        self.raw = self.memory.doubles(padded)
        self.transformed = self.memory.doubles(padded)
        self.spare = self.memory.doubles(2 * padded)
        self.values = <int8_t*>self.memory.take(SKETCH_TILE * padded)
        self.products_with_basis = <int32_t*>self.memory.take(SKETCH_TILE * line * sizeof(int32_t))
        self.distances = <double*>self.memory.take(store.X.rows * sizeof(double), False)
        self.ahead = min(max(BYTES_AHEAD // store.X.row_bytes, 2), MOST_ROWS_AHEAD)

    def __dealloc__(self):
        release(&self.sorter)

    cdef inline void start(
        self, const Job* job, int count, const int64_t* numbers, void** estimates, bint products
    ) noexcept nogil:
        """Sketch a constant number of queries, up to SKETCH_TILE, and estimate the centres. Each has its Estimates."""
        cdef Py_ssize_t padded = job.metric.padded, line = self.store.sketcher.basis.count
        cdef Sketch* sketches[SKETCH_TILE]
        cdef int32_t* keys[SKETCH_TILE]
        cdef double[SKETCH_TILE] steps
        cdef const double* embedded
        cdef Point point
        cdef int i
        for i in range(count):
            prepare_point(job.metric, &job.Q, numbers[i], job.extent, &point, self.raw, self.transformed, self.spare)
            embedded = embed_point(job.metric, &point, self.transformed)
            steps[i] = INFINITY
            if embedded != NULL and not point.blank:
                steps[i] = self.store.sketcher.round_query(embedded, not products, self.values + i * padded)
            (<Estimates>estimates[i]).restart(job, numbers[i], products)
            (<Estimates>estimates[i]).failed = not steps[i] / self.store.sketcher.unit < LARGEST_STEP
            sketches[i] = &(<Estimates>estimates[i]).query.sketch
            keys[i] = (<Estimates>estimates[i]).centre_keys
        self.store.sketcher.basis.multiply(count, self.values, self.products_with_basis)
        for i in range(count):
            self.store.sketcher.finish(
                self.values + i * padded, steps[i], self.products_with_basis + i * line, sketches[i]
            )
        self.store.centres.estimate(count, <const Sketch**>sketches, products, keys)

    cdef void start_alone(self, const Job* job, int64_t number, bint products) noexcept nogil:
        cdef void* estimates = <void*>self.alone
        self.start(job, 1, &number, &estimates, products)

    cdef int probe(self, Estimates found) except -1 nogil:
        """Probe the lists that one query has chosen."""
        found.enqueue(self.queue)
        self.queue.run(found.products)
        return 0

    cdef int close_shortlist(self, Estimates found, Py_ssize_t k, const Effort* effort) except -1 nogil:
        """Probe any other list that could well hold one of the k, and sort the shortlist."""
        cdef Py_ssize_t i
        cdef float limit = estimate_of(min(found.cut, found.shortlist_cut(k)))
        found.choose_likely(limit, <float>effort.squared_cosine, <float>effort.squared_deviations)
        if found.waiting_lists:
            self.probe(found)
            found.extend_shortlist()
        found.sort_shortlist(&self.sorter)
        for i in range(min(self.ahead, found.shortlisted)):
            prefetch_row(&self.store.X, found.rows[i])
        return 0

    cdef int verify_next(self, const Job* job, Estimates found, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Verify some rows of the sorted shortlist, and rule them out of later ones."""
        cdef Query* q = self.query
        cdef Py_ssize_t i
        cdef int32_t row, coming
        cdef double value
        for i in range(count):
            row = found.rows[first + i]
            coming = found.rows[min(first + i + self.ahead, found.shortlisted - 1)]
            prefetch_value(&job.X, coming, job.X.columns - 1)  # which may lie in a line of its own
            value = distance(job.metric, &q.point, &job.X, row, coming, self.spare)
            self.distances[q.verified + i] = value
            offer(&q.found, value, row)
            found.query.keys[found.shortlist[first + i]] = ABSENT
        q.verified += count
        return 0

    cdef double displacement(self) except -1 nogil:
        """By how many places, on average, the nearest rows so far came later than a perfect order would put them."""
        cdef Query* q = self.query
        cdef Py_ssize_t hits = 0, total = 0, i
        cdef bint hit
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
        return <double>total / max(hits, 1)

    cdef bint verify_best(self, const Job* job, Estimates found, const Effort* effort, Py_ssize_t most) except -1 nogil:
        """Verify rows until the nearest come from the first few. Return False if that takes more than `most`."""
        cdef Query* q = self.query
        cdef Py_ssize_t wanted = max(q.k + <Py_ssize_t>effort.verify_depth, 2 * LEAST_COMPARED), taken = 0, count
        while wanted > q.verified:
            if wanted > most:
                return False
            # Estimates that tell rows apart badly have ranked the lists badly too.
            while wanted * effort.rows_per_verified > found.block_count * LIST_BLOCK and not found.chose_all():
                found.choose_nearest(found.list_count)
                self.probe(found)
                taken = found.shortlisted
            if taken == found.shortlisted:
                found.draw_shortlist(max(2 * (wanted - q.verified), effort.shortlist))
                found.sort_shortlist(&self.sorter)
                taken = 0
                if not found.shortlisted:
                    return found.chose_all() and found.query.limit == ABSENT
            count = min(wanted - q.verified, found.shortlisted - taken)
            self.verify_next(job, found, taken, count)
            taken += count
            wanted = q.k + <Py_ssize_t>(effort.verify_depth * (1 + self.displacement()))
        return True

    cdef bint deliver(self, const Job* job, Estimates found, const Effort* effort, Py_ssize_t most) except -1 nogil:
        """Deliver the answer from a closed shortlist. Return False if it is no good."""
        begin(job, self.query, found.number, self.raw, self.transformed, self.spare)
        cdef bint answered = self.verify_best(job, found, effort, most) and not found.failed
        self.query.screened = found.block_count * LIST_BLOCK
        self.answers.deliver(job, self.query)
        return answered

    cdef bint answer(self, const Job* job, Py_ssize_t number, const Effort* effort) except -1 nogil:
        """Answer one query alone. Return False if it needs exact search."""
        self.start_alone(job, number, job.metric.embedded_norm == PRODUCT)
        if self.alone.failed or self.alone.tail_share() > effort.most_tail:
            return False
        while choose_more(self.alone, effort):
            self.probe(self.alone)
        self.close_shortlist(self.alone, job.k, effort)
        return self.deliver(job, self.alone, effort, effort.most_verified)
