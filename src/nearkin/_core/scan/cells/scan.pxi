# The scan of cells: each cell meets all the queries that cannot skip it, nearest cells first.

cdef enum Lap:
    HOME_CELLS
    NEAR_CELLS
    OTHER_CELLS


@cython.final
cdef class Visitors:
    """Owns one chunk's queries and their working memory."""
    cdef Tour tour
    cdef Py_ssize_t count
    cdef Answers answers
    cdef Memory memory

    @staticmethod
    cdef Visitors of(const Job* job, Py_ssize_t start, Py_ssize_t end, VisitTuning tuning):
        """Open these queries."""
        cdef const Metric* m = job.metric
        cdef Py_ssize_t n = end - start, i
        cdef Visitors self = Visitors.__new__(Visitors)
        cdef Memory memory = Memory()
        self.memory = memory
        self.answers = Answers(n)
        self.tour = Tour(
            job=job,
            tuning=tuning,
            visitors=NULL,
            present=<Visitor**>memory.take(n * sizeof(Visitor*), False),
            on_grid=<GridQuery*>memory.take((n + TILE_QUERIES) * sizeof(GridQuery)),
            codes=<int32_t*>memory.take((n + TILE_QUERIES) * m.padded),
            off_grid=<Visitor**>memory.take(n * sizeof(Visitor*), False),
            hits=<Hits*>memory.take(TILE_QUERIES * sizeof(Hits), False),
            chosen=<int32_t*>memory.take(STRIP * sizeof(int32_t), False),
            panel=memory.doubles(PANEL * m.padded if job.X.rows >= tuning.panel_rows else 0),
            row=memory.doubles(m.padded),
            spare=memory.doubles(2 * m.padded),
        )
        self.tour.visitors = <Visitor*>zeros_to_free(n, sizeof(Visitor))
        self.count = n
        cdef double* raw = memory.doubles(n * m.padded)
        cdef double* mapped = memory.doubles(n * m.padded) if m.transforms or m.embeds else raw
        cdef Visitor* visitor
        with nogil:
            for i in range(n):
                visitor = self.tour.visitors + i
                visitor.query = self.answers.queries + i
                prefetch_row(&job.Q, min(start + i + rows_ahead(&job.Q), end - 1))
                begin(job, visitor.query, start + i, raw + i * m.padded, mapped + i * m.padded, self.tour.spare)
                visitor.embedded = embed_point(m, &visitor.query.point, mapped + i * m.padded)
                if visitor.embedded != NULL:
                    visitor.embedding_error = embedding_error(m, visitor.embedded)
        return self

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            free(self.tour.visitors[i].candidates)
        free(self.tour.visitors)

    cdef int conclude(self) except -1 nogil:
        """Verify the candidates that are left, and deliver the answers."""
        cdef Visitor* visitor
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.tour.job.stop[0]:
                break
            visitor = self.tour.visitors + i
            if visitor.promising:
                verify_candidates(&self.tour, visitor, False)
            verify_candidates(&self.tour, visitor, True)
            self.answers.deliver(self.tour.job, visitor.query)
        return 0


cdef struct Timetable:
    # Which of a chunk's queries are due at which cell. Lengths are sums in the form of the axes.
    double* to_box  # from query i to cell c, at c * stride + i; NaN once they have met
    double* horizons  # in the lap at hand, each query visits the boxes that are no farther than this
    Py_ssize_t stride


@cython.final
cdef class CellScan(Cells):
    """Searches the cells, once they are sealed."""
    cdef VisitTuning tuning

    def __init__(self, compiled, X, extent, axes, axes_tuning, VisitTuning tuning):
        Cells.__init__(self, compiled, X, extent, axes, axes_tuning)
        self.tuning = tuning

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end, Py_ssize_t part=0, Py_ssize_t parts=1):
        """Answer these queries from every `parts`-th cell, starting at `part`."""
        cdef Job job = self.job_for(batch)
        cdef Visitors visitors = Visitors.of(&job, start, end, self.tuning)
        cdef Tour* tour = &visitors.tour
        cdef Py_ssize_t n = end - start, i, c
        cdef Py_ssize_t stride = round_up(n, PANEL) + WIDTH  # no power of two, which would crowd one cache set
        cdef Timetable timetable = Timetable(
            to_box=visitors.memory.doubles(stride * round_up(self.count, FAN)),
            horizons=visitors.memory.doubles(stride),
            stride=stride,
        )
        with nogil:
            for i in range(n):
                timetable.horizons[i] = self.measure_boxes(tour.visitors + i, timetable.to_box + i, stride)
                if tour.visitors[i].query.point.blank:
                    if part == 0:
                        answer_blank(&job, tour.visitors[i].query, tour.spare)
                    for c in range(self.count):
                        timetable.to_box[c * stride + i] = NAN
            if self.axes.form.columns and job.k:
                self.run_lap(tour, &timetable, n, HOME_CELLS, part, parts)
                self.run_lap(tour, &timetable, n, NEAR_CELLS, part, parts)
            self.run_lap(tour, &timetable, n, OTHER_CELLS, part, parts)
            visitors.conclude()
        return visitors.answers.within(&job, start, end)

    cdef int run_lap(
        self, Tour* tour, Timetable* timetable, Py_ssize_t n, Lap lap, Py_ssize_t part, Py_ssize_t parts
    ) except -1 nogil:
        cdef double share = tour.tuning.near_share if lap == NEAR_CELLS else 1
        cdef Py_ssize_t i, c, count
        if lap != HOME_CELLS:
            for i in range(n):
                timetable.horizons[i] = share * self.farthest_box(tour.visitors + i)
        for c from part <= c < self.count by parts:
            if tour.job.stop[0]:
                break
            count = call_due(tour, timetable.to_box + c * timetable.stride, timetable.horizons, n)
            visit(tour, self.cells + c, count)
            for i in range(count):  # one home is enough
                timetable.horizons[tour.present[i] - tour.visitors] = (
                    -1 if lap == HOME_CELLS else share * self.farthest_box(tour.present[i])
                )
        return 0

    cdef inline double farthest_box(self, const Visitor* visitor) noexcept nogil:
        """No box at a larger sum holds a wanted row."""
        return threshold_of(&self.axes.form, visitor.query.reach + visitor.embedding_error)

    cdef double measure_boxes(self, const Visitor* visitor, double* to_box, Py_ssize_t stride) noexcept nogil:
        """Write the query's sum to each cell's box, and return the least."""
        cdef Py_ssize_t axes = self.axes.form.columns, c, lane
        cdef double[MOST_AXES] along
        cdef double[FAN] sums
        cdef double least = INFINITY
        if not axes or visitor.embedded == NULL:
            return 0
        project(&self.axes, visitor.embedded, self.compiled.metric.padded, along, NULL, 0)
        for c from 0 <= c < self.count by FAN:
            box_sums(&self.axes.form, along, <const double*>self.boxes + 2 * axes * c, sums)
            least = min(least, least_of(sums, FAN, <uint32_t>first_bits(self.count - c)))
            for lane in range(FAN):
                to_box[(c + lane) * stride] = sums[lane]
        return least


cdef inline Py_ssize_t call_due(Tour* tour, double* to_box, const double* horizons, Py_ssize_t n) noexcept nogil:
    """Make present the queries that have one cell's box within their horizon, and return how many."""
    cdef Py_ssize_t first, i, count = 0
    cdef uint32_t mask
    cdef int v
    for first from 0 <= first < n by PANEL:
        mask = 0
        for v from 0 <= v < PANEL by WIDTH:
            mask |= dat_most(dload(to_box + first + v), dload(horizons + first + v)) << v
        mask &= <uint32_t>first_bits(n - first)
        while mask:
            i = first + lowest_bit(mask)
            mask &= mask - 1
            to_box[i] = NAN
            tour.present[count] = tour.visitors + i
            count += 1
    return count
