# Building the kd-tree. A node has up to FAN children, so that one vector sum measures all their boxes.

cdef enum:
    DEEPEST = 40  # a range that is still large this far down becomes one leaf

cdef struct Node:
    uint32_t used  # one bit per child
    uint32_t leaves
    uint32_t copies  # leaves of identical rows
    Node* parent
    int slot  # in the parent
    void* block
    void* boxes
    int32_t[FAN] starts, counts
    Node* children[FAN]  # NULL for a leaf


cdef Node* new_node(const Points* p) except NULL nogil:
    cdef Py_ssize_t head = round_up(sizeof(Node), 64)
    cdef void* block = calloc(64 + head + 2 * FAN * p.columns * (4 if p.single else 8), 1)
    if block == NULL:
        with gil:
            raise MemoryError("There is no memory for the tree.")
    cdef Node* node = <Node*>((<size_t>block + 63) & ~<size_t>63)
    node.block, node.boxes = block, <char*>node + head
    return node


cdef void free_node(Node* node) noexcept nogil:
    if node != NULL:
        for slot in range(<int>FAN):
            free_node(node.children[slot])
        free(node.block)


cdef inline void count_children(Node* node) noexcept nogil:
    cdef int slot
    for slot in range(FAN):
        node.used |= <uint32_t>(node.counts[slot] != 0) << slot
        node.leaves |= <uint32_t>(node.children[slot] == NULL) << slot
        node.copies |= <uint32_t>(node.counts[slot] < 0) << slot
        node.counts[slot] = -node.counts[slot] if node.counts[slot] < 0 else node.counts[slot]


cdef int children_for(Py_ssize_t count, Py_ssize_t leaf) noexcept nogil:
    """As many children as leave the nodes below them full."""
    cdef double unit = 0.7 * leaf
    if count <= 1.2 * FAN * unit:
        return FAN
    while count > 1.2 * FAN * unit:
        unit *= 0.8 * FAN
    return max(2, min(FAN, <int>(count / unit + 0.7)))


cpdef int share_of_slots(int slots, Py_ssize_t part, Py_ssize_t count) noexcept nogil:
    """How many of a range's slots go to its first `part` points. Each side gets one at least."""
    return max(1, min(slots - 1, <int>(<double>slots * part / count + 0.5)))


cdef inline void span_of_points(
    const Points* p, const real* column, Py_ssize_t count, double* low, double* high
) noexcept nogil:
    """NaN if the column is missing from every point, and the whole line if from some."""
    cdef Py_ssize_t present = count
    if p.metric != NULL and p.metric.exact.mode & MISSING:
        present = count_at_most(column, count, INFINITY)
    if present == count:
        span(column, count, low, high)
    else:
        low[0], high[0] = (-INFINITY if present else NAN), (INFINITY if present else NAN)


cdef inline void span_of_children(
    const Node* node, const real* lows, Py_ssize_t to_highs, double* low, double* high
) noexcept nogil:
    cdef uint32_t waiting = node.used
    cdef int slot, missing = 0
    low[0], high[0] = INFINITY, -INFINITY
    while waiting:
        slot, waiting = lowest_bit(waiting), waiting & (waiting - 1)
        missing += lows[slot] != lows[slot]
        low[0], high[0] = min(low[0], lows[slot]), max(high[0], lows[to_highs + slot])
    if missing == bit_count(node.used):
        low[0] = high[0] = NAN
    elif missing:
        low[0], high[0] = -INFINITY, INFINITY


cdef int grow(
    Nodes tree, real* data, Node* node, int slot, int slots, Py_ssize_t start, Py_ssize_t end, int depth
) except -1 nogil:
    """Share the points among `slots` children of the node, from `slot` on."""
    cdef const Points* p = tree.points
    cdef Py_ssize_t count = end - start, middle = 0, j
    cdef real* box = <real*>node.boxes + slot
    cdef Node* child = NULL
    cdef double low, high
    cdef int left
    cdef bint large = count > (tree.leaf if slots > 1 else 2 * tree.leaf) and depth < DEEPEST
    if large:
        middle = split(p, data, start, end, False)
    large = large and middle < end
    if large and slots > 1:
        left = share_of_slots(slots, middle - start, count)
        grow(tree, data, node, slot, left, start, middle, depth)
        return grow(tree, data, node, slot + left, slots - left, middle, end, depth)

    node.starts[slot], node.counts[slot] = <int32_t>start, <int32_t>count
    if large:
        child = node.children[slot] = new_node(p)
        child.parent, child.slot, slots = node, slot, children_for(count, tree.leaf)
        left = share_of_slots(slots, middle - start, count)
        grow(tree, data, child, 0, left, start, middle, depth + 1)
        grow(tree, data, child, left, slots - left, middle, end, depth + 1)
        count_children(child)
    elif middle == end and order_if_copies(&tree.X, p.rows + start, count):
        node.counts[slot] = -node.counts[slot]

    for j in range(p.columns):
        if large:
            span_of_children(child, <const real*>child.boxes + j * FAN, p.columns * FAN, &low, &high)
        else:
            span_of_points(p, <const real*>data + j * p.stride + start, count, &low, &high)
        box[j * FAN], box[(p.columns + j) * FAN] = <real>low, <real>high
    return 0


cdef inline void transpose(const real* rows, const Points* p, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t block, i, j, columns = p.columns
    cdef real* column
    for block in range(start, end, 256):
        for j in range(columns):
            column = <real*>p.data + j * p.stride
            for i in range(block, min(block + 256, end)):
                column[i] = rows[i * columns + j]
    for i in range(start, end):
        p.rows[i] = <int32_t>i


cdef class Nodes(Engine):
    """Built in steps that threads can share: `load` every row, `grow` each part, then `seal`."""
    cdef readonly Partition partition
    cdef Points* points
    cdef Node* root
    cdef Py_ssize_t leaf

    def __init__(self, CompiledMetric compiled, X, double extent, Py_ssize_t leaf):
        Engine.__init__(self, compiled, X, extent)
        self.partition = Partition(self.X.rows, compiled.metric.transformed, self.X.single and not compiled.metric.transforms)
        self.points, self.leaf = &self.partition.points, leaf
        if compiled.metric.bound.mode != PLAIN:
            self.points.metric = &compiled.metric
        self.root = new_node(self.points)

    def __dealloc__(self):
        free_node(self.root)

    @property
    def slots(self):
        """How many children the root should have."""
        return children_for(self.X.rows, self.leaf)

    def load(self, Py_ssize_t start, Py_ssize_t end):
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* work = memory.doubles(2 * m.padded)
        cdef Py_ssize_t row
        with nogil:
            if m.transforms:
                for row in range(start, end):
                    transform(m, &self.X, row, work, work + m.padded)
                    put_point(self.points, row, row, work)
            elif self.X.single:
                transpose(<const float*>self.X.data, self.points, start, end)
            else:
                transpose(<const double*>self.X.data, self.points, start, end)

    def grow(self, Py_ssize_t start, Py_ssize_t end, int slot, int slots):
        with nogil:
            if self.points.single:
                grow(self, <float*>self.points.data, self.root, slot, slots, start, end, 0)
            else:
                grow(self, <double*>self.points.data, self.root, slot, slots, start, end, 0)

    def seal(self):
        count_children(self.root)
