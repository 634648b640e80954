# Building the kd-tree. A node has up to FAN children, so that one vector sum measures all their boxes.

cdef enum:
    DEEPEST = 40  # a range that is still large this far down becomes one leaf

cdef struct Node:
    uint32_t used  # one bit per child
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


cdef int grow(
    Nodes tree, real* data, Node* node, int slot, int slots, Py_ssize_t start, Py_ssize_t end, int depth
) except -1 nogil:
    """Share the points among `slots` children of the node, from `slot` on."""
    cdef const Points* p = tree.points
    cdef Py_ssize_t count = end - start, middle = 0, j
    cdef real* box = <real*>node.boxes + slot
    cdef real* below
    cdef Node* child
    cdef double low, high
    cdef int left
    cdef bint large = count > (tree.leaf if slots > 1 else 2 * tree.leaf) and depth < DEEPEST
    if large:
        middle = split(p, data, start, end, False)
    large = large and middle < end
    if large and slots > 1:
        left = max(1, min(slots - 1, <int>(<double>slots * (middle - start) / count + 0.5)))
        grow(tree, data, node, slot, left, start, middle, depth)
        return grow(tree, data, node, slot + left, slots - left, middle, end, depth)

    node.starts[slot], node.counts[slot] = <int32_t>start, <int32_t>count
    if large:
        child = node.children[slot] = new_node(p)
        child.parent, child.slot, slots = node, slot, children_for(count, tree.leaf)
        left = max(1, min(slots - 1, <int>(<double>slots * (middle - start) / count + 0.5)))
        grow(tree, data, child, 0, left, start, middle, depth + 1)
        grow(tree, data, child, left, slots - left, middle, end, depth + 1)
        count_children(child)
    elif middle == end and order_if_copies(&tree.X, p.rows + start, count):
        node.counts[slot] = -node.counts[slot]

    for j in range(p.columns):
        if large:
            below = <real*>child.boxes + j * FAN
            low, high = INFINITY, -INFINITY
            for left in range(FAN):
                low = min(low, below[left] if child.counts[left] else INFINITY)
                high = max(high, below[p.columns * FAN + left] if child.counts[left] else -INFINITY)
        else:
            span(<const real*>data + j * p.stride + start, count, &low, &high)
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

    def __init__(self, Measure measure, X, double extent, Py_ssize_t leaf):
        Engine.__init__(self, measure, X, extent)
        self.partition = Partition(self.X.rows, measure.metric.placed, self.X.single and not measure.metric.moved)
        self.points, self.leaf = &self.partition.points, leaf
        self.root = new_node(self.points)

    def __dealloc__(self):
        free_node(self.root)

    @property
    def slots(self):
        """How many children the root should have."""
        return children_for(self.X.rows, self.leaf)

    def load(self, Py_ssize_t start, Py_ssize_t end):
        cdef const Metric* m = &self.measure.metric
        cdef Memory memory = Memory()
        cdef double* work = memory.doubles(2 * m.padded)
        cdef Py_ssize_t row
        with nogil:
            if m.moved:
                for row in range(start, end):
                    place(m, &self.X, row, work, work + m.padded)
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
