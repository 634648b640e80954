# Counting the rows within each of several radii. A box that lies between two radii is counted whole.
# descent.pxi explains the arguments `data` and `squares`.
#
# Bin b holds the rows that are within radius b, and not within the one before. One more bin holds the rest.

cdef enum:
    MOST_COMPARED = 48  # among more radii than this, bisection is quicker than comparing with each

cdef enum Edge:  # of a shell
    RADIUS
    INNER
    OUTER

cdef struct Totals:
    # What the children of a node weigh. These form a tree of the same shape.
    double[FAN] weights
    Totals* children[FAN]

cdef struct BallCount:
    # One query's count.
    TreeView tree
    Centre* centre
    const Shell* shells  # ascending
    Py_ssize_t shell_count
    double* bins
    double weight  # the query's
    const double* weights  # each point's, or NULL if all are 1
    Py_ssize_t screened  # rows that were measured one by one


@cython.final
cdef class PointWeights:
    """A weight for each row of a tree, with the total of each leaf and node."""
    cdef Memory memory
    cdef double* weights  # in the order of the points
    cdef Totals* root

    def __init__(self, Nodes tree, const double[::1] row_weights):
        cdef Py_ssize_t i
        self.memory = Memory()
        self.weights = self.memory.doubles(tree.X.rows + PANEL)
        self.root = <Totals*>self.memory.take(count_nodes(tree.root) * sizeof(Totals))
        with nogil:
            for i in range(tree.X.rows):
                self.weights[i] = row_weights[tree.points.rows[i]]
            add_up(tree.root, self.weights, self.root)


cdef Totals* add_up(const Node* node, const double* weights, Totals* totals) noexcept nogil:
    """Fill in zeroed totals for this node, and after them for those below it. Return the first that is unused."""
    cdef Totals* unused = totals + 1
    cdef Py_ssize_t i
    cdef int slot
    for slot in range(FAN):
        if node.children[slot] == NULL:
            for i in range(node.starts[slot], node.starts[slot] + node.counts[slot]):
                totals.weights[slot] += weights[i]
        else:
            totals.children[slot] = unused
            unused = add_up(node.children[slot], weights, unused)
            for i in range(FAN):
                totals.weights[slot] += totals.children[slot].weights[i]
    return unused


cdef inline double edge_of(const Shell* shell, Edge edge) noexcept nogil:
    return shell.radius if edge == RADIUS else shell.inner if edge == INNER else shell.outer


cdef inline Py_ssize_t bin_of(
    const BallCount* t, Edge edge, double value, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """The first bin from `first` on whose edge the value does not exceed, or else `last`."""
    cdef Py_ssize_t half, count = last - first + 1
    while count > 1:
        half = count // 2
        first += half * (edge_of(t.shells + first + half - 1, edge) < value)
        count -= half
    return first


cdef inline Py_ssize_t bin_of_row(
    const BallCount* t, double total, Py_ssize_t row, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Of a row that has this sum, and lies in a bin from `first` to `last`."""
    first = bin_of(t, OUTER, total, first, last)
    if first == last or total <= t.shells[first].inner:
        return first
    return bin_of(t, RADIUS, distance_to(t.centre, row), first, last)


cdef inline void bins_of_boxes(
    const BallCount* t, Edge edge, const double* sums, Py_ssize_t first, Py_ssize_t last, double* bins
) noexcept nogil:
    """`bin_of` FAN sums."""
    cdef dvec bin
    cdef Py_ssize_t b
    cdef int v
    if last - first > MOST_COMPARED:
        for v in range(FAN):
            bins[v] = bin_of(t, edge, sums[v], first, last)
        return
    for v from 0 <= v < FAN by WIDTH:
        bin = dsplat(first)
        for b in range(first, last):
            bin = dadd_if_less(bin, dsplat(1), dsplat(edge_of(t.shells + b, edge)), dload(sums + v))
        dstore(bins + v, bin)


cdef inline double weight_of(const BallCount* t, Py_ssize_t at, uint32_t mask) noexcept nogil:
    """What the points that `mask` marks weigh, in the panel from `at` on."""
    cdef dvec total = dsplat(0)
    cdef int v
    if t.weights == NULL:
        return bit_count(mask)
    for v from 0 <= v < PANEL by WIDTH:
        total = dadd(total, dchoose(mask >> v, dload(t.weights + at + v), dsplat(0)))
    return dsum(total)


cdef inline void tally_leaf(
    BallCount* t, const real* data, int squares, Py_ssize_t at, Py_ssize_t end, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Count points that lie in the bins from `first` to `last`."""
    cdef double[PANEL] sums
    cdef uint32_t waiting, mask
    cdef const int32_t* rows = t.tree.points.rows
    cdef Py_ssize_t b, lane
    t.screened += end - at
    while at < end:
        measure_panel(&t.tree, data, squares, t.centre.point.transformed, at, sums)
        if last - first > MOST_COMPARED:
            for lane in range(min(end - at, PANEL)):
                b = bin_of_row(t, sums[lane], rows[at + lane], first, last)
                t.bins[b] += t.weight * (t.weights[at + lane] if t.weights else 1)
        else:
            waiting = <uint32_t>first_bits(end - at)
            for b in range(first, last):
                mask = lanes_within(t.centre, t.shells[b], sums, rows + at, waiting)
                waiting ^= mask
                t.bins[b] += t.weight * weight_of(t, at, mask)
            if last < t.shell_count:
                t.bins[last] += t.weight * weight_of(t, at, waiting)
        at += PANEL


cdef void tally_node(
    BallCount* t, const real* data, int squares, const Node* node, const Totals* totals,
    Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Count a node whose points lie in the bins from `first` to `last`."""
    cdef double[FAN] sums, firsts, lasts
    cdef uint32_t near, whole = 0, crossed
    cdef int slot, v
    measure_boxes(&t.tree, data, squares, t.centre.point.transformed, node, sums)
    near = node.used & lanes_at_most(sums, FAN, t.shells[t.shell_count - 1].outer)
    bins_of_boxes(t, OUTER, sums, first, last, firsts)
    farthest_box_sums(&t.tree.metric.bound, t.centre.point.transformed, <const real*>node.boxes, sums)
    bins_of_boxes(t, INNER, sums, first, last, lasts)
    for v from 0 <= v < FAN by WIDTH:
        whole |= dat_most(dload(lasts + v), dload(firsts + v)) << v
    crossed = near & ~whole
    whole &= near
    while whole:
        slot = lowest_bit(whole)
        whole &= whole - 1
        t.bins[<Py_ssize_t>firsts[slot]] += t.weight * (totals.weights[slot] if totals else node.counts[slot])
    while crossed:
        slot = lowest_bit(crossed)
        crossed &= crossed - 1
        first = <Py_ssize_t>firsts[slot]
        last = <Py_ssize_t>lasts[slot]
        if node.children[slot] == NULL:
            tally_leaf(t, data, squares, node.starts[slot], node.starts[slot] + node.counts[slot], first, last)
        else:
            tally_node(t, data, squares, node.children[slot], totals.children[slot] if totals else NULL, first, last)


cdef void tally_tree(BallCount* t, const Totals* totals) noexcept nogil:
    """Add the query's weight times each point's to the point's bin. The last bin is left incomplete."""
    cdef const Points* p = t.tree.points
    if p.single:
        tally_node(t, <const float*>p.data, squares_of(&t.tree), t.tree.root, totals, 0, t.shell_count)
    else:
        tally_node(t, <const double*>p.data, squares_of(&t.tree), t.tree.root, totals, 0, t.shell_count)
