# Each query lists the rows that its codes cannot rule out, and nothing is verified until all rows have been seen.
#
# The limit for the list is assumed, from the k-th best estimate so far, and is checked at the end against the exact
# answer. See "Shortlists" in docs/exactness.md. A radius query assumes nothing, and never gives up.

cdef struct Listed:
    float bound
    int32_t row

cdef struct Shortlist:
    # One query's list. Its limit is in `Shortlists.limits`, where a vector can load it.
    Listed* listed
    int32_t count, room
    Filter filter
    Reduction reduction
    Py_ssize_t screened, rescored


@cython.final
cdef class Shortlists:
    """The lists of `count` queries. A query that has given up has a limit of minus infinity."""
    cdef Job job
    cdef Batch batch
    cdef Py_ssize_t count
    cdef Shortlist* lists
    cdef float* limits
    cdef float* estimates  # for each query, minus infinity and then its least estimates in order ...
    cdef Py_ssize_t kept  # ... this many: k, in whole vectors
    cdef float margin_factor  # an estimate is a bound plus this many margins; 2 makes it an upper bound
    cdef Py_ssize_t most_room
    cdef Budget budget  # of all the lists, in bytes
    cdef Memory memory

    @staticmethod
    cdef Shortlists of(Batch batch, Job job, Py_ssize_t count, float margin_factor, Py_ssize_t most_room):
        cdef Shortlists self = Shortlists.__new__(Shortlists)
        self.batch = batch
        self.job = job
        self.margin_factor = margin_factor
        self.most_room = most_room
        self.budget.most = job.pair_budget * PAIR_BYTES if count > 1 else 0
        self.kept = round_up(job.k, LANES)
        self.memory = Memory()
        self.lists = <Shortlist*>zeros_to_free(count, sizeof(Shortlist))
        self.limits = <float*>self.memory.take((count + BLOCK) * sizeof(float))
        self.estimates = <float*>self.memory.take(count * (self.kept + 1) * sizeof(float), False)
        self.count = count
        return self

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            free(self.lists[i].listed)
        free(self.lists)

    cdef void open(self, Py_ssize_t i, const Query* q, Reduction reduction, float limit) noexcept nogil:
        self.lists[i].filter = q.filter
        self.lists[i].reduction = reduction
        self.limits[i] = limit
        self.empty(i)

    cdef inline void empty(self, Py_ssize_t i) noexcept nogil:
        """Forget query i's rows and estimates, but not its limit."""
        cdef float* estimates = self.estimates + i * (self.kept + 1)
        cdef Py_ssize_t j
        self.lists[i].count = 0
        estimates[0] = -INFINITY
        for j in range(self.kept):
            estimates[1 + j] = INFINITY

    cdef inline bint lacks_limit(self, Py_ssize_t i) noexcept nogil:
        """Whether query i wants k rows, and has neither a radius nor any row yet."""
        return self.job.k and self.limits[i] == INFINITY and not self.lists[i].count

    cdef inline bint is_full(self, Py_ssize_t i) noexcept nogil:
        """Whether query i has k estimates."""
        return self.estimates[i * (self.kept + 1) + self.job.k] < INFINITY

    cdef inline int add(self, Py_ssize_t i, int32_t row, float bound, float margins) except -1 nogil:
        """List a row whose bound is within query i's limit, and lower the limit if the row is among the k best."""
        cdef Shortlist* shortlist = self.lists + i
        cdef float* estimates = self.estimates + i * (self.kept + 1) + 1
        cdef float estimate = bound + self.margin_factor * margins, before
        cdef Py_ssize_t j = self.kept
        if shortlist.filter.refuses and not admits(&shortlist.filter, row):
            return 0
        if shortlist.count == shortlist.room and not self.make_room(i):
            return 0
        shortlist.listed[shortlist.count] = Listed(bound, row)
        shortlist.count += 1
        if not self.kept:
            return 0
        # An insertion without a branch: each place takes the median of itself, the one before and the newcomer.
        self.limits[i] = min(self.limits[i], max(estimates[self.job.k - 2], estimate))
        while True:
            j -= LANES
            before = estimates[j - 1]
            sstore(estimates + j, smin(sload(estimates + j), smax(sload(estimates + j - 1), ssplat(estimate))))
            if before <= estimate:
                return 0

    cdef inline void fetch(self, Py_ssize_t i) noexcept nogil:
        """Fetch what `add` is going to read."""
        prefetch(self.lists[i].listed + self.lists[i].count)
        prefetch(self.estimates + i * (self.kept + 1))
        prefetch(self.estimates + i * (self.kept + 1) + self.kept)

    cdef void drop_beyond_limit(self, Py_ssize_t i) noexcept nogil:
        cdef Listed* listed = self.lists[i].listed
        cdef float limit = self.limits[i]
        cdef int32_t j, kept = 0
        for j in range(self.lists[i].count):
            listed[kept] = listed[j]
            kept += listed[j].bound <= limit
        self.lists[i].count = kept

    cdef int make_room(self, Py_ssize_t i) except -1 nogil:
        """Return whether there is room now. If too many rows are alike to the codes, the query gives up."""
        cdef Shortlist* shortlist = self.lists + i
        self.drop_beyond_limit(i)
        if 2 * shortlist.count < shortlist.room:
            return True
        if shortlist.count > self.most_room:
            self.limits[i] = -INFINITY
            return False
        cdef Py_ssize_t room = min(2 * max(<Py_ssize_t>shortlist.room, self.kept + LANES), INT32_MAX)
        draw_on(&self.budget, (room - shortlist.room) * sizeof(Listed))
        cdef Listed* listed = <Listed*>realloc(shortlist.listed, room * sizeof(Listed))
        if listed == NULL:
            with gil:
                raise MemoryError("There is no memory for the search.")
        shortlist.listed = listed
        shortlist.room = <int32_t>room
        return True

    cdef int verify_listed(self, Py_ssize_t i, Query* q, double* spare) except -1 nogil:
        """Offer the listed rows to the query, and free the list."""
        cdef Shortlist* shortlist = self.lists + i
        cdef int32_t* rows = <int32_t*>shortlist.listed  # they take the list's place
        cdef Py_ssize_t j
        self.drop_beyond_limit(i)
        for j in range(shortlist.count):
            rows[j] = shortlist.listed[j].row
        verify(&self.job, q, rows, shortlist.count, spare)
        tighten(&self.job, q, 0)
        q.screened += shortlist.screened
        q.rescored += shortlist.rescored
        free(shortlist.listed)
        shortlist.listed = NULL
        return 0
