# Searching the kd-tree for each query's nearest rows. A query starts at its own leaf and works outward.
# descent.pxi explains the arguments `data` and `squares`. Here `squares` is 0 unless the sums are exact.

cdef enum:
    UNORDERED_LEAVES = 8  # with so few children waiting, visiting the nearest leaf first costs more than it saves
    UNORDERED_NODES = 2  # the same for nodes
    EAGER_COLUMNS = 3  # up to this many, most leaves have a row to give, so a test for none would only mislead
    QUERIES_AHEAD = 8  # how early a query and the place of its answer are fetched

cdef struct Walk:
    # One thread's search.
    TreeView tree
    const Job* job
    bint exact  # a leaf's sums give the exact distances, so nothing needs verifying
    double tie  # exact sums up to this many times another may give a distance that ties with it
    Py_ssize_t tighten_from  # how many rows the query must have been offered before sorting them pays
    const int32_t* groups  # each point's, if the job has groups and they were put in this order; else NULL
    double* raw  # a padded row each, for the query
    double* transformed
    double* spare  # two padded rows
    double excess  # see Guessing

cdef struct Guessing:
    # Queries in order of leaf have like thresholds, so each can start from the one before, times 1 + excess.
    # `nearkin._search.methods.tuning` explains how the excess follows failures and successes.
    Py_ssize_t from_k
    double step, successes

cdef struct Frame:
    # A node whose children are being visited.
    double[FAN] sums
    const Node* node
    uint32_t waiting


cdef inline Walk new_walk(
    TreeView tree, const Job* job, double* raw, double* transformed, double* spare
) noexcept nogil:
    cdef bint exact = job.squares_fit and tree.metric.sums_are_exact and not job.ties.floor
    cdef double tie = tied_up_to(&job.ties, 1) * (1 + ROOT_TIE) if job.ties.extra else 1
    if tree.metric.takes_root:
        tie *= tie * (1 + ROOT_TIE)
    return Walk(tree, job, exact, tie, 0, NULL, raw, transformed, spare, 0)


cdef inline double kth_sum(const double* sums, int count, uint32_t mask, Py_ssize_t k) noexcept nogil:
    """The k-th least of the sums that `mask` marks, or one just above. It marks k or more of a panel's first `count`.

    The sums are ranked by their leading bits, and all that might be among the least k are taken to be.
    """
    cdef double[PANEL] marked
    cdef int32_t[PANEL] words, ranks
    cdef uint32_t least = 0
    cdef dvec most = dsplat(-INFINITY)
    cdef int v
    for v from 0 <= v < PANEL by WIDTH:
        dstore(marked + v, dchoose(mask >> v, dload(sums + v), dsplat(INFINITY)))
    for v in range(PANEL):
        words[v] = leading_bits(marked[v])
    count_smaller(words, count, PANEL, ranks)
    for v from 0 <= v < PANEL by LANES:
        least |= iabove(isplat(<int32_t>k), iload(ranks + v)) << v
    for v from 0 <= v < PANEL by WIDTH:
        most = dmax(most, dchoose(least >> v, dload(marked + v), dsplat(-INFINITY)))
    return dmost(most)


cdef inline uint32_t narrow_to(Walk* w, Query* q, const double* sums, double kth) noexcept nogil:
    """Lower the threshold to a sum that k admitted rows do not exceed, and return the lanes within it."""
    q.threshold = min(q.threshold, kth * w.tie)
    w.tighten_from = 2 * q.k + 1 if q.k > 1 else INT32_MAX  # for one row, every panel narrows it so
    return lanes_at_most(sums, PANEL, q.threshold)


cdef inline int search_leaf(
    Walk* w, const real* data, int squares, Query* q, const Node* node, int slot, bint is_first
) except -1 nogil:
    cdef const int32_t* rows = w.tree.points.rows
    cdef Py_ssize_t at = node.starts[slot]
    cdef Py_ssize_t end = at + node.counts[slot]
    cdef double[PANEL] sums
    cdef uint32_t mask
    q.screened += end - at
    while at < end:
        measure_panel(&w.tree, data, squares, q.point.transformed, at, sums)
        mask = lanes_at_most(sums, PANEL, q.threshold) & <uint32_t>first_bits(end - at)
        if not (squares or w.exact):
            if mask:
                verify_lanes(w.job, q, rows + at, mask, w.spare)
        elif (0 < squares <= EAGER_COLUMNS and q.k > 1) or mask:
            if w.groups == NULL:
                mask = admitted_lanes(&q.filter, rows + at, mask)
            else:
                mask = admitted_lanes_given(&q.filter, rows + at, w.groups + at, mask)
            if q.k == 1:
                mask &= narrow_to(w, q, sums, least_of(sums, PANEL, mask))
            elif is_first and bit_count(mask) >= q.k:
                mask &= narrow_to(w, q, sums, kth_sum(sums, min(end - at, PANEL), mask, q.k))
            offer_panel(&q.found, sums, rows + at, mask, w.tree.metric.takes_root)
            q.verified += bit_count(mask)
        if q.verified >= w.tighten_from:
            tighten(w.job, q, q.k)
        at += PANEL
    return 0


cdef inline int walk_from(Walk* w, const real* data, int squares, Query* q, Leaf first) except -1 nogil:
    """Search the query's own leaf, then each ancestor's other children whose boxes are within the threshold."""
    cdef Frame[DEEPEST + 1] stack
    cdef Frame* top = stack
    cdef const Node* node = first.node
    cdef uint32_t leaves
    cdef int slot
    if q.point.blank:
        return answer_blank(w.job, q, w.spare)
    w.tighten_from = q.k if q.threshold == INFINITY else 2 * q.k + 1
    search_leaf(w, data, squares, q, node, first.slot, True)
    top.waiting = node.used ^ (<uint32_t>1 << first.slot)
    while True:  # enter `node`
        top.node = node
        measure_boxes(&w.tree, data, squares, q.point.transformed, node, top.sums)
        while True:  # visit the top frame's next child
            node = top.node
            top.waiting &= lanes_at_most(top.sums, FAN, q.threshold)
            if bit_count(top.waiting) <= UNORDERED_LEAVES:
                leaves = top.waiting & node.leaves
                top.waiting ^= leaves
                while leaves:
                    search_leaf(w, data, squares, q, node, lowest_bit(leaves), False)
                    leaves &= leaves - 1
            if top.waiting:
                if bit_count(top.waiting) <= UNORDERED_NODES:
                    slot = lowest_bit(top.waiting)
                else:
                    slot = nearest_slot(top.sums, top.waiting)
                top.waiting ^= <uint32_t>1 << slot
                if node.children[slot] == NULL:
                    search_leaf(w, data, squares, q, node, slot, False)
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
                top.waiting = node.parent.used ^ (<uint32_t>1 << node.slot)
                node = node.parent
                break


cdef inline void prefetch_query(const Job* job, Py_ssize_t number) noexcept nogil:
    cdef Py_ssize_t width = answer_width(job)
    prefetch_row(&job.Q, number)
    if width:
        prefetch(job.distances + number * width)
        prefetch(job.distances + number * width + width - 1)
        prefetch(job.rows + number * width)
        prefetch(job.rows + number * width + width - 1)


cdef inline int answer_query(
    Walk* w, const real* data, int squares, Query* q, Py_ssize_t number, Leaf first, Guessing* guessing
) except -1 nogil:
    """Find a query's rows. q holds the query before it, if there was one.

    A guessed threshold stands if the k rows found within it show that no wanted row lies beyond.
    Otherwise the search starts again without it. See "Shortcuts that check themselves" in docs/exactness.md.
    """
    cdef bint guesses = w.job.k >= guessing.from_k
    cdef double guess = q.threshold * (1 + w.excess) if guesses and q.threshold > 0 else INFINITY
    cdef Py_ssize_t screened = 0, verified = 0
    cdef double fall = guessing.step / guessing.successes
    cdef bint guessed
    while True:  # at most twice; a loop, so that the walk is compiled once
        begin(w.job, q, number, w.raw, w.transformed, w.spare)
        q.screened = screened
        guessed = guess < q.threshold
        q.threshold = min(q.threshold, guess)
        walk_from(w, data, squares, q, first)
        q.verified += verified
        if guesses:
            tighten(w.job, q, 0)
        if not guessed:
            return 0
        if q.has_k and q.threshold <= guess:
            w.excess = max(w.excess * (1 - fall), fall)
            return 0
        w.excess = min(w.excess * (1 + guessing.step), guessing.successes)
        guess = INFINITY
        screened = q.screened
        verified = q.verified


cdef inline int walk_all_as(
    Walk* w, const real* data, int squares, QueryOrder* plan, Guessing guessing, Answers answers
) except -1 nogil:
    cdef const Job* job = w.job
    cdef Query* q = answers.queries
    cdef Py_ssize_t i, coming
    order_by_leaf(&w.tree, data, squares, &job.Q, plan)
    w.excess = guessing.step
    for i in range(plan.count):
        if job.stop[0]:
            break
        coming = plan.order[min(i + QUERIES_AHEAD, plan.count - 1)]
        prefetch(plan.leaves + coming)
        prefetch_query(job, plan.start + coming)
        answer_query(w, data, squares, q, plan.start + plan.order[i], plan.leaves[plan.order[i]], &guessing)
        answers.deliver(job, q)
    return 0


cdef int walk_all(Walk* w, const real* data, QueryOrder* plan, Guessing guessing, Answers answers) except -1 nogil:
    """Answer a chunk of queries, with the code that is compiled for their kind."""
    cdef int squares = squares_of(&w.tree) if w.exact else 0
    if squares == 2:
        return walk_all_as(w, data, 2, plan, guessing, answers)
    if squares == 3:
        return walk_all_as(w, data, 3, plan, guessing, answers)
    if squares:
        return walk_all_as(w, data, squares, plan, guessing, answers)
    return walk_all_as(w, data, 0, plan, guessing, answers)


cdef inline int walk_each_as(Walk* w, const real* data, Answers answers) except -1 nogil:
    cdef Query* q = answers.queries
    cdef Leaf first
    cdef Py_ssize_t number
    for number in range(w.job.Q.rows):
        begin(w.job, q, number, w.raw, w.transformed, w.spare)
        find_leaves(&w.tree, data, 0, q.point.transformed, 1, &first)
        walk_from(w, data, 0, q, first)
        answers.deliver(w.job, q)
    return 0


cdef int walk_each(Walk* w, Answers answers) except -1 nogil:
    """Answer the job's queries as they come, which for a few is quicker than putting them in order."""
    if w.tree.points.single:
        return walk_each_as(w, <const float*>w.tree.points.data, answers)
    return walk_each_as(w, <const double*>w.tree.points.data, answers)
