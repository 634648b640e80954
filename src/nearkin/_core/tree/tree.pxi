# The kd-tree as an engine.

cdef class Tree(Nodes):
    """A kd-tree over the transformed rows."""

    cdef TreeView view(self) noexcept nogil:
        return TreeView(&self.compiled.metric, self.points, self.root, self.X.rows)

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        """Answer queries `start` to `end` of the batch."""
        cdef Job job = self.job_for(batch)
        cdef const Metric* m = job.metric
        cdef Answers answers = Answers(1)
        cdef Memory memory = Memory()
        cdef Itinerary plan = new_itinerary(memory, m, start, end)
        cdef double* raw = memory.doubles(m.padded)
        cdef double* transformed = memory.doubles(m.padded)
        cdef Walk w = new_walk(self.view(), &job, raw, transformed, memory.doubles(2 * m.padded))
        with nogil:
            if self.points.single:
                walk_all(&w, <const float*>self.points.data, &plan, answers)
            else:
                walk_all(&w, <const double*>self.points.data, &plan, answers)
        return answers.within(&job, start, end)
