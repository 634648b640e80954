# Selection among distances that were computed elsewhere.

@cython.final
cdef class Selection:
    """Answers queries `start` to `end` of a batch from blocks of distances."""
    cdef Batch batch
    cdef Answers answers
    cdef Py_ssize_t start

    def __init__(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        cdef Py_ssize_t i
        self.batch = batch
        self.answers = Answers(end - start)
        self.start = start
        for i in range(end - start):
            open_query(&batch.job, self.answers.queries + i, start + i)

    def offer(self, const double[:, ::1] distances, Py_ssize_t first_row):
        """`distances` has a line for each query, and a column for each row from `first_row` on."""
        cdef Py_ssize_t i, j
        cdef Query* q
        if distances.shape[0] != self.answers.size:
            raise ValueError(f"Expected distances for {self.answers.size} queries, got {distances.shape[0]}.")
        with nogil:
            for i in range(self.answers.size):
                q = self.answers.queries + i
                q.verified += distances.shape[1]
                for j in range(distances.shape[1]):
                    if distances[i, j] <= q.limit and admits(&q.filter, first_row + j):
                        offer(&q.found, distances[i, j], first_row + j)
                        update_limit(q, q.k)

    def finish(self):
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.answers.size):
                self.answers.deliver(&self.batch.job, self.answers.queries + i)
        return self.answers.within(&self.batch.job, self.start, self.start + self.answers.size)


def order_by_row(double[::1] distances, int64_t[::1] rows, const int64_t[::1] offsets):
    """Sort each span between two offsets by row, in place."""
    cdef Answers owner = Answers(1)
    cdef Collector* c = &owner.queries.found
    cdef Py_ssize_t i, j, start, count
    cdef Pairs swapped
    with nogil:
        for i in range(offsets.shape[0] - 1):
            start = offsets[i]
            count = offsets[i + 1] - start
            if count < 2:
                continue
            reset(c, count, INFINITY, False)
            for j in range(start, start + count):
                offer(c, rows[j], distances[j])  # rows are distinct, so as keys they alone decide
            swapped = finish(c)
            for j in range(count):
                rows[start + j] = <int64_t>swapped.distances[j]
                distances[start + j] = swapped.rows[j]
