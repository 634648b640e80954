# A vector's *head* is its places along some leading directions, and its *tail* is the length of the rest. Heads bound a
# pair at a fraction of the cost of all the codes, with the product of the tails taken off too. So does any *prefix*
# of the heads, in whole units. See "The head" in docs/exactness.md.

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


cdef inline int32_t prefix_first_sum(int32_t low, int32_t high) noexcept nogil:
    """`first_sum` for `dot2`, from the sums of the codes that go into each half."""
    if not SHORT_SUMS:
        return first_sum_for(low + high)
    return <int32_t>(<uint16_t>first_sum_for(low) | <uint32_t>first_sum_for(high) << 16)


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
                    put_vector(&parts.table, at, lost, self.origin, 1, 1, NULL, 0, 0)
                    add_decoded(&parts.table, at, held + a * padded, columns)
        self.parts = PackedCodes(parts)
        self.shrink = shrink_for(held, width, padded)
        self.width = width
        if SHORT_SUMS:
            largest_per_length = max(largest_per_length, WIDE_LARGEST_CODE * sqrt(0.5) / SHORT_LENGTH)
        self.balance = typical_balance(largest_per_length, width)

    def empty_heads(self, Py_ssize_t count):
        """For `project` to fill."""
        return Codes(count, self.width, self.width // HEAD_UNIT)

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
        cdef const signed char* codes = <const signed char*>codes_at(heads, i)
        cdef double rest = square * (1 + SINGLE_MARGIN)
        cdef int32_t low = 0, high = 0
        cdef Py_ssize_t unit, a
        for a in range(self.width):
            head[a] = (<double>products[a] + second[a]) * shrink
        cdef double least_step = step_for_short_sums(head, self.width) if SHORT_SUMS else 0
        put_vector(heads, i, head, self.origin, 1, self.balance, NULL, 0, least_step)
        add_to_offset(heads, i, table.terms[vector].offset, SINGLE_MARGIN * square)
        for unit in range(self.width // HEAD_UNIT):
            rest -= dot(head + unit * HEAD_UNIT, head + unit * HEAD_UNIT, HEAD_UNIT)
            for a in range(unit * HEAD_UNIT, (unit + 1) * HEAD_UNIT, 4):
                low += codes[a] + codes[a + 1]
                high += codes[a + 2] + codes[a + 3]
            heads.tails[unit * heads.prefix_stride + i] = sqrt(<float>max(rest, 0))
            heads.first_sums[unit * heads.prefix_stride + i] = prefix_first_sum(low, high)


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
    cdef float[:, ::1] tails  # a line for each prefix
    cdef Memory memory

    def __init__(self, Subspace subspace, Py_ssize_t count):
        cdef CodeTable shape = (<Codes>subspace.empty_heads(0)).table
        self.subspace = subspace
        self.memory = Memory()
        self.packed = room_to_pack(shape.words, shape.stride, count, self.memory)
        self.tails = np.zeros((subspace.width // HEAD_UNIT, round_up(count, BLOCK)), np.float32)

    def fill(self, Codes codes, const int32_t[::1] order, Py_ssize_t start, Py_ssize_t end):
        """Threads may share the calls, each with a `start` that is a multiple of BLOCK_UNIT."""
        cdef Py_ssize_t count = end - start
        cdef Codes heads = self.subspace.empty_heads(count)
        cdef Packed part = part_of(self.packed, start, count)
        cdef float[:, ::1] tails = heads.tails
        self.subspace.project(codes, order[start:end], heads, 0, count)
        with nogil:
            pack(&heads.table, NULL, 0, count, &part)
            self.tails[:, start:end] = tails

    cdef inline void fetch(self, Py_ssize_t position) noexcept nogil:
        """Fetch one row's share of its block."""
        cdef Py_ssize_t w
        for w from 0 <= w < self.packed.words by CACHE_LINE // WORD_CODES:
            prefetch(self.packed.codes + position * self.packed.stride + w)

    cdef inline Packed strip(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t units) noexcept nogil:
        """These heads, cut to so many units."""
        cdef Packed part = part_of(self.packed, first, count)
        part.words = units * HEAD_UNIT // WORD_CODES
        part.tails = &self.tails[units - 1, first]
        return part
