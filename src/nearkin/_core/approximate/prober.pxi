# The steps of a query, from its sketch to its answer.

@cython.final
cdef class Prober(SketchSearcher):
    """Finds a shortlist in the lists."""
    cdef ListStore store
    cdef ProbeQueue queue
    cdef Estimates alone  # for a query that is in no BatchedProber ...
    cdef Effort effort  # ... likewise

    def __init__(self, ListStore store):
        SketchSearcher.__init__(self, store, store.sketcher)
        self.store = store
        self.queue = ProbeQueue(store, 1)
        self.alone = Estimates(store, 0)

    cdef int set_effort(self, effort) except -1:
        self.effort = effort
        return 0

    cdef inline void start(
        self, const Job* job, int count, const int64_t* numbers, void** estimates, bint products
    ) noexcept nogil:
        """Sketch a constant number of queries, up to SKETCH_TILE, and estimate the centres. Each has its Estimates."""
        cdef Sketch* sketches[SKETCH_TILE]
        cdef int32_t* keys[SKETCH_TILE]
        cdef int i
        for i in range(count):
            (<Estimates>estimates[i]).restart(job, numbers[i], products)
            sketches[i] = &(<Estimates>estimates[i]).query.sketch
            keys[i] = (<Estimates>estimates[i]).centre_keys
        cdef uint32_t failed = self.sketch_queries(job, count, numbers, sketches, products)
        for i in range(count):
            (<Estimates>estimates[i]).failed = failed >> i & 1
        self.store.centres.estimate(count, <const Sketch**>sketches, products, keys)

    cdef void start_alone(self, const Job* job, int64_t number, bint products) noexcept nogil:
        cdef void* estimates = <void*>self.alone
        self.start(job, 1, &number, &estimates, products)

    cdef int probe(self, Estimates found) except -1 nogil:
        """Probe the lists that one query has chosen."""
        found.enqueue(self.queue)
        self.queue.run(found.products)
        return 0

    cdef int close_shortlist(self, const Job* job, Estimates found, const Effort* effort) except -1 nogil:
        """Probe any other list that could well hold one of the k, and sort the shortlist."""
        cdef float limit = estimate_of(min(found.cut, found.shortlist_cut(job.k)))
        found.choose_likely(limit, <float>effort.squared_cosine, <float>effort.squared_deviations)
        if found.waiting_lists:
            self.probe(found)
            found.extend_shortlist()
        found.sort_shortlist(&self.sorter)
        self.fetch_first(job, found.rows, found.shortlisted)
        return 0

    cdef bint verify_best(self, const Job* job, Estimates found, const Effort* effort, Py_ssize_t most) except -1 nogil:
        """Verify rows until the nearest come from the first few. Return False if that takes more than `most`."""
        cdef Query* q = self.query
        cdef Py_ssize_t wanted = self.rows_to_verify(effort.verify_depth), taken = 0, count, i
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
            self.verify_rows(job, found.rows + taken, count, found.shortlisted - taken)
            for i in range(taken, taken + count):  # so that no later shortlist has them
                found.query.keys[found.shortlist[i]] = ABSENT
            taken += count
            wanted = self.rows_to_verify(effort.verify_depth)
        return True

    cdef bint deliver(self, const Job* job, Estimates found, const Effort* effort, Py_ssize_t most) except -1 nogil:
        """Deliver the answer from a closed shortlist. Return False if it is no good."""
        begin(job, self.query, found.number, self.raw, self.transformed, self.spare)
        cdef bint answered = self.verify_best(job, found, effort, most) and not found.failed
        self.query.screened = found.block_count * LIST_BLOCK
        self.answers.deliver(job, self.query)
        return answered

    cdef bint answer(self, const Job* job, Py_ssize_t number) except -1 nogil:
        cdef const Effort* effort = &self.effort
        self.start_alone(job, number, job.metric.embedded_norm == PRODUCT)
        if self.alone.failed or tail_share(&self.alone.query.sketch) > effort.most_tail:
            return False
        while choose_more(self.alone, effort):
            self.probe(self.alone)
        # If the origin is nearer than the k-th row, the neighbours lie around it, at the edges of many lists.
        cdef double apart = max(estimate_of(min(self.alone.cut, self.alone.shortlist_cut(job.k))), 0.0)
        cdef double squares = self.alone.query.sketch.squares
        self.remoteness = 0 if self.alone.products else 1 / (1 + squares / (apart + LEAST_SUM))
        if apart > squares and self.remoteness > effort.most_remote:
            return False
        self.close_shortlist(job, self.alone, effort)
        return self.deliver(job, self.alone, effort, effort.most_verified)
