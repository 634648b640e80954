# The entry points of direct search.

cdef enum:
    VALUES_WITHOUT_GIL = 1 << 18  # a thread that lets the GIL go may wait milliseconds to get it back


def screens_directly(CompiledMetric compiled):
    return has_single_screen(&compiled.metric)


@cython.final
cdef class DirectSearch(Engine):
    """Searches the listed rows of X, or with None all of them.

    If the metric `screens_directly`, rows and queries may be `unchecked`. A value that is not finite, or is of
    an extreme size, then ends the search and sets `gave_up`.
    """
    cdef object rows
    cdef const int64_t* listed
    cdef Py_ssize_t count
    cdef bint unchecked
    cdef readonly bint gave_up

    def __init__(self, CompiledMetric compiled, X, double extent, rows=None, bint unchecked=False):
        self.hold(compiled, X, extent)
        self.rows = rows
        self.listed = NULL if rows is None else <const int64_t*>data_of(rows)
        self.count = self.X.rows if rows is None else len(rows)
        self.unchecked = unchecked

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, tuple crew=None):
        """Answer queries `start` to `end` of the batch. Only one that has a k may have a crew."""
        cdef Job job = self.job_for(batch)
        cdef DirectTask task = self.run(&job, Span(start, end), self.unchecked, crew)
        if task.gave_up:
            self.gave_up = True
        return (<Answers>task.answers[0]).within(&job, start, end)

    # These two take a matrix of unchecked queries, and return None if they give up. Ctrl-C waits for them.
    # `work` is as in `Batch`.

    def nearest(self, Q, Py_ssize_t k, work, tuple crew):
        """The distances and rows of the k nearest."""
        found = empty_answer(len(Q), k)
        cdef Job job = self.plain_job(Q, k, found, work)
        job.heap = k == 1
        job.patience = k // 2  # more than a scan has, since few strips are left to gain from a lower limit
        return None if self.run(&job, Span(0, job.Q.rows), True, crew).gave_up else found

    def within(self, Q, double radius, work, tuple crew):
        """The distances and rows of all queries end to end, and the offsets between them."""
        cdef Job job = self.plain_job(Q, 0, None, work)
        cdef Py_ssize_t queries = job.Q.rows, at = 0, i
        cdef Memory memory = Memory()
        cdef double* radii = <double*>memory.take(2 * queries * sizeof(double), False)
        cdef Answers answers
        for i in range(queries):
            radii[i] = radius
        offsets = np.empty(queries + 1, np.int64)
        job.radii = radii
        job.counts = <int64_t*>radii + queries
        job.starts = <int64_t*>data_of(offsets)
        cdef DirectTask task = self.run(&job, Span(0, queries), True, crew)
        if task.gave_up:
            return None
        job.starts[0] = 0
        for i in range(queries):
            job.starts[i + 1] = job.starts[i] + job.counts[i]
        distances, rows = np.empty(job.starts[queries]), np.empty(job.starts[queries], np.int64)
        job.distances = <double*>data_of(distances)
        job.rows = <int64_t*>data_of(rows)
        for answers in task.answers:  # which have delivered their queries in order
            for i in range(answers.rows_within.count):
                job.distances[at + i] = answers.rows_within.distances[i]
                job.rows[at + i] = answers.rows_within.rows[i]
            at += answers.rows_within.count
        return distances, rows, offsets

    cdef DirectTask run(self, const Job* job, Span queries, bint unchecked, tuple crew):
        cdef DirectTask task = DirectTask.__new__(DirectTask)
        task.unchecked = unchecked
        task.open(job, self.listed, self.count, queries, threads_of(crew))
        cdef Py_ssize_t values = (queries.end - queries.start) * self.count * (job.X.columns + LINE_FLOATS)
        if task.parts == 1 and values < VALUES_WITHOUT_GIL:
            task.do_part(0)
        else:
            do_task(task, crew)
            task.close()
        return task
