# Handing a chunk's answers over to its batch.

@cython.final
cdef class RowsWithin:
    """What one chunk of radius queries found, in the order in which they finished.

    The size of the whole answer is known only when all chunks are done. Each then moves its part there.
    """
    cdef double* distances
    cdef int32_t* rows
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t count
    cdef Py_ssize_t start, end  # the chunk's queries

    def __dealloc__(self):
        self.clear()

    cdef void clear(self) noexcept nogil:
        free(self.distances)
        free(self.rows)
        self.distances = NULL
        self.rows = NULL

    cdef int grow(self, Py_ssize_t capacity) except -1 nogil:
        cdef void* distances = realloc(self.distances, capacity * sizeof(double))
        if distances != NULL:
            self.distances = <double*>distances
        cdef void* rows = realloc(self.rows, capacity * sizeof(int32_t))
        if rows != NULL:
            self.rows = <int32_t*>rows
        if distances == NULL or rows == NULL:
            with gil:
                raise MemoryError(f"There is no memory for {capacity} neighbours. Use a smaller radius.")
        self.capacity = capacity
        return 0

    cdef inline int append(self, Pairs pairs) except -1 nogil:
        cdef Py_ssize_t i
        if self.count + pairs.count > self.capacity:
            self.grow(2 * (self.count + pairs.count))
        cdef double* distances = self.distances + self.count
        cdef int32_t* rows = self.rows + self.count
        for i in range(pairs.count):
            distances[i] = pairs.distances[i]
            rows[i] = <int32_t>pairs.rows[i]
        self.count += pairs.count
        return 0

    def move_to(self, Batch batch, double[::1] distances, int64_t[::1] rows, Py_ssize_t at):
        """Write the `count` pairs from index `at` on, query after query, and free them. Call it once."""
        cdef const Job* job = &batch.job
        cdef Py_ssize_t number, i
        with nogil:
            for number in range(self.start, self.end):
                for i in range(job.starts[number], job.starts[number] + job.counts[number]):
                    distances[at] = self.distances[i]
                    rows[at] = self.rows[i]
                    at += 1
            self.clear()


@cython.final
cdef class Answers:
    """Owns `size` queries for one thread. Open each, search, and `deliver` it; after that it may be opened again."""
    cdef Query* queries
    cdef Py_ssize_t size
    cdef double* lent_distances
    cdef double* lent_rows
    cdef Budget budget
    cdef RowsWithin rows_within

    def __cinit__(self, Py_ssize_t size):
        cdef Py_ssize_t i
        cdef Query* q
        self.rows_within = RowsWithin.__new__(RowsWithin)
        self.queries = <Query*>zeros_to_free(size, sizeof(Query))
        self.lent_distances = <double*>malloc(size * LENT_PAIRS * sizeof(double))
        self.lent_rows = <double*>malloc(size * LENT_PAIRS * sizeof(double))
        if self.lent_distances == NULL or self.lent_rows == NULL:
            raise MemoryError("There is no memory for the search.")
        self.size = size
        for i in range(size):
            q = self.queries + i
            q.budget = &self.budget if size > 1 else NULL
            lend(&q.found, self.lent_distances + i * LENT_PAIRS, self.lent_rows + i * LENT_PAIRS, q.budget)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.size):
            release(&self.queries[i].found)
        free(self.queries)
        free(self.lent_distances)
        free(self.lent_rows)

    cdef inline int deliver(self, const Job* job, Query* q) except -1 nogil:
        """Finish the query, and write its answer and its counters to the batch."""
        cdef Pairs pairs = finish(&q.found)
        cdef Py_ssize_t width = answer_width(job)
        if job.work != NULL:
            job.work[q.number].screened += q.screened
            job.work[q.number].rescored += q.rescored
            job.work[q.number].verified += q.verified
        if job.k:
            write_nearest(pairs, width, job.distances + q.number * width, job.rows + q.number * width)
            return 0
        job.counts[q.number] = pairs.count
        job.starts[q.number] = self.rows_within.count
        self.rows_within.append(pairs)
        if self.size > 1:  # or else the chunk's answer would be held twice
            release(&q.found)
        return 0

    cdef RowsWithin within(self, const Job* job, Py_ssize_t start, Py_ssize_t end):
        """What an engine's `search` returns for queries `start` to `end`. It is empty unless k is 0."""
        self.rows_within.start = start
        self.rows_within.end = end
        return self.rows_within


cdef inline void write_nearest(Pairs pairs, Py_ssize_t k, double* distances, int64_t* rows) noexcept nogil:
    """Write k pairs, with blanks where there are too few."""
    cdef Py_ssize_t i
    for i in range(pairs.count):
        distances[i] = pairs.distances[i]
        rows[i] = <int64_t>pairs.rows[i]
    for i in range(pairs.count, k):
        distances[i] = INFINITY
        rows[i] = -1
