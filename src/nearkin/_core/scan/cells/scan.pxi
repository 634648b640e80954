# The scan of cells: each is read once for all the queries that cannot skip it, after a pass over their nearest.

cdef struct BoxDistances:
    # From a chunk's queries to the cells' boxes, as sums in the form of the axes.
    double* to_box  # from query i to cell c, at c * stride + i; NaN once it has been scanned
    double* limits  # in the pass at hand, each query scans the cells that are no farther than this
    Py_ssize_t stride


@cython.final
cdef class CellChunk:
    """Owns one chunk's queries and their working memory."""
    cdef Workspace space
    cdef BoxDistances boxes
    cdef Py_ssize_t count
    cdef Answers answers
    cdef Memory memory

    @staticmethod
    cdef CellChunk of(const Job* job, Py_ssize_t start, Py_ssize_t end, CellTuning tuning):
        """Open these queries."""
        cdef const Metric* m = job.metric
        cdef Py_ssize_t n = end - start, i
        cdef CellChunk self = CellChunk.__new__(CellChunk)
        cdef Memory memory = Memory()
        self.memory = memory
        self.answers = Answers(n)
        self.space = Workspace(
            job=job,
            tuning=tuning,
            queries=NULL,
            active=<CellQuery**>memory.take(n * sizeof(CellQuery*), False),
            on_grid=<GridQuery*>memory.take((n + TILE_QUERIES) * sizeof(GridQuery)),
            codes=<int32_t*>memory.take((n + TILE_QUERIES) * m.padded),
            off_grid=<CellQuery**>memory.take(n * sizeof(CellQuery*), False),
            hits=<Hits*>memory.take(TILE_QUERIES * sizeof(Hits), False),
            chosen=<int32_t*>memory.take(STRIP * sizeof(int32_t), False),
            panel=memory.doubles(PANEL * m.padded if job.X.rows >= OCTET else 0),
            row=memory.doubles(m.padded),
            spare=memory.doubles(2 * m.padded),
        )
        self.space.queries = <CellQuery*>zeros_to_free(n, sizeof(CellQuery))
        self.count = n
        cdef double* raw = memory.doubles(n * m.padded)
        cdef double* mapped = memory.doubles(n * m.padded) if m.transforms or m.embeds else raw
        cdef CellQuery* query
        with nogil:
            for i in range(n):
                query = self.space.queries + i
                query.state = self.answers.queries + i
                prefetch_row(&job.Q, min(start + i + rows_ahead(&job.Q), end - 1))
                begin(job, query.state, start + i, raw + i * m.padded, mapped + i * m.padded, self.space.spare)
                query.embedded = embed_point(m, &query.state.point, mapped + i * m.padded)
                if query.embedded != NULL:
                    query.embedding_error = embedding_error(m, query.embedded)
        return self

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            free(self.space.queries[i].candidates)
        free(self.space.queries)

    cdef int conclude(self, bint delivers) except -1 nogil:
        """Verify the candidates that are left."""
        cdef CellQuery* query
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.space.job.stop[0]:
                break
            query = self.space.queries + i
            if query.promising:
                verify_candidates(&self.space, query, False)
            verify_candidates(&self.space, query, True)
            if delivers:
                self.answers.deliver(self.space.job, query.state)
        return 0


@cython.final
cdef class CellTask(Task):
    """Each part has a chunk of the same queries, and every `parts`-th cell."""
    cdef CellScan scan
    cdef void** chunks

    cdef int do_part(self, int part) except -1 nogil:
        return self.scan.scan_part(<CellChunk>self.chunks[part], part, self.parts)


@cython.final
cdef class CellScan(Cells):
    """Searches the cells, once they are sealed."""
    cdef CellTuning tuning

    def __init__(self, compiled, X, extent, axes, CellTuning tuning):
        Cells.__init__(self, compiled, X, extent, axes)
        self.tuning = tuning

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, tuple crew=None):
        """Answer these queries. A crew shares out the cells."""
        cdef Job job = self.job_for(batch)
        cdef Py_ssize_t stride = round_up(end - start, PANEL) + WIDTH  # no power of two, which would crowd a cache set
        cdef Py_ssize_t i
        cdef Memory memory = Memory()
        cdef CellTask task = CellTask.__new__(CellTask)
        cdef CellChunk chunk
        task.scan, task.parts = self, min(threads_of(crew), max(self.count, 1))
        task.chunks = <void**>memory.take(task.parts * sizeof(void*))
        chunks = []
        for i in range(task.parts):
            chunk = CellChunk.of(&job, start, end, self.tuning)
            chunk.boxes.to_box = memory.doubles(stride * round_up(self.count, FAN))
            chunk.boxes.limits, chunk.boxes.stride = memory.doubles(stride), stride
            chunks.append(chunk)
            task.chunks[i] = <void*>chunk
        do_task(task, crew)
        cdef Answers answers = (<CellChunk>chunks[0]).answers
        for i in range(end - start if task.parts > 1 else 0):
            for chunk in chunks[1:]:
                absorb(answers.queries + i, chunk.answers.queries + i)
            answers.deliver(&job, answers.queries + i)
        return answers.within(&job, start, end)

    cdef int scan_part(self, CellChunk chunk, Py_ssize_t part, Py_ssize_t parts) except -1 nogil:
        cdef Workspace* space = &chunk.space
        cdef BoxDistances* boxes = &chunk.boxes
        cdef Py_ssize_t i, c
        for i in range(chunk.count):
            boxes.limits[i] = self.measure_boxes(space.queries + i, boxes.to_box + i, boxes.stride)
            if space.queries[i].state.point.blank:
                if part == 0:
                    answer_blank(space.job, space.queries[i].state, space.spare)
                for c in range(self.count):
                    boxes.to_box[c * boxes.stride + i] = NAN
        if self.axes.form.columns and space.job.k:
            self.scan_cells(space, boxes, chunk.count, True, part, parts)
        self.scan_cells(space, boxes, chunk.count, False, part, parts)
        return chunk.conclude(parts == 1)

    cdef int scan_cells(
        self, Workspace* space, BoxDistances* boxes, Py_ssize_t n, bint nearest_only, Py_ssize_t part, Py_ssize_t parts
    ) except -1 nogil:
        cdef Py_ssize_t i, c, count
        if not nearest_only:
            for i in range(n):
                boxes.limits[i] = self.farthest_box(space.queries + i)
        for c from part <= c < self.count by parts:
            if space.job.stop[0]:
                break
            count = activate(space, boxes.to_box + c * boxes.stride, boxes.limits, n)
            scan_cell(space, self.cells + c, count)
            for i in range(count):
                boxes.limits[space.active[i] - space.queries] = (
                    -INFINITY if nearest_only else self.farthest_box(space.active[i])
                )
        return 0

    cdef inline double farthest_box(self, const CellQuery* query) noexcept nogil:
        """No box at a larger sum holds a wanted row."""
        if self.axes.form.norm == PRODUCT:  # a few axes only suggest where to begin
            return INFINITY
        return threshold_of(&self.axes.form, query.state.reach + query.embedding_error)

    cdef double measure_boxes(self, const CellQuery* query, double* to_box, Py_ssize_t stride) noexcept nogil:
        """Write the query's sum to each cell's box, and return the least."""
        cdef Py_ssize_t axes = self.axes.form.columns, c, lane
        cdef double[MOST_AXES] along
        cdef double[FAN] sums
        cdef double least = INFINITY
        if not axes or query.embedded == NULL:
            return 0
        project(&self.axes, query.embedded, self.compiled.metric.padded, along, NULL, 0)
        for c from 0 <= c < self.count by FAN:
            box_sums(&self.axes.form, along, <const double*>self.boxes + 2 * axes * c, sums)
            least = min(least, least_of(sums, FAN, <uint32_t>first_bits(self.count - c)))
            for lane in range(FAN):
                to_box[(c + lane) * stride] = sums[lane]
        return least


cdef inline Py_ssize_t activate(Workspace* space, double* to_box, const double* limits, Py_ssize_t n) noexcept nogil:
    """Make active the queries that have one cell's box within their limit, and return how many."""
    cdef Py_ssize_t first, i, count = 0
    cdef uint32_t mask
    cdef int v
    for first from 0 <= first < n by PANEL:
        mask = 0
        for v from 0 <= v < PANEL by WIDTH:
            mask |= dat_most(dload(to_box + first + v), dload(limits + first + v)) << v
        mask &= <uint32_t>first_bits(n - first)
        while mask:
            i = first + lowest_bit(mask)
            mask &= mask - 1
            to_box[i] = NAN
            space.active[count] = space.queries + i
            count += 1
    return count
