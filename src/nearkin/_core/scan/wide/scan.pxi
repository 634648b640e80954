# The scan of wide rows: queries are quantised once, list rows from codes alone, and then verify their lists.

cdef struct PointBuffers:
    # Where one query's point lives: a padded row each, but for `spare`, which has two.
    double* raw
    double* mapped
    double* spare


cdef PointBuffers point_buffers(const Metric* m, Memory memory) except *:
    return PointBuffers(
        raw=memory.doubles(m.padded), mapped=memory.doubles(m.padded), spare=memory.doubles(2 * m.padded)
    )


cdef Side side_of(Codes codes, Codes heads, const int32_t[::1] order) except *:
    cdef Side side
    memset(&side, 0, sizeof(Side))
    side.full = codes.table
    side.order = &order[0]
    if heads is not None:
        side.heads = heads.table
    return side


@cython.final
cdef class WideTask(Task):
    """Each part has a screen for the same `count` queries, and an even share of each cluster."""
    cdef void** screens
    cdef const int64_t[::1] edges
    cdef const int32_t[::1] labels  # the queries' clusters
    cdef Py_ssize_t count

    cdef int do_part(self, int part) except -1 nogil:
        cdef Py_ssize_t g, i, active
        cdef int own
        for own in range(1, -1, -1):  # each query's own cluster first, so that its limit falls early
            for g in range(self.edges.shape[0] - 1):
                active = 0
                for i in range(self.count):
                    (<Screen>self.screens[part]).active[active] = <int32_t>i
                    active += (self.labels[i] == g) == own
                (<Screen>self.screens[part]).run(self.start_of(g, part), self.start_of(g, part + 1), active)
        return 0

    cdef inline Py_ssize_t start_of(self, Py_ssize_t cluster, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t size = self.edges[cluster + 1] - self.edges[cluster]
        return self.edges[cluster] + min(round_up(size * part // self.parts, BLOCK), size)


@cython.final
cdef class WideScan(Engine):
    """Searches the codes of all rows. With `heads`, they are in `order` by cluster: cluster c has centre c and lies
    between edges c and c + 1, which begin blocks. `by_length` says that each cluster's rows come longest first.

    A search sets `unsettled` for each query whose answer is not proven, and which must be asked again some other way.
    """
    cdef Quantiser quantiser
    cdef Side rows
    cdef PackedHeads heads
    cdef ClusterCentres centres
    cdef const int64_t[::1] edges
    cdef WideTuning tuning
    cdef tuple owners  # of what `rows` points into

    def __init__(
        self, Quantiser quantiser, Codes codes, const int32_t[::1] order, const int64_t[::1] edges, WideTuning tuning,
        bint by_length, PackedHeads heads=None, ClusterCentres centres=None,
    ):
        Engine.__init__(self, quantiser.compiled, quantiser.array, quantiser.extent)
        self.quantiser = quantiser
        self.rows = side_of(codes, None, order)
        self.rows.by_length = by_length
        self.rows.least_offset = quantiser.centre_square * (1 - SINGLE_MARGIN)
        self.owners = (codes, order)
        self.edges = edges
        self.tuning = tuning
        self.heads = heads
        self.centres = centres

    def search(
        self, uint8_t[::1] unsettled, float margin_factor, Py_ssize_t most_room, const int32_t[::1] numbers,
        Batch batch, Py_ssize_t start, Py_ssize_t end, tuple crew=None,
    ):
        """Answer the queries numbers[start:end]. A crew shares out the rows. For a radius, `numbers` count from 0."""
        cdef Py_ssize_t n = end - start, part
        cdef Job job = self.job_for(batch)
        cdef Memory memory = Memory()
        cdef const int32_t[::1] order = np.arange(n, dtype=np.int32)
        cdef Codes codes = Codes(n, self.compiled.metric.embedded), heads = None
        cdef WideTask task = WideTask.__new__(WideTask)
        task.parts, task.edges, task.count = threads_of(crew), self.edges, n
        task.screens = <void**>memory.take(task.parts * sizeof(void*))
        lists, screens = [], []
        for part in range(task.parts):
            lists.append(Shortlists.of(batch, job, n, margin_factor, most_room))
            self.open_queries(lists[part], &numbers[start], 0, n, codes)
        if self.heads is not None:
            heads = self.heads.subspace.empty_heads(n)
            self.heads.subspace.project(codes, order, heads, 0, n)
        task.labels = np.zeros(n, np.int32) if self.edges.shape[0] == 2 else self.centres.nearest(codes, 0, n)
        cdef Join join = Join(self.rows, side_of(codes, heads, order), n, False)
        for part in range(task.parts):
            screens.append(screen_for(join, self.heads, lists[part], self.tuning))
            task.screens[part] = <void*>screens[part]
        do_task(task, crew)
        return self.conclude_queries(lists, &numbers[start], 0, n, unsettled).within(&job, start, end)

    cdef int open_queries(
        self, Shortlists lists, const int32_t* numbers, Py_ssize_t start, Py_ssize_t end, Codes codes
    ) except -1:
        """Open these lists, and quantise their queries into `codes`, which is None if they are the stored rows."""
        cdef const Job* job = &lists.job
        cdef Memory memory = Memory()
        cdef PointBuffers buffers = point_buffers(job.metric, memory)
        cdef Answers answers = Answers(1)
        cdef Query* q = answers.queries
        cdef const double* embedded
        cdef Reduction reduction
        cdef float margin, limit
        cdef Py_ssize_t i
        with nogil:
            for i in range(start, end):
                prefetch_row(&job.Q, numbers[min(i + 1, end - 1)])
                begin(job, q, numbers[i], buffers.raw, buffers.mapped, buffers.spare)
                embedded = embed_point(job.metric, &q.point, buffers.mapped)
                if q.point.blank:
                    embedded = NULL
                if codes is None:
                    reduction = Reduction(0, 1) if embedded == NULL else self.quantiser.reduction_of(embedded)
                    margin = self.rows.full.terms[numbers[i]].margin
                else:
                    reduction = self.quantiser.put_query(&codes.table, i, embedded, buffers.spare)
                    margin = codes.table.terms[i].margin
                limit = self.quantiser.limit_at(reduction, q.reach)
                if not margin < INFINITY:  # it gives up at once, or lists every row
                    limit = -INFINITY if job.k else INFINITY
                lists.open(i, q, reduction, -INFINITY if q.point.blank else limit)
        return 0

    cdef Answers conclude_queries(
        self, list parts, const int32_t* numbers, Py_ssize_t start, Py_ssize_t end, uint8_t[::1] unsettled
    ):
        """Verify each part's `Shortlists`, and deliver the answers. One is proven if its limit is within theirs."""
        cdef Shortlists first = parts[0]
        cdef const Job* job = &first.job
        cdef Memory memory = Memory()
        cdef Py_ssize_t count = len(parts), part
        cdef void** lists = <void**>memory.take(count * sizeof(void*))
        for part in range(count):
            lists[part] = <void*>parts[part]
        cdef PointBuffers buffers = point_buffers(job.metric, memory)
        cdef Answers answers = Answers(1)
        cdef Query* q = answers.queries
        cdef Py_ssize_t i
        cdef float limit
        with nogil:
            for i in range(start, end):
                if job.stop[0]:
                    break
                prefetch_row(&job.Q, numbers[min(i + 1, end - 1)])
                begin(job, q, numbers[i], buffers.raw, buffers.mapped, buffers.spare)
                if q.point.blank:
                    answer_blank(job, q, buffers.spare)
                for part in range(0 if q.point.blank else count):
                    (<Shortlists>lists[part]).verify_listed(i, q, buffers.spare)
                for part in range(0 if q.point.blank else count):
                    limit = (<Shortlists>lists[part]).limits[i]
                    if not self.quantiser.limit_at(first.lists[i].reduction, q.reach) <= limit:
                        unsettled[numbers[i]] = True
                answers.deliver(job, q)
        return answers

    # A search of the rows against themselves, in steps that threads can share. Ranges are of positions.

    def shortlists(self, Batch batch, float margin_factor, Py_ssize_t most_room):
        """A list for every stored row, each to be opened, joined with all rows, and concluded."""
        return Shortlists.of(batch, self.job_for(batch), self.X.rows, margin_factor, most_room)

    def open(self, Shortlists lists, Py_ssize_t start, Py_ssize_t end):
        self.open_queries(lists, self.rows.order, start, end, None)

    def join(
        self, Shortlists lists, Codes heads, Py_ssize_t start, Py_ssize_t end, Py_ssize_t other_start,
        Py_ssize_t other_end,
    ):
        """Two ranges, the same or apart, list each other's rows. No other thread may be in either.

        Both begin blocks. `heads` are those of the rows again, as queries have them, or None if they have none.
        """
        cdef Py_ssize_t n = other_end - other_start, i
        cdef Join join = Join(self.rows, self.rows, n, start != other_start)
        if heads is not None:
            join.queries.heads = heads.table
        cdef Screen screen = screen_for(join, self.heads, lists, self.tuning)
        with nogil:
            for i in range(n):
                screen.active[i] = <int32_t>(other_start + i)
            screen.run(start, end, n)

    def conclude(self, Shortlists lists, uint8_t[::1] unsettled, Py_ssize_t start, Py_ssize_t end):
        self.conclude_queries([lists], self.rows.order, start, end, unsettled)
