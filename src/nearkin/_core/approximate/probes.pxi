# Probing lists. A list that several queries probe is read from memory once for all of them.

cdef enum:
    BLOCKS_AHEAD = 8  # how early a block is fetched

cdef struct ListQuery:
    # The part of a query's state that probing reads and adds to.
    Sketch sketch
    int32_t limit  # a block is kept if any of its keys is below this
    Py_ssize_t kept
    int32_t* kept_blocks  # for each: its number in the store, ...
    int32_t* kept_orders  # ... its list's order among those that the query has chosen, ...
    int32_t* keys  # ... and LIST_BLOCK keys

cdef struct Probe:
    # One query and one list.
    ListQuery* query
    float base  # its estimate for the centre
    int32_t order


cdef inline void probe_list(
    CodeBlocks blocks, const int32_t* numbers, Py_ssize_t block_count, int count, const Probe* probes, bint products
) noexcept nogil:
    """Make a constant number of probes, up to SKETCH_TILE. `numbers` are the list's blocks, and those to come."""
    cdef Multiplier[SKETCH_TILE] queries
    cdef ivec[SKETCH_TILE] keys
    cdef uint32_t[SKETCH_TILE] below
    cdef ListQuery* query
    cdef const int32_t* coming
    cdef Py_ssize_t s, kept
    cdef int32_t number
    cdef int i, lane
    for i in range(count):
        queries[i] = multiplier_of(&probes[i].query.sketch, probes[i].base)
    for s in range(block_count):
        number = numbers[s]
        for lane from 0 <= lane < LIST_BLOCK by LANES:
            coming = NULL if lane else block_at(&blocks, numbers[s + BLOCKS_AHEAD])
            estimate_points(block_at(&blocks, number) + lane, blocks.words, coming, count, queries, products, keys)
            for i in range(count):
                # Every block is written and only some are counted, since a branch would be mispredicted.
                query = probes[i].query
                kept = query.kept
                below[i] = iabove(isplat(query.limit), keys[i]) | (below[i] if lane else 0)
                istore(query.keys + kept * LIST_BLOCK + lane, keys[i])
                if lane + LANES == LIST_BLOCK:
                    query.kept_blocks[kept] = number
                    query.kept_orders[kept] = probes[i].order
                    query.kept = kept + (below[i] != 0)


@cython.final
cdef class ProbeQueue:
    """Gathers the probes of up to `size` queries by list, and makes them.

    Lists are read in order of their numbers, so what a query gets does not depend on the others.
    """
    cdef ListStore store
    cdef Memory memory
    cdef Py_ssize_t size
    cdef Probe* probes  # in the order in which they were added, ...
    cdef int32_t* probed  # ... and the list of each
    cdef Py_ssize_t probe_count
    cdef Probe* by_list
    cdef int32_t* tallies  # for each list
    cdef int32_t* lists  # that have probes, ...
    cdef int32_t* ends  # ... and where those end
    cdef int32_t* block_numbers  # of those lists, end to end

    def __init__(self, ListStore store, Py_ssize_t size):
        cdef Py_ssize_t most = size * store.centres.count
        self.store = store
        self.size = size
        self.memory = Memory()
        self.probes = <Probe*>self.memory.take(most * sizeof(Probe), False)
        self.by_list = <Probe*>self.memory.take(most * sizeof(Probe), False)
        self.probed = <int32_t*>self.memory.take(most * sizeof(int32_t), False)
        self.tallies = store.centres.new_keys(self.memory)
        self.lists = store.centres.new_keys(self.memory)
        self.ends = store.centres.new_keys(self.memory)
        self.block_numbers = <int32_t*>self.memory.take((store.block_count + BLOCKS_AHEAD + LANES) * sizeof(int32_t))

    cdef inline void add(self, int32_t number, Probe probe) noexcept nogil:
        """A query adds its probes in order of the lists' numbers."""
        self.probes[self.probe_count] = probe
        self.probed[self.probe_count] = number
        self.probe_count += 1

    cdef Py_ssize_t sort(self) noexcept nogil:
        """Fill `by_list`, `lists` and `ends` by counting. Return how many lists have probes."""
        cdef int32_t* tallies = self.tallies
        cdef Py_ssize_t count = 0, i
        cdef int32_t end = 0, tally
        memset(tallies, 0, self.store.centres.count * sizeof(int32_t))
        for i in range(self.probe_count):
            tallies[self.probed[i]] += 1
        for i in range(self.store.centres.count):
            tally = tallies[i]
            tallies[i] = end
            end += tally
            self.lists[count] = <int32_t>i
            self.ends[count] = end
            count += tally > 0
        for i in range(self.probe_count):
            self.by_list[tallies[self.probed[i]]] = self.probes[i]
            tallies[self.probed[i]] += 1
        return count

    cdef void list_blocks(self, const int32_t* lists, Py_ssize_t count) noexcept nogil:
        """Fill `block_numbers`, by whole vectors, since a loop of one block at a time is mispredicted."""
        cdef const int32_t* first_blocks = self.store.first_blocks
        cdef int32_t* out = self.block_numbers
        cdef Py_ssize_t i
        cdef int32_t first, blocks, s
        for i in range(count):
            first = first_blocks[lists[i]]
            blocks = first_blocks[lists[i] + 1] - first
            for s from 0 <= s < blocks by LANES:
                store_set_lanes(out + s, <uint32_t>first_bits(LANES), first + s)
            out += blocks
        memset(out, 0, BLOCKS_AHEAD * sizeof(int32_t))

    cdef void run(self, bint products) noexcept nogil:
        """Make the probes that have been added, and forget them."""
        cdef bint shared = self.size > 1
        cdef Py_ssize_t count = self.sort() if shared else self.probe_count, block_count, at = 0, end, i
        cdef const int32_t* lists = self.lists if shared else self.probed
        cdef const Probe* probes = self.by_list if shared else self.probes
        cdef const int32_t* numbers = self.block_numbers
        cdef CodeBlocks blocks = self.store.blocks
        self.list_blocks(lists, count)
        for i in range(count):
            block_count = self.store.first_blocks[lists[i] + 1] - self.store.first_blocks[lists[i]]
            end = self.ends[i] if shared else i + 1
            while end - at >= SKETCH_TILE:
                probe_list(blocks, numbers, block_count, SKETCH_TILE, probes + at, products)
                at += SKETCH_TILE
            if end - at == 3:
                probe_list(blocks, numbers, block_count, 3, probes + at, products)
            elif end - at == 2:
                probe_list(blocks, numbers, block_count, 2, probes + at, products)
            elif end - at == 1:
                probe_list(blocks, numbers, block_count, 1, probes + at, products)
            at = end
            numbers += block_count
        self.probe_count = 0
