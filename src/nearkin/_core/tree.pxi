# A kd-tree whose nodes have up to FAN children, so that one vector sum measures all their boxes.

cdef enum:
    DEEPEST = 40  # a range that is still large this far down becomes one leaf

cdef struct Node:
    uint32_t used  # one bit per child
    uint32_t copies  # leaves of identical rows
    void* block
    void* boxes
    int32_t[FAN] starts, counts
    Node* children[FAN]  # NULL for a leaf

cdef struct Frame:
    double[FAN] sums
    const Node* node
    uint32_t waiting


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
    Tree tree, real* data, Node* node, int slot, int slots, Py_ssize_t start, Py_ssize_t end, int depth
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
        middle = split(p, data, start, end)
    large = large and middle < end
    if large and slots > 1:
        left = max(1, min(slots - 1, <int>(<double>slots * (middle - start) / count + 0.5)))
        grow(tree, data, node, slot, left, start, middle, depth)
        return grow(tree, data, node, slot + left, slots - left, middle, end, depth)

    node.starts[slot], node.counts[slot] = <int32_t>start, <int32_t>count
    if large:
        child = node.children[slot] = new_node(p)
        slots = children_for(count, tree.leaf)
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


cdef inline void measure_boxes(
    const Form* form, int fixed, const double* q, const real* boxes, double* out
) noexcept nogil:
    if fixed:
        column_sums_as(form, L2, PLAIN, fixed, q, boxes, boxes + fixed * FAN, True, FAN, FAN, out)
    else:
        box_sums(form, q, boxes, out)


cdef inline int nearest_lane(const double* sums, uint32_t mask) noexcept nogil:
    return lowest_bit(mask & lanes_at_most(sums, FAN, least_of(sums, FAN, mask)))


cdef inline int search_leaf(
    const Job* job, Query* q, const Points* p, const real* data, int fixed, bint direct,
    Py_ssize_t start, Py_ssize_t count, double* spare,
) except -1 nogil:
    cdef const Form* form = &job.metric.bound
    cdef double[PANEL] sums
    cdef Collector* found = &q.found
    cdef Py_ssize_t at
    cdef uint32_t mask
    cdef int lane
    for at from start <= at < start + count by PANEL:
        if fixed:
            column_sums_as(form, L2, PLAIN, fixed, q.point.placed, data + at, data, False, p.stride, PANEL, sums)
        else:
            panel_sums(form, q.point.placed, data + at, p.stride, sums)
        mask = lanes_at_most(sums, PANEL, q.bar) & <uint32_t>first_bits(start + count - at)
        if not mask:
            continue
        if not direct:
            verify_lanes(job, q, p.rows + at, mask, spare)
            continue
        if found.k == 1:
            q.bar = min(q.bar, least_of(sums, PANEL, mask) * (1 + 1e-15))  # such sums may share a root
            mask &= lanes_at_most(sums, PANEL, q.bar)
        reserve(found, PANEL)
        while mask:
            lane = lowest_bit(mask)
            mask &= mask - 1
            offer(found, sqrt(sums[lane]) if job.rooted else sums[lane], p.rows[at + lane])
    if found.k > 1 or not direct:
        tighten(job, q, found.k)
    return 0


cdef inline int walk_as(
    const Job* job, Query* q, const Points* p, const real* data, int fixed, bint direct, const Node* node, double* spare
) except -1 nogil:
    """Visit the children of each node, nearest first, while their boxes are within the bar."""
    cdef Frame[DEEPEST + 1] stack
    cdef Frame* top = stack
    cdef int slot
    while True:
        top.node, top.waiting = node, node.used
        measure_boxes(&job.metric.bound, fixed, q.point.placed, <const real*>node.boxes, top.sums)
        while True:
            top.waiting &= lanes_at_most(top.sums, FAN, q.bar)
            if not top.waiting:
                if top == &stack[0]:
                    return 0
                top -= 1
                continue
            slot = nearest_lane(top.sums, top.waiting) if job.k else lowest_bit(top.waiting)
            top.waiting ^= <uint32_t>1 << slot
            node = top.node
            if node.children[slot] != NULL:
                node = node.children[slot]
                top += 1
                break
            if node.copies >> slot & 1:
                verify_copies(job, q, p.rows + node.starts[slot], node.counts[slot], spare)
                tighten(job, q, 0)
            else:
                search_leaf(job, q, p, data, fixed, direct, node.starts[slot], node.counts[slot], spare)


cdef Py_ssize_t home(const Form* form, const Node* node, const real* data, const double* q, int shift) noexcept nogil:
    """Roughly where in the tree's order a query belongs, in units of 2**shift points."""
    cdef double[FAN] sums
    cdef int slot
    while True:
        box_sums(form, q, <const real*>node.boxes, sums)
        slot = nearest_lane(sums, node.used)
        if node.children[slot] == NULL or node.counts[slot] >> shift < 4:
            return node.starts[slot] >> shift
        node = node.children[slot]


cdef int walk_all(
    Tree tree, const Job* job, const real* data, Py_ssize_t start, Py_ssize_t count, const int32_t* order,
    Answers answers, double* work,
) except -1 nogil:
    cdef const Metric* m = job.metric
    cdef const Points* p = tree.points
    cdef Query* q = answers.queries
    cdef double* spare = work + 2 * m.padded
    cdef Py_ssize_t i, ahead
    # Below STRANDS columns a leaf adds the terms in the exact distance's order, so its sums are exact.
    cdef bint direct = (
        job.tame and job.allowed == NULL and m.formula <= SQUARE and m.columns < STRANDS
        and m.exact.norm != LP and not m.exact.mode & GAPS
    )
    cdef bint plain = direct and m.bound.norm == L2 and m.bound.mode == PLAIN
    for i in range(count):
        if job.stop[0]:
            break
        if order != NULL and i + 8 < count:
            ahead = start + order[i + 8]
            prefetch_row(&job.Q, ahead)
            if job.k:
                prefetch(job.distances + ahead * job.k)
                prefetch(job.distances + ahead * job.k + job.k - 1)
                prefetch(job.rows + ahead * job.k)
                prefetch(job.rows + ahead * job.k + job.k - 1)
        begin(job, q, start + (i if order == NULL else order[i]), work, work + m.padded, spare)
        if plain and m.columns == 2:
            walk_as(job, q, p, data, 2, True, tree.root, spare)
        elif plain and m.columns == 3:
            walk_as(job, q, p, data, 3, True, tree.root, spare)
        else:
            walk_as(job, q, p, data, 0, direct, tree.root, spare)
        deliver(job, q, &answers.pile)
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


cdef class Tree(Engine):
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

    cdef int32_t* order_by_home(
        self, const Job* job, Py_ssize_t start, Py_ssize_t count, double* work, Memory memory
    ) except NULL:
        """Queries that follow each other then read the same part of the tree."""
        cdef const Metric* m = job.metric
        cdef int shift = 8
        while self.X.rows >> shift > count // 4:
            shift += 1
        cdef Py_ssize_t i, homes = (self.X.rows >> shift) + 1
        cdef int32_t* order = <int32_t*>memory.take((2 * count + homes + 1) * sizeof(int32_t))
        cdef int32_t* keys = order + count
        cdef int32_t* starts = keys + count
        with nogil:
            for i in range(count):
                place(m, &job.Q, start + i, work, work + 2 * m.padded)
                if self.points.single:
                    keys[i] = <int32_t>home(&m.bound, self.root, <const float*>NULL, work, shift)
                else:
                    keys[i] = <int32_t>home(&m.bound, self.root, <const double*>NULL, work, shift)
            group(keys, count, homes, starts, order)
        return order

    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        cdef Job job = self.job_for(batch)
        cdef Answers answers = Answers(1)
        cdef Memory memory = Memory()
        cdef double* work = memory.doubles(4 * job.metric.padded)
        cdef int32_t* order = NULL
        if end - start >= 512 and self.X.rows * (self.X.row_bytes + 4) > ORDER_FROM:
            order = self.order_by_home(&job, start, end - start, work, memory)
        with nogil:
            if self.points.single:
                walk_all(self, &job, <const float*>self.points.data, start, end - start, order, answers, work)
            else:
                walk_all(self, &job, <const double*>self.points.data, start, end - start, order, answers, work)
        return answers.within(&job, start, end)

cdef Py_ssize_t ORDER_FROM = 600000


def tune(order_from):
    global ORDER_FROM
    ORDER_FROM = order_from
