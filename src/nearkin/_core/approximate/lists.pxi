# The inverted file: each row lies in the list of its nearest centre, as a 4-bit residual from that centre.

@cython.final
cdef class ListCentres:
    """The centres of the lists, themselves rounded to 4 bits."""
    cdef Memory memory
    cdef CodeBlocks blocks
    cdef Py_ssize_t count, block_count, width, padded
    cdef Py_ssize_t key_count  # `count` in whole runs
    cdef double* points  # what the codes stand for, padded

    def __init__(self, const float[:, ::1] centres):
        cdef Py_ssize_t i, j
        cdef double* point
        self.memory = Memory()
        self.count = centres.shape[0]
        self.block_count = round_up(self.count, LIST_BLOCK) // LIST_BLOCK
        self.key_count = round_up(self.count, KEY_RUN)
        self.width = centres.shape[1]
        self.padded = round_up(self.width, PAD)
        self.blocks = new_blocks(self.memory, self.block_count, self.width)
        self.points = self.memory.doubles(self.count * self.padded)
        cdef const double* zeros = self.memory.doubles(self.padded)
        cdef uint8_t* codes = <uint8_t*>self.memory.take(self.padded)
        for i in range(self.count):
            point = self.points + i * self.padded
            for j in range(self.width):
                point[j] = centres[i, j]
            encode(&self.blocks, i, point, zeros, codes)
            set_bias(&self.blocks, i, <float>dot(point, point, self.padded))
        for i in range(self.count, self.block_count * LIST_BLOCK):
            set_bias(&self.blocks, i, INFINITY)

    cdef int32_t* new_keys(self, Memory memory) except NULL:
        return <int32_t*>memory.take((self.block_count * LIST_BLOCK + KEY_RUN) * sizeof(int32_t))

    cdef inline void estimate(self, int count, const Sketch** queries, bint products, int32_t** keys) noexcept nogil:
        """Write `key_count` keys for each of a constant number of queries, up to SKETCH_TILE."""
        cdef Multiplier[SKETCH_TILE] multipliers
        cdef ivec[SKETCH_TILE] found
        cdef CodeBlocks blocks = self.blocks
        cdef const int32_t* points
        cdef size_t slot, slots = self.block_count * LIST_BLOCK
        cdef int i
        for i in range(count):
            multipliers[i] = multiplier_of(queries[i], 0 if products else queries[i].squares)
            fill_runs(keys[i], slots)
        for slot from 0 <= slot < slots by LANES:
            points = block_at(&blocks, slot // LIST_BLOCK) + slot % LIST_BLOCK
            estimate_points(points, blocks.words, NULL, count, multipliers, products, found)
            for i in range(count):
                istore(keys[i] + slot, found[i])

    def assign(self, const int8_t[:, ::1] codes, const float[::1] steps, int32_t[::1] labels):
        """Write the number of the centre that is nearest to each sketch."""
        cdef Memory memory = Memory()
        cdef Sketch[SKETCH_TILE] sketches
        cdef const Sketch* tile[SKETCH_TILE]
        cdef int32_t* keys[SKETCH_TILE]
        cdef Py_ssize_t count = codes.shape[0], first, row, i
        for i in range(SKETCH_TILE):
            tile[i] = &sketches[i]
            keys[i] = self.new_keys(memory)
        with nogil:
            for first from 0 <= first < count by SKETCH_TILE:
                for i in range(SKETCH_TILE):
                    row = min(first + i, count - 1)
                    sketches[i].codes = <int8_t*>&codes[row, 0]
                    sketches[i].step = steps[row]
                    sum_codes(&sketches[i], self.width)
                self.estimate(SKETCH_TILE, tile, False, keys)
                for i in range(min(SKETCH_TILE, count - first)):
                    labels[first + i] = <int32_t>place_of_least(keys[i], self.key_count)


cdef class ListStore(Engine):
    """The lists of an inverted file. Threads may share the work of `fill`, which must cover every list."""
    cdef Sketcher sketcher
    cdef ListCentres centres
    cdef Memory memory
    cdef CodeBlocks blocks
    cdef int32_t* first_blocks  # of each list, and one past the last
    cdef int32_t* rows  # the row in each slot, or -1
    cdef Py_ssize_t block_count
    cdef double tail_weight  # how much of what the basis leaves out counts in an estimate
    cdef float spread_weight  # how much of a list's spread counts in its centre's key
    cdef float* squared_radii  # each list's mean squared residual
    cdef float* variances  # of its residuals along the direction of a typical one, which is large in few dimensions
    cdef float* spreads  # that plus the weighted tail: how far its rows' mean estimate is above its centre's

    def __init__(
        self, Sketcher sketcher, X, double extent, centres, const int32_t[::1] labels, double tail_weight,
        float spread_weight,
    ):
        Engine.__init__(self, sketcher.compiled, X, extent)
        cdef Py_ssize_t lists = len(centres), i
        cdef int64_t[::1] sizes = np.bincount(labels, minlength=lists).astype(np.int64)
        self.sketcher = sketcher
        self.centres = ListCentres(centres)
        self.spread_weight = spread_weight
        self.tail_weight = tail_weight
        self.memory = Memory()
        self.first_blocks = <int32_t*>self.memory.take((lists + 1) * sizeof(int32_t))
        for i in range(lists):
            self.first_blocks[i + 1] = self.first_blocks[i] + round_up(sizes[i], LIST_BLOCK) // LIST_BLOCK
            sizes[i] = 0
        self.block_count = self.first_blocks[lists]
        self.blocks = new_blocks(self.memory, self.block_count, self.centres.width)
        self.squared_radii = <float*>self.memory.take(round_up(lists, LIST_BLOCK) * sizeof(float))
        self.variances = <float*>self.memory.take(round_up(lists, LIST_BLOCK) * sizeof(float))
        self.spreads = <float*>self.memory.take(round_up(lists, LIST_BLOCK) * sizeof(float))
        self.rows = <int32_t*>self.memory.take(self.block_count * LIST_BLOCK * sizeof(int32_t), False)
        with nogil:
            memset(self.rows, -1, self.block_count * LIST_BLOCK * sizeof(int32_t))
            for i in range(labels.shape[0]):
                self.rows[self.first_slot(labels[i]) + sizes[labels[i]]] = <int32_t>i
                sizes[labels[i]] += 1

    cdef inline Py_ssize_t first_slot(self, Py_ssize_t number) noexcept nogil:
        return <Py_ssize_t>self.first_blocks[number] * LIST_BLOCK

    def fill(
        self, const int8_t[:, ::1] codes, const float[::1] steps, const float[::1] tails, Py_ssize_t start,
        Py_ssize_t end,
    ):
        """Code lists `start` to `end`, from the sketches of all rows."""
        cdef Py_ssize_t width = self.centres.width, padded = self.centres.padded, number, slot, row, size, j
        cdef Memory memory = Memory()
        cdef double* residual = memory.doubles(padded)
        cdef double* previous = memory.doubles(padded)
        cdef const double* zeros = memory.doubles(padded)
        cdef uint8_t* nibbles = <uint8_t*>memory.take(padded)
        cdef const double* centre
        cdef dvec point
        cdef double squares, tail, all_squares, all_tails, overlap, overlaps
        with nogil:
            for number in range(start, end):
                centre = self.centres.points + number * padded
                all_squares = all_tails = overlaps = size = 0
                for slot in range(self.first_slot(number), self.first_slot(number + 1)):
                    row = max(self.rows[min(slot + LIST_BLOCK, self.block_count * LIST_BLOCK - 1)], 0)
                    prefetch(&steps[row])
                    prefetch(&tails[row])
                    for j from 0 <= j < width by CACHE_LINE:
                        prefetch(&codes[row, j])
                    row = self.rows[slot]
                    if row < 0:
                        set_bias(&self.blocks, slot, INFINITY)
                        continue
                    for j from 0 <= j < width by WIDTH:
                        point = dmul(dload_int8(&codes[row, j]), dsplat(steps[row]))
                        dstore(residual + j, dsub(point, dload(centre + j)))
                    encode(&self.blocks, slot, residual, zeros, nibbles)
                    squares = dot(residual, residual, padded)
                    tail = self.tail_weight * tails[row]
                    set_bias(&self.blocks, slot, <float>(squares + 2 * dot(residual, centre, padded) + tail))
                    all_squares += squares
                    all_tails += tail
                    overlap = dot(residual, previous, padded) if size else 0
                    overlaps += overlap * overlap
                    residual, previous = previous, residual
                    size += 1
                self.squared_radii[number] = <float>(all_squares / max(size, 1))
                self.variances[number] = <float>(overlaps / max(size - 1, 1) * size / max(all_squares, LEAST_SUM))
                self.spreads[number] = <float>((all_squares + all_tails) / max(size, 1))
                squares = dot(centre, centre, padded)
                set_bias(&self.centres.blocks, number, <float>squares + self.spread_weight * self.spreads[number])
