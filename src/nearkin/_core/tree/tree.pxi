# The kd-tree as an engine.

cpdef enum:
    FEW_POINTS = 64  # the most queries that `Tree.nearest` takes


cdef inline bint squares_fit(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        if not (values[j] == 0 or LEAST_SQUARABLE <= fabs(values[j]) < GREATEST_SQUARABLE):
            return False
    return True


cdef class Tree(Nodes):
    """A kd-tree over the transformed rows."""
    cdef Guessing guessing

    def __init__(self, CompiledMetric compiled, X, double extent, TreeShape shape, Guessing guessing):
        Nodes.__init__(self, compiled, X, extent, shape)
        self.guessing = guessing

    cdef TreeView view(self) noexcept nogil:
        return TreeView(&self.compiled.metric, self.points, self.root, self.X.rows)

    def in_leaf_order(self, const int64_t[::1] values):
        """A value for each row, which must fit in 32 bits, as one for each point. A panel's padding follows."""
        cdef int32_t[::1] ordered = np.zeros(self.X.rows + PANEL, np.int32)
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.X.rows):
                ordered[i] = <int32_t>values[self.points.rows[i]]
        return ordered.base

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, const int32_t[::1] groups=None):
        """Answer queries `start` to `end` of the batch. `groups`, from `in_leaf_order`, makes its groups quicker."""
        cdef Job job = self.job_for(batch)
        cdef const Metric* m = job.metric
        cdef Answers answers = Answers(1)
        cdef Memory memory = Memory()
        cdef QueryOrder plan = new_query_order(memory, m, start, end)
        cdef double* raw = memory.doubles(m.padded)
        cdef double* transformed = memory.doubles(m.padded)
        cdef Walk w = new_walk(self.view(), &job, raw, transformed, memory.doubles(2 * m.padded))
        if groups is not None:
            w.groups = &groups[0]
        with nogil:
            if self.points.single:
                walk_all(&w, <const float*>self.points.data, &plan, self.guessing, answers)
            else:
                walk_all(&w, <const double*>self.points.data, &plan, self.guessing, answers)
        return answers.within(&job, start, end)

    def nearest(self, Q, Py_ssize_t k, double radius, work, tuple shape=None):
        """The k nearest rows within the radius, for a few unchecked queries, in one call that keeps the GIL.

        The rows' squares must fit. None if the queries' do not, or they are too many or too wide.
        """
        cdef double[4][PAD] rows  # for the query, transformed, and two to spare
        cdef double[FEW_POINTS] radii
        cdef Py_ssize_t i
        if len(Q) > FEW_POINTS or self.compiled.metric.padded > PAD:
            return None
        found = empty_answer(len(Q), k) if shape is None else (np.empty(shape), np.empty(shape, np.int64))
        cdef Job job = self.plain_job(Q, k, found, work)
        memset(rows, 0, sizeof(rows))
        for i in range(job.Q.rows):
            radii[i] = radius
            read_row(&job.Q, i, rows[0])
            if not squares_fit(rows[0], job.Q.columns):
                return None
        job.radii = radii
        job.squares_fit = True
        cdef Walk w = new_walk(self.view(), &job, rows[0], rows[1], rows[2])
        walk_each(&w, Answers(1))
        return found
