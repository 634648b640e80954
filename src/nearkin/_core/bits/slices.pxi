# Boolean rows, stored by column: SLICE_ROWS rows make a *stack*, with one slice for each column.
# Rows are ordered by how many bits they have set, so that those of one stack have about as many.

cdef struct PackedRows:
    # The output of np.packbits.
    const uint8_t* data
    Py_ssize_t row_bytes
    Py_ssize_t words  # in a row, the last filled out with zeros

cdef struct BitRow:
    int32_t row
    int32_t bits  # how many are set

cdef struct Stack:
    int32_t* slices  # one for each bit of a row's words, and then one of zeros
    const BitRow* rows  # the row at lane * WORD_BITS + bit of a slice
    int32_t count
    int32_t fewest_bits, most_bits


cdef PackedRows packed_rows(const uint8_t[:, ::1] array) noexcept:
    return PackedRows(&array[0, 0], array.shape[1], (array.shape[1] + 3) // 4)


cdef inline uint32_t word_at(const PackedRows* X, Py_ssize_t row, Py_ssize_t w) noexcept nogil:
    cdef const uint8_t* start = X.data + row * X.row_bytes + 4 * w
    cdef uint32_t word = 0
    cdef Py_ssize_t i
    if 4 * w + 4 <= X.row_bytes:
        memcpy(&word, start, 4)
    else:
        for i in range(X.row_bytes - 4 * w):
            word = word << 8 | start[i]
    return word


cdef inline int32_t bits_set(const PackedRows* X, Py_ssize_t row) noexcept nogil:
    cdef int32_t count = 0
    cdef Py_ssize_t w
    for w in range(X.words):
        count += bit_count(word_at(X, row, w))
    return count


cdef inline void swap_corners(uint32_t* words, int half, uint32_t low_halves) noexcept nogil:
    """One step of `transpose_words`: in each square of 2 * half bits, swap the two off-diagonal quarters."""
    cdef uint32_t changed
    cdef int square, i
    for square from 0 <= square < WORD_BITS by 2 * half:
        for i in range(square * LANES, (square + half) * LANES):
            changed = (words[i] >> half ^ words[i + half * LANES]) & low_halves
            words[i] ^= changed << half
            words[i + half * LANES] ^= changed


cdef void transpose_words(uint32_t* words) noexcept nogil:
    """In each lane of WORD_BITS vectors, bit b of vector r trades places with bit r of vector b."""
    swap_corners(words, 16, 0x0000ffff)
    swap_corners(words, 8, 0x00ff00ff)
    swap_corners(words, 4, 0x0f0f0f0f)
    swap_corners(words, 2, 0x33333333)
    swap_corners(words, 1, 0x55555555)


cdef void fill_stack(const PackedRows* X, Stack* stack) noexcept nogil:
    cdef uint32_t* words = <uint32_t*>stack.slices
    cdef Py_ssize_t[LANES] rows
    cdef Py_ssize_t w, at
    cdef int bit, lane
    for bit in range(WORD_BITS):
        for lane in range(LANES):
            at = min(lane * WORD_BITS + bit, stack.count - 1)  # copies of the last row fill the stack
            rows[lane] = stack.rows[at].row
            prefetch(X.data + stack.rows[min(at + 1, stack.count - 1)].row * X.row_bytes)
        for w in range(X.words):
            for lane in range(LANES):
                words[(w * WORD_BITS + bit) * LANES + lane] = word_at(X, rows[lane], w)
    for w in range(X.words):
        transpose_words(words + w * SLICE_ROWS)
    istore(stack.slices + X.words * SLICE_ROWS, isplat(0))


cdef class Stacks:
    """Packed rows in stacks. Threads may share the calls to `fill`, which must cover all `count` stacks."""
    cdef Memory memory
    cdef object array
    cdef PackedRows X
    cdef Stack* stacks
    cdef readonly Py_ssize_t count
    cdef readonly double mean_bits  # set in a row

    def __init__(self, packed):
        cdef Py_ssize_t rows = len(packed), s
        self.memory = Memory()
        self.array = packed
        self.X = packed_rows(packed)
        self.count = (rows + SLICE_ROWS - 1) // SLICE_ROWS
        self.stacks = <Stack*>self.memory.take(self.count * sizeof(Stack))
        cdef Py_ssize_t stride = self.X.words * SLICE_ROWS + LANES
        cdef int32_t* slices = <int32_t*>self.memory.take(self.count * stride * sizeof(int32_t), False)
        cdef const BitRow* ordered = self.order_rows(rows)
        cdef Stack* stack
        for s in range(self.count):
            stack = self.stacks + s
            stack.slices = slices + s * stride
            stack.rows = ordered + s * SLICE_ROWS
            stack.count = min(SLICE_ROWS, rows - s * SLICE_ROWS)
            stack.fewest_bits = stack.rows[0].bits
            stack.most_bits = stack.rows[stack.count - 1].bits

    cdef const BitRow* order_rows(self, Py_ssize_t count) except NULL:
        cdef Py_ssize_t possible = self.X.words * WORD_BITS + 1, total = 0, i
        cdef BitRow* ordered = <BitRow*>self.memory.take(count * sizeof(BitRow), False)
        cdef int32_t[::1] bits = np.empty(count, np.int32)
        cdef int32_t[::1] order = np.empty(count, np.int32)
        cdef int32_t[::1] ends = np.empty(possible + 1, np.int32)
        with nogil:
            for i in range(count):
                bits[i] = bits_set(&self.X, i)
                total += bits[i]
            counting_sort(&bits[0], count, possible, &ends[0], &order[0])
            for i in range(count):
                ordered[i] = BitRow(order[i], bits[order[i]])
        self.mean_bits = <double>total / count
        return ordered

    def fill(self, Py_ssize_t start, Py_ssize_t end):
        cdef Py_ssize_t s
        with nogil:
            for s in range(start, end):
                fill_stack(&self.X, self.stacks + s)
