# Searches by radius that need no order of distance, and searches for a few points, as Python calls them.

cpdef enum:
    FEW_POINTS = 64  # the most that `nearest_to_few` takes


def sums_are_distances(CompiledMetric compiled):
    """Whether `RangeSearch` takes this metric. A query is then used as it is, and fits on the stack."""
    return compiled.metric.sums_are_exact and not compiled.metric.transforms and compiled.metric.padded <= PAD


@cython.final
cdef class RangeSearch:
    """For a tree whose `sums_are_distances`, with rows and queries whose squares fit.

    A search of many queries ends early, with a useless answer, once another thread has set the one byte of `stop`.
    """
    cdef Tree owner
    cdef TreeView tree

    def __init__(self, Tree tree):
        self.owner = tree
        self.tree = tree.view()
        if not sums_are_distances(tree.compiled):
            raise ValueError("This tree's sums are not its distances.")

    cdef const int32_t* order_of(self, const Matrix* Q, Memory memory) except NULL:
        """The queries in order of home."""
        cdef const TreeView* tree = &self.tree
        cdef Itinerary plan = new_itinerary(memory, tree.metric, 0, Q.rows)
        with nogil:
            if tree.points.single:
                order_by_home(tree, <const float*>tree.points.data, squares_of(tree), Q, &plan)
            else:
                order_by_home(tree, <const double*>tree.points.data, squares_of(tree), Q, &plan)
        return plan.order

    def rows_within(self, queries, const double[:] radii, bint by_row, bint with_distances, const uint8_t* stop):
        """Return the fields of a `nearkin._spatial.ranges.Found`."""
        cdef Matrix Q = matrix_of(queries)
        cdef Memory memory = Memory()
        cdef const int32_t* order = self.order_of(&Q, memory)
        cdef Listing listing = Listing(by_row or with_distances)
        cdef int64_t[::1] offsets = np.zeros(Q.rows + 1, np.int64)
        cdef double[PAD] centre
        cdef Ball ball = Ball(&centre[0], 0)
        cdef Py_ssize_t i
        with nogil:
            for i in range(Q.rows):
                if stop[0]:
                    break
                read_row(&Q, order[i], centre)
                if i == 0 or radii[order[i]] != radii[order[i - 1]]:
                    ball.threshold = exact_threshold(self.tree.metric, radii[order[i]])
                list_ball(&self.tree, ball, 0, listing)
                if by_row:
                    listing.sort_from(offsets[i])
                offsets[i + 1] = listing.count
        distances = listing.distance_array(self.tree.metric.takes_root) if with_distances else np.empty(0)
        return np.array(<int32_t[:Q.rows]><int32_t*>order, np.int64), offsets.base, listing.row_array(), distances

    def pairs_within(self, double radius, const uint8_t* stop, Py_ssize_t start, Py_ssize_t end):
        """Pairs (lower row, higher row) within the radius, of one of these points and any later point."""
        cdef const int32_t* rows = self.tree.points.rows
        cdef Listing listing = Listing(False)
        cdef int64_t[::1] ends = np.zeros(end - start, np.int64)
        cdef double[PAD] centre
        cdef Ball ball = Ball(&centre[0], exact_threshold(self.tree.metric, radius))
        cdef Py_ssize_t at, i = 0
        with nogil:
            for at in range(start, end):
                if stop[0]:
                    break
                get_point(self.tree.points, at, centre)
                list_ball(&self.tree, ball, at + 1, listing)
                ends[at - start] = listing.count
        cdef int32_t[:, ::1] pairs = np.empty((listing.count, 2), np.int32)
        with nogil:
            for at in range(start, end):
                for i in range(ends[at - start - 1] if at > start else 0, ends[at - start]):
                    pairs[i, 0] = min(rows[at], <int32_t>listing.rows[i])
                    pairs[i, 1] = max(rows[at], <int32_t>listing.rows[i])
        return pairs.base

    cdef inline BallCount tally(self, const double* centre, const double* thresholds, Py_ssize_t count, double* bins):
        return BallCount(self.tree, centre, thresholds, count, bins, 1, NULL, 0)

    def counts(self, queries, const double[:] radii, const uint8_t* stop):
        """How many rows lie within each query's radius."""
        cdef Matrix Q = matrix_of(queries)
        cdef Memory memory = Memory()
        cdef const int32_t* order = self.order_of(&Q, memory)
        cdef int64_t[::1] counts = np.empty(Q.rows, np.int64)
        cdef double[PAD] centre
        cdef double[2] bins
        cdef double threshold = 0
        cdef BallCount t = self.tally(centre, &threshold, 1, bins)
        cdef Py_ssize_t i
        with nogil:
            for i in range(Q.rows):
                if stop[0]:
                    break
                read_row(&Q, order[i], centre)
                if i == 0 or radii[order[i]] != radii[order[i - 1]]:
                    threshold = exact_threshold(self.tree.metric, radii[order[i]])
                bins[0] = bins[1] = 0
                tally_tree(&t, NULL)
                counts[order[i]] = <int64_t>bins[0]
        return counts.base

    def histogram(
        self, queries, const double[::1] radii, const double[::1] query_weights, PointWeights weights,
        const uint8_t* stop,
    ):
        """Return the weight of the pairs in each bin of the ascending radii, and how many pairs were measured.

        None stands for weights of 1.
        """
        cdef Matrix Q = matrix_of(queries)
        cdef Memory memory = Memory()
        cdef const int32_t* order = self.order_of(&Q, memory)
        cdef double[::1] thresholds = np.empty(radii.shape[0])
        cdef double[::1] bins = np.zeros(radii.shape[0] + 1)
        cdef double[PAD] centre
        cdef BallCount t = self.tally(centre, &thresholds[0], radii.shape[0], &bins[0])
        cdef const Totals* totals = NULL
        cdef Py_ssize_t i
        if weights is not None:
            t.weights = weights.weights
            totals = weights.root
        with nogil:
            for i in range(radii.shape[0]):
                thresholds[i] = exact_threshold(self.tree.metric, radii[i])
            for i in range(Q.rows):
                if stop[0]:
                    break
                read_row(&Q, order[i], centre)
                if query_weights is not None:
                    t.weight = query_weights[order[i]]
                tally_tree(&t, totals)
        return bins.base[:radii.shape[0]], t.screened

    # One point is answered in about a microsecond, so these keep the GIL and set nothing up.
    # Each returns None if a point's squares do not fit, as when it is not finite.

    def rows_near_one(self, point, double radius, bint by_row):
        """A list of the rows within the radius."""
        cdef double[PAD] centre
        if not self.read_one(point, centre):
            return None
        cdef Listing listing = Listing.__new__(Listing, by_row)
        list_ball(&self.tree, Ball(&centre[0], exact_threshold(self.tree.metric, radius)), 0, listing)
        if by_row:
            listing.sort_from(0)
        cdef Py_ssize_t i
        return [<int32_t>listing.rows[i] for i in range(listing.count)]

    def count_near_one(self, point, double radius):
        """How many rows lie within the radius."""
        cdef double[PAD] centre
        cdef double[2] bins = [0, 0]
        cdef double threshold = exact_threshold(self.tree.metric, radius)
        cdef BallCount t = self.tally(centre, &threshold, 1, bins)
        if not self.read_one(point, centre):
            return None
        tally_tree(&t, NULL)
        return <int64_t>bins[0]

    def nearest_to_few(self, points, tuple shape, Py_ssize_t k, double radius):
        """The distances and rows of the k nearest within the radius, as arrays of this shape, with blanks."""
        cdef double[PAD] raw
        cdef double[2 * PAD] spare
        cdef double[FEW_POINTS] radii
        cdef Job job
        cdef Py_ssize_t i
        memset(&job, 0, sizeof(Job))
        job.Q = matrix_of(points)
        if job.Q.rows > FEW_POINTS:
            return None
        for i in range(job.Q.rows):
            radii[i] = radius
            if not read_fitting(&job.Q, i, raw):
                return None
        distances = np.empty(shape)
        rows = np.empty(shape, np.int64)
        job.k = k
        job.radii = radii
        job.distances = <double*>data_of(distances)
        job.rows = <int64_t*>data_of(rows)
        job.metric = self.tree.metric
        job.X = self.owner.X
        job.extent = self.owner.extent
        job.squares_fit = True
        cdef Walk w = new_walk(self.tree, &job, raw, raw, spare)
        walk_each(&w, Answers(1))
        return distances, rows

    cdef bint read_one(self, point, double* centre) except -1:
        """Read a C-ordered matrix of one row, and say whether its squares fit."""
        cdef Matrix Q = matrix_of(point)
        return read_fitting(&Q, 0, centre)


cdef bint read_fitting(const Matrix* Q, Py_ssize_t number, double* centre) noexcept nogil:
    """Read a row of at most PAD columns, and say whether its squares fit."""
    cdef Py_ssize_t j
    memset(centre, 0, PAD * sizeof(double))
    read_row(Q, number, centre)
    for j in range(Q.columns):
        if not (centre[j] == 0 or LEAST_SQUARABLE <= fabs(centre[j]) < GREATEST_SQUARABLE):
            return False
    return True


cdef void* data_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data
