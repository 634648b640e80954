# The collector keeps the k least (distance, row) pairs of those that it is offered.
#
# Its interface is `reset` (or `reset_with_ties`), `offer` (or `offer_all` or `offer_panel`), `limit_of` and
# `finish`; no other file reads its fields.
# Behind that is a bounded max-heap, or else a buffer that is sorted and cut back to k now and then.

cdef enum:
    STACK_PAIRS = 256  # a buffer up to this size is sorted with spare room on the stack
    LENT_PAIRS = 2 * FEW  # the size of a first buffer that the collector's owner lends it
    PAIR_BYTES = 32  # in a large buffer: a distance, a row, and spare room for both

cdef const double ANY_ROW = 2.0**31  # comes after every row

cdef struct Limit:
    # Only pairs that come before this one are wanted.
    double distance
    double row  # infinity until k rows are held, and ANY_ROW while there is a place for another that ties

cdef struct TieRule:
    # Which pairs after the k-th are kept too. `nearkin._search.methods.method.TieRule` explains it. All zeros: none.
    Py_ssize_t extra
    double tolerance, floor

cdef struct Pairs:
    # A finished collector's pairs, in order. They last until it is reset.
    const double* distances
    const double* rows
    Py_ssize_t count

cdef struct Budget:
    # Bounds the buffers that share it.
    Py_ssize_t taken, most  # no bound if `most` is 0

cdef struct Collector:
    # All zeros is a valid collector to `reset`. Its owner calls `release` at the end.
    double* distances
    double* rows
    Py_ssize_t count, capacity, k
    Limit limit
    TieRule ties
    bint heap
    Budget* budget  # or NULL
    bint lent  # its buffer is not its own to free
    Py_ssize_t settled  # the first this many pairs are in order
    Py_ssize_t squares  # the last this many distances are still squares, whose roots are cheaper taken together


class OverBudget(MemoryError):
    """The queries of one chunk found too many rows to hold at once. Search fewer at a time."""


cdef inline int draw_on(Budget* budget, Py_ssize_t more) except -1 nogil:
    budget.taken += more
    if 0 < budget.most < budget.taken:
        with gil:
            raise OverBudget
    return 0


cdef inline void reset(Collector* c, Py_ssize_t k, double radius, bint heap) noexcept nogil:
    """Forget all pairs. From now on keep the k >= 1 least of those within `radius`, in a heap or a buffer."""
    c.count = c.settled = c.squares = 0
    c.k = k
    c.limit = Limit(radius, INFINITY)
    c.ties = TieRule(0, 0, 0)
    c.heap = heap


cdef inline void reset_with_ties(Collector* c, Py_ssize_t k, double radius, bint heap, TieRule ties) noexcept nogil:
    """As `reset`, but also keep the pairs that tie with the k-th, which only a buffer can."""
    reset(c, k, radius, heap and not ties.extra)
    c.ties = ties


cdef inline double tied_up_to(const TieRule* ties, double distance) noexcept nogil:
    """The greatest distance that is kept if this is the k-th."""
    return distance + ties.tolerance * fabs(distance) + ties.floor if ties.extra else distance


cdef inline int offer(Collector* c, double distance, double row) except -1 nogil:
    """Consider one row. No row may be offered twice."""
    distance += 0.0  # -0.0 would sort before 0.0
    if c.heap:
        if comes_after(c.limit.distance, c.limit.row, distance, row):
            add_to_heap(c, distance, row)
        return 0
    if c.squares:
        take_roots(c)
    if c.count + FEW >= c.capacity:
        make_space(c, 1)
    c.distances[c.count] = distance
    c.rows[c.count] = row
    c.count += distance <= c.limit.distance
    return 0


cdef inline int offer_all(Collector* c, const double* distances, const int32_t* rows, Py_ssize_t size) except -1 nogil:
    """`offer` each of these. No distance is -0.0."""
    cdef Py_ssize_t i
    if c.heap or c.squares:
        for i in range(size):
            offer(c, distances[i], rows[i])
        return 0
    if c.count + size + FEW > c.capacity:
        make_space(c, size)
    cdef Collector held = c[0]  # in registers
    for i in range(size):
        held.distances[held.count] = distances[i]
        held.rows[held.count] = rows[i]
        held.count += distances[i] <= held.limit.distance
    c.count = held.count
    return 0


cdef inline int offer_panel(
    Collector* c, const double* distances, const int32_t* rows, uint32_t mask, bint squared
) except -1 nogil:
    """Consider the lanes that `mask` marks, of PANEL. `squared` is the same in every call between two resets."""
    cdef Py_ssize_t count
    cdef double* kept_distances
    cdef double* kept_rows
    cdef int v
    if c.heap:
        return offer_each_lane(c, distances, rows, mask, squared)
    if c.count + PANEL + FEW > c.capacity:
        make_space(c, PANEL)
    # Locals, since the compiler must assume that a vector store changes the struct.
    count = c.count
    kept_distances = c.distances
    kept_rows = c.rows
    for v in range(PANEL // WIDTH):
        dstore(kept_distances + count, dpack(mask, dload(distances + v * WIDTH)))
        dstore(kept_rows + count, dpack(mask, dload_ints(rows + v * WIDTH)))
        count += bit_count(mask & <uint32_t>first_bits(WIDTH))
        mask >>= WIDTH
    if squared:
        c.squares += count - c.count
    c.count = count
    return 0


cdef inline Limit limit_of(Collector* c, Py_ssize_t patience) noexcept nogil:
    """What a pair must come before to be kept. A buffer may leave the latest `patience` rows out of account."""
    if c.count >= c.k and (c.limit.row == INFINITY or c.count - max(c.k, c.settled) > patience):
        settle(c)
    return c.limit


cdef inline Pairs finish(Collector* c) noexcept nogil:
    """The pairs that are kept. Nothing more may be offered before the next reset."""
    settle(c)
    return Pairs(c.distances, c.rows, c.count)


# Its memory.

cdef inline void lend(Collector* c, double* distances, double* rows, Budget* budget) noexcept nogil:
    """Give a new collector its first buffer, of LENT_PAIRS, which most never outgrow, and a budget for more."""
    c.budget = budget
    c.distances = distances
    c.rows = rows
    c.capacity = LENT_PAIRS
    c.lent = True


cdef inline void release(Collector* c) noexcept nogil:
    """Free the buffer. The collector can be reset and used again."""
    if not c.lent:
        free(c.distances)
        c.distances = c.rows = NULL
        c.capacity = 0


# What lies behind the interface.

cdef int make_space(Collector* c, Py_ssize_t more) except -1 nogil:
    """Let `more` pairs be added, with the FEW after them that the sorts read."""
    if c.count > max(2 * (c.k + c.ties.extra), STACK_PAIRS // 2):
        settle(c)
    if c.count + more + FEW <= c.capacity:
        return 0
    cdef Py_ssize_t capacity = round_up(max(c.count + more + FEW, 2 * c.capacity, LENT_PAIRS), WIDTH)
    if c.budget != NULL:
        draw_on(c.budget, capacity - c.capacity)
    # One block holds the distances, the rows and, if the stack is too small for it, spare room for both.
    cdef double* block = <double*>malloc((2 if capacity <= STACK_PAIRS else 4) * capacity * sizeof(double))
    if block == NULL:
        with gil:
            raise MemoryError(f"There is no memory for {c.count + more} neighbours.")
    if c.count:
        memcpy(block, c.distances, c.count * sizeof(double))
        memcpy(block + capacity, c.rows, c.count * sizeof(double))
    release(c)
    c.distances = block
    c.rows = block + capacity
    c.capacity = capacity
    c.lent = False
    return 0


cdef int add_to_heap(Collector* c, double distance, double row) except -1 nogil:
    if c.count == c.k:
        heap_replace_top(c.distances, c.rows, c.k, distance, row)
    else:
        if c.count + FEW >= c.capacity:
            make_space(c, 1)
        heap_push(c.distances, c.rows, c.count, distance, row)
        c.count += 1
    if c.count == c.k:
        c.limit = Limit(c.distances[0], c.rows[0])
    return 0


cdef int offer_each_lane(
    Collector* c, const double* distances, const int32_t* rows, uint32_t mask, bint squared
) except -1 nogil:
    cdef int lane
    while mask:
        lane = lowest_bit(mask)
        offer(c, sqrt(distances[lane]) if squared else distances[lane], rows[lane])
        mask &= mask - 1
    return 0


cdef inline void take_roots(Collector* c) noexcept nogil:
    cdef Py_ssize_t i
    for i from c.count - c.squares <= i < c.count by WIDTH:
        dstore(c.distances + i, dsqrt(dload(c.distances + i)))
    c.squares = 0


cdef void sort_many(Collector* c) noexcept nogil:
    cdef double[2 * STACK_PAIRS] on_stack
    cdef double* spare = &on_stack[0] if c.capacity <= STACK_PAIRS else c.rows + c.capacity
    sort_pairs(c.distances, c.rows, c.count, c.k + c.ties.extra, spare)


cdef inline void drop_beyond_limit(Collector* c) noexcept nogil:
    while c.count and c.distances[c.count - 1] > c.limit.distance:
        c.count -= 1


cdef inline void settle(Collector* c) noexcept nogil:
    """Sort, keep the k least with their ties, and lower the limit."""
    cdef Py_ssize_t places = c.k + c.ties.extra
    take_roots(c)
    if c.count > max(c.settled, FEW):
        sort_many(c)
    elif c.count > max(c.settled, 1):
        sort_few(c.distances, c.rows, <int>c.count)
    c.count = min(c.count, places)
    drop_beyond_limit(c)  # `offer_panel` does not check
    if c.ties.extra and c.count >= c.k:
        c.limit = Limit(min(c.limit.distance, tied_up_to(&c.ties, c.distances[c.k - 1])), ANY_ROW)
        drop_beyond_limit(c)
    if c.count == places:
        c.limit = Limit(c.distances[places - 1], c.rows[places - 1])
    c.settled = c.count
