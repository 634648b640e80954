# Queries that take their steps together, so that they share the reading of the basis, the centres and the lists.
#
# To hold many at once, each keeps only the blocks that reach its first shortlist. A query that turns out to need more
# is left to be answered alone. No query's answer depends on which others are with it.

@cython.final
cdef class BatchedProber:
    """Answers up to `size` queries at a time, each in `most_blocks`. As one finishes, another takes its place."""
    cdef Prober prober
    cdef ProbeQueue queue
    cdef Memory memory
    cdef list estimates  # owns the members
    cdef void** members  # Estimates, of which the first `active` hold queries
    cdef Py_ssize_t size, active
    cdef list left  # the numbers of the queries that were not answered

    def __init__(self, ListStore store, Py_ssize_t size, Py_ssize_t most_blocks):
        cdef Py_ssize_t i
        self.prober = Prober(store)
        self.queue = ProbeQueue(store, size)
        self.memory = Memory()
        self.estimates = [Estimates(store, most_blocks) for _ in range(size)]
        self.members = <void**>self.memory.take(size * sizeof(void*))
        for i in range(size):
            self.members[i] = <void*>self.estimates[i]
        self.size = size

    cdef Py_ssize_t admit(self, const Job* job, const int64_t* numbers, Py_ssize_t count) noexcept nogil:
        """Start a tile of these queries, or one if they are too few. Return how many."""
        cdef bint products = job.metric.embedded_norm == PRODUCT
        if count >= SKETCH_TILE:
            self.prober.start(job, SKETCH_TILE, numbers, self.members + self.active, products)
            return SKETCH_TILE
        self.prober.start(job, 1, numbers, self.members + self.active, products)
        return 1

    cdef int leave(self, Estimates found) except -1 nogil:
        with gil:
            self.left.append(found.number)
        return 0

    cdef int deliver(self, const Job* job, Estimates found, const Effort* effort) except -1 nogil:
        if not self.prober.deliver(job, found, effort, effort.most_verified_in_batch):
            self.leave(found)
        return 0

    cdef int advance(self, const Job* job, Py_ssize_t first, Py_ssize_t end, const Effort* effort) except -1 nogil:
        """Let each of these members, the last that hold queries, enqueue more probes or else finish."""
        cdef void* member
        cdef void* closed = NULL  # one that is held back while its first rows are fetched
        cdef Py_ssize_t i
        self.active = first
        for i in range(first, end):
            member = self.members[i]
            if (<Estimates>member).failed:
                self.leave(<Estimates>member)
            elif choose_more(<Estimates>member, effort):
                (<Estimates>member).enqueue(self.queue)
                self.members[i] = self.members[self.active]
                self.members[self.active] = member
                self.active += 1
            else:
                if closed != NULL:
                    self.deliver(job, <Estimates>closed, effort)
                self.prober.close_shortlist(job, <Estimates>member, effort)
                closed = member
        if closed != NULL:
            self.deliver(job, <Estimates>closed, effort)
        return 0

    cdef list answer(self, const Job* job, const int64_t[::1] numbers, const Effort* effort):
        """Answer these queries. Return the numbers of those that are left."""
        cdef Py_ssize_t count = numbers.shape[0], started = 0, added
        self.left = []
        self.active = 0
        with nogil:
            while (started < count or self.active) and not job.stop[0]:
                while started < count and self.active < self.size:
                    added = self.admit(job, &numbers[started], min(count - started, self.size - self.active))
                    self.advance(job, self.active, self.active + added, effort)
                    started += added
                self.queue.run(job.metric.embedded_norm == PRODUCT)
                self.advance(job, 0, self.active, effort)
        self.queue.probe_count = 0  # some wait if the search was stopped
        return self.left
