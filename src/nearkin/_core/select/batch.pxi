# What a search asks for, and where its answers go.

cdef struct Counters:
    # The work done for one query. `nearkin._search.methods.work` explains them.
    int64_t screened, rescored, verified

cdef struct Job:
    # A batch as the kernels see it, without the GIL.
    Py_ssize_t k  # 0: every row within the radius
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


@cython.final
cdef class Batch:
    """Queries with their k or radii. The kernels fill `distances` and `rows`, or `counts` when k is 0.

    A query with fewer than k rows to give gets blanks: row -1, at infinity.
    `nearkin._search.methods.method.Request` explains the arguments.
    """
    cdef Job job
    cdef readonly object Q, distances, rows, counts
    cdef readonly bytearray stop
    cdef list arrays  # keeps alive what `job` points into

    def __init__(
        self, Q, Py_ssize_t k, const double[::1] radii=None, const uint8_t[::1] allowed=None,
        const int64_t[::1] own=None, bint squares_fit=False, groups=None, work=None, bint heap=False,
        Py_ssize_t patience=0,
    ):
        cdef const double[:, ::1] distances
        cdef Py_ssize_t count = Q.shape[0]
        self.Q = Q
        self.stop = bytearray(1)
        self.arrays = [radii, allowed, own]
        self.job.k = k
        self.job.stop = <uint8_t*>self.stop
        self.job.heap = heap
        self.job.patience = patience
        self.job.squares_fit = squares_fit
        if radii is not None:
            self.job.radii = &radii[0]
        if allowed is not None:
            self.job.allowed = &allowed[0]
        if own is not None:
            self.job.own = &own[0]
        if groups is not None:
            self.job.row_groups = self.integers(groups[0])
            self.job.query_groups = self.integers(groups[1])
        if work is not None:
            self.job.work = <Counters*>self.integers(work.ravel())
        if k:
            distances = self.distances = np.empty((count, k))
            self.rows = np.empty((count, k), np.int64)
            self.job.distances = <double*>&distances[0, 0]
            self.job.rows = self.integers(self.rows.ravel())
        else:
            self.counts = np.zeros(count, np.int64)
            self.job.counts = self.integers(self.counts)
            self.job.starts = self.integers(np.zeros(count, np.int64))

    def limit_chunks(self, Py_ssize_t pairs):
        """Make a chunk of several queries raise OverBudget where it would hold more pairs than this."""
        self.job.pair_budget = pairs

    cdef int64_t* integers(self, array) except? NULL:
        cdef const int64_t[::1] view = array
        self.arrays.append(array)
        return <int64_t*>&view[0]


cdef class Engine:
    """A way to search dense rows. It never changes once built, so threads may share it."""
    cdef CompiledMetric compiled
    cdef object array
    cdef Matrix X
    cdef double extent

    def __init__(self, CompiledMetric compiled, X, double extent):
        self.compiled = compiled
        self.array = X
        self.X = matrix_of(X)
        self.extent = extent

    cdef Job job_for(self, Batch batch):
        cdef Job job = batch.job
        job.metric = &self.compiled.metric
        job.X = self.X
        job.Q = matrix_of(batch.Q)
        job.extent = self.extent
        return job
