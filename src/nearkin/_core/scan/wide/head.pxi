# A vector's *head* is its places along some leading directions, and its *tail* is the length of the rest. Heads bound a
# pair at a fraction of the cost of all the codes, with the product of the tails taken off too. See "The head" in
# docs/exactness.md.

cpdef enum:
    HEAD_UNIT = PAD  # a head's width is a multiple of this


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
                    put_vector(&parts.table, at, lost, self.origin, 1, 1, NULL, 0)
                    add_decoded(&parts.table, at, held + a * padded, columns)
        self.parts = PackedCodes(parts)
        self.shrink = shrink_for(held, width, padded)
        self.width = width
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
        put_vector(heads, i, head, self.origin, 1, self.balance, NULL, 0)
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
        cdef CodeTable shape = (<Codes>subspace.empty_heads(0)).table
        self.subspace = subspace
        self.memory = Memory()
        self.packed = room_to_pack(shape.words, shape.stride, count, self.memory)
        self.tails = <float*>self.memory.take(round_up(count, BLOCK) * sizeof(float))

    def fill(self, Codes codes, const int32_t[::1] order, Py_ssize_t start, Py_ssize_t end):
        """Threads may share the calls, each with a `start` that is a multiple of BLOCK_UNIT."""
        cdef Py_ssize_t count = end - start
        cdef Codes heads = self.subspace.empty_heads(count)
        cdef Packed part = part_of(self.packed, start, count)
        self.subspace.project(codes, order[start:end], heads, 0, count)
        with nogil:
            pack(&heads.table, NULL, 0, count, &part)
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
