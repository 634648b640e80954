# A vector's *head* is its places along some leading directions, and its *tail* is the length of the rest. Heads bound a
# pair at a fraction of the cost of all the codes, with the product of the tails taken off too. See "The head" in
# docs/exactness.md.

cpdef enum:
    HEAD_UNIT = PAD  # a head's width is a multiple of this

cdef enum:
    SHORT_LENGTH = 181  # the product of two vectors of codes that are no longer fits in 16 bits


cdef inline double step_for_short_sums(const double* head, Py_ssize_t width) noexcept nogil:
    """The least at which the codes that `dot2` adds into either half of a word are no longer than SHORT_LENGTH."""
    cdef double low = 0, high = 0
    cdef Py_ssize_t a
    for a in range(0, width, 4):
        low += head[a] * head[a] + head[a + 1] * head[a + 1]
        high += head[a + 2] * head[a + 2] + head[a + 3] * head[a + 3]
    return sqrt(max(low, high)) / (SHORT_LENGTH - sqrt(width / 2.0) / 2)  # rounding moves each code by up to a half


cdef inline int32_t first_sum_of_head(const CodeTable* heads, Py_ssize_t i) noexcept nogil:
    """For a tile that has a sum in each half of a word."""
    cdef const signed char* codes = <const signed char*>codes_at(heads, i)
    cdef int32_t low = 0, high = 0
    cdef Py_ssize_t a
    for a in range(0, 4 * heads.words, 4):
        low += codes[a] + codes[a + 1]
        high += codes[a + 2] + codes[a + 3]
    return <int32_t>(<uint16_t>first_sum_for(low, WIDE_ZERO) | <uint32_t>first_sum_for(high, WIDE_ZERO) << 16)


@cython.final
cdef class Subspace:
    """Makes heads from `width` directions.

    Any directions are correct, and orthonormal ones are tight. Each is held as two vectors of codes, the second
    for what the first lost, so that the tile can project.
    """
    cdef PackedCodes parts  # all the first vectors, then all the second
    cdef double shrink  # times the directions, it lengthens no vector
    cdef double* origin
    cdef double balance
    cdef Memory memory
    cdef readonly Py_ssize_t width

    def __init__(self, const float[:, ::1] directions, double largest_per_length):
        cdef Py_ssize_t width = directions.shape[0], columns = directions.shape[1], a, j, at
        cdef Py_ssize_t padded = round_up(columns, PAD)
        if width % HEAD_UNIT:
            raise ValueError(f"A head's width must be a multiple of {HEAD_UNIT}, not {width}.")
        self.memory = Memory()
        self.origin = self.memory.doubles(max(padded, width))
        cdef Codes parts = Codes(2 * width, columns)
        cdef Memory memory = Memory()
        cdef double* held = memory.doubles(width * padded)  # the directions as the codes give them
        cdef double* lost = memory.doubles(padded)
        with nogil:
            for a in range(width):
                for at from a <= at < 2 * width by width:
                    for j in range(columns):
                        lost[j] = directions[a, j] - held[a * padded + j]
                    put_vector(&parts.table, at, lost, self.origin, 1, Rounding(1, 0), NULL, 0)
                    add_decoded(&parts.table, at, held + a * padded, columns)
        self.parts = PackedCodes(parts)
        self.shrink = shrink_for(held, width, padded)
        self.width = width
        if SHORT_SUMS:
            largest_per_length = max(largest_per_length, WIDE_LARGEST_CODE * sqrt(0.5) / SHORT_LENGTH)
        self.balance = typical_balance(largest_per_length, width)

    def empty_heads(self, Py_ssize_t count):
        """For `project` to fill."""
        return Codes(count, self.width, True)

    def project(self, Codes codes, const int32_t[::1] order, Codes heads, Py_ssize_t start, Py_ssize_t end):
        """Fill these places of `heads`, from the codes of the vectors at the same places of `order`."""
        cdef Py_ssize_t line = round_up(2 * self.width, BLOCK), first, i
        cdef Memory memory = Memory()
        cdef float* products = <float*>memory.take(TILE_QUERIES * line * sizeof(float), False)
        cdef double* head = memory.doubles(self.width)
        with nogil:
            for first from start <= first < end by TILE_QUERIES:
                multiply(&codes.table, &order[0], first, end, &self.parts.packed, products)
                for i in range(first, min(first + TILE_QUERIES, end)):
                    self.put_head(&codes.table, order[i], products + (i - first) * line, head, &heads.table, i)

    cdef inline void put_head(
        self, const CodeTable* table, Py_ssize_t vector, const float* products, double* head, CodeTable* heads,
        Py_ssize_t i,
    ) noexcept nogil:
        cdef double square = squared_length(table, vector), shrink = self.shrink
        cdef const float* second = products + self.width
        cdef Py_ssize_t a
        for a in range(self.width):
            head[a] = (<double>products[a] + second[a]) * shrink
        cdef double least_step = step_for_short_sums(head, self.width) if SHORT_SUMS else 0
        put_vector(heads, i, head, self.origin, 1, Rounding(self.balance, least_step), NULL, 0)
        if SHORT_SUMS:
            heads.terms[i].first_sum = first_sum_of_head(heads, i)
        add_to_offset(heads, i, table.terms[vector].offset, SINGLE_MARGIN * square)
        heads.tails[i] = sqrt(<float>max(square * (1 + SINGLE_MARGIN) - dot(head, head, self.width), 0))


cdef inline void add_decoded(const CodeTable* table, Py_ssize_t i, double* total, Py_ssize_t columns) noexcept nogil:
    cdef const signed char* codes = <const signed char*>codes_at(table, i)
    cdef double step = table.terms[i].step
    cdef Py_ssize_t j
    for j in range(columns):
        total[j] += codes[j] * step


@cython.final
cdef class PackedHeads:
    """The heads of all stored rows, by position, laid out for the tile."""
    cdef Subspace subspace
    cdef Packed packed
    cdef float* tails
    cdef Memory memory

    def __init__(self, Subspace subspace, Py_ssize_t count):
        cdef Py_ssize_t words = words_for(subspace.width)
        self.subspace = subspace
        self.memory = Memory()
        self.packed = room_to_pack(words, words, count, self.memory)  # with no gaps, which memory would fetch too
        self.tails = <float*>self.memory.take(round_up(count, BLOCK) * sizeof(float))

    def fill(self, Codes codes, const int32_t[::1] order, Py_ssize_t start, Py_ssize_t end):
        """Threads may share the calls, each with a `start` that is a multiple of BLOCK_UNIT."""
        cdef Py_ssize_t count = end - start, first
        cdef Codes heads = self.subspace.empty_heads(count)
        cdef Memory memory = Memory()
        cdef Packed block = room_to_pack(heads.table.words, heads.table.stride, BLOCK, memory), out
        self.subspace.project(codes, order[start:end], heads, 0, count)
        with nogil:
            for first from 0 <= first < count by BLOCK:
                pack(&heads.table, NULL, first, min(BLOCK, count - first), &block)
                out = part_of(self.packed, start + first, BLOCK)
                memcpy(out.steps, block.steps, BLOCK * sizeof(float))
                memcpy(out.offsets, block.offsets, BLOCK * sizeof(float))
                memcpy(out.codes, block.codes, out.words * BLOCK * sizeof(int32_t))
            memcpy(self.tails + start, heads.table.tails, count * sizeof(float))

    cdef inline void fetch(self, Py_ssize_t position) noexcept nogil:
        """Fetch one row's share of its block."""
        cdef Py_ssize_t w
        for w from 0 <= w < self.packed.words by CACHE_LINE // WORD_CODES:
            prefetch(self.packed.codes + position * self.packed.stride + w)

    cdef inline Packed strip(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Packed part = part_of(self.packed, first, count)
        part.tails = self.tails + first
        return part
