# Searching some rows where they lie, with no screen and nothing to build.

@cython.final
cdef class DirectSearch(Engine):
    """Verifies each of the listed rows of X for every query."""
    cdef const int32_t[::1] rows

    def __init__(self, CompiledMetric compiled, X, double extent, const int32_t[::1] rows):
        Engine.__init__(self, compiled, X, extent)
        self.rows = rows

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        """Answer queries `start` to `end` of the batch."""
        cdef Job job = self.job_for(batch)
        cdef Answers answers = Answers(1)
        cdef Memory memory = Memory()
        cdef Py_ssize_t padded = job.metric.padded, number
        cdef double* raw = memory.doubles(4 * padded)
        cdef double* spare = raw + 2 * padded
        with nogil:
            for number in range(start, end):
                if job.stop[0]:
                    break
                begin(&job, answers.queries, number, raw, raw + padded, spare)
                verify(&job, answers.queries, &self.rows[0], self.rows.shape[0], spare)
                answers.deliver(&job, answers.queries)
        return answers.within(&job, start, end)
