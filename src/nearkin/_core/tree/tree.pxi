# Searching the kd-tree. Each query starts at its home leaf and works outward.
#
# `fixed` is the number of columns where the code is specialised for an exact, plain L2 sum, or else 0.

cdef enum:
    FLOCK = 32  # queries that look for their homes together

cdef struct Home:
    const Node* node
    int slot

cdef struct Frame:
    double[FAN] sums
    const Node* node
    uint32_t waiting

cdef struct Walk:
    const Job* job
    const Points* points
    const Node* root
    bint direct  # a leaf's sums are the exact distance's, so nothing needs verifying
    double* work
    Py_ssize_t* visited  # counts the rows measured


cdef inline void measure_boxes(
    const Walk* w, const real* data, int fixed, const double* q, const Node* node, double* out
) noexcept nogil:
    cdef const Form* form = &w.job.metric.bound
    cdef const real* boxes = <const real*>node.boxes
    if fixed:
        column_sums_as(form, L2, PLAIN, fixed, q, boxes, boxes + fixed * FAN, True, FAN, FAN, out)
    else:
        box_sums(form, q, boxes, out)


cdef inline int nearest_lane(const double* sums, uint32_t mask) noexcept nogil:
    return lowest_bit(mask & lanes_at_most(sums, FAN, least_of(sums, FAN, mask)))


cdef inline void find_homes(
    const Walk* w, const real* data, int fixed, Py_ssize_t start, Py_ssize_t count, Home* homes
) noexcept nogil:
    """A flock goes down level by level: one descent is a chain of waits, but many can overlap."""
    cdef const Metric* m = w.job.metric
    cdef Py_ssize_t first, size, i
    cdef double[FLOCK][FAN] sums
    cdef const Node* child
    cdef Home* home
    cdef bint going
    for first from 0 <= first < count by FLOCK:
        size, home, going = min(FLOCK, count - first), homes + first, True
        for i in range(size):
            home[i].node = w.root
            if m.transforms:
                transform(m, &w.job.Q, start + first + i, w.work + i * m.padded, w.work + FLOCK * m.padded)
            else:
                read_row(&w.job.Q, start + first + i, w.work + i * m.padded)
        while going:
            going = False
            for i in range(size):
                measure_boxes(w, data, fixed, w.work + i * m.padded, home[i].node, sums[i])
            for i in range(size):
                home[i].slot = nearest_lane(sums[i], home[i].node.used)
                child = home[i].node.children[home[i].slot]
                going |= child != NULL
                home[i].node = home[i].node if child == NULL else child


cdef inline int search_leaf(
    const Walk* w, const real* data, int fixed, Query* q, const Node* node, int slot
) except -1 nogil:
    cdef const Form* form = &w.job.metric.bound
    cdef const Points* p = w.points
    cdef double* spare = w.work + FLOCK * w.job.metric.padded
    cdef Py_ssize_t at = node.starts[slot], end = at + node.counts[slot]
    cdef double[PANEL] sums
    cdef uint32_t mask
    w.visited[0] += PANEL if node.copies >> slot & 1 else end - at
    if node.copies >> slot & 1:
        return verify_copies(w.job, q, p.rows + at, end - at, spare)
    while at < end:
        if fixed:
            column_sums_as(form, L2, PLAIN, fixed, q.point.transformed, data + at, data, False, p.stride, PANEL, sums)
        else:
            panel_sums(form, q.point.transformed, data + at, p.stride, sums)
        mask = <uint32_t>first_bits(end - at)
        if (fixed or w.direct) and q.found.k == 1:
            q.threshold = min(q.threshold, least_of(sums, PANEL, mask) * (1 + 1e-15))  # such sums may share a root
        mask &= lanes_at_most(sums, PANEL, q.threshold)
        if (0 < fixed < 4 and q.found.k > 1) or (w.direct and mask):  # there most leaves have a row to give
            reserve(&q.found, PANEL)
            append_lanes(&q.found, sums, p.rows + at, mask)
        elif mask:
            verify_lanes(w.job, q, p.rows + at, mask, spare)
        if q.found.k > 1 or not (fixed or w.direct):
            tighten(w.job, q, q.found.k)
        at += PANEL
    return 0


cdef inline int walk(const Walk* w, const real* data, int fixed, Query* q, Home home) except -1 nogil:
    """Search the home leaf, then each ancestor's other children whose boxes are within the threshold."""
    cdef Frame[DEEPEST + 1] stack
    cdef Frame* top = stack
    cdef const Node* node = home.node
    cdef uint32_t leaves
    cdef int slot
    if q.point.blank:
        return verify_copies(w.job, q, NULL, w.job.X.rows, w.work + FLOCK * w.job.metric.padded)
    search_leaf(w, data, fixed, q, node, home.slot)
    top.waiting = node.used ^ (<uint32_t>1 << home.slot)
    while True:
        top.node = node
        measure_boxes(w, data, fixed, q.point.transformed, node, top.sums)
        while True:
            top.waiting &= lanes_at_most(top.sums, FAN, q.threshold)
            node = top.node
            if bit_count(top.waiting) <= 8:  # so few that keeping them in order would cost more
                leaves = top.waiting & node.leaves
                top.waiting ^= leaves
                while leaves:
                    search_leaf(w, data, fixed, q, node, lowest_bit(leaves))
                    leaves &= leaves - 1
            if top.waiting:
                slot = nearest_lane(top.sums, top.waiting) if bit_count(top.waiting) > 2 else lowest_bit(top.waiting)
                top.waiting ^= <uint32_t>1 << slot
                if node.children[slot] == NULL:
                    search_leaf(w, data, fixed, q, node, slot)
                    continue
                node = node.children[slot]
                top += 1
                top.waiting = node.used
                break
            if top != &stack[0]:
                top -= 1
            elif node.parent == NULL:
                return 0
            else:
                top.waiting, node = node.parent.used ^ (<uint32_t>1 << node.slot), node.parent
                break


cdef inline void prefetch_query(const Job* job, Py_ssize_t number) noexcept nogil:
    prefetch_row(&job.Q, number)
    if job.k:
        prefetch(job.distances + number * job.k)
        prefetch(job.distances + number * job.k + job.k - 1)
        prefetch(job.rows + number * job.k)
        prefetch(job.rows + number * job.k + job.k - 1)


cdef inline int walk_all_as(
    const Walk* w, const real* data, int fixed, Py_ssize_t start, Py_ssize_t count, Home* homes, Answers answers
) except -1 nogil:
    cdef const Job* job = w.job
    cdef int32_t* order = <int32_t*>(homes + count)
    cdef int32_t* keys = order + count
    cdef Py_ssize_t padded = job.metric.padded, i
    cdef int shift = 4
    find_homes(w, data, fixed, start, count, homes)
    # In order of home, each query finds the part of the tree that it needs still in the cache.
    while job.X.rows >> shift >= count:
        shift += 1
    for i in range(count):
        keys[i] = homes[i].node.starts[homes[i].slot] >> shift
    group(keys, count, (job.X.rows >> shift) + 1, keys + count, order)
    for i in range(count):
        if job.stop[0]:
            break
        prefetch(homes + order[min(i + 8, count - 1)])
        prefetch_query(job, start + order[min(i + 8, count - 1)])
        begin(job, answers.queries, start + order[i], w.work, w.work + padded, w.work + FLOCK * padded)
        walk(w, data, fixed, answers.queries, homes[order[i]])
        deliver(job, answers.queries, &answers.pile)
    return 0


cdef int walk_all(
    const Walk* w, const real* data, Py_ssize_t start, Py_ssize_t count, Home* homes, Answers answers
) except -1 nogil:
    cdef const Form* form = &w.job.metric.bound
    cdef Py_ssize_t fixed = form.columns if w.direct and form.norm == L2 and form.mode == PLAIN else 0
    if fixed == 2:
        return walk_all_as(w, data, 2, start, count, homes, answers)
    if fixed == 3:
        return walk_all_as(w, data, 3, start, count, homes, answers)
    if fixed:
        return walk_all_as(w, data, <int>fixed, start, count, homes, answers)
    return walk_all_as(w, data, 0, start, count, homes, answers)


cdef class Tree(Nodes):
    def search(self, Batch batch, Py_ssize_t start, Py_ssize_t end):
        cdef Job job = self.job_for(batch)
        cdef const Metric* m = job.metric
        cdef Answers answers = Answers(1)
        cdef Memory memory = Memory()
        cdef Py_ssize_t visited = 0
        cdef Walk w = Walk(&job, self.points, self.root, False, memory.doubles((FLOCK + 2) * m.padded), &visited)
        cdef Home* homes = <Home*>memory.take((end - start + 1) * (sizeof(Home) + 3 * sizeof(int32_t)), False)
        # Below STRANDS columns a leaf adds the terms in the same order as the exact distance.
        w.direct = (
            job.squares_fit and job.allowed == NULL and m.formula <= SQUARE and m.columns < STRANDS
            and m.exact.norm != LP and not m.exact.mode & MISSING
        )
        answers.queries.found.squared = w.direct and m.formula == NORM and m.exact.norm == L2
        with nogil:
            if self.points.single:
                walk_all(&w, <const float*>self.points.data, start, end - start, homes, answers)
            else:
                walk_all(&w, <const double*>self.points.data, start, end - start, homes, answers)
        batch.visited = visited
        return answers.within(&job, start, end)
