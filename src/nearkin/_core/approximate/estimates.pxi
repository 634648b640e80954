# What one query has learnt from the lists: its rows' estimates, and a shortlist of the least.

cdef enum:
    RANKED_ROWS = 64  # no more of the shortlist are needed to tell its mean rank

# A squared cosine. It is above 1 since some of a list's residuals are longer than the typical one.
cdef float RULING_OUT = 2


cdef class Estimates:
    """Working memory for one query after another.

    The rows of the shelves that have been probed are numbered from 0, in that order. These are their *places*.
    """
    cdef ListStore store
    cdef Memory memory
    cdef Sketch sketch
    cdef bint products  # whether estimates are of inner products
    cdef const Filter* filter

    cdef int32_t* centre_keys  # ABSENT once the list has been probed or ruled out
    cdef Py_ssize_t centre_count  # in whole runs
    cdef Py_ssize_t list_count, shelf_count  # probed so far
    cdef Py_ssize_t ruled_out  # lists
    cdef int32_t* lists  # for each probed list: its number ...
    cdef int32_t* list_keys  # ... and its centre's key
    cdef int32_t* shelf_numbers  # for each probed shelf: where it is stored, ...
    cdef int32_t* shelf_lists  # ... its list's place in `lists` ...
    cdef float* shelf_bases  # ... and its centre's estimate
    cdef int32_t* keys  # for each place
    cdef int32_t* minima  # for key_cut

    cdef int32_t* shortlist  # the places before `seen` that are admitted, and whose keys are below `cut`
    cdef int32_t* shortlist_keys
    cdef Py_ssize_t shortlisted, seen
    cdef int32_t cut
    cdef Py_ssize_t thinning  # rows to draw for each one wanted, since the filter refuses some

    def __init__(self, ListStore store):
        cdef Py_ssize_t shelves = max(store.shelf_count, store.centres.shelf_count) + KEY_RUN
        self.store = store
        self.memory = Memory()
        self.sketch.codes = <int8_t*>self.memory.take(store.sketcher.width)
        self.centre_keys = store.centres.new_keys(self.memory)
        self.lists = store.centres.new_keys(self.memory)
        self.list_keys = store.centres.new_keys(self.memory)
        # Only the part of these that a query reaches is ever touched.
        self.shelf_numbers = self.words(shelves)
        self.shelf_lists = self.words(shelves)
        self.shelf_bases = <float*>self.words(shelves)
        self.keys = self.words(shelves * SHELF)
        self.minima = self.words(shelves * SHELF)
        self.shortlist = self.words(shelves * SHELF)
        self.shortlist_keys = self.words(shelves * SHELF)

    cdef int32_t* words(self, Py_ssize_t count) except NULL:
        return <int32_t*>self.memory.take(count * sizeof(int32_t), False)

    @cython.final
    cdef inline int32_t row_at(self, size_t place) noexcept nogil:
        return self.store.rows[<size_t>self.shelf_numbers[place // SHELF] * SHELF + place % SHELF]

    @cython.final
    cdef inline int32_t list_at(self, size_t place) noexcept nogil:
        return self.shelf_lists[place // SHELF]

    @cython.final
    cdef void estimate_centres(self, bint products, const Filter* filter) noexcept nogil:
        """Start afresh, for the query in `sketch`."""
        self.products = products
        self.filter = filter
        self.centre_count = self.store.centres.estimate(&self.sketch, products, self.centre_keys)
        self.list_count = self.shelf_count = self.ruled_out = 0
        self.cut = ABSENT
        self.thinning = 1

    @cython.final
    cdef void probe_lists(self, Py_ssize_t count) noexcept nogil:
        """Estimate the rows of the `count` lists that have been appended to `lists`."""
        cdef const int32_t* first_shelves = self.store.first_shelves
        cdef float spread_weight = 0 if self.products else self.store.spread_weight
        cdef Py_ssize_t first = self.shelf_count, end = first, i, shelves, s
        cdef int32_t number, key
        cdef float estimate
        cdef int32_t[LANES] lanes
        for i in range(LANES):
            lanes[i] = <int32_t>i
        for i in range(self.list_count, self.list_count + count):
            number = self.lists[i]
            key = self.list_keys[i] = self.centre_keys[number]
            self.centre_keys[number] = ABSENT
            estimate = estimate_of(key) - spread_weight * self.store.spreads[number]
            shelves = first_shelves[number + 1] - first_shelves[number]
            for s from 0 <= s < shelves by LANES:  # whole vectors, since a loop of one shelf at a time is mispredicted
                istore(self.shelf_numbers + end + s, iadd(iload(lanes), isplat(first_shelves[number] + <int32_t>s)))
                istore(self.shelf_lists + end + s, isplat(<int32_t>i))
                sstore(self.shelf_bases + end + s, ssplat(estimate))
            end += shelves
        self.list_count += count
        self.shelf_count = end
        estimate_shelves(
            &self.store.shelves, &self.sketch, self.products, True, self.shelf_numbers + first,
            self.shelf_bases + first, end - first, self.keys + first * SHELF,
        )

    @cython.final
    cdef void probe_nearest(self, Py_ssize_t wanted) noexcept nogil:
        """Probe the nearest `wanted` lists that are left, or a few more."""
        cdef int32_t cut = key_cut(self.centre_keys, self.centre_count, wanted, self.minima)
        self.probe_lists(places_below(self.centre_keys, self.centre_count, cut, self.lists + self.list_count))

    @cython.final
    cdef inline uint32_t lists_left(self, Py_ssize_t first) noexcept nogil:
        """Which of LANES lists have been neither probed nor ruled out."""
        return iabove(isplat(ABSENT), iload(self.centre_keys + first))

    @cython.final
    cdef inline uint32_t lists_reaching(self, Py_ssize_t first, float limit, float squared_cosine) noexcept nogil:
        """In which of LANES lists a typical row has an estimate up to `limit`, if its residual points so nearly
        towards the query.
        """
        cdef svec centre = estimates_of(iload(self.centre_keys + first)), excess = centre, spreads
        cdef svec squares = ssplat(self.sketch.squares)  # of the vector that the residual is multiplied by
        if not self.products:
            spreads = sload(self.store.spreads + first)
            squares = smax(ssub(centre, smul(spreads, ssplat(self.store.spread_weight))), ssplat(0))
            excess = sadd(squares, spreads)
        excess = smax(ssub(excess, ssplat(limit)), ssplat(0))
        squares = smul(smul(squares, ssplat(4 * squared_cosine)), sload(self.store.squared_radii + first))
        return sat_most(smul(excess, excess), squares)

    @cython.final
    cdef void probe_likely(self, float limit, float squared_cosine) noexcept nogil:
        """Probe every list whose rows could well reach `limit` by chance.

        A list can hold the nearest rows though many of another width have nearer centres.
        """
        cdef int32_t* lists = self.lists + self.list_count
        cdef Py_ssize_t first, count = 0
        cdef uint32_t mask
        for first from 0 <= first < self.store.centres.count by LANES:
            mask = self.lists_reaching(first, limit, squared_cosine) & self.lists_left(first)
            if mask:
                store_set_lanes(lists + count, mask, <int32_t>first)
                count += bit_count(mask)
        self.probe_lists(count)

    @cython.final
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

    @cython.final
    cdef void extend_shortlist(self) noexcept nogil:
        """Take in the places from `seen` on."""
        cdef Py_ssize_t kept = self.shortlisted, i
        cdef int32_t* shortlist = self.shortlist
        cdef int32_t* keys = self.keys + self.seen
        cdef Py_ssize_t runs = fill_runs(keys, self.shelf_count * SHELF - self.seen)
        cdef int32_t place
        for i in range(kept, kept + places_below(keys, runs, self.cut, shortlist + kept)):
            place = shortlist[i]
            shortlist[kept] = place + <int32_t>self.seen
            self.shortlist_keys[kept] = keys[place]
            kept += not self.filter.refuses or admits(self.filter, self.row_at(shortlist[kept]))
        self.shortlisted = kept
        self.seen = self.shelf_count * SHELF

    @cython.final
    cdef void draw_shortlist(self, Py_ssize_t wanted) noexcept nogil:
        """Start a shortlist of at least `wanted` rows. If there are too few, it has them all and `cut` is ABSENT."""
        cdef Py_ssize_t runs = fill_runs(self.keys, self.shelf_count * SHELF)
        while True:
            self.cut = key_cut(self.keys, runs, wanted * self.thinning + (self.filter.own >= 0), self.minima)
            self.shortlisted = self.seen = 0
            self.extend_shortlist()
            if self.shortlisted >= wanted or self.cut == ABSENT:
                return
            self.thinning *= 2

    @cython.final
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
        self.cut = min(self.cut, key_cut(keys, fill_runs(keys, self.shortlisted), wanted, self.minima))
        for i in range(self.shortlisted):
            self.shortlist[kept] = self.shortlist[i]
            keys[kept] = keys[i]
            kept += keys[i] < self.cut
        self.shortlisted = kept

    @cython.final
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
