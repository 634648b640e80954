# Listing the rows within a radius, without sorting them by distance.
# descent.pxi explains the arguments `data` and `squares`.

cdef enum:
    WHOLE_FROM_CHILDREN = FAN // 2  # where a ball meets so many, some may lie wholly inside it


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

    cdef inline int extend(self, const int32_t* rows, Py_ssize_t count) except -1 nogil:
        """Add rows without their sums."""
        if self.count + count > self.capacity:
            self.grow(count)
        cdef double* kept = self.rows + self.count
        cdef Py_ssize_t i
        for i in range(count):
            kept[i] = rows[i]
        self.count += count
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

    cdef void measure_from(self, Centre* centre, Py_ssize_t start) noexcept nogil:
        """Turn the sums from `start` on into distances."""
        cdef const Metric* m = centre.metric
        cdef Py_ssize_t i
        if not m.sums_are_exact:
            for i in range(start, self.count):
                prefetch_row(centre.X, <Py_ssize_t>self.rows[min(i + rows_ahead(centre.X), self.count - 1)])
                self.sums[i] = distance_to(centre, <Py_ssize_t>self.rows[i])
        elif m.takes_root:
            for i in range(start, self.count):
                self.sums[i] = sqrt(self.sums[i])

    cdef distance_array(self):
        array = np.empty(self.count)
        cdef double* distances = <double*>data_of(array)
        if self.count:
            with nogil:
                memcpy(distances, self.sums, self.count * sizeof(double))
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
    const TreeView* tree, const real* data, int squares, Centre* centre, Shell shell, Py_ssize_t first,
    Listing listing,
) except -1 nogil:
    cdef const Node* stack[(DEEPEST + 1) * FAN]
    cdef const Node* node
    cdef double[PANEL] sums
    cdef Py_ssize_t at, end, waiting = 1
    cdef uint32_t near, whole, leaves, mask
    cdef const double* query = centre.point.transformed
    cdef const int32_t* rows = tree.points.rows
    stack[0] = tree.root
    while waiting:
        waiting -= 1
        node = stack[waiting]
        measure_boxes(tree, data, squares, query, node, sums)
        near = lanes_at_most(sums, FAN, shell.outer) & slots_past(node, first)
        if bit_count(near) >= WHOLE_FROM_CHILDREN and not listing.keeps_sums:
            farthest_box_sums(&tree.metric.bound, query, <const real*>node.boxes, sums)
            whole = near & lanes_at_most(sums, FAN, shell.inner)
            near ^= whole
            while whole:
                at = node.starts[lowest_bit(whole)]
                listing.extend(rows + max(at, first), at + node.counts[lowest_bit(whole)] - max(at, first))
                whole &= whole - 1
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
                measure_panel(tree, data, squares, query, at, sums)
                mask = lanes_within(centre, shell, sums, rows + at, <uint32_t>first_bits(end - at))
                listing.append(sums, rows + at, mask)
                at += PANEL
    return 0


cdef int list_ball(
    const TreeView* tree, Centre* centre, Shell shell, Py_ssize_t first, Listing listing
) except -1 nogil:
    """Append the rows in the ball, among the points from `first` on."""
    if tree.points.single:
        return list_ball_as(tree, <const float*>tree.points.data, squares_of(tree), centre, shell, first, listing)
    return list_ball_as(tree, <const double*>tree.points.data, squares_of(tree), centre, shell, first, listing)
