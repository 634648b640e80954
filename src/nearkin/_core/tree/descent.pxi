# Measuring a query against the tree's boxes and leaves, and finding its own leaf: the one that it reaches
# by always taking the nearest box.
#
# The functions of the tree take `data`, the points' values, so that they are compiled for each type. Many also take
# `squares`: the number of columns if the bound is a plain sum of squares, and else 0. A constant unrolls their loops.

cdef enum:
    DESCENTS = 32  # queries that go down the tree together
    LEAST_LEAF_SHIFT = 4  # leaves fewer than 2**4 points apart need not be told apart

cdef struct TreeView:
    const Metric* metric
    const Points* points
    const Node* root
    Py_ssize_t count  # of points

cdef struct Leaf:
    const Node* node
    int slot


cdef inline int squares_of(const TreeView* tree) noexcept nogil:
    return <int>tree.points.columns if tree.metric.sums_squares else 0


cdef inline void measure_boxes(
    const TreeView* tree, const real* data, int squares, const double* query, const Node* node, double* sums
) noexcept nogil:
    """The bound's sum to the nearest point of each of a node's FAN boxes."""
    if squares:
        squared_box_sums(squares, query, <const real*>node.boxes, sums)
    else:
        box_sums(&tree.metric.bound, query, <const real*>node.boxes, sums)


cdef inline void measure_panel(
    const TreeView* tree, const real* data, int squares, const double* query, Py_ssize_t at, double* sums
) noexcept nogil:
    """The bound's sum to each of the PANEL points from `at` on."""
    if squares:
        squared_panel_sums(squares, query, data + at, tree.points.stride, sums)
    else:
        panel_sums(&tree.metric.bound, query, data + at, tree.points.stride, sums)


cdef inline int nearest_slot(const double* sums, uint32_t slots) noexcept nogil:
    cdef uint32_t nearest = slots & lanes_at_most(sums, FAN, least_of(sums, FAN, slots))
    return lowest_bit(nearest if nearest else slots)  # borrowed rows may have been changed to NaN


cdef inline void find_leaves(
    const TreeView* tree, const real* data, int squares, const double* queries, Py_ssize_t count, Leaf* leaves
) noexcept nogil:
    """For up to DESCENTS padded rows. One descent is a chain of waits, but many in step can overlap."""
    cdef double[DESCENTS][FAN] sums
    cdef const Node* child
    cdef bint descending = True
    cdef Py_ssize_t i
    for i in range(count):
        leaves[i].node = tree.root
    while descending:
        descending = False
        for i in range(count):
            measure_boxes(tree, data, squares, queries + i * tree.metric.padded, leaves[i].node, sums[i])
        for i in range(count):
            leaves[i].slot = nearest_slot(sums[i], leaves[i].node.used)
            child = leaves[i].node.children[leaves[i].slot]
            descending |= child != NULL
            leaves[i].node = leaves[i].node if child == NULL else child


cdef struct QueryOrder:
    # A chunk's queries in order of their own leaves, so that each finds its part of the tree still in the cache.
    Py_ssize_t start, count  # the chunk
    Leaf* leaves  # these two count queries from `start`
    int32_t* order
    # Working memory.
    int32_t* keys
    int32_t* key_ends
    double* queries  # DESCENTS padded rows
    double* raw  # a padded row each
    double* spare


cdef QueryOrder new_query_order(Memory memory, const Metric* m, Py_ssize_t start, Py_ssize_t end) except *:
    cdef QueryOrder plan
    plan.start = start
    plan.count = end - start
    plan.leaves = <Leaf*>memory.take(plan.count * sizeof(Leaf), False)
    plan.order = <int32_t*>memory.take(plan.count * sizeof(int32_t), False)
    plan.keys = <int32_t*>memory.take(plan.count * sizeof(int32_t), False)
    plan.key_ends = <int32_t*>memory.take((plan.count + 2) * sizeof(int32_t), False)
    plan.queries = memory.doubles(DESCENTS * m.padded)
    plan.raw = memory.doubles(m.padded)
    plan.spare = memory.doubles(m.padded)
    return plan


cdef inline void order_by_leaf(
    const TreeView* tree, const real* data, int squares, const Matrix* Q, QueryOrder* plan
) noexcept nogil:
    """Fill in the order."""
    cdef const Metric* m = tree.metric
    cdef Py_ssize_t first, size, i
    cdef int shift = LEAST_LEAF_SHIFT
    cdef double* query
    cdef Point point
    for first from 0 <= first < plan.count by DESCENTS:
        size = min(DESCENTS, plan.count - first)
        for i in range(size):
            query = plan.queries + i * m.padded
            if m.transforms:
                prepare_point(m, Q, plan.start + first + i, 0, &point, plan.raw, query, plan.spare)
            else:
                read_row(Q, plan.start + first + i, query)
        find_leaves(tree, data, squares, plan.queries, size, plan.leaves + first)
    while tree.count >> shift > plan.count:  # no more keys than queries, so that the sort takes linear time
        shift += 1
    for i in range(plan.count):
        plan.keys[i] = plan.leaves[i].node.starts[plan.leaves[i].slot] >> shift
    counting_sort(plan.keys, plan.count, (tree.count >> shift) + 1, plan.key_ends, plan.order)
