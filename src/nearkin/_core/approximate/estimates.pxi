# What one query has learnt from the lists: its rows' estimates, and a shortlist of the least.

cdef enum:
    RANKED_ROWS = 64  # no more of the shortlist are needed to tell its mean rank
    FIRST_CAPACITY = 768  # blocks. Few queries outgrow it, and only the part that they use is touched.

# A squared cosine. It is above 1 since some of a list's residuals are longer than the typical one.
cdef float RULING_OUT = 2


cdef int32_t* enlarged(Memory memory, Py_ssize_t size, const int32_t* words, Py_ssize_t used) except NULL:
    """A new block of `size` words, which begins with those that are used of the old one."""
    cdef void* new = memory.take(size * sizeof(int32_t), False)
    return <int32_t*>(memcpy(new, words, used * sizeof(int32_t)) if used else new)


@cython.final
cdef class Estimates:
    """Working memory for one query after another.

    Lists are first *chosen*, and then probed by a ProbeQueue. The rows of the blocks that are kept are numbered from 0,
    in that order. These are their *places*.
    """
    cdef ListStore store
    cdef Memory memory
    cdef Py_ssize_t number  # the query's, in its batch
    cdef Py_ssize_t most_blocks  # that it may keep; 0: any number, and then it keeps all that are probed
    cdef bint failed  # the query has no sketch, or it needed more than `most_blocks`
    cdef bint products  # whether estimates are of inner products
    cdef Filter filter
    cdef ListQuery query

    cdef int32_t* centre_keys  # ABSENT once the list has been chosen or ruled out
    cdef int32_t* lists  # for each chosen list: its number ...
    cdef int32_t* list_keys  # ... and its centre's key
    cdef Py_ssize_t list_count, block_count  # chosen so far
    cdef Py_ssize_t waiting_lists, waiting_blocks  # the last of those, which have yet to be probed
    cdef Py_ssize_t ruled_out  # lists

    cdef Memory places  # holds the query's arrays and the next four
    cdef int32_t* minima  # for key_cut
    cdef int32_t* shortlist  # the places before `seen` that are admitted, and whose keys are below `cut`
    cdef int32_t* shortlist_keys
    cdef int32_t* rows  # of the shortlist, once it is sorted
    cdef Py_ssize_t capacity  # of `places`, in blocks
    cdef Py_ssize_t shortlisted, seen
    cdef int32_t cut
    cdef Py_ssize_t thinning  # rows to draw for each one wanted, since the filter refuses some

    def __init__(self, ListStore store, Py_ssize_t most_blocks):
        self.store = store
        self.most_blocks = most_blocks
        self.memory = Memory()
        self.query.sketch.codes = <int8_t*>self.memory.take(store.sketcher.width)
        self.centre_keys = store.centres.new_keys(self.memory)
        self.lists = store.centres.new_keys(self.memory)
        self.list_keys = store.centres.new_keys(self.memory)
        self.grow(max(FIRST_CAPACITY, store.centres.key_count // LIST_BLOCK))  # `minima` serves the centres too

    cdef int grow(self, Py_ssize_t capacity) except -1:
        cdef Memory new = Memory()
        cdef Py_ssize_t kept = self.query.kept, places = capacity * LIST_BLOCK + KEY_RUN
        self.query.kept_blocks = enlarged(new, capacity, self.query.kept_blocks, kept)
        self.query.kept_orders = enlarged(new, capacity, self.query.kept_orders, kept)
        self.query.keys = enlarged(new, places, self.query.keys, kept * LIST_BLOCK)
        self.shortlist = enlarged(new, places, self.shortlist, self.shortlisted)
        self.shortlist_keys = enlarged(new, places, self.shortlist_keys, self.shortlisted)
        self.rows = enlarged(new, places, self.rows, self.shortlisted)
        self.minima = enlarged(new, places, NULL, 0)
        self.places = new
        self.capacity = capacity
        return 0

    cdef inline const int32_t* row_at(self, size_t place) noexcept nogil:
        return &self.store.rows[<size_t>self.query.kept_blocks[place // LIST_BLOCK] * LIST_BLOCK + place % LIST_BLOCK]

    cdef inline int32_t list_at(self, size_t place) noexcept nogil:
        return self.query.kept_orders[place // LIST_BLOCK]

    cdef inline bint chose_all(self) noexcept nogil:
        return self.list_count + self.ruled_out == self.store.centres.count

    cdef void restart(self, const Job* job, Py_ssize_t number, bint products) noexcept nogil:
        """Start afresh. The caller writes the sketch, the centres' keys and `failed`."""
        self.number = number
        self.products = products
        self.filter = filter_for(job, number)
        self.list_count = self.block_count = self.waiting_lists = self.waiting_blocks = self.ruled_out = 0
        self.query.kept = self.shortlisted = 0
        self.cut = self.query.limit = ABSENT
        self.thinning = 1

    cdef void choose(self, Py_ssize_t count) noexcept nogil:
        """Choose the `count` lists that have been appended to `lists`."""
        cdef const int32_t* first_blocks = self.store.first_blocks
        cdef Py_ssize_t blocks = 0, order
        cdef int32_t number
        for order in range(self.list_count, self.list_count + count):
            number = self.lists[order]
            self.list_keys[order] = self.centre_keys[number]
            self.centre_keys[number] = ABSENT
            blocks += first_blocks[number + 1] - first_blocks[number]
        self.waiting_lists = count
        self.waiting_blocks = blocks
        self.list_count += count
        self.block_count += blocks

    cdef int enqueue(self, ProbeQueue queue) except -1 nogil:
        """Add a probe of each list that waits, and make room for their keys, or else fail."""
        cdef Py_ssize_t needed = self.query.kept + self.waiting_blocks, order
        cdef float spread_weight = 0 if self.products else self.store.spread_weight, base
        if self.most_blocks:
            if needed > self.most_blocks:
                self.failed = True
                return 0
            if self.query.limit == ABSENT:
                self.query.limit = self.cut
        if needed > self.capacity:
            with gil:
                self.grow(2 * needed)
        for order in range(self.list_count - self.waiting_lists, self.list_count):
            base = estimate_of(self.list_keys[order]) - spread_weight * self.store.spreads[self.lists[order]]
            queue.add(self.lists[order], Probe(&self.query, base, <int32_t>order))
        return 0

    cdef void choose_nearest(self, Py_ssize_t wanted) noexcept nogil:
        """Choose the nearest `wanted` lists that are left, or a few more."""
        cdef Py_ssize_t count = self.store.centres.key_count
        cdef int32_t cut = key_cut(self.centre_keys, count, wanted, self.minima)
        self.choose(places_below(self.centre_keys, count, cut, self.lists + self.list_count))

    cdef inline uint32_t lists_left(self, Py_ssize_t first) noexcept nogil:
        """Which of LANES lists have been neither chosen nor ruled out."""
        return iabove(isplat(ABSENT), iload(self.centre_keys + first))

    cdef inline uint32_t lists_reaching(
        self, Py_ssize_t first, float limit, float factor, const float* extents
    ) noexcept nogil:
        """In which of LANES lists a row has an estimate up to `limit`, if the square of its residual's part towards the
        query is `factor` times the list's extent.
        """
        cdef svec centre = estimates_of(iload(self.centre_keys + first)), excess = centre, spreads
        cdef svec squares = ssplat(self.query.sketch.squares)  # of the vector that the residual is multiplied by
        if not self.products:
            spreads = sload(self.store.spreads + first)
            squares = smax(ssub(centre, smul(spreads, ssplat(self.store.spread_weight))), ssplat(0))
            excess = sadd(squares, spreads)
        excess = smax(ssub(excess, ssplat(limit)), ssplat(0))
        squares = smul(smul(squares, ssplat(4 * factor)), sload(extents + first))
        return sat_most(smul(excess, excess), squares)

    cdef void choose_likely(self, float limit, float squared_cosine, float squared_deviations) noexcept nogil:
        """Choose every list whose rows could well reach `limit`, however far its centre is. See `Effort`."""
        cdef int32_t* lists = self.lists + self.list_count
        cdef const float* radii = self.store.squared_radii
        cdef Py_ssize_t first, count = 0
        cdef uint32_t mask
        for first from 0 <= first < self.store.centres.count by LANES:
            mask = self.lists_reaching(first, limit, squared_deviations, self.store.variances)
            if mask:
                mask &= self.lists_reaching(first, limit, RULING_OUT, radii)
            mask |= self.lists_reaching(first, limit, squared_cosine, radii)
            mask &= self.lists_left(first)
            if mask:
                store_set_lanes(lists + count, mask, <int32_t>first)
                count += bit_count(mask)
        self.choose(count)

    cdef void rule_out_lists(self) noexcept nogil:
        """Pass over the lists that are too tight to reach the shortlist, however near their centres are."""
        cdef float limit = estimate_of(self.cut)
        cdef Py_ssize_t first
        cdef uint32_t mask
        for first from 0 <= first < self.store.centres.count by LANES:
            mask = ~self.lists_reaching(first, limit, RULING_OUT, self.store.squared_radii) & self.lists_left(first)
            self.ruled_out += bit_count(mask)
            while mask:
                self.centre_keys[first + lowest_bit(mask)] = ABSENT
                mask &= mask - 1

    cdef void extend_shortlist(self) noexcept nogil:
        """Take in the places from `seen` on."""
        cdef Py_ssize_t kept = self.shortlisted, i
        cdef int32_t* shortlist = self.shortlist
        cdef int32_t* keys = self.query.keys + self.seen
        cdef Py_ssize_t runs = fill_runs(keys, self.query.kept * LIST_BLOCK - self.seen)
        cdef int32_t place
        for i in range(kept, kept + places_below(keys, runs, self.cut, shortlist + kept)):
            place = shortlist[i]
            shortlist[kept] = place + <int32_t>self.seen
            self.shortlist_keys[kept] = keys[place]
            kept += not self.filter.refuses or admits(&self.filter, self.row_at(shortlist[kept])[0])
        self.shortlisted = kept
        self.seen = self.query.kept * LIST_BLOCK

    cdef void draw_shortlist(self, Py_ssize_t wanted) noexcept nogil:
        """Start a shortlist of at least `wanted` rows. If there are too few, it has them all and `cut` is ABSENT."""
        cdef Py_ssize_t runs = fill_runs(self.query.keys, self.query.kept * LIST_BLOCK)
        while True:
            self.cut = key_cut(self.query.keys, runs, wanted * self.thinning + (self.filter.own >= 0), self.minima)
            self.shortlisted = self.seen = 0
            self.extend_shortlist()
            if self.shortlisted >= wanted or self.cut == ABSENT:
                return
            self.thinning *= 2

    cdef inline int32_t shortlist_cut(self, Py_ssize_t wanted) noexcept nogil:
        return key_cut(self.shortlist_keys, fill_runs(self.shortlist_keys, self.shortlisted), wanted, self.minima)

    cdef void update_shortlist(self, Py_ssize_t wanted) noexcept nogil:
        """Make the shortlist the least `wanted` of all probed rows, or a few more."""
        cdef Py_ssize_t kept = 0, i
        cdef int32_t* keys = self.shortlist_keys
        if self.cut == ABSENT:
            self.draw_shortlist(wanted)
        else:
            self.extend_shortlist()
        if self.shortlisted <= wanted + wanted // 2:
            return
        self.cut = min(self.cut, self.shortlist_cut(wanted))
        for i in range(self.shortlisted):
            self.shortlist[kept] = self.shortlist[i]
            keys[kept] = keys[i]
            kept += keys[i] < self.cut
        self.shortlisted = kept

    cdef int sort_shortlist(self, Collector* sorter) except -1 nogil:
        """Sort it, and list its `rows`. This overwrites `shortlist_keys`."""
        cdef Py_ssize_t i
        for i in range(self.shortlisted):
            self.shortlist_keys[i] = self.query.keys[self.shortlist[i]]
            prefetch(self.row_at(self.shortlist[i]))
        sort_by_key(self.shortlist_keys, self.shortlist, self.shortlisted, sorter)
        for i in range(self.shortlisted):
            self.rows[i] = self.row_at(self.shortlist[i])[0]
        return 0

    cdef double mean_rank(self) noexcept nogil:
        """Of the lists in which the rows of the shortlist lie. The nearest list has rank 1."""
        cdef Py_ssize_t runs = fill_runs(self.list_keys, self.list_count), count = 0, i
        cdef Py_ssize_t stride = 1 + self.shortlisted // RANKED_ROWS
        cdef ivec nearer = isplat(0)
        cdef int32_t key
        for i from 0 <= i < self.shortlisted by stride:
            key = self.list_keys[self.list_at(self.shortlist[i])]
            nearer = iadd(nearer, count_lanes_below(self.list_keys, runs, key))
            count += 1
        return 1 + <double>isum(nearer) / count
