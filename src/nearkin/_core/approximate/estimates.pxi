# What one query has learnt from the lists: its rows' estimates, and a shortlist of the least.

cdef enum:
    RANKED_ROWS = 64  # no more of the shortlist are needed to tell its mean rank
    FIRST_CAPACITY = 768  # shelves. Few queries outgrow it, and only the part that they use is touched.

# A squared cosine. It is above 1 since some of a list's residuals are longer than the typical one.
cdef float RULING_OUT = 2
cdef float WIDE_LIST = 4  # times the squared radius of others


cdef int32_t* enlarged(Memory memory, Py_ssize_t size, const int32_t* words, Py_ssize_t used) except NULL:
    """A new block of `size` words, which begins with those that are used of the old one."""
    cdef void* new = memory.take(size * sizeof(int32_t), False)
    return <int32_t*>(memcpy(new, words, used * sizeof(int32_t)) if used else new)


@cython.final
cdef class Estimates:
    """Working memory for one query after another.

    Lists are first *chosen*, and then probed by a Schedule. The rows of the shelves that are kept are numbered from 0,
    in that order. These are their *places*.
    """
    cdef ListStore store
    cdef Memory memory
    cdef Py_ssize_t number  # the query's, in its batch
    cdef Py_ssize_t most_shelves  # that it may keep; 0: any number, and then it keeps all that are probed
    cdef bint failed  # the query has no sketch, or it needed more than `most_shelves`
    cdef bint products  # whether estimates are of inner products
    cdef Filter filter
    cdef ListVisitor visitor

    cdef int32_t* centre_keys  # ABSENT once the list has been chosen or ruled out
    cdef int32_t* lists  # for each chosen list: its number ...
    cdef int32_t* list_keys  # ... and its centre's key
    cdef Py_ssize_t list_count, shelf_count  # chosen so far
    cdef Py_ssize_t waiting_lists, waiting_shelves  # the last of those, which have yet to be probed
    cdef Py_ssize_t ruled_out  # lists

    cdef Memory places  # holds the visitor's arrays and the next four
    cdef int32_t* minima  # for key_cut
    cdef int32_t* shortlist  # the places before `seen` that are admitted, and whose keys are below `cut`
    cdef int32_t* shortlist_keys
    cdef int32_t* rows  # of the shortlist, once it is sorted
    cdef Py_ssize_t capacity  # of `places`, in shelves
    cdef Py_ssize_t shortlisted, seen
    cdef int32_t cut
    cdef Py_ssize_t thinning  # rows to draw for each one wanted, since the filter refuses some

    def __init__(self, ListStore store, Py_ssize_t most_shelves):
        self.store = store
        self.most_shelves = most_shelves
        self.memory = Memory()
        self.visitor.sketch.codes = <int8_t*>self.memory.take(store.sketcher.width)
        self.centre_keys = store.centres.new_keys(self.memory)
        self.lists = store.centres.new_keys(self.memory)
        self.list_keys = store.centres.new_keys(self.memory)
        self.grow(max(FIRST_CAPACITY, store.centres.key_count // SHELF))  # `minima` serves the centres too

    cdef int grow(self, Py_ssize_t capacity) except -1:
        cdef Memory new = Memory()
        cdef Py_ssize_t kept = self.visitor.kept, places = capacity * SHELF + KEY_RUN
        self.visitor.kept_shelves = enlarged(new, capacity, self.visitor.kept_shelves, kept)
        self.visitor.kept_turns = enlarged(new, capacity, self.visitor.kept_turns, kept)
        self.visitor.keys = enlarged(new, places, self.visitor.keys, kept * SHELF)
        self.shortlist = enlarged(new, places, self.shortlist, self.shortlisted)
        self.shortlist_keys = enlarged(new, places, self.shortlist_keys, self.shortlisted)
        self.rows = enlarged(new, places, self.rows, self.shortlisted)
        self.minima = enlarged(new, places, NULL, 0)
        self.places = new
        self.capacity = capacity
        return 0

    cdef inline const int32_t* row_at(self, size_t place) noexcept nogil:
        return &self.store.rows[<size_t>self.visitor.kept_shelves[place // SHELF] * SHELF + place % SHELF]

    cdef inline int32_t list_at(self, size_t place) noexcept nogil:
        return self.visitor.kept_turns[place // SHELF]

    cdef inline bint chose_all(self) noexcept nogil:
        return self.list_count + self.ruled_out == self.store.centres.count

    cdef void restart(self, const Job* job, Py_ssize_t number, bint products) noexcept nogil:
        """Start afresh. The caller writes the sketch, the centres' keys and `failed`."""
        self.number = number
        self.products = products
        self.filter = filter_for(job, number)
        self.list_count = self.shelf_count = self.waiting_lists = self.waiting_shelves = self.ruled_out = 0
        self.visitor.kept = self.shortlisted = 0
        self.cut = self.visitor.limit = ABSENT
        self.thinning = 1

    cdef void choose(self, Py_ssize_t count) noexcept nogil:
        """Choose the `count` lists that have been appended to `lists`."""
        cdef const int32_t* first_shelves = self.store.first_shelves
        cdef Py_ssize_t shelves = 0, turn
        cdef int32_t number
        for turn in range(self.list_count, self.list_count + count):
            number = self.lists[turn]
            self.list_keys[turn] = self.centre_keys[number]
            self.centre_keys[number] = ABSENT
            shelves += first_shelves[number + 1] - first_shelves[number]
        self.waiting_lists = count
        self.waiting_shelves = shelves
        self.list_count += count
        self.shelf_count += shelves

    cdef int book(self, Schedule schedule) except -1 nogil:
        """Add a visit to each list that waits, and make room for their keys, or else fail."""
        cdef Py_ssize_t needed = self.visitor.kept + self.waiting_shelves, turn
        cdef float spread_weight = 0 if self.products else self.store.spread_weight, base
        if self.most_shelves:
            if needed > self.most_shelves:
                self.failed = True
                return 0
            if self.visitor.limit == ABSENT:
                self.visitor.limit = self.cut
        if needed > self.capacity:
            with gil:
                self.grow(2 * needed)
        for turn in range(self.list_count - self.waiting_lists, self.list_count):
            base = estimate_of(self.list_keys[turn]) - spread_weight * self.store.spreads[self.lists[turn]]
            schedule.add(self.lists[turn], ListVisit(&self.visitor, base, <int32_t>turn))
        return 0

    cdef void choose_nearest(self, Py_ssize_t wanted) noexcept nogil:
        """Choose the nearest `wanted` lists that are left, or a few more."""
        cdef Py_ssize_t count = self.store.centres.key_count
        cdef int32_t cut = key_cut(self.centre_keys, count, wanted, self.minima)
        self.choose(places_below(self.centre_keys, count, cut, self.lists + self.list_count))

    cdef inline uint32_t lists_left(self, Py_ssize_t first) noexcept nogil:
        """Which of LANES lists have been neither chosen nor ruled out."""
        return iabove(isplat(ABSENT), iload(self.centre_keys + first))

    cdef inline uint32_t lists_reaching(self, Py_ssize_t first, float limit, float squared_cosine) noexcept nogil:
        """In which of LANES lists a typical row has an estimate up to `limit`, if its residual points so nearly
        towards the query.
        """
        cdef svec centre = estimates_of(iload(self.centre_keys + first)), excess = centre, spreads
        cdef svec squares = ssplat(self.visitor.sketch.squares)  # of the vector that the residual is multiplied by
        if not self.products:
            spreads = sload(self.store.spreads + first)
            squares = smax(ssub(centre, smul(spreads, ssplat(self.store.spread_weight))), ssplat(0))
            excess = sadd(squares, spreads)
        excess = smax(ssub(excess, ssplat(limit)), ssplat(0))
        squares = smul(smul(squares, ssplat(4 * squared_cosine)), sload(self.store.squared_radii + first))
        return sat_most(smul(excess, excess), squares)

    cdef float median_squared_radius(self) noexcept nogil:
        """Of the chosen lists, roughly."""
        cdef int32_t* keys = self.rows  # which is not yet in use. A positive float is its own key.
        cdef Py_ssize_t turn
        for turn in range(self.list_count):
            memcpy(keys + turn, self.store.squared_radii + self.lists[turn], sizeof(float))
        return estimate_of(key_cut(keys, fill_runs(keys, self.list_count), self.list_count // 2 + 1, self.minima))

    cdef void choose_likely(self, float limit, float squared_cosine, float wide_squared_cosine) noexcept nogil:
        """Choose every list whose rows could well reach `limit` by chance.

        A list can hold the nearest rows though many tighter ones have nearer centres. So one that is much wider than
        most that were chosen may be given a larger squared cosine.
        """
        cdef int32_t* lists = self.lists + self.list_count
        cdef bint favours_wide = wide_squared_cosine > squared_cosine
        cdef svec wide = ssplat(WIDE_LIST * self.median_squared_radius() if favours_wide else INFINITY)
        cdef Py_ssize_t first, count = 0
        cdef uint32_t mask
        for first from 0 <= first < self.store.centres.count by LANES:
            mask = self.lists_reaching(first, limit, squared_cosine)
            if favours_wide:
                mask |= self.lists_reaching(first, limit, wide_squared_cosine) & sat_most(
                    wide, sload(self.store.squared_radii + first)
                )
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
            mask = ~self.lists_reaching(first, limit, RULING_OUT) & self.lists_left(first)
            self.ruled_out += bit_count(mask)
            while mask:
                self.centre_keys[first + lowest_bit(mask)] = ABSENT
                mask &= mask - 1

    cdef void extend_shortlist(self) noexcept nogil:
        """Take in the places from `seen` on."""
        cdef Py_ssize_t kept = self.shortlisted, i
        cdef int32_t* shortlist = self.shortlist
        cdef int32_t* keys = self.visitor.keys + self.seen
        cdef Py_ssize_t runs = fill_runs(keys, self.visitor.kept * SHELF - self.seen)
        cdef int32_t place
        for i in range(kept, kept + places_below(keys, runs, self.cut, shortlist + kept)):
            place = shortlist[i]
            shortlist[kept] = place + <int32_t>self.seen
            self.shortlist_keys[kept] = keys[place]
            kept += not self.filter.refuses or admits(&self.filter, self.row_at(shortlist[kept])[0])
        self.shortlisted = kept
        self.seen = self.visitor.kept * SHELF

    cdef void draw_shortlist(self, Py_ssize_t wanted) noexcept nogil:
        """Start a shortlist of at least `wanted` rows. If there are too few, it has them all and `cut` is ABSENT."""
        cdef Py_ssize_t runs = fill_runs(self.visitor.keys, self.visitor.kept * SHELF)
        while True:
            self.cut = key_cut(self.visitor.keys, runs, wanted * self.thinning + (self.filter.own >= 0), self.minima)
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
            self.shortlist_keys[i] = self.visitor.keys[self.shortlist[i]]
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
