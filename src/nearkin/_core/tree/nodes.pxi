# The nodes of the kd-tree, and how they grow. A node has up to FAN children, so that one vector sum
# measures all their boxes. It takes several cuts to share a range of points among them.

cdef enum:
    DEEPEST = 40  # a range that is still large this many nodes down becomes one leaf

cdef struct Node:
    # Each child has a slot: a bit in the masks, and a place in the arrays.
    uint32_t used
    uint32_t leaves
    int slot  # its own, in the parent
    Node* parent
    void* allocation
    void* boxes  # of the points' type: the FAN lows of each column, then the FAN highs of each
    int32_t[FAN] starts, counts  # each child's range of points
    Node* children[FAN]  # NULL for a leaf

cdef struct TreeShape:
    # `nearkin._search.methods.tuning` explains these.
    Py_ssize_t leaf_size
    double fill, node_excess

cdef struct Slots:
    # Adjacent slots of one node, among which a range of points is to be shared.
    Node* node
    int first, count
    int depth  # the node's


cdef Node* new_node(const Points* p) except NULL nogil:
    """A node without children, and its boxes, in one allocation."""
    cdef Py_ssize_t head = round_up(sizeof(Node), CACHE_LINE)
    cdef void* allocation = calloc(CACHE_LINE + head + 2 * FAN * p.columns * value_bytes(p), 1)
    if allocation == NULL:
        with gil:
            raise MemoryError("There is no memory for the tree.")
    cdef Node* node = <Node*>((<size_t>allocation + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
    node.allocation = allocation
    node.boxes = <char*>node + head
    return node


cdef void free_node(Node* node) noexcept nogil:
    cdef int slot
    if node != NULL:
        for slot in range(FAN):
            free_node(node.children[slot])
        free(node.allocation)


cdef Py_ssize_t count_nodes(const Node* node) noexcept nogil:
    """This node and those below it. Leaves are not nodes."""
    cdef Py_ssize_t count = 1
    cdef int slot
    for slot in range(FAN):
        if node.children[slot] != NULL:
            count += count_nodes(node.children[slot])
    return count


cdef int children_for(const TreeShape* shape, Py_ssize_t count) noexcept nogil:
    """How many children a node of `count` points should have, for the nodes below it to come out full."""
    cdef double child = shape.fill * shape.leaf_size  # the points of a typical child, level by level
    if count <= shape.node_excess * FAN * child:
        return FAN
    while count > shape.node_excess * FAN * child:
        child *= shape.fill * FAN
    return max(2, min(FAN, <int>(count / child + shape.fill)))


cdef int descend(const Points* p, const TreeShape* shape, Slots* slots, Py_ssize_t count) except -1 nogil:
    """Put a new node for `count` points in the one slot, and make `slots` those of it that they should use."""
    cdef Node* child = new_node(p)
    child.parent = slots.node
    child.slot = slots.first
    slots.node.children[slots.first] = child
    slots[0] = Slots(child, 0, children_for(shape, count), slots.depth + 1)
    return 0


cdef inline Slots take_slots(Slots* slots, Py_ssize_t below, Py_ssize_t count) noexcept nogil:
    """Take from `slots` the share of the first `below` of `count` points. Each side gets one at least."""
    cdef Slots taken = slots[0]
    taken.count = max(1, min(slots.count - 1, <int>(<double>slots.count * below / count + 0.5)))
    slots.first += taken.count
    slots.count -= taken.count
    return taken


# In a box, a column is NaN if it is missing from every point, and the whole line if it is missing from some.

cdef inline void set_box(
    const Points* p, real* boxes, int slot, Py_ssize_t column, double low, double high
) noexcept nogil:
    boxes[column * FAN + slot] = <real>low
    boxes[(p.columns + column) * FAN + slot] = <real>high


cdef inline void make_leaf(
    const Points* p, const real* data, Node* node, int slot, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t count = end - start, present = count, j
    cdef const real* column
    cdef double low, high
    node.starts[slot] = <int32_t>start
    node.counts[slot] = <int32_t>count
    for j in range(p.columns):
        column = data + j * p.stride + start
        if p.metric != NULL and p.metric.skips_missing:
            present = count_at_most(column, count, INFINITY)
        if present == count:
            span(column, count, &low, &high)
        else:
            high = INFINITY if present else NAN
            low = -high
        set_box(p, <real*>node.boxes, slot, j, low, high)


cdef void close_node(const Points* p, real* boxes, Node* node) noexcept nogil:
    """Once all its children are complete, set a node's masks, and its range and box in its parent."""
    cdef Node* parent = node.parent
    cdef Py_ssize_t j
    cdef int slot, missing
    cdef uint32_t waiting
    cdef double low, high
    for slot in range(FAN):
        node.used |= <uint32_t>(node.counts[slot] != 0) << slot
        node.leaves |= <uint32_t>(node.children[slot] == NULL) << slot
    if parent == NULL:
        return
    parent.starts[node.slot] = node.starts[0]
    for slot in range(FAN):
        parent.counts[node.slot] += node.counts[slot]
    for j in range(p.columns):
        low = INFINITY
        high = -INFINITY
        missing = 0
        waiting = node.used
        while waiting:
            slot = lowest_bit(waiting)
            waiting &= waiting - 1
            missing += boxes[j * FAN + slot] != boxes[j * FAN + slot]
            low = min(low, boxes[j * FAN + slot])
            high = max(high, boxes[(p.columns + j) * FAN + slot])
        if missing:
            high = NAN if missing == bit_count(node.used) else INFINITY
            low = -high
        set_box(p, <real*>parent.boxes, node.slot, j, low, high)


cdef int grow(
    const Points* p, real* data, const TreeShape* shape, Slots slots, Py_ssize_t start, Py_ssize_t end
) except -1 nogil:
    """Share a range of points among the slots, with all the nodes that it takes below them."""
    cdef Py_ssize_t count = end - start, below = 0
    cdef bint descends = slots.count == 1
    # A new node costs more than another slot, so a range must be twice as large to get one.
    cdef bint large = count > (1 + descends) * shape.leaf_size and slots.depth < DEEPEST
    if large:
        below = split(p, data, start, end, count > CLEAN_CUT_FROM, False).below
    if not below:
        make_leaf(p, <const real*>data, slots.node, slots.first, start, end)
        return 0
    if descends:
        descend(p, shape, &slots, count)
    cdef Slots first = take_slots(&slots, below, count)
    grow(p, data, shape, first, start, start + below)
    grow(p, data, shape, slots, start + below, end)
    if descends:
        close_node(p, <real*>slots.node.boxes, slots.node)
    return 0
