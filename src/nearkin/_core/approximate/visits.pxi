# Probing lists. A list that several queries visit is read from memory once for all of them.

cdef enum:
    SHELVES_AHEAD = 8  # how early a shelf is fetched

cdef struct ListVisitor:
    # The part of a query's state that probing reads and adds to.
    Sketch sketch
    int32_t limit  # a shelf is kept if any of its keys is below this
    Py_ssize_t kept
    int32_t* kept_shelves  # for each: its number in the store, ...
    int32_t* kept_turns  # ... its list's turn among those that the query has chosen, ...
    int32_t* keys  # ... and SHELF keys

cdef struct ListVisit:
    # One query's wish to probe one list.
    ListVisitor* visitor
    float base  # its estimate for the centre
    int32_t turn


cdef inline void visit_list(
    Shelves shelves, const int32_t* numbers, Py_ssize_t shelf_count, int count, const ListVisit* visits, bint products
) noexcept nogil:
    """Make a constant number of visits, up to FACTOR_TILE. `numbers` are the list's shelves, and those to come."""
    cdef Multiplier[FACTOR_TILE] queries
    cdef ivec[FACTOR_TILE] keys
    cdef uint32_t[FACTOR_TILE] below
    cdef ListVisitor* visitor
    cdef const int32_t* coming
    cdef Py_ssize_t s, kept
    cdef int32_t number
    cdef int i, lane
    for i in range(count):
        queries[i] = multiplier_of(&visits[i].visitor.sketch, visits[i].base)
    for s in range(shelf_count):
        number = numbers[s]
        for lane from 0 <= lane < SHELF by LANES:
            coming = NULL if lane else shelf_at(&shelves, numbers[s + SHELVES_AHEAD])
            estimate_points(shelf_at(&shelves, number) + lane, shelves.words, coming, count, queries, products, keys)
            for i in range(count):
                # Every shelf is written and only some are counted, since a branch would be mispredicted.
                visitor = visits[i].visitor
                kept = visitor.kept
                below[i] = iabove(isplat(visitor.limit), keys[i]) | (below[i] if lane else 0)
                istore(visitor.keys + kept * SHELF + lane, keys[i])
                if lane + LANES == SHELF:
                    visitor.kept_shelves[kept] = number
                    visitor.kept_turns[kept] = visits[i].turn
                    visitor.kept = kept + (below[i] != 0)


@cython.final
cdef class Schedule:
    """Gathers the visits of up to `size` queries by list, and makes them.

    Lists are visited in order of their numbers, so what a query gets does not depend on the others.
    """
    cdef ListStore store
    cdef Memory memory
    cdef Py_ssize_t size
    cdef ListVisit* visits  # in the order in which they were added, ...
    cdef int32_t* visited  # ... and the list of each
    cdef Py_ssize_t visit_count
    cdef ListVisit* by_list
    cdef int32_t* tallies  # for each list
    cdef int32_t* lists  # that have visits, ...
    cdef int32_t* ends  # ... and where those end
    cdef int32_t* shelf_numbers  # of those lists, end to end

    def __init__(self, ListStore store, Py_ssize_t size):
        cdef Py_ssize_t most = size * store.centres.count
        self.store = store
        self.size = size
        self.memory = Memory()
        self.visits = <ListVisit*>self.memory.take(most * sizeof(ListVisit), False)
        self.by_list = <ListVisit*>self.memory.take(most * sizeof(ListVisit), False)
        self.visited = <int32_t*>self.memory.take(most * sizeof(int32_t), False)
        self.tallies = store.centres.new_keys(self.memory)
        self.lists = store.centres.new_keys(self.memory)
        self.ends = store.centres.new_keys(self.memory)
        self.shelf_numbers = <int32_t*>self.memory.take((store.shelf_count + SHELVES_AHEAD + LANES) * sizeof(int32_t))

    cdef inline void add(self, int32_t number, ListVisit visit) noexcept nogil:
        """A query adds its visits in order of the lists' numbers."""
        self.visits[self.visit_count] = visit
        self.visited[self.visit_count] = number
        self.visit_count += 1

    cdef Py_ssize_t sort(self) noexcept nogil:
        """Fill `by_list`, `lists` and `ends` by counting. Return how many lists have visits."""
        cdef int32_t* tallies = self.tallies
        cdef Py_ssize_t count = 0, i
        cdef int32_t end = 0, tally
        memset(tallies, 0, self.store.centres.count * sizeof(int32_t))
        for i in range(self.visit_count):
            tallies[self.visited[i]] += 1
        for i in range(self.store.centres.count):
            tally = tallies[i]
            tallies[i] = end
            end += tally
            self.lists[count] = <int32_t>i
            self.ends[count] = end
            count += tally > 0
        for i in range(self.visit_count):
            self.by_list[tallies[self.visited[i]]] = self.visits[i]
            tallies[self.visited[i]] += 1
        return count

    cdef void list_shelves(self, const int32_t* lists, Py_ssize_t count) noexcept nogil:
        """Fill `shelf_numbers`, by whole vectors, since a loop of one shelf at a time is mispredicted."""
        cdef const int32_t* first_shelves = self.store.first_shelves
        cdef int32_t* out = self.shelf_numbers
        cdef Py_ssize_t i
        cdef int32_t first, shelves, s
        for i in range(count):
            first = first_shelves[lists[i]]
            shelves = first_shelves[lists[i] + 1] - first
            for s from 0 <= s < shelves by LANES:
                store_set_lanes(out + s, <uint32_t>first_bits(LANES), first + s)
            out += shelves
        memset(out, 0, SHELVES_AHEAD * sizeof(int32_t))

    cdef void run(self, bint products) noexcept nogil:
        """Make the visits that have been added, and forget them."""
        cdef bint shared = self.size > 1
        cdef Py_ssize_t count = self.sort() if shared else self.visit_count, shelf_count, at = 0, end, i
        cdef const int32_t* lists = self.lists if shared else self.visited
        cdef const ListVisit* visits = self.by_list if shared else self.visits
        cdef const int32_t* numbers = self.shelf_numbers
        cdef Shelves shelves = self.store.shelves
        self.list_shelves(lists, count)
        for i in range(count):
            shelf_count = self.store.first_shelves[lists[i] + 1] - self.store.first_shelves[lists[i]]
            end = self.ends[i] if shared else i + 1
            while end - at >= FACTOR_TILE:
                visit_list(shelves, numbers, shelf_count, FACTOR_TILE, visits + at, products)
                at += FACTOR_TILE
            if end - at == 3:
                visit_list(shelves, numbers, shelf_count, 3, visits + at, products)
            elif end - at == 2:
                visit_list(shelves, numbers, shelf_count, 2, visits + at, products)
            elif end - at == 1:
                visit_list(shelves, numbers, shelf_count, 1, visits + at, products)
            at = end
            numbers += shelf_count
        self.visit_count = 0
