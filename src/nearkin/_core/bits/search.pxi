# Searching the stacks. Summing the slices of a query's set bits gives its overlap with every row of a stack:
# how many bits both have set. The distance follows from that and the two rows' own counts.

cdef struct BitQuery:
    Query* query
    const int32_t* offsets  # of the slices of its set bits, filled out with the slice of zeros
    int32_t rounds  # that it takes to add them
    int32_t bits  # how many are set
    int32_t depth  # planes that an overlap needs
    int32_t least_overlap  # a wanted row has at least this much ...
    int32_t for_bits  # ... if it has at least this many bits set

cdef struct BitSums:
    # One thread's working memory.
    int32_t* planes
    int32_t* carries


cdef void list_bits(const PackedRows* Q, BitQuery* b, int32_t* offsets) noexcept nogil:
    cdef Py_ssize_t w, count = 0
    cdef uint32_t word
    for w in range(Q.words):
        word = word_at(Q, b.query.number, w)
        while word:
            offsets[count] = (w * WORD_BITS + lowest_bit(word)) * LANES
            count += 1
            word &= word - 1
    for w in range(count, b.rounds * ROUND_SLICES):
        offsets[w] = Q.words * SLICE_ROWS
    b.offsets = offsets


@cython.final
cdef class BitSearch(Stacks):
    """Searches packed rows of `columns` bits. It never changes once filled, so threads may share it."""
    cdef int formula
    cdef Py_ssize_t columns

    def __init__(self, packed, Py_ssize_t columns, BooleanFormula formula):
        Stacks.__init__(self, packed)
        self.columns = columns
        self.formula = formula

    def search(self, Batch batch, queries, Py_ssize_t start, Py_ssize_t end):
        """Answer these of the batch's queries, which `queries` holds packed."""
        cdef const Job* job = &batch.job
        cdef PackedRows Q = packed_rows(queries)
        cdef Py_ssize_t count = end - start, i, s
        cdef Answers answers = Answers(count)
        cdef Memory memory = Memory()
        cdef BitQuery* prepared = self.prepare(job, &Q, start, answers, memory)
        cdef BitSums sums
        sums.planes = <int32_t*>memory.take(MOST_PLANES * sizeof(ivec), False)
        sums.carries = <int32_t*>memory.take((Q.words * WORD_BITS // ROUND_SLICES + ROUND_SLICES) * sizeof(ivec), False)
        with nogil:
            # Each query works outward from the rows with as many bits as it has, which gives a tight limit early.
            # A stack meets all queries while it is in the cache.
            for s in range(self.count):
                for i in range(0 if job.stop[0] else count):
                    if self.stacks[s].most_bits >= prepared[i].bits:
                        self.visit(prepared + i, self.stacks + s, &sums)
            for s in reversed(range(self.count)):
                for i in range(0 if job.stop[0] else count):
                    if self.stacks[s].most_bits < prepared[i].bits:
                        self.visit(prepared + i, self.stacks + s, &sums)
            for i in range(count):
                answers.deliver(job, answers.queries + i)
        return answers.within(job, start, end)

    cdef BitQuery* prepare(
        self, const Job* job, const PackedRows* Q, Py_ssize_t start, Answers answers, Memory memory
    ) except NULL:
        cdef BitQuery* prepared = <BitQuery*>memory.take(answers.size * sizeof(BitQuery))
        cdef BitQuery* b
        cdef Py_ssize_t rounds = 0, i
        for i in range(answers.size):
            b = prepared + i
            b.query = answers.queries + i
            open_query(job, b.query, start + i)
            b.bits = bits_set(Q, start + i)
            b.rounds = (b.bits + ROUND_SLICES - 1) // ROUND_SLICES
            b.for_bits = -1
            while b.bits >> b.depth:
                b.depth += 1
            rounds += b.rounds
        cdef int32_t* offsets = <int32_t*>memory.take(rounds * ROUND_SLICES * sizeof(int32_t), False)
        with nogil:
            for i in range(answers.size):
                list_bits(Q, prepared + i, offsets)
                offsets += prepared[i].rounds * ROUND_SLICES
        return prepared

    cdef inline bint is_enough(self, const BitQuery* b, int32_t overlap) noexcept nogil:
        """Whether a row with this overlap, and at least `b.for_bits` bits set, can be within the limit."""
        return boolean_distance(self.formula, overlap, b.bits, max(b.for_bits, overlap), self.columns) <= b.query.limit

    cdef void find_least_overlap(self, BitQuery* b, int32_t row_bits) noexcept nogil:
        """It is b.bits + 1 if none is enough. It seldom moves far, so step from where it was."""
        cdef int32_t overlap = b.least_overlap
        b.for_bits = row_bits
        while overlap > 0 and self.is_enough(b, overlap - 1):
            overlap -= 1
        while overlap <= b.bits and not self.is_enough(b, overlap):
            overlap += 1
        b.least_overlap = overlap

    cdef inline int visit(self, BitQuery* b, const Stack* stack, const BitSums* sums) except -1 nogil:
        if b.for_bits != stack.fewest_bits:
            self.find_least_overlap(b, stack.fewest_bits)
        if b.least_overlap > min(b.bits, stack.most_bits):
            return 0
        sum_slices(stack.slices, b.offsets, b.rounds, sums.planes, sums.carries)
        b.query.screened += stack.count
        if occupied_lanes(counts_at_least(sums.planes, b.depth, b.least_overlap)):
            self.offer_candidates(b, stack, sums.planes)
        return 0

    cdef int offer_candidates(self, BitQuery* b, const Stack* stack, const int32_t* planes) except -1 nogil:
        """Where there are many, those with the most overlap go first, which rules out most of the rest."""
        cdef ivec candidates = counts_at_least(planes, b.depth, b.least_overlap), offered = isplat(0), best
        cdef Py_ssize_t wanted = b.query.k + b.query.filter.refuses
        cdef int32_t cut
        while rows_in(candidates) > 2 * wanted + b.depth:  # finding a cut costs about one candidate a plane
            cut = kth_largest_count(planes, b.depth, wanted)
            best = counts_at_least(planes, b.depth, cut)
            self.offer_rows(b, stack, planes, ixor(best, offered))
            offered = best
            b.least_overlap = cut  # only the place to step from
            self.find_least_overlap(b, stack.fewest_bits)
            if b.least_overlap >= cut:
                return 0
            candidates = counts_at_least(planes, b.depth, b.least_overlap)
            wanted = 2 * max(wanted, rows_in(offered))
        return self.offer_rows(b, stack, planes, ixor(candidates, offered))

    cdef int offer_rows(self, BitQuery* b, const Stack* stack, const int32_t* planes, ivec rows) except -1 nogil:
        cdef Query* q = b.query
        cdef int32_t[LANES] words
        cdef uint32_t lanes = occupied_lanes(rows), word
        cdef int lane, bit
        cdef int32_t overlap
        cdef double distance
        cdef BitRow found
        istore(words, rows)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            word = words[lane]
            while word:
                bit = lowest_bit(word)
                word &= word - 1
                if lane * WORD_BITS + bit >= stack.count:
                    break
                found = stack.rows[lane * WORD_BITS + bit]
                if admits(&q.filter, found.row):
                    overlap = count_at(planes, b.depth, lane, bit)
                    distance = boolean_distance(self.formula, overlap, b.bits, found.bits, self.columns)
                    offer(&q.found, distance, found.row)
                    q.verified += 1
        if update_limit(q, q.patience):
            b.for_bits = -1
        return 0
