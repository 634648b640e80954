# Listing the rows within a radius, without sorting them by distance. For metrics whose sums are exact.
# homes.pxi explains the arguments `data` and `squares`.

cdef struct Ball:
    const double* centre  # a padded row
    double threshold  # the greatest sum whose distance is within the radius


cdef inline double exact_threshold(const Metric* m, double radius) noexcept nogil:
    """The greatest sum that gives a distance of at most `radius`, which its rounded square need not be."""
    if not m.takes_root or radius == INFINITY:
        return radius
    cdef double threshold = radius * radius
    if threshold < LEAST_SUM:  # only a sum of 0 is this small, and steps among subnormals may be flushed to nothing
        return 0
    while sqrt(threshold) > radius:
        threshold = nextafter(threshold, 0)
    while sqrt(nextafter(threshold, INFINITY)) <= radius:
        threshold = nextafter(threshold, INFINITY)
    return threshold


@cython.final
cdef class Listing:
    """Rows, and perhaps their sums, in buffers that grow. Rows are held as doubles, as `sort_pairs` takes them."""
    cdef double* rows
    cdef double* sums
    cdef Py_ssize_t count, capacity
    cdef bint keeps_sums

    def __cinit__(self, bint keeps_sums):
        self.keeps_sums = keeps_sums

    def __dealloc__(self):
        free(self.rows)
        free(self.sums)

    cdef int grow(self, Py_ssize_t more) except -1 nogil:
        """Make room for `more` rows."""
        cdef Py_ssize_t capacity = 2 * (self.count + more)
        self.rows = resized(self.rows, capacity)
        if self.keeps_sums:
            self.sums = resized(self.sums, capacity)
        self.capacity = capacity
        return 0

    cdef inline int append(self, const double* sums, const int32_t* rows, uint32_t mask) except -1 nogil:
        """Add the lanes of a panel that `mask` marks."""
        if self.count + PANEL > self.capacity:
            self.grow(PANEL)
        cdef double* kept_rows = self.rows + self.count
        cdef double* kept_sums = self.sums + self.count if self.keeps_sums else NULL
        cdef int v, before
        for v from 0 <= v < PANEL by WIDTH:
            before = bit_count(mask & <uint32_t>first_bits(v))
            dstore(kept_rows + before, dpack(mask >> v, dload_ints(rows + v)))
            if kept_sums != NULL:
                dstore(kept_sums + before, dpack(mask >> v, dload(sums + v)))
        self.count += bit_count(mask)
        return 0

    cdef int sort_from(self, Py_ssize_t start) except -1 nogil:
        """Put the rows from `start` on in order. It needs the sums."""
        cdef Py_ssize_t count = self.count - start
        if count > 1:
            if self.count + 2 * count + FEW > self.capacity:  # the sort's spare room lies past the end
                self.grow(2 * count + FEW)
            sort_pairs(self.rows + start, self.sums + start, count, count, self.rows + self.count + FEW)
        return 0

    cdef row_array(self):
        array = np.empty(self.count, np.int64)
        cdef int64_t[::1] rows = array
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                rows[i] = <int32_t>self.rows[i]
        return array

    cdef distance_array(self, bint takes_root):
        array = np.empty(self.count)
        cdef double[::1] distances = array
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                distances[i] = sqrt(self.sums[i]) if takes_root else self.sums[i]
        return array


cdef double* resized(double* buffer, Py_ssize_t count) except NULL nogil:
    buffer = <double*>realloc(buffer, count * sizeof(double))
    if buffer == NULL:
        with gil:
            raise MemoryError(f"There is no memory for {count} neighbours. Use a smaller radius.")
    return buffer


cdef inline uint32_t slots_past(const Node* node, Py_ssize_t first) noexcept nogil:
    """The children that hold a point from `first` on."""
    cdef uint32_t mask = 0
    cdef int v
    for v from 0 <= v < FAN by LANES:
        mask |= iabove(iadd(iload(&node.starts[v]), iload(&node.counts[v])), isplat(<int32_t>first)) << v
    return mask


cdef inline int list_ball_as(
    const TreeView* tree, const real* data, int squares, Ball ball, Py_ssize_t first, Listing listing
) except -1 nogil:
    cdef const Node* stack[(DEEPEST + 1) * FAN]
    cdef const Node* node
    cdef double[PANEL] sums
    cdef Py_ssize_t at, end, waiting = 1
    cdef uint32_t near, leaves, mask
    stack[0] = tree.root
    while waiting:
        waiting -= 1
        node = stack[waiting]
        measure_boxes(tree, data, squares, ball.centre, node, sums)
        near = lanes_at_most(sums, FAN, ball.threshold) & slots_past(node, first)
        leaves = near & node.leaves
        near ^= leaves
        while near:
            stack[waiting] = node.children[lowest_bit(near)]
            waiting += 1
            near &= near - 1
        while leaves:
            at = node.starts[lowest_bit(leaves)]
            end = at + node.counts[lowest_bit(leaves)]
            at = max(at, first)
            leaves &= leaves - 1
            while at < end:
                measure_panel(tree, data, squares, ball.centre, at, sums)
                mask = lanes_at_most(sums, PANEL, ball.threshold) & <uint32_t>first_bits(end - at)
                listing.append(sums, tree.points.rows + at, mask)
                at += PANEL
    return 0


cdef int list_ball(const TreeView* tree, Ball ball, Py_ssize_t first, Listing listing) except -1 nogil:
    """Append the rows in the ball, among the points from `first` on."""
    if tree.points.single:
        return list_ball_as(tree, <const float*>tree.points.data, squares_of(tree), ball, first, listing)
    return list_ball_as(tree, <const double*>tree.points.data, squares_of(tree), ball, first, listing)
