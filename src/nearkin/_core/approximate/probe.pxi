# How far one query looks.
#
# Lists are probed in order of their centres, and rows are verified in order of their estimates. Either stage goes
# on until it is several times as deep as the best rows so far were found, so a query that the order suits badly
# looks farther by itself.

cdef enum:
    RULED_OUT_FROM = 24  # a pass over the centres pays for a query that wants one in this many lists
    LEAST_WITNESSES = 4  # fewer rows than this tell too little of how good the order is

cdef struct Effort:
    # `nearkin._search.methods.approximate.effort.Effort` explains the fields.
    Py_ssize_t pool, first_lists, most_verified
    double depth, least_depth, squared_cosine, verify_depth, rows_per_verified


cdef inline double lists_for(const Effort* effort, double rank) noexcept nogil:
    """How many lists to probe when the pool has this mean rank.

    A fixed number fails hard queries, and a fixed multiple of the rank wastes work on them. The power of 11/16 lies
    between. It is made of roots, since the last digit of `pow` varies between systems.
    """
    cdef double eighth = sqrt(sqrt(sqrt(rank)))
    return max(effort.depth * sqrt(rank) * eighth * sqrt(eighth), effort.least_depth * rank)


@cython.final
cdef class Prober(Estimates):
    """Answers one query after another, for one thread."""
    cdef Answers answers
    cdef Query* query
    cdef Collector sorter
    cdef double* raw
    cdef double* transformed
    cdef double* spare
    cdef uint8_t* values
    cdef int32_t* products_with_basis
    cdef double* distances  # of the rows that have been verified, in that order
    cdef Py_ssize_t taken  # how many rows of the sorted shortlist have been verified

    def __init__(self, ListStore store):
        Estimates.__init__(self, store)
        cdef Py_ssize_t padded = store.compiled.metric.padded
        self.answers = Answers(1)
        self.query = self.answers.queries
        self.raw = self.memory.doubles(padded)
        self.transformed = self.memory.doubles(padded)
        self.spare = self.memory.doubles(2 * padded)
        self.values = <uint8_t*>self.memory.take(padded)
        self.products_with_basis = self.words(store.sketcher.basis.count)
        self.distances = <double*>self.memory.take(store.X.rows * sizeof(double), False)

    def __dealloc__(self):
        release(&self.sorter)

    cdef bint start(self, const Job* job, Py_ssize_t number, bint products) noexcept nogil:
        """Open a query and estimate the centres. Return whether it has a sketch."""
        begin(job, self.query, number, self.raw, self.transformed, self.spare)
        cdef const double* embedded = embed_point(job.metric, &self.query.point, self.transformed)
        if self.query.point.blank or embedded == NULL:
            return False
        if not self.store.sketcher.sketch_query(
            embedded, not products, self.values, self.products_with_basis, &self.sketch
        ):
            return False
        self.estimate_centres(products, &self.query.filter)
        return True

    cdef inline bint probed_all(self) noexcept nogil:
        return self.list_count + self.ruled_out == self.store.centres.count

    cdef int probe(self, const Effort* effort) except -1 nogil:
        """Probe until the pool, the rows with the least estimates, comes from the first few of the lists."""
        cdef Py_ssize_t wanted = effort.first_lists, k = self.query.k
        while wanted > self.list_count + self.list_count // SURPLUS_SHARE and not self.probed_all():
            if self.cut != ABSENT and wanted > self.store.centres.count // RULED_OUT_FROM:
                self.rule_out_lists()
            self.probe_nearest(wanted - self.list_count)
            self.update_shortlist(effort.pool)
            if self.shortlisted < effort.pool:
                wanted = 2 * self.list_count
            else:
                wanted = <Py_ssize_t>min(lists_for(effort, self.mean_rank()), 2.0 * self.centre_count)
        self.sort_shortlist()
        if self.shortlisted >= k:
            self.probe_likely(estimate_of(self.keys[self.shortlist[k - 1]]), <float>effort.squared_cosine)
            if self.seen < self.shelf_count * SHELF:
                self.extend_shortlist()
                self.sort_shortlist()
        return 0

    cdef int sort_shortlist(self) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.shortlisted):
            self.shortlist_keys[i] = self.keys[self.shortlist[i]]
        self.taken = 0
        return sort_by_key(self.shortlist_keys, self.shortlist, self.shortlisted, &self.sorter)

    cdef int verify_next(self, const Job* job, Py_ssize_t count) except -1 nogil:
        """Verify the next rows of the shortlist, and rule them out of later ones."""
        cdef Query* q = self.query
        cdef const int32_t* places = self.shortlist + self.taken
        cdef Py_ssize_t ahead = rows_ahead(&job.X), i
        cdef int32_t* rows = self.shortlist_keys  # which sorting has finished with
        cdef double value
        for i in range(count):
            rows[i] = self.row_at(places[i])
            self.keys[places[i]] = ABSENT
        for i in range(min(ahead, count)):
            prefetch_row(&job.X, rows[i])
        for i in range(count):
            value = distance(job.metric, &q.point, &job.X, rows[i], rows[min(i + ahead, count - 1)], self.spare)
            self.distances[q.verified + i] = value
            offer(&q.found, value, rows[i])
        q.verified += count
        self.taken += count
        return 0

    cdef double lateness(self) except -1 nogil:
        """By how many places, on average, the nearest rows so far came later than a perfect order would put them."""
        cdef Query* q = self.query
        cdef Py_ssize_t hits = 0, total = 0, i
        cdef bint hit
        update_limit(q, 0)
        cdef double limit = q.limit
        if q.k < LEAST_WITNESSES:
            reset(&self.sorter, LEAST_WITNESSES, INFINITY, True)
            for i in range(q.verified):
                offer(&self.sorter, self.distances[i], i)
            limit = limit_of(&self.sorter, 0).distance
        for i in range(q.verified):
            hit = (hits < max(q.k, LEAST_WITNESSES)) & (self.distances[i] <= limit)
            total += hit * (i - hits)
            hits += hit
        return <double>total / max(hits, 1)

    cdef bint verify_best(self, const Job* job, const Effort* effort) except -1 nogil:
        """Verify rows until the nearest come from the first few. Return False if that takes too many."""
        cdef Query* q = self.query
        cdef Py_ssize_t wanted = max(q.k + <Py_ssize_t>effort.verify_depth, 2 * LEAST_WITNESSES)
        while wanted > q.verified:
            if wanted > effort.most_verified:
                return False
            # Estimates that tell rows apart badly have ranked the lists badly too.
            while wanted * effort.rows_per_verified > self.shelf_count * SHELF and not self.probed_all():
                self.probe_nearest(self.list_count)
                self.taken = self.shortlisted
            if self.taken == self.shortlisted:
                self.draw_shortlist(max(2 * (wanted - q.verified), effort.pool))
                self.sort_shortlist()
                if not self.shortlisted:
                    return self.probed_all()
            self.verify_next(job, min(wanted - q.verified, self.shortlisted - self.taken))
            wanted = q.k + <Py_ssize_t>(effort.verify_depth * (1 + self.lateness()))
        return True

    cdef bint answer(self, const Job* job, Py_ssize_t number, const Effort* effort) except -1 nogil:
        """Deliver the query's answer. Return False if it is no good, and the query needs exact search."""
        cdef bint answered = self.start(job, number, job.metric.embedded_norm == PRODUCT)
        if answered:
            self.probe(effort)
            answered = self.verify_best(job, effort)
            self.query.screened = self.shelf_count * SHELF
        self.answers.deliver(job, self.query)
        return answered
