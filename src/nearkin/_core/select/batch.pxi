# What a search asks for, where its answers go, and the steps that the tree and the scan share.

cdef struct Candidate:
    # A row that the codes could not rule out, with lengths comparable to a query's reach.
    double bound, guess
    int32_t row

cdef struct Query:
    Point point
    Collector found
    Py_ssize_t number  # its line in the batch
    double reach  # no wanted row is farther, once transformed ...
    double threshold  # ... nor has it a larger sum in the metric's bound

    # For the scan only.
    const double* embedded  # NULL if the query has gaps
    double projection_error  # how far rounding may have moved it and a row near it, when embedded and projected
    Candidate* candidates
    Py_ssize_t candidate_count, candidate_room, promising

cdef struct Job:
    const Metric* metric
    Matrix X, Q
    double extent  # the largest magnitude in X
    Py_ssize_t k  # 0: every row within the radius
    const double* radii  # NULL: no limit
    const uint8_t* allowed  # NULL: every row
    const int64_t* own  # the row to leave out of each query's answer, or NULL
    const uint8_t* stop  # set from another thread to abandon the work
    bint squares_fit  # no squared difference overflows or underflows
    double* distances
    int64_t* rows
    int64_t* counts
    int64_t* starts  # where each radius query's rows lie in its chunk's pile


cdef class Batch:
    """Queries with their k or radii. The kernels fill `distances` and `rows`, or `counts` when k is 0.

    A query with fewer than k rows to give gets blanks: row -1, at infinity.
    """
    cdef Job job
    cdef readonly object distances, rows, counts
    cdef readonly bytearray stop
    cdef readonly Py_ssize_t visited  # rows that the tree measured in the latest chunk
    cdef object arguments

    def __init__(
        self, Q, Py_ssize_t k, const double[::1] radii, const uint8_t[::1] allowed, const int64_t[::1] own,
        bint squares_fit,
    ):
        cdef double[:, ::1] distances
        cdef int64_t[:, ::1] rows
        self.arguments, self.stop = (Q, radii, allowed, own), bytearray(1)
        self.job.Q, self.job.k, self.job.squares_fit, self.job.stop = matrix_of(Q), k, squares_fit, <uint8_t*>self.stop
        if radii is not None:
            self.job.radii = &radii[0]
        if allowed is not None:
            self.job.allowed = &allowed[0]
        if own is not None:
            self.job.own = &own[0]
        if k:
            distances = self.distances = np.empty((self.job.Q.rows, k))
            rows = self.rows = np.empty((self.job.Q.rows, k), np.int64)
            self.job.distances, self.job.rows = &distances[0, 0], &rows[0, 0]
        else:
            both = np.zeros((2, self.job.Q.rows), np.int64)
            rows, self.counts = both, both[0]
            self.job.counts, self.job.starts = &rows[0, 0], &rows[1, 0]


cdef class Engine:
    """A way to search stored rows. It never changes once built, so threads may share it."""
    cdef CompiledMetric compiled
    cdef object array
    cdef Matrix X
    cdef double extent

    def __init__(self, CompiledMetric compiled, X, double extent):
        self.compiled, self.array, self.X, self.extent = compiled, X, matrix_of(X), extent

    cdef Job job_for(self, Batch batch):
        cdef Job job = batch.job
        job.metric, job.X, job.extent = &self.compiled.metric, self.X, self.extent
        return job


cdef class Answers:
    """Holds the collectors of one chunk of queries, and the rows that its radius queries found."""
    cdef Query* queries
    cdef Py_ssize_t size
    cdef Collector pile

    def __cinit__(self, Py_ssize_t size):
        cdef Py_ssize_t i
        cdef Collector* c
        self.queries = <Query*>malloc(size * (sizeof(Query) + 4 * FEW * sizeof(double)))
        if self.queries == NULL:
            raise MemoryError
        memset(self.queries, 0, size * sizeof(Query))
        self.size = size
        for i in range(size):  # one allocation, since most collectors never outgrow it
            c = &self.queries[i].found
            c.distances = <double*>(self.queries + size) + i * 4 * FEW
            c.rows, c.capacity, c.borrowed = c.distances + 2 * FEW, 2 * FEW, True

    def __dealloc__(self):
        for i in range(self.size):
            release(&self.queries[i].found)
            free(self.queries[i].candidates)
        free(self.queries)
        release(&self.pile)

    cdef object within(self, const Job* job, Py_ssize_t start, Py_ssize_t end):
        """The distances and rows that radius queries found, query after query."""
        if job.k or job.stop[0]:
            return None
        result = np.empty(self.pile.count), np.empty(self.pile.count, np.int64)
        cdef double[::1] distances = result[0]
        cdef int64_t[::1] rows = result[1]
        cdef Py_ssize_t number, i, at = 0
        with nogil:
            for number in range(start, end):
                for i in range(job.starts[number], job.starts[number] + job.counts[number]):
                    distances[at], rows[at] = self.pile.distances[i], <int64_t>self.pile.rows[i]
                    at += 1
        return result


cdef inline void update_threshold(const Job* job, Query* q) noexcept nogil:
    q.reach = reach_of(job.metric, &q.point, q.found.limit)
    q.threshold = sum_at(&job.metric.bound, q.reach)


cdef inline void begin(
    const Job* job, Query* q, Py_ssize_t number, double* raw, double* transformed, double* spare
) noexcept nogil:
    cdef const Metric* m = job.metric
    cdef double share
    read_row(&job.Q, number, raw)
    q.point, q.number = Point(raw, raw, 0, False), number
    if m.transforms:
        q.point.transformed, q.point.blank = transformed, transform(m, &job.Q, number, transformed, spare)
        q.point.transform_error = m.gain * (farthest(raw, m.origin, m.padded) + job.extent)
        q.point.transform_error += 1e-7 if m.formula == HAVERSINE else 0  # latitudes past the pole make its terms cancel
    elif m.exact.mode & MISSING:
        row_sum(&m.exact, raw, m.origin, 0, &share)
        q.point.blank = share == 0
    q.found.count = q.found.settled = 0
    q.found.k = job.k + (job.own != NULL) if job.k else job.X.rows + 1
    q.found.limit = INFINITY if job.radii == NULL else job.radii[number]
    update_threshold(job, q)


cdef int verify(const Job* job, Query* q, const int32_t* rows, Py_ssize_t count, double* spare) except -1 nogil:
    """Offer the rows at their exact distances."""
    cdef Py_ssize_t i, coming, ahead = rows_ahead(&job.X)
    reserve(&q.found, count)
    for i in range(min(count, ahead)):
        prefetch_row(&job.X, rows[i])
    for i in range(count):
        coming = rows[min(i + ahead, count - 1)]
        if job.allowed == NULL or job.allowed[rows[i]]:
            offer(&q.found, distance(job.metric, &q.point, &job.X, rows[i], coming, spare), rows[i])
    return 0


cdef int verify_lanes(const Job* job, Query* q, const int32_t* rows, uint32_t mask, double* spare) except -1 nogil:
    cdef int32_t[PANEL] chosen
    cdef int count = 0
    while mask:
        chosen[count] = rows[lowest_bit(mask)]
        count += 1
        mask &= mask - 1
    return verify(job, q, chosen, count, spare)


cdef int verify_copies(
    const Job* job, Query* q, const int32_t* rows, Py_ssize_t count, double* spare
) except -1 nogil:
    """Rows at one distance, in ascending order, of which only the first k can matter. NULL is every row."""
    cdef Py_ssize_t row = 0 if rows == NULL else rows[0]
    cdef double value = distance(job.metric, &q.point, &job.X, row, row, spare)
    cdef Py_ssize_t i, wanted = min(count, q.found.k) if value <= q.found.limit else 0
    cdef bint squared = q.found.squared
    if not wanted:
        return 0
    if squared:
        settle(&q.found)
    reserve(&q.found, wanted)
    for i in range(count):
        if not wanted:
            break
        row = i if rows == NULL else rows[i]
        if job.allowed == NULL or job.allowed[row]:
            offer(&q.found, value, row)
            wanted -= 1
    if squared or job.k:
        q.found.squared = False
        settle(&q.found)
        q.found.squared = squared
        update_threshold(job, q)
    return 0


cdef int order_if_copies(const Matrix* X, int32_t* rows, Py_ssize_t count) except -1 nogil:
    """If the rows are identical, sort them for verify_copies and return 1."""
    cdef Collector c = collector_for(count)
    cdef Py_ssize_t i
    for i in range(1, count):
        if memcmp(X.data + rows[0] * X.row_bytes, X.data + rows[i] * X.row_bytes, X.row_bytes):
            return 0
    reserve(&c, count)
    for i in range(count):
        offer(&c, rows[i], rows[i])
    settle(&c)
    for i in range(count):
        rows[i] = <int32_t>c.rows[i]
    release(&c)
    return 1


cdef inline bint tighten(const Job* job, Query* q, Py_ssize_t patience) noexcept nogil:
    if not is_due(&q.found, patience):
        return False
    settle(&q.found)
    update_threshold(job, q)
    return True


cdef inline int deliver(const Job* job, Query* q, Collector* pile) except -1 nogil:
    cdef Collector* found = &q.found
    cdef Py_ssize_t i, count = 0
    cdef double* distances
    cdef int64_t* rows
    settle(found)
    if job.own != NULL:
        for i in range(found.count):
            found.distances[count], found.rows[count] = found.distances[i], found.rows[i]
            count += found.rows[i] != job.own[q.number]
    else:
        count = found.count
    if job.k == 0:
        job.counts[q.number], job.starts[q.number] = count, pile.count
        if count:
            reserve(pile, count)
            memcpy(pile.distances + pile.count, found.distances, count * sizeof(double))
            memcpy(pile.rows + pile.count, found.rows, count * sizeof(double))
            pile.count += count
        return 0
    distances, rows = job.distances + q.number * job.k, job.rows + q.number * job.k
    for i in range(min(count, job.k)):
        distances[i], rows[i] = found.distances[i], <int64_t>found.rows[i]
    for i in range(count, job.k):
        distances[i], rows[i] = INFINITY, -1
    return 0
