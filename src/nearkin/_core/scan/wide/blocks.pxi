# Codes laid out in blocks for the tile, and their products with other codes.

cdef struct Packed:
    # Vectors in the tile's layout, with their terms by column. Spare lanes repeat the last vector.
    int32_t* codes
    float* steps
    float* offsets
    const float* tails  # for heads, or else NULL
    Py_ssize_t count
    Py_ssize_t words  # of each vector, that are packed and multiplied
    Py_ssize_t stride  # a block takes BLOCK * stride words


cdef Packed room_to_pack(Py_ssize_t words, Py_ssize_t stride, Py_ssize_t count, Memory memory) except *:
    count = round_up(count, BLOCK)
    return Packed(
        codes=<int32_t*>memory.take(count * stride * sizeof(int32_t), False),
        steps=<float*>memory.take(count * sizeof(float), False),
        offsets=<float*>memory.take(count * sizeof(float), False),
        tails=NULL,
        count=0,
        words=words,
        stride=stride,
    )


cdef inline Packed part_of(Packed packed, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """These of the vectors, without their tails. `first` begins a block."""
    packed.codes += first * packed.stride
    packed.steps += first
    packed.offsets += first
    packed.count = count
    return packed


cdef inline void pack_square(const int32_t** vectors, Py_ssize_t first, int32_t* out) noexcept nogil:
    """Write LANES words of LANES vectors, unsigned, as lines of a block."""
    cdef ivec[LANES] square
    cdef int i
    for i in range(LANES):
        square[i] = unsigned_codes(iload(vectors[i] + first))
    store_transposed(square, out, BLOCK)


cdef void pack(
    const CodeTable* table, const int32_t* order, Py_ssize_t first, Py_ssize_t count, Packed* packed
) noexcept nogil:
    """Lay out `count` vectors from `first` on: of the table, or of `order` unless that is NULL."""
    cdef const int32_t* vectors[LANES]
    cdef Py_ssize_t start, lane, at, w
    cdef int32_t* out
    packed.count = count
    for start from 0 <= start < round_up(count, BLOCK) by LANES:
        for lane in range(LANES):
            at = first + min(start + lane, count - 1)
            if order != NULL:
                at = order[at]
            vectors[lane] = codes_at(table, at)
            packed.steps[start + lane] = table.terms[at].step
            packed.offsets[start + lane] = table.terms[at].offset
        out = packed.codes + start // BLOCK * BLOCK * table.stride + start % BLOCK
        for w from 0 <= w < packed.words by LANES:
            pack_square(vectors, w, out + w * BLOCK)


cdef struct TileQueries:
    # The signed side of a tile. Idle places repeat the last vector.
    const int32_t* codes[TILE_QUERIES]
    Terms[TILE_QUERIES] terms
    float[TILE_QUERIES] limits  # (for a screen only)
    float[TILE_QUERIES] tails  # (heads only)


cdef inline void set_query(TileQueries* queries, int place, const CodeTable* table, Py_ssize_t i) noexcept nogil:
    queries.codes[place] = codes_at(table, i)
    queries.terms[place] = table.terms[i]


cdef inline void multiply_block(
    int count, int form, TileQueries* queries, const Packed* packed, Py_ssize_t first, ivec* sums
) noexcept nogil:
    """The products of the codes of `count` queries and of the block that begins at vector `first`.

    `form` is L2 or SHORT.
    """
    cdef int i, v
    for i in range(count):
        for v in range(TILE_VECTORS):
            sums[i * TILE_VECTORS + v] = isplat(queries.terms[i].first_sum)
    tile(form, count, sums, packed.codes + first * packed.stride, queries.codes, packed.words)
    for i in range(count * TILE_VECTORS if form == SHORT else 0):
        sums[i] = add_halves(sums[i])


cdef void multiply(
    const CodeTable* table, const int32_t* order, Py_ssize_t first, Py_ssize_t end, const Packed* packed, float* out
) noexcept nogil:
    """The products of one tile of vectors from `first` on, chosen as in `pack`, with all that are packed.

    Writes TILE_QUERIES lines of whole blocks.
    """
    cdef Py_ssize_t width = round_up(packed.count, BLOCK), start, at
    cdef TileQueries queries
    cdef ivec[TILE_SUMS] sums
    cdef svec steps
    cdef int i, v
    for i in range(TILE_QUERIES):
        at = min(first + i, end - 1)
        set_query(&queries, i, table, at if order == NULL else order[at])
        at = min(at + TILE_QUERIES, end - 1)  # for the next call
        prefetch_codes(table, at if order == NULL else order[at])
    for start from 0 <= start < width by BLOCK:
        multiply_block(TILE_QUERIES, L2, &queries, packed, start, sums)
        for i in range(TILE_QUERIES):
            for v in range(TILE_VECTORS):
                steps = smul(sload(packed.steps + start + v * LANES), ssplat(queries.terms[i].step))
                sstore(out + i * width + start + v * LANES, smul(sfrom_ints(sums[i * TILE_VECTORS + v]), steps))


@cython.final
cdef class PackedCodes:
    """Owns all of some `Codes`, packed."""
    cdef Packed packed
    cdef Memory memory

    def __init__(self, Codes codes):
        self.memory = Memory()
        self.packed = room_to_pack(codes.table.words, codes.table.stride, codes.count, self.memory)
        with nogil:
            pack(&codes.table, NULL, 0, codes.count, &self.packed)

    def products(self, Codes codes):
        """A float32 array with a line for each of the codes, and a column for each vector here."""
        result = np.empty((round_up(codes.count, TILE_QUERIES), round_up(self.packed.count, BLOCK)), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t first
        with nogil:
            for first from 0 <= first < codes.count by TILE_QUERIES:
                multiply(&codes.table, NULL, first, codes.count, &self.packed, &out[first, 0])
        return result[: codes.count, : self.packed.count]


@cython.final
cdef class ClusterCentres:
    """Points among the quantised rows. Rows are clustered by the nearest, and a query scans its own cluster first."""
    cdef PackedCodes blocks
    cdef float[::1] half_squares
    cdef readonly Py_ssize_t count

    def __init__(self, Codes points):
        self.blocks = PackedCodes(points)
        self.count = points.count
        self.half_squares = points.terms()[3] / 2

    def nearest(self, Codes codes, Py_ssize_t start, Py_ssize_t end):
        """The number of the nearest centre to each of these vectors."""
        cdef Memory memory = Memory()
        cdef Py_ssize_t width = round_up(self.count, BLOCK)
        cdef float* products = <float*>memory.take(TILE_QUERIES * width * sizeof(float), False)
        cdef const float* half_squares = &self.half_squares[0]
        cdef float* line
        cdef double least, most
        result = np.empty(end - start, np.int32)
        cdef int32_t[::1] labels = result
        cdef Py_ssize_t i
        cdef int c, label
        with nogil:
            for i in range(start, end):
                line = products + (i - start) % TILE_QUERIES * width
                if line == products:
                    multiply(&codes.table, NULL, i, end, &self.blocks.packed, products)
                for c in range(<int>self.count):
                    line[c] = half_squares[c] - line[c]  # which grows with the distance
                span(<const float*>line, self.count, &least, &most)
                label = 0
                for c in range(<int>self.count):  # without a branch, so that it is vectorised
                    label = max(label, c * (line[c] == <float>least))
                labels[i - start] = label
        return result
