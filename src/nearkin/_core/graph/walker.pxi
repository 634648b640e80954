# The walk: expand the nearest row that has not been expanded, until none is left within a limit.
#
# The limit is a little beyond the k-th estimate, so a query among many rows that are about as near walks farther by
# itself. To expand a row is to estimate the rows that its edges lead to.

cdef enum:
    # Rows that are expanded at once. Their neighbours' nodes are fetched while those of the step before are estimated.
    STEP = 2
    STEP_WITH_SLACK = 6  # by then few rows are expanded in vain

cdef struct WalkEffort:
    # `nearkin._search.methods.approximate.graph.WalkEffort` explains the fields.
    Py_ssize_t spare_rows, most_met
    double slack, noise, tail_weight, verify_depth, most_tail, most_remote
    bint hides


cdef class GraphStore(SketchEngine):
    """The nodes and the edges, and the rows at which every walk starts: a multiple of DEGREE."""
    cdef const uint8_t[:, ::1] nodes
    cdef const int32_t[:, ::1] edges
    cdef const int32_t[::1] entries

    def __init__(self, Sketcher sketcher, X, double extent, nodes, edges, entries):
        SketchEngine.__init__(self, sketcher, X, extent)
        self.nodes = nodes
        self.edges = edges
        self.entries = entries


@cython.final
cdef class Walker(SketchSearcher):
    """Finds a shortlist in the graph."""
    cdef const uint8_t* nodes  # of the GraphStore, which outlives its walkers
    cdef const int32_t* edges
    cdef const int32_t[::1] entries
    cdef Py_ssize_t node_bytes
    cdef WalkEffort walk

    cdef Sketch sketch
    cdef NodeQuery coded
    cdef bint products
    cdef double aversion  # under products, how far the query points away from the origin of the rows' sketches
    cdef Filter filter
    cdef uint64_t* seen  # a bit for each row that has been met
    cdef int32_t* met  # those rows, ...
    cdef float* estimates  # ... and their estimates, or infinity once they have been expanded
    cdef Py_ssize_t met_count
    cdef int32_t* queue  # the places in `met` of the rows to expand, ...
    cdef int32_t* queue_keys  # ... and the keys of their estimates
    cdef Py_ssize_t queued
    cdef Collector best  # the least estimates of admitted rows
    cdef float limit
    cdef double entry_mean  # of their estimates
    cdef int32_t* shortlist  # the admitted rows that have been expanded, ...
    cdef float* shortlist_estimates  # ... and their estimates
    cdef int32_t* shortlist_keys
    cdef int32_t* sorted_rows
    cdef Py_ssize_t shortlisted

    def __init__(self, GraphStore store):
        SketchSearcher.__init__(self, store, store.sketcher)
        cdef Py_ssize_t room = store.X.rows + 2 * KEY_RUN  # only what a query uses is ever touched
        self.nodes = &store.nodes[0, 0]
        self.edges = &store.edges[0, 0]
        self.entries = store.entries
        self.node_bytes = store.nodes.shape[1]
        self.sketch.codes = <int8_t*>self.memory.take(store.sketcher.width)
        self.coded.lows = <int8_t*>self.memory.take(self.node_bytes)
        self.coded.highs = <int8_t*>self.memory.take(self.node_bytes)
        self.seen = new_marks(self.memory, store.X.rows)
        self.met = <int32_t*>self.memory.take(room * sizeof(int32_t), False)
        self.estimates = <float*>self.memory.take(room * sizeof(float), False)
        self.queue = <int32_t*>self.memory.take(room * sizeof(int32_t), False)
        self.queue_keys = <int32_t*>self.memory.take(room * sizeof(int32_t), False)
        self.shortlist = <int32_t*>self.memory.take(room * sizeof(int32_t), False)
        self.shortlist_estimates = <float*>self.memory.take(room * sizeof(float), False)
        self.shortlist_keys = <int32_t*>self.memory.take(room * sizeof(int32_t), False)
        self.sorted_rows = <int32_t*>self.memory.take(room * sizeof(int32_t), False)

    def __dealloc__(self):
        release(&self.best)

    cdef int set_effort(self, effort) except -1:
        self.walk = effort
        return 0

    cdef inline void meet(self, const int32_t* rows) noexcept nogil:
        """Add those of DEGREE rows that are new to `met`."""
        cdef uint64_t* seen = self.seen
        cdef int32_t* met = self.met
        cdef Py_ssize_t end = self.met_count, i
        cdef uint8_t[DEGREE] new  # in a loop of its own, so that no load waits to learn where a store goes
        for i in range(DEGREE):
            new[i] = mark(seen, rows[i])
        for i in range(DEGREE):
            met[end] = rows[i]
            end += new[i]
        self.met_count = end

    cdef void estimate(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef float weight = not self.products
        cdef const int32_t* rows = self.met + start
        cdef float* out = self.estimates + start
        cdef Py_ssize_t known = self.met_count - start
        if self.node_bytes == NODE_LINE:
            estimate_nodes_as(NODE_LINE, self.nodes, self.coded, weight, rows, end - start, known, out)
        elif self.node_bytes == 2 * NODE_LINE:
            estimate_nodes_as(2 * NODE_LINE, self.nodes, self.coded, weight, rows, end - start, known, out)
        else:
            estimate_nodes_as(self.node_bytes, self.nodes, self.coded, weight, rows, end - start, known, out)

    cdef inline double last_apart(self) noexcept nogil:
        """The squared distance to the last of the best, which must be full, with the noise of an estimate."""
        cdef Limit last = self.best.limit
        cdef const uint8_t* node = self.nodes + <Py_ssize_t>last.row * self.node_bytes
        cdef double squares = self.sketch.squares
        cdef double apart = last.distance + squares + self.walk.tail_weight * self.sketch.tail
        if self.products:  # as if the query were as long as the row
            squares = sqrt(squares * terms_of(node, self.node_bytes).bias)
            apart = last.distance + 2 * (squares + self.aversion)
        return max(apart, 0.0) + self.walk.noise * squares

    cdef inline void set_limit(self, double slack) noexcept nogil:
        self.limit = ABOVE_ANY_BIAS
        if self.best.limit.row != INFINITY:
            self.limit = <float>min(self.best.limit.distance + slack * self.last_apart(), ABOVE_ANY_BIAS)

    cdef inline uint64_t at_most(self, float limit, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        """A bit for each such estimate, of the KEY_RUN from `first` on."""
        cdef uint64_t mask = 0
        cdef int v
        for v in range(KEY_RUN // LANES):
            mask |= <uint64_t>sat_most(sload(self.estimates + first + v * LANES), ssplat(limit)) << v * LANES
        return mask if end - first >= KEY_RUN else mask & first_bits(end - first)

    cdef inline int keep_best(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        """Of rows that have just been estimated."""
        cdef Py_ssize_t first, i
        cdef uint64_t mask
        for first from start <= first < end by KEY_RUN:
            mask = self.at_most(<float>min(self.best.limit.distance, ABOVE_ANY_BIAS), first, end)
            while mask:
                i = first + lowest_bit(mask)
                mask &= mask - 1
                if not self.filter.refuses or admits(&self.filter, self.met[i]):
                    offer(&self.best, self.estimates[i], self.met[i])
        return 0

    cdef inline void enqueue(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Queue those of these rows that are within the limit, and fetch their edges."""
        cdef Py_ssize_t queued = self.queued, first, i
        cdef uint64_t mask
        for first from start <= first < end by KEY_RUN:
            mask = self.at_most(self.limit, first, end)
            while mask:
                i = first + lowest_bit(mask)
                mask &= mask - 1
                self.queue[queued] = <int32_t>i
                self.queue_keys[queued] = key_of(self.estimates[i])
                queued += not self.walk.hides or admits(&self.filter, self.met[i])
                fetch_node(<const uint8_t*>self.edges_of(self.met[i]), DEGREE * sizeof(int32_t))
        self.queued = queued

    cdef inline const int32_t* edges_of(self, Py_ssize_t row) noexcept nogil:
        return self.edges + row * DEGREE

    cdef inline int32_t take_next(self) noexcept nogil:
        """Move the nearest of the latest rows in the queue to the shortlist, and return it. -1 if none is left.

        A heap would find the nearest of all, but the order matters little by the time that the queue is long.
        """
        cdef Py_ssize_t first, at, place
        while self.queued:
            first = max(self.queued - KEY_RUN, 0)
            fill_runs(self.queue_keys, self.queued)
            at = first + place_of_least(self.queue_keys + first, KEY_RUN)
            place = self.queue[at]
            if self.estimates[place] > self.limit:
                self.queued = first
                continue
            self.queued -= 1
            self.queue[at] = self.queue[self.queued]
            self.queue_keys[at] = self.queue_keys[self.queued]
            self.shortlist[self.shortlisted] = self.met[place]
            self.shortlist_estimates[self.shortlisted] = self.estimates[place]
            self.shortlisted += not self.filter.refuses or admits(&self.filter, self.met[place])
            self.estimates[place] = INFINITY
            return self.met[place]
        return -1

    cdef int start(self, Py_ssize_t k, bint products) except -1 nogil:
        """Meet the entries with the query in `sketch`. A stored row that may be seen is the best entry of all."""
        cdef Py_ssize_t i
        lay_out(&self.coded, &self.sketch, self.sketcher.width)
        unmark(self.seen, self.met, self.met_count)
        self.met_count = self.shortlisted = 0
        self.products = products
        self.aversion = max(-self.sketcher.product_with_origin(self.values), 0.0) if products else 0
        reset(&self.best, k + self.walk.spare_rows, INFINITY, True)
        for i in range(self.entries.shape[0] // DEGREE):
            self.meet(&self.entries[i * DEGREE])
        self.estimate(0, self.met_count)
        self.entry_mean = 0
        for i in range(self.met_count):
            self.entry_mean += self.estimates[i]
        self.entry_mean /= self.met_count
        if self.filter.own >= 0 and not self.walk.hides:
            i = self.met_count
            self.meet(self.edges_of(self.filter.own))
            self.estimate(i, self.met_count)
        return self.keep_best(0, self.met_count)

    cdef bint walk_with(self, double slack) except -1 nogil:
        """Go on until every row within the limit has been expanded. Return False if too many are met."""
        cdef Py_ssize_t estimated = self.met_count, fetched, start, i
        cdef int32_t row
        self.queued = 0
        self.set_limit(slack)
        self.enqueue(0, estimated)
        while estimated < self.met_count or self.queued:
            if self.met_count > self.walk.most_met:
                return False
            fetched = self.met_count
            for _ in range(STEP_WITH_SLACK if slack else STEP):
                row = self.take_next()
                if row < 0:
                    break
                start = self.met_count
                self.meet(self.edges_of(row))
                for i in range(start, min(estimated + NODES_AHEAD, self.met_count)):
                    fetch_node(self.nodes + self.met[i] * self.node_bytes, self.node_bytes)
            self.estimate(estimated, fetched)
            self.keep_best(estimated, fetched)
            self.set_limit(slack)
            self.enqueue(estimated, fetched)
            estimated = fetched
        return True

    cdef Py_ssize_t sort_shortlist(self) except -1 nogil:
        """Write the rows that are still within the limit to `sorted_rows`, and return how many."""
        cdef Py_ssize_t count = 0, i
        for i in range(round_up(self.shortlisted, LANES) // LANES):
            istore(self.shortlist_keys + i * LANES, keys_of(sload(self.shortlist_estimates + i * LANES)))
        for i in range(self.shortlisted):
            self.shortlist_keys[count] = self.shortlist_keys[i]
            self.sorted_rows[count] = self.shortlist[i]
            count += self.shortlist_estimates[i] <= self.limit
        sort_by_key(self.shortlist_keys, self.sorted_rows, count, &self.sorter)
        return count

    cdef bint verify_shortlist(self, const Job* job, Py_ssize_t number) except -1 nogil:
        """Return False if the nearest rows came so late that many others may lie beyond the limit."""
        cdef Query* q = self.query
        cdef Py_ssize_t listed = self.sort_shortlist()
        self.fetch_first(job, self.sorted_rows, listed)
        begin(job, q, number, self.raw, self.transformed, self.spare)
        cdef Py_ssize_t wanted = self.rows_to_verify(self.walk.verify_depth)
        while q.verified < min(wanted, listed):
            self.verify_rows(job, self.sorted_rows + q.verified, min(wanted, listed) - q.verified, listed - q.verified)
            wanted = self.rows_to_verify(self.walk.verify_depth)
        # In a random order they would come late by half of the list.
        return listed >= q.k and wanted - q.k <= self.walk.verify_depth * (1 + listed / 4.0)

    cdef bint answer(self, const Job* job, Py_ssize_t number) except -1 nogil:
        cdef bint products = job.metric.embedded_norm == PRODUCT, answered = False
        cdef Sketch* sketch = &self.sketch
        cdef int64_t numbers = number
        cdef double slack = self.walk.slack, apart
        if self.sketch_queries(job, 1, &numbers, &sketch, products) or tail_share(sketch) > self.walk.most_tail:
            return False
        self.filter = filter_for(job, number)
        self.start(job.k, products)
        # Far from the query all rows are about as near, so the way there is found without slack.
        if not self.walk_with(0) or self.best.count < self.best.k:
            return False
        while not answered:
            if slack > 1 or not self.walk_with(slack):
                return False
            apart = self.last_apart()
            self.remoteness = apart / max(apart + max(self.entry_mean - self.best.limit.distance, 0.0), LEAST_SUM)
            if self.remoteness > self.walk.most_remote:
                return False
            answered = self.verify_shortlist(job, number)
            slack *= 2
        self.query.screened = self.met_count
        self.answers.deliver(job, self.query)
        return True
