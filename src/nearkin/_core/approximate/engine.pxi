# The entry points of approximate search.

cdef double PLAIN_VALUE = 1e100  # no metric refuses a smaller magnitude
cdef tuple PLAIN_TYPES = tuple(np.dtype(name) for name in ("float32", "float64", "float16", "int8", "uint8"))


cdef void* address_of(array) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


@cython.final
cdef class ListEngine:
    """Searches a filled ListStore. Threads may share it."""
    cdef ListStore store
    cdef Py_ssize_t batch_size, batch_blocks  # see BatchedProber
    cdef list idle  # Probers that no thread is using
    cdef list idle_batched
    cdef uint8_t never_stop

    def __init__(self, ListStore store, Py_ssize_t batch_size, Py_ssize_t batch_blocks):
        self.store = store
        self.batch_size = batch_size
        self.batch_blocks = batch_blocks
        self.idle = []
        self.idle_batched = []

    cdef Prober borrow(self):
        try:
            return self.idle.pop()
        except IndexError:
            return Prober(self.store)

    def search_together(self, Batch batch, Effort effort, const int64_t[::1] numbers):
        """Answer these queries together. Return the numbers of those that are left for `search`."""
        cdef Job job = self.store.job_for(batch)
        cdef BatchedProber batched
        try:
            batched = self.idle_batched.pop()
        except IndexError:
            batched = BatchedProber(self.store, self.batch_size, self.batch_blocks)
        left = batched.answer(&job, numbers, &effort)
        self.idle_batched.append(batched)
        return np.array(left, np.int64)

    def search(self, Batch batch, Effort effort, const int64_t[::1] numbers):
        """Answer these queries one by one. Return the numbers of those that need exact search instead."""
        cdef Job job = self.store.job_for(batch)
        cdef Prober prober = self.borrow()
        cdef Py_ssize_t i
        left = []
        with nogil:
            for i in range(numbers.shape[0]):
                if job.stop[0]:
                    break
                if not prober.answer(&job, numbers[i], &effort):
                    with gil:
                        left.append(numbers[i])
        self.idle.append(prober)
        return left

    def search_one(self, Q, Py_ssize_t k, const uint8_t[::1] allowed, Effort effort):
        """The distances and rows that `search` gives for one query, without a Batch.

        None if it needs exact search, or if Q is anything but a C-ordered array of one row of plain values.
        """
        cdef Job job
        cdef bint answered
        if type(Q) is not np.ndarray or Q.shape != (1, self.store.X.columns) or Q.dtype not in PLAIN_TYPES:
            return None
        flags = Q.flags
        if not flags.c_contiguous or not flags.aligned:
            return None
        result = np.empty((1, k)), np.empty((1, k), np.int64)
        memset(&job, 0, sizeof(Job))
        job.k = k
        if allowed is not None:
            job.allowed = &allowed[0]
        job.stop = &self.never_stop
        job.distances = <double*>address_of(result[0])
        job.rows = <int64_t*>address_of(result[1])
        job.metric = &self.store.compiled.metric
        job.X = self.store.X
        job.Q = matrix_of(Q)
        job.extent = self.store.extent
        cdef Prober prober = self.borrow()
        with nogil:
            read_row(&job.Q, 0, prober.raw)
            answered = dot(prober.raw, prober.raw, job.metric.padded) < PLAIN_VALUE * PLAIN_VALUE
            answered = answered and prober.answer(&job, 0, &effort) and job.rows[k - 1] >= 0
        self.idle.append(prober)
        return result if answered else None

    def tail_shares(self, Batch batch):
        """Of each query's squared length, what its sketch leaves out."""
        cdef Job job = self.store.job_for(batch)
        cdef Prober prober = self.borrow()
        shares = []
        for number in range(job.Q.rows):
            prober.start_alone(&job, number, job.metric.embedded_norm == PRODUCT)
            shares.append(0 if prober.alone.failed else prober.alone.tail_share())
        self.idle.append(prober)
        return shares

    def mark_near_copies(self, Batch batch, Py_ssize_t lists, double share, int64_t[::1] groups):
        """Give each query's number to its near copies: the rows of its nearest `lists` whose squared distance is
        under `share` of that to the nearest row of a list, on average.
        """
        cdef Job job = self.store.job_for(batch)
        cdef Prober prober = self.borrow()
        cdef Estimates found = prober.alone
        cdef int32_t[::1] least = np.empty(self.store.centres.count, np.int32)
        cdef Py_ssize_t number, place, i
        cdef double tail, total
        with nogil:
            for number in range(job.Q.rows):
                prober.start_alone(&job, number, False)
                if found.failed:
                    continue
                found.choose_nearest(lists)
                prober.probe(found)
                least[:found.list_count] = ABSENT
                for place in range(found.query.kept * LIST_BLOCK):
                    least[found.list_at(place)] = min(least[found.list_at(place)], found.query.keys[place])
                tail = self.store.tail_weight * found.query.sketch.tail  # which estimates leave out
                total = 0
                for i in range(found.list_count):
                    total += tail + estimate_of(least[i])
                for place in range(found.query.kept * LIST_BLOCK):
                    if tail + estimate_of(found.query.keys[place]) < share * total / found.list_count:
                        groups[found.row_at(place)[0]] = number
        self.idle.append(prober)
