# What a search asks for, and where its answers go.

cdef enum:
    HUGE_PAGE_BYTES = 1 << 22  # from this size NumPy asks for huge pages, which are far cheaper to touch

cdef uint8_t NEVER_STOP = 0

cdef struct Counters:
    # The work done for one query. `nearkin._search.methods.work` explains them.
    int64_t screened, rescored, verified

cdef struct Job:
    # A batch as the kernels see it, without the GIL.
    Py_ssize_t k  # 0: every row within the radius
    TieRule ties  # an answer has `ties.extra` places after the k-th
    const double* radii  # NULL: no limit
    const uint8_t* allowed  # NULL: every row
    const int64_t* own  # the row to leave out of each query's answer, or NULL
    const int64_t* row_groups  # NULL: no groups
    const int64_t* query_groups
    const uint8_t* stop  # set from another thread to abandon the work
    bint heap  # how the collectors keep their rows
    Py_ssize_t patience  # rows that a limit may lag behind, for engines with no better figure
    Py_ssize_t pair_budget  # see `Batch.limit_chunks`; 0: no limit

    # What `Answers.deliver` writes, with a line for each query.
    double* distances
    int64_t* rows
    int64_t* counts  # how many rows a radius query found ...
    int64_t* starts  # ... and where they lie among its chunk's
    Counters* work  # NULL if nobody is counting

    # What `Engine.job_for` adds, for dense rows.
    const Metric* metric
    Matrix X, Q
    double extent  # the largest magnitude in X
    bint squares_fit  # no squared difference overflows or underflows


cdef inline Py_ssize_t answer_width(const Job* job) noexcept nogil:
    return job.k + job.ties.extra


@cython.final
cdef class Batch:
    """Queries with their k or radii. The kernels fill `distances` and `rows`, or `counts` when k is 0.

    A query with fewer than k rows to give gets blanks: row -1, at infinity.
    `nearkin._search.methods.method.Request` explains the arguments, and `Job` those that it lacks.
    """
    cdef Job job
    cdef readonly object Q, distances, rows, counts
    cdef readonly bytearray stop
    cdef list arrays  # keeps alive what `job` points into

    def __init__(
        self, Q, Py_ssize_t k, radii=None, allowed=None, own=None, bint squares_fit=False, groups=None, work=None,
        bint heap=False, Py_ssize_t patience=0, ties=None,
    ):
        cdef Py_ssize_t count = Q.shape[0]
        self.Q = Q
        self.stop = bytearray(1)
        self.arrays = []
        self.job.k = k
        if ties is not None:
            self.job.k = ties.k
            self.job.ties = TieRule(k - ties.k, ties.tolerance, ties.floor)
        self.job.stop = <uint8_t*>self.stop
        self.job.heap = heap
        self.job.patience = patience
        self.job.squares_fit = squares_fit
        self.job.radii = <double*>self.hold(radii, sizeof(double), count)
        self.job.allowed = <uint8_t*>self.hold(allowed, sizeof(uint8_t), 0)
        self.job.own = <int64_t*>self.hold(own, sizeof(int64_t), count)
        self.job.work = <Counters*>self.hold(work, sizeof(int64_t), count)
        if groups is not None:
            self.job.row_groups = <int64_t*>self.hold(groups[0], sizeof(int64_t), 0)
            self.job.query_groups = <int64_t*>self.hold(groups[1], sizeof(int64_t), count)
        if k:
            self.distances, self.rows = empty_answer(count, k)
            self.job.distances = <double*>self.hold(self.distances, sizeof(double), count)
            self.job.rows = <int64_t*>self.hold(self.rows, sizeof(int64_t), count)
        else:
            self.counts = np.zeros(count, np.int64)
            self.job.counts = <int64_t*>self.hold(self.counts, sizeof(int64_t), count)
            self.job.starts = <int64_t*>self.hold(np.zeros(count, np.int64), sizeof(int64_t), count)

    def limit_chunks(self, Py_ssize_t pairs):
        """Make a chunk of several queries raise OverBudget where it would hold more pairs than this."""
        self.job.pair_budget = pairs

    cdef void* hold(self, array, Py_ssize_t item_size, Py_ssize_t lines) except? NULL:
        """The data of a C-ordered array of at least so many lines, or NULL for None. A memoryview is slower."""
        cdef Py_buffer view
        if array is None:
            return NULL
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
        cdef void* data = view.buf
        cdef bint fits = view.itemsize == item_size and view.ndim > 0 and view.shape[0] >= lines
        PyBuffer_Release(&view)
        if not fits:
            raise ValueError(f"Expected {lines} or more lines of {item_size}-byte items, got {array!r}.")
        if <size_t>data % item_size:  # as one that has crossed a network may be
            return self.hold(array.copy(), item_size, lines)
        self.arrays.append(array)
        return data


cdef tuple empty_answer(Py_ssize_t count, Py_ssize_t k):
    """Distances and rows. Two arrays that are each too small for huge pages, but not together, share their memory."""
    if not HUGE_PAGE_BYTES // 2 <= count * k * <Py_ssize_t>sizeof(double) < HUGE_PAGE_BYTES:
        return np.empty((count, k)), np.empty((count, k), np.int64)
    both = np.empty((2, count, k))
    return both[0], both[1].view(np.int64)


cdef inline int threads_of(tuple crew) except -1:
    """A `crew` is None, or a team and how many threads may work."""
    return 1 if crew is None else crew[1]


cdef int do_task(Task task, tuple crew) except -1:
    if task.parts > 1:
        return (<Team?>crew[0]).share(task)
    with nogil:
        return task.do_part(0)


cdef class Engine:
    """A way to search dense rows. It never changes once built, so threads may share it."""
    cdef CompiledMetric compiled
    cdef object array
    cdef Matrix X
    cdef double extent

    def __init__(self, CompiledMetric compiled, X, double extent):
        self.hold(compiled, X, extent)

    cdef inline int hold(self, CompiledMetric compiled, X, double extent) except -1:
        self.compiled = compiled
        self.array = X
        self.X = matrix_of(X)
        self.extent = extent
        return 0

    cdef Job job_for(self, Batch batch):
        return self.completed(batch.job, batch.Q)

    cdef Job plain_job(self, Q, Py_ssize_t k, tuple found, work):
        """For the k nearest rows, to be written to `found`. A `Batch` takes longer to make than a small search."""
        cdef Job job
        memset(&job, 0, sizeof(Job))
        job.k = k
        job.stop = &NEVER_STOP
        if k:
            job.distances = <double*>data_of(found[0])
            job.rows = <int64_t*>data_of(found[1])
        job.work = NULL if work is None else <Counters*>data_of(work)
        return self.completed(job, Q)

    cdef inline Job completed(self, Job job, Q):
        job.metric = &self.compiled.metric
        job.X = self.X
        job.Q = matrix_of(Q)
        job.extent = self.extent
        return job
