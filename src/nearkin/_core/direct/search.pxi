# Searching rows where they lie. A few queries at a time go through them strip by strip, so that each is fetched once.

cdef enum:
    DIRECT_QUERIES = 16
    DIRECT_STRIP_VALUES = 1 << 12  # of float32, half the first-level cache


@cython.final
cdef class DirectSearch(Engine):
    """Searches the listed rows of X, or with None all of them.

    If it `screens`, X may be `unchecked`. A row that is not finite, or is huge, then ends the search and sets
    `gave_up`.
    """
    cdef const int32_t[::1] listed
    cdef Py_ssize_t count
    cdef ProductScreen screen
    cdef bint unchecked
    cdef readonly bint gave_up

    def __init__(self, CompiledMetric compiled, X, double extent, const int32_t[::1] rows, bint unchecked=False):
        Engine.__init__(self, compiled, X, extent)
        self.listed = rows
        self.count = self.X.rows if rows is None else rows.shape[0]
        self.screen = product_screen(&compiled.metric, &self.X)
        self.unchecked = unchecked

    @property
    def screens(self):
        return self.screen != NO_SCREEN

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        """Answer queries `start` to `end` of the batch."""
        cdef Job job = self.job_for(batch)
        cdef Py_ssize_t padded = job.metric.padded, most = min(end - start, DIRECT_QUERIES), first, size, i
        cdef Answers answers = Answers(most)
        cdef Memory memory = Memory()
        cdef double* spare = memory.doubles((2 + 3 * most) * padded)
        cdef double* point
        cdef SingleQuery[DIRECT_QUERIES] singles
        cdef Query* q
        with nogil:
            for first from start <= first < end by DIRECT_QUERIES:
                size = min(most, end - first)
                for i in range(size):
                    q = answers.queries + i
                    point = spare + (2 + 3 * i) * padded
                    begin(&job, q, first + i, point, point + padded, spare)
                    if self.screen != NO_SCREEN:
                        singles[i] = single_query(q.point.transformed, self.X.columns, <float*>(point + 2 * padded))
                self.search_strips(&job, answers.queries, singles, size, spare)
                for i in range(size):
                    answers.deliver(&job, answers.queries + i)
        return answers.within(&job, start, end)

    cdef inline int32_t row(self, Py_ssize_t place) noexcept nogil:
        place = min(place, self.count - 1)
        return <int32_t>place if self.listed is None else self.listed[place]

    cdef int search_strips(
        self, const Job* job, Query* queries, const SingleQuery* singles, Py_ssize_t size, double* spare
    ) except -1 nogil:
        cdef Py_ssize_t strip = 1 + DIRECT_STRIP_VALUES // self.X.columns, first, end, i
        for i in range(min(self.count, rows_ahead(&self.X))):
            prefetch_row(&self.X, self.row(i))
        for first from 0 <= first < self.count by strip:
            if job.stop[0] or self.gave_up:
                break
            end = min(first + strip, self.count)
            for i in range(size):  # the processor foresees consecutive rows by itself
                self.search_strip(job, queries + i, singles + i, first, end, i == 0 and self.listed is not None, spare)
        return 0

    cdef inline int search_strip(
        self, const Job* job, Query* q, const SingleQuery* single, Py_ssize_t first, Py_ssize_t end, bint fetches,
        double* spare,
    ) except -1 nogil:
        cdef const float* floats = floats_of(&self.X)
        cdef Py_ssize_t columns = self.X.columns, ahead = rows_ahead(&self.X), place, row, coming
        cdef double margin = columns * PRODUCT_ROUNDING
        cdef Products sums
        for place in range(first, end):
            row = self.row(place)
            coming = self.row(place + ahead) if fetches else row
            if not admits(&q.filter, row):
                continue
            if self.screen != NO_SCREEN:
                if fetches:
                    sums = products_of(single.values, floats + row * columns, columns, floats + coming * columns)
                else:
                    sums = products_of(single.values, floats + row * columns, columns, NULL)
                q.screened += 1
                if is_ruled_out(self.screen, single, sums, margin, q.threshold):
                    continue
                if self.unchecked and not sums.with_itself < INFINITY:
                    self.gave_up = True
                    return 0
                coming = row
            offer(&q.found, distance(job.metric, &q.point, &self.X, row, coming, spare), row)
            q.verified += 1
            if self.screen != NO_SCREEN:
                tighten(job, q, q.patience)
        return 0
