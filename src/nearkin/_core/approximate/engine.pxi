# The entry points of the lists.

@cython.final
cdef class ListEngine(SketchEngine):
    """Searches a filled ListStore. Threads may share it."""
    cdef ListStore store
    cdef Py_ssize_t batch_size, batch_blocks  # see BatchedProber
    cdef list idle_batched

    def __init__(self, ListStore store, Py_ssize_t batch_size, Py_ssize_t batch_blocks):
        SketchEngine.__init__(self, store.sketcher, store.array, store.extent)
        self.store = store
        self.batch_size = batch_size
        self.batch_blocks = batch_blocks
        self.idle_batched = []

    cdef SketchSearcher new_searcher(self):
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
