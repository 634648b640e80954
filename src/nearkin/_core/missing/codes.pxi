# 16-bit codes of rows with missing values. A code is a value in steps, rounded down, modulo 2**16.
# Wrapping can only shorten a difference, so the codes need no centre, and far values cost the others no precision.

cdef enum:
    MASKED_ROWS = TILE_VECTORS * LANES  # rows in a *slab*, whose words lie side by side; at most 64, for masks

cdef struct MaskedLayout:
    # A coded row is a run of 32-bit words. First, for each two columns, a word of their codes and a word of
    # their masks, which are all ones where there is a value. Then, for each four, a word of presence bytes.
    Py_ssize_t columns
    Py_ssize_t pairs, quartets
    Py_ssize_t words
    double per_step  # a power of two, so that multiplying by it rounds nothing


cdef MaskedLayout masked_layout(Py_ssize_t columns, double step) noexcept:
    cdef Py_ssize_t pairs = (columns + 1) // 2, quartets = (columns + 3) // 4
    return MaskedLayout(columns, pairs, quartets, 2 * pairs + quartets, 1 / step)


cdef inline uint32_t wrapped_code(double steps) noexcept nogil:
    if fabs(steps) > 1 / UNIT_ROUNDOFF:  # a whole number, perhaps too large to convert
        steps -= 65536 * floor(steps / 65536)
    return <uint16_t><int64_t>floor(steps)


cdef void code_masked(
    const MaskedLayout* layout, const double* values, uint32_t absent, uint32_t* words, Py_ssize_t stride
) noexcept nogil:
    """Write a row's words, `stride` apart. A presence byte is `absent`, plus 1 where there is a value."""
    cdef uint32_t* presence = words + 2 * layout.pairs * stride
    cdef uint32_t codes, masks
    cdef Py_ssize_t w, j
    for w in range(layout.quartets):
        presence[w * stride] = absent * 0x01010101U
    for w in range(layout.pairs):
        codes = masks = 0
        for j in range(2 * w, min(2 * w + 2, layout.columns)):
            if values[j] == values[j]:
                codes |= wrapped_code(values[j] * layout.per_step) << 16 * (j & 1)
                masks |= 0xffffU << 16 * (j & 1)
                presence[(j >> 2) * stride] += 1U << 8 * (j & 3)
        words[2 * w * stride] = codes
        words[(2 * w + 1) * stride] = masks


cdef class MaskedCodes(Engine):
    """The coded rows, in their own order. Threads may share the calls to `fill`, which must cover all `slabs`."""
    cdef Memory memory
    cdef MaskedLayout layout
    cdef int32_t* words
    cdef readonly Py_ssize_t slabs

    def __init__(self, CompiledMetric compiled, X, double extent, double step):
        Engine.__init__(self, compiled, X, extent)
        self.memory = Memory()
        self.layout = masked_layout(self.X.columns, step)
        self.slabs = (self.X.rows + MASKED_ROWS - 1) // MASKED_ROWS
        self.words = <int32_t*>self.memory.take(self.slabs * self.slab_words() * sizeof(int32_t), False)

    cdef inline Py_ssize_t slab_words(self) noexcept nogil:
        return self.layout.words * MASKED_ROWS

    @property
    def slab_bytes(self):
        return self.slab_words() * sizeof(int32_t)

    def fill(self, Py_ssize_t start, Py_ssize_t end):
        cdef double[::1] values = np.empty(self.compiled.metric.padded)
        cdef Py_ssize_t slab, i, j
        cdef uint32_t* words
        with nogil:
            for slab in range(start, end):
                words = <uint32_t*>self.words + slab * self.slab_words()
                for i in range(MASKED_ROWS):
                    if slab * MASKED_ROWS + i < self.X.rows:
                        read_row(&self.X, slab * MASKED_ROWS + i, &values[0])
                    else:
                        for j in range(self.X.columns):
                            values[j] = NAN
                    code_masked(&self.layout, &values[0], 128 - ROW_OFFSET, words + i, MASKED_ROWS)
