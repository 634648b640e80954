# Searches by radius that need no order of distance, as Python calls them.

cdef enum:
    LISTED_AT_ONCE = HUGE_PAGE_BYTES // 8  # rows, after which a listing is handed over and its buffers used again


def searches_ranges(CompiledMetric compiled):
    """Whether `RangeSearch` takes this metric."""
    return has_shells(&compiled.metric)


@cython.final
cdef class RangeSearch:
    """For a tree that `searches_ranges`, with rows and queries whose squares fit.

    A search of many queries ends early, with a useless answer, once another thread has set the one byte of `stop`.
    """
    cdef Tree owner
    cdef TreeView tree

    def __init__(self, Tree tree):
        self.owner = tree
        self.tree = tree.view()
        if not has_shells(self.tree.metric):
            raise ValueError("This tree's sums do not bound its distances from both sides.")

    cdef const int32_t* order_of(self, const Matrix* Q, Memory memory) except NULL:
        """The queries in order of their own leaves."""
        cdef const TreeView* tree = &self.tree
        cdef QueryOrder plan = new_query_order(memory, tree.metric, 0, Q.rows)
        with nogil:
            if tree.points.single:
                order_by_leaf(tree, <const float*>tree.points.data, squares_of(tree), Q, &plan)
            else:
                order_by_leaf(tree, <const double*>tree.points.data, squares_of(tree), Q, &plan)
        return plan.order

    cdef double open(self, Centre* centre, const Matrix* Q) noexcept nogil:
        """Make a centre for these queries, and return the greatest `transform_error` that any has."""
        cdef const Metric* m = self.tree.metric
        cdef double size = 0
        cdef Py_ssize_t number
        open_centre(centre, m, &self.owner.X)
        for number in range(Q.rows if m.relative_error else 0):
            read_row(Q, number, centre.raw)
            size = max(size, rounded_size(m, centre.raw, self.owner.extent))
        return m.absolute_error + m.relative_error * size

    def rows_within(self, queries, const double[:] radii, bint by_row, bint with_distances, const uint8_t* stop):
        """Return a list with the fields of some `nearkin._spatial.ranges.Found`, which hold each query once."""
        cdef Matrix Q = matrix_of(queries)
        cdef Memory memory = Memory()
        cdef const int32_t* order = self.order_of(&Q, memory)
        cdef Listing listing = Listing(by_row or with_distances)
        cdef int64_t[::1] offsets = np.zeros(Q.rows + 1, np.int64)
        cdef Centre centre
        cdef double error = self.open(&centre, &Q)
        cdef Shell shell = Shell(-1, 0, 0)
        cdef Py_ssize_t first = 0, size
        numbers, parts = np.array(<int32_t[:Q.rows]><int32_t*>order, np.int64), []
        while first < Q.rows and not stop[0]:
            listing.count = size = 0
            with nogil:
                while first + size < Q.rows and listing.count < LISTED_AT_ONCE and not stop[0]:
                    move_centre(&centre, &Q, order[first + size], self.owner.extent)
                    if radii[order[first + size]] != shell.radius:
                        shell = shell_of(self.tree.metric, radii[order[first + size]], error)
                    list_ball(&self.tree, &centre, shell, 0, listing)
                    if by_row:
                        listing.sort_from(offsets[size])
                    if with_distances:
                        listing.measure_from(&centre, offsets[size])
                    size += 1
                    offsets[size] = listing.count
            distances = listing.distance_array() if with_distances else np.empty(0)
            edges = offsets.base[: size + 1].copy()
            parts.append((numbers[first : first + size], edges, listing.row_array(), distances))
            first += size
        return parts

    def pairs_within(self, double radius, const uint8_t* stop, Py_ssize_t start, Py_ssize_t end):
        """Pairs (lower row, higher row) within the radius, of one of these points and any later point."""
        cdef const int32_t* rows = self.tree.points.rows
        cdef Listing listing = Listing(False)
        cdef int64_t[::1] ends = np.zeros(end - start, np.int64)
        cdef Centre centre
        cdef Shell shell = shell_of(self.tree.metric, radius, self.open(&centre, &self.owner.X))
        cdef Py_ssize_t at, i = 0
        with nogil:
            for at in range(start, end):
                if stop[0]:
                    break
                if self.tree.metric.transforms:
                    move_centre(&centre, centre.X, rows[at], self.owner.extent)
                else:
                    get_point(self.tree.points, at, centre.raw)
                list_ball(&self.tree, &centre, shell, at + 1, listing)
                ends[at - start] = listing.count
        cdef int32_t[:, ::1] pairs = np.empty((listing.count, 2), np.int32)
        with nogil:
            for at in range(start, end):
                for i in range(ends[at - start - 1] if at > start else 0, ends[at - start]):
                    pairs[i, 0] = min(rows[at], <int32_t>listing.rows[i])
                    pairs[i, 1] = max(rows[at], <int32_t>listing.rows[i])
        return pairs.base

    cdef inline int64_t count_in(self, Centre* centre, Shell shell) noexcept nogil:
        cdef double[2] bins
        bins[0] = bins[1] = 0
        cdef BallCount t = BallCount(self.tree, centre, &shell, 1, &bins[0], 1, NULL, 0)
        tally_tree(&t, NULL)
        return <int64_t>bins[0]

    def counts(self, queries, const double[:] radii, const uint8_t* stop):
        """How many rows lie within each query's radius."""
        cdef Matrix Q = matrix_of(queries)
        cdef Memory memory = Memory()
        cdef const int32_t* order = self.order_of(&Q, memory)
        cdef int64_t[::1] counts = np.empty(Q.rows, np.int64)
        cdef Centre centre
        cdef double error = self.open(&centre, &Q)
        cdef Shell shell = Shell(-1, 0, 0)
        cdef Py_ssize_t i
        with nogil:
            for i in range(Q.rows):
                if stop[0]:
                    break
                move_centre(&centre, &Q, order[i], self.owner.extent)
                if radii[order[i]] != shell.radius:
                    shell = shell_of(self.tree.metric, radii[order[i]], error)
                counts[order[i]] = self.count_in(&centre, shell)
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
        cdef Shell* shells = <Shell*>memory.take(radii.shape[0] * sizeof(Shell), False)
        cdef double[::1] bins = np.zeros(radii.shape[0] + 1)
        cdef Centre centre
        cdef double error = self.open(&centre, &Q)
        cdef BallCount t = BallCount(self.tree, &centre, shells, radii.shape[0], &bins[0], 1, NULL, 0)
        cdef const Totals* totals = NULL
        cdef Py_ssize_t i
        if weights is not None:
            t.weights = weights.weights
            totals = weights.root
        with nogil:
            for i in range(radii.shape[0]):
                shells[i] = shell_of(self.tree.metric, radii[i], error)
            for i in range(Q.rows):
                if stop[0]:
                    break
                move_centre(&centre, &Q, order[i], self.owner.extent)
                if query_weights is not None:
                    t.weight = query_weights[order[i]]
                tally_tree(&t, totals)
        return bins.base[:radii.shape[0]], t.screened

    # One point is answered in about a microsecond, so these keep the GIL and set nothing up.
    # Each returns None if the point's squares do not fit, as when it is not finite.

    def rows_near_one(self, point, double radius, bint by_row):
        """A list of the rows within the radius."""
        cdef Centre centre
        cdef Shell shell
        if not self.read_one(point, radius, &centre, &shell):
            return None
        cdef Listing listing = Listing.__new__(Listing, by_row)
        list_ball(&self.tree, &centre, shell, 0, listing)
        if by_row:
            listing.sort_from(0)
        cdef Py_ssize_t i
        return [<int32_t>listing.rows[i] for i in range(listing.count)]

    def count_near_one(self, point, double radius):
        """How many rows lie within the radius."""
        cdef Centre centre
        cdef Shell shell
        return self.count_in(&centre, shell) if self.read_one(point, radius, &centre, &shell) else None

    cdef bint read_one(self, point, double radius, Centre* centre, Shell* shell) except -1:
        """Read a C-ordered matrix of one row, and say whether its squares fit."""
        cdef Matrix Q = matrix_of(point)
        shell[0] = shell_of(self.tree.metric, radius, self.open(centre, &Q))
        move_centre(centre, &Q, 0, self.owner.extent)
        return squares_fit(centre.raw, Q.columns)
