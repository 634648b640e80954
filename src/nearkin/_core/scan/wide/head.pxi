# A vector's *head*: its places along a few leading directions, and then the length of the rest, its *tail*.
# Heads bound a pair at a fraction of the cost of all the codes. See "The head" in docs/exactness.md.

@cython.final
cdef class Subspace:
    """Makes heads of `width` columns, a multiple of PAD, from `width` - 1 directions.

    Any directions are correct, and orthonormal ones are tight. Each is held as two vectors of codes, the second
    for what the first lost, so that the tile can project.
    """
    cdef Blocks parts  # all the first vectors, then all the second
    cdef double shrink  # times the directions, it lengthens no vector
    cdef double* centre  # zeros, then a typical tail
    cdef double balance
    cdef Memory memory
    cdef readonly Py_ssize_t width

    def __init__(self, const float[:, ::1] directions, double typical_tail, double largest_per_length):
        cdef Py_ssize_t width = directions.shape[0] + 1, columns = directions.shape[1], a, b, j, at
        cdef Py_ssize_t padded = round_up(columns, PAD)
        if width % PAD:
            raise ValueError(f"A head's width must be a multiple of {PAD}, not {width}.")
        cdef Codes parts = Codes(2 * width, columns)
        cdef Memory memory = Memory()
        cdef double* held = memory.doubles(width * padded)  # the directions as the codes give them
        cdef double* lost = memory.doubles(padded)
        cdef double* origin = memory.doubles(padded)
        cdef double* overlaps = memory.doubles(width)
        cdef double overlap
        with nogil:
            for a in range(width):
                for at from a <= at < 2 * width by width:
                    for j in range(columns):
                        lost[j] = (directions[a, j] if a < width - 1 else 0) - held[a * padded + j]
                    put_vector(&parts.table, at, lost, origin, 1, 1, NULL, 0)
                    add_decoded(&parts.table, at, held + a * padded, columns)
                for b in range(a + 1):
                    overlap = fabs(dot(held + a * padded, held + b * padded, padded))
                    overlaps[a] += overlap
                    overlaps[b] += overlap if b < a else 0
        self.parts = Blocks(parts)
        # By Gershgorin, no eigenvalue of the directions' products exceeds the largest sum of a line.
        self.shrink = 1 / sqrt(max(farthest(overlaps, origin, width), 1) * (1 + SINGLE_MARGIN))
        self.width = width
        self.balance = typical_balance(largest_per_length, width)
        self.memory = Memory()
        self.centre = self.memory.doubles(width)
        self.centre[width - 1] = typical_tail

    def project(self, Codes codes, const int32_t[::1] order, Codes heads, Py_ssize_t start, Py_ssize_t end):
        """Fill these places of `heads`, from the codes of the vectors at the same places of `order`."""
        cdef Py_ssize_t line = round_up(2 * self.width, BLOCK), first, i, w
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
        cdef Py_ssize_t last = self.width - 1, a
        cdef double square = squared_length(table, vector), typical = self.centre[last], shrink = self.shrink
        cdef const float* second = products + self.width
        for a in range(last + 1):
            head[a] = (<double>products[a] + second[a]) * shrink
        head[last] = sqrt(max(square * (1 + SINGLE_MARGIN) - dot(head, head, self.width), 0))
        put_vector(heads, i, head, self.centre, 1, self.balance, NULL, 0)
        add_to_offset(heads, i, table.terms[vector].offset - typical * (head[last] - typical / 2), SINGLE_MARGIN * square)


cdef inline void add_decoded(const CodeTable* table, Py_ssize_t i, double* total, Py_ssize_t columns) noexcept nogil:
    cdef const signed char* codes = <const signed char*>codes_at(table, i)
    cdef double step = table.terms[i].step
    cdef Py_ssize_t j
    for j in range(columns):
        total[j] += codes[j] * step
