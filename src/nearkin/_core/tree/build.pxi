# Building a kd-tree: at once, or in steps that threads can share.

cdef enum:
    TRANSPOSED_ROWS = 256  # rows that are turned into columns at a time, so that they stay in the cache

cdef struct Fork:
    # One of the tree's first cuts. Forks are stored depth first.
    Cut cut
    int parts_below  # how many parts lie on its first side

cdef struct TreePart:
    # What the first cuts leave for one thread to grow.
    Slots slots
    Py_ssize_t start, end


cdef inline void transpose(const real* rows, Points* p, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t block, i, j, columns = p.columns
    cdef real* column
    for block from start <= block < end by TRANSPOSED_ROWS:
        for j in range(columns):
            column = <real*>p.data + j * p.stride
            for i in range(block, min(block + TRANSPOSED_ROWS, end)):
                column[i] = rows[i * columns + j]
    for i in range(start, end):
        p.rows[i] = <int32_t>i


cdef class Nodes(Engine):
    """The transformed rows as points, and the nodes over them. `build` or a `TreeBuilder` makes the nodes."""
    cdef Partition partition
    cdef Points* points
    cdef TreeShape shape
    cdef Node* root

    def __init__(self, CompiledMetric compiled, X, double extent, TreeShape shape):
        Engine.__init__(self, compiled, X, extent)
        self.partition = self.new_partition(self.X.rows)
        self.points = &self.partition.points
        self.shape = shape
        self.root = new_node(self.points)

    def __dealloc__(self):
        free_node(self.root)

    def build(self):
        """Build the whole tree in this thread."""
        self.load(self.points, 0, self.X.rows)
        with nogil:
            self.grow(TreePart(self.root_slots(), 0, self.X.rows))
            self.close(self.root)

    cdef Partition new_partition(self, Py_ssize_t count):
        cdef const Metric* m = &self.compiled.metric
        cdef Partition partition = Partition(count, m.transformed, self.X.fits_float32 and not m.transforms)
        if m.weighs_columns or m.skips_missing:
            partition.points.metric = m
        return partition

    cdef int load(self, Points* p, Py_ssize_t start, Py_ssize_t end) except -1:
        """Write these rows to the same places of `p`."""
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* point = memory.doubles(m.padded)
        cdef double* spare = memory.doubles(m.padded)
        cdef Py_ssize_t row
        with nogil:
            if not m.transforms and floats_of(&self.X) != NULL:
                transpose(floats_of(&self.X), p, start, end)
            elif not m.transforms and doubles_of(&self.X) != NULL:
                transpose(doubles_of(&self.X), p, start, end)
            else:
                for row in range(start, end):
                    transform(m, &self.X, row, point, spare)
                    put_point(p, row, row, point)
        return 0

    cdef Slots root_slots(self) noexcept nogil:
        return Slots(self.root, 0, children_for(&self.shape, self.X.rows), 0)

    cdef int grow(self, TreePart part) except -1 nogil:
        if self.points.single:
            return grow(self.points, <float*>self.points.data, &self.shape, part.slots, part.start, part.end)
        return grow(self.points, <double*>self.points.data, &self.shape, part.slots, part.start, part.end)

    cdef void close(self, Node* node) noexcept nogil:
        if self.points.single:
            close_node(self.points, <float*>node.boxes, node)
        else:
            close_node(self.points, <double*>node.boxes, node)


@cython.final
cdef class TreeBuilder:
    """Builds a tree in two steps that threads can share, with no cut of all rows by one thread.

    The first cuts are chosen on the rows that `sample` lists. They divide space into parts, each with at most
    `part_sample` > RUN sampled rows, or only equal ones. `deal` each block of `block_size` rows into the parts,
    call `place`, `grow` each part that it lists, and `finish`.
    """
    cdef Nodes tree
    cdef Memory memory
    cdef Partition dealt  # each block's points, in order of part
    cdef Py_ssize_t block_size, part_sample
    cdef Fork* forks
    cdef TreePart* parts
    cdef Node** nodes  # those that the first cuts made, parents first
    cdef int fork_count, part_count, node_count
    cdef int64_t[:, ::1] edges  # where each part begins in each block, and where the block ends

    def __init__(self, Nodes tree, const int64_t[::1] sample, Py_ssize_t part_sample, Py_ssize_t block_size):
        cdef const Metric* m = &tree.compiled.metric
        cdef Py_ssize_t i, count = sample.shape[0]
        cdef Partition sampled = tree.new_partition(count)
        self.tree = tree
        self.block_size = block_size
        self.part_sample = part_sample
        self.memory = Memory()
        self.forks = <Fork*>self.memory.take(count * sizeof(Fork), False)
        self.parts = <TreePart*>self.memory.take(count * sizeof(TreePart), False)
        self.nodes = <Node**>self.memory.take(count * sizeof(Node*), False)
        cdef double* point = self.memory.doubles(m.padded)
        cdef double* spare = self.memory.doubles(m.padded)
        with nogil:
            for i in range(count):
                prefetch_row(&tree.X, sample[min(i + rows_ahead(&tree.X), count - 1)])
                transform(m, &tree.X, sample[i], point, spare)
                put_point(&sampled.points, i, sample[i], point)
            self.plan(&sampled.points, tree.X.rows / <double>count, tree.root_slots(), 0, count)
        self.dealt = tree.new_partition(tree.X.rows)
        self.edges = np.empty(((tree.X.rows + block_size - 1) // block_size, self.part_count + 1), np.int64)

    cdef int plan(
        self, const Points* p, double rows_each, Slots slots, Py_ssize_t start, Py_ssize_t end
    ) except -1 nogil:
        """Cut a range of the sample into parts, as `grow` would the `rows_each` rows that each point stands for."""
        cdef Py_ssize_t count = end - start
        cdef int parts_before = self.part_count
        cdef Cut cut = Cut(0, 0, 0)
        if count > self.part_sample and slots.depth < DEEPEST:
            if p.single:
                cut = split(p, <float*>p.data, start, end, True, False)
            else:
                cut = split(p, <double*>p.data, start, end, True, False)
        if not cut.below:
            self.parts[self.part_count].slots = slots
            self.part_count += 1
            return 0
        if slots.count == 1:
            descend(p, &self.tree.shape, &slots, <Py_ssize_t>(count * rows_each))
            self.nodes[self.node_count] = slots.node
            self.node_count += 1
        cdef Fork* fork = self.forks + self.fork_count
        cdef Slots first = take_slots(&slots, cut.below, count)
        self.fork_count += 1
        self.plan(p, rows_each, first, start, start + cut.below)
        fork[0] = Fork(cut, self.part_count - parts_before)
        return self.plan(p, rows_each, slots, start + cut.below, end)

    def deal(self, Py_ssize_t start, Py_ssize_t end):
        """Load one block of rows, and make the first cuts in it."""
        cdef Points* p = &self.dealt.points
        cdef int64_t* edges = &self.edges[start // self.block_size, 0]
        self.tree.load(p, start, end)
        edges[0] = start
        edges[self.part_count] = end
        with nogil:
            if p.single:
                make_cuts(p, <float*>p.data, self.forks, self.part_count, edges)
            else:
                make_cuts(p, <double*>p.data, self.forks, self.part_count, edges)

    def place(self):
        """Give each part its range of the tree's points. Return the parts, largest first."""
        sizes = np.diff(np.sum(self.edges, axis=0))
        cdef Py_ssize_t part, size, start = 0
        for part, size in enumerate(sizes.tolist()):
            self.parts[part].start = start
            start += size
            self.parts[part].end = start
        return np.argsort(-sizes).tolist()

    def grow(self, int part):
        """Gather one part's points from the blocks, and grow its nodes."""
        cdef Py_ssize_t block, start, count, at = self.parts[part].start
        with nogil:
            for block in range(self.edges.shape[0]):
                start = self.edges[block, part]
                count = self.edges[block, part + 1] - start
                copy_points(&self.dealt.points, start, self.tree.points, at, count)
                at += count
            self.tree.grow(self.parts[part])

    def finish(self):
        cdef int i
        for i in reversed(range(self.node_count)):
            self.tree.close(self.nodes[i])
        self.tree.close(self.tree.root)


cdef void make_cuts(const Points* p, real* data, const Fork* fork, int parts, int64_t* edges) noexcept nogil:
    """Cut the points from edges[0] to edges[parts] at this fork and those below it, and fill in the edges."""
    if parts == 1:
        return
    cdef Py_ssize_t start = edges[0], end = edges[parts]
    cdef int first = fork.parts_below
    cdef Cut cut = fork.cut
    cut.below = count_at_most(<const real*>data + cut.column * p.stride + start, end - start, cut.value)
    exchange(p, data, cut, start, end)
    edges[first] = start + cut.below
    make_cuts(p, data, fork + 1, first, edges)
    make_cuts(p, data, fork + first, parts - first, edges + first)  # n parts have n - 1 forks


cdef inline void copy_points(
    const Points* source, Py_ssize_t start, Points* target, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j, size = value_bytes(source)
    memcpy(target.rows + at, source.rows + start, count * sizeof(int32_t))
    for j in range(source.columns):
        memcpy(
            target.data + (j * target.stride + at) * size, source.data + (j * source.stride + start) * size,
            count * size,
        )
