# Searching rows where they lie. A few groups of queries go through them together, a strip at a time.

cdef enum:
    GROUPS = 4  # that share the fetching of a strip
    VALUES_WITHOUT_GIL = 1 << 18  # a thread that lets the GIL go may wait milliseconds to get it back

cdef uint8_t NEVER_STOP = 0

cdef struct Span:
    Py_ssize_t start, end


cdef void* data_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef Job plain_job(Engine engine, Q, Py_ssize_t k, tuple found, work) except *:
    """For the k nearest rows, to be written to `found`. A `Batch` takes longer to make than a small search."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.k = k
    job.stop = &NEVER_STOP
    if k:
        job.distances = <double*>data_of(found[0])
        job.rows = <int64_t*>data_of(found[1])
    job.work = NULL if work is None else <Counters*>data_of(work)
    job.metric = &engine.compiled.metric
    job.X = engine.X
    job.Q = matrix_of(Q)
    job.extent = engine.extent
    return job


cdef int64_t search_group(
    Strips* s, const Group* g, Query* queries, double* points, Span rows, bint screens
) except -1 nogil:
    """Search the strip, whose keys have been made if it `screens`. Return the lanes that have collectors."""
    cdef const Job* job = s.job
    cdef Py_ssize_t padded = job.metric.padded, lane
    cdef uint32_t lanes = <uint32_t>first_bits(g.size)
    cdef double* point
    if screens and g.lanes == ACROSS and s.count == rows.end - rows.start and ranks_pay(job, s.count):
        lanes = answer_by_rank(s, g, points)
    for lane in range(g.size if lanes or job.work != NULL else 0):
        if not lanes >> lane & 1:
            if job.work != NULL:
                job.work[g.first + lane].screened += s.count
                job.work[g.first + lane].verified += job.k
            continue
        if s.first == rows.start:
            point = points + 2 * lane * padded
            begin(job, queries + lane, g.first + lane, point, point + padded, s.spare)
        if screens:
            queries[lane].screened += s.count
        else:
            verify_all(s, queries + lane)
    if screens and lanes:
        verify_strip(s, g, queries, lanes)
    return lanes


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
    cdef bint unchecked, screens
    cdef readonly bint gave_up

    def __init__(self, CompiledMetric compiled, X, double extent, rows=None, bint unchecked=False):
        Engine.__init__(self, compiled, X, extent)
        self.rows = rows
        self.listed = NULL if rows is None else <const int64_t*>data_of(rows)
        self.count = self.X.rows if rows is None else len(rows)
        self.screens = has_single_screen(&compiled.metric)
        self.unchecked = unchecked

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, Py_ssize_t part=0, Py_ssize_t parts=1):
        """Answer queries `start` to `end` of the batch, from one of several equal parts of the rows."""
        cdef Span rows = Span(self.count * part // parts, self.count * (part + 1) // parts)
        cdef Job job = self.job_for(batch)
        cdef Answers answers = self.answers_for(end - start)
        if not self.run(&job, answers, Span(start, end), rows, self.unchecked):
            self.gave_up = True
        return answers.within(&job, start, end)

    # These two take a matrix of unchecked queries, and return None if they give up. Ctrl-C waits for them.
    # `work` is as in `Batch`.

    def nearest(self, Q, Py_ssize_t k, work):
        """The distances and rows of the k nearest."""
        found = empty_answer(len(Q), k)
        cdef Job job = plain_job(self, Q, k, found, work)
        job.heap = k == 1
        job.patience = k // 2
        cdef Answers answers = self.answers_for(job.Q.rows)
        return found if self.run(&job, answers, Span(0, job.Q.rows), Span(0, self.count), True) else None

    def within(self, Q, double radius, work):
        """The distances and rows of all queries end to end, and the offsets between them."""
        cdef Job job = plain_job(self, Q, 0, None, work)
        cdef Py_ssize_t queries = job.Q.rows, i
        cdef Answers answers = self.answers_for(queries)
        cdef Memory memory = Memory()
        cdef double* radii = <double*>memory.take(2 * queries * sizeof(double), False)
        for i in range(queries):
            radii[i] = radius
        offsets = np.empty(queries + 1, np.int64)
        job.radii = radii
        job.counts = <int64_t*>radii + queries
        job.starts = <int64_t*>data_of(offsets)  # since the queries are delivered in order
        if not self.run(&job, answers, Span(0, queries), Span(0, self.count), True):
            return None
        cdef RowsWithin found = answers.rows_within
        job.starts[queries] = found.count
        distances, rows = np.empty(found.count), np.empty(found.count, np.int64)
        job.distances = <double*>data_of(distances)
        job.rows = <int64_t*>data_of(rows)
        for i in range(found.count):
            job.distances[i] = found.distances[i]
            job.rows[i] = found.rows[i]
        return distances, rows, offsets

    cdef inline Answers answers_for(self, Py_ssize_t queries):
        """One strip is fetched only once, however few queries meet it together."""
        cdef bint is_one_strip = self.count <= MOST_KEYED and self.count * self.X.columns <= GROUP * STAGED_VALUES
        return Answers(min(queries, GROUP if is_one_strip else GROUPS * GROUP))

    cdef bint run(self, const Job* job, Answers answers, Span queries, Span rows, bint unchecked) except -1:
        """False if it gave up."""
        cdef Memory memory = Memory()
        cdef Group[GROUPS] groups
        cdef Strips s
        s.job = job
        s.listed = self.listed
        s.spare = memory.doubles((2 + 2 * answers.size) * job.metric.padded)
        s.length = MOST_KEYED
        s.first = -1
        s.overflowed = False
        if self.screens:
            open_strips(&s, groups, memory, rows.end - rows.start, answers.size)
        if (queries.end - queries.start) * self.count * (job.X.columns + LINE_FLOATS) < VALUES_WITHOUT_GIL:
            return self.answer(&s, groups, answers, queries, rows, unchecked)
        with nogil:
            return self.answer(&s, groups, answers, queries, rows, unchecked)

    cdef bint answer(
        self, Strips* s, Group* groups, Answers answers, Span queries, Span rows, bint unchecked
    ) except -1 nogil:
        cdef const Job* job = s.job
        cdef Py_ssize_t padded = job.metric.padded, start = queries.start, size, count, at, i
        cdef uint32_t[GROUPS] lanes
        while start < queries.end:
            size = min(answers.size, queries.end - start)
            count = (size + GROUP - 1) // GROUP
            for i in range(count):
                groups[i].first = start + i * GROUP
                groups[i].size = min(GROUP, size - i * GROUP)
                if self.screens:
                    take_group(s, groups + i)
            at = rows.start
            while at < rows.end:
                if job.stop[0]:
                    return True
                take_strip(s, at, rows.end, self.screens)
                for i in range(count):
                    if self.screens:
                        make_keys(s, groups + i, rows.end)
                    if unchecked and s.overflowed:
                        return False
                    lanes[i] = <uint32_t>search_group(
                        s, groups + i, answers.queries + i * GROUP, s.spare + 2 * (1 + i * GROUP) * padded, rows,
                        self.screens and not s.overflowed,
                    )
                at += s.count
            for i in range(count):
                while lanes[i]:
                    answers.deliver(job, answers.queries + i * GROUP + lowest_bit(lanes[i]))
                    lanes[i] &= lanes[i] - 1
            start += size
        return True
