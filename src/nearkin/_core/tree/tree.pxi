# The kd-tree as an engine.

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
        cdef Itinerary plan = new_itinerary(memory, m, start, end)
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
