# Finding a graph's edges: the nearest sketches within a leaf, and the pruning of those candidates.

cdef enum:
    MOST_CANDIDATES = 128  # of a row, the nearest so many are considered
    LEAF_TILE = 12  # queries that are multiplied at once: whole tiles on most instruction sets


cdef inline bint mark(uint64_t* seen, uint32_t row) noexcept nogil:
    """Set the row's bit, and return whether it was clear."""
    cdef uint64_t word = seen[row >> 6], marked = word | <uint64_t>1 << (row & 63)
    seen[row >> 6] = marked
    return marked != word


cdef inline void unmark(uint64_t* seen, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Clear all bits, of which only these rows' are set."""
    cdef Py_ssize_t i
    for i in range(count):
        seen[<uint32_t>rows[i] >> 6] = 0


cdef uint64_t* new_marks(Memory memory, Py_ssize_t rows) except NULL:
    return <uint64_t*>memory.take(round_up(rows, 64) // 8)


cdef Py_ssize_t least_places(
    int32_t* keys, Py_ssize_t count, Py_ssize_t wanted, int32_t* places, int32_t* spare, Collector* sorter
) except -1 nogil:
    """List where the `wanted` least keys are, in order, and return how many. All arrays have a run to spare."""
    cdef Py_ssize_t runs = fill_runs(keys, count), i
    count = places_below(keys, runs, key_cut(keys, runs, wanted, spare), places)
    for i in range(count):
        spare[i] = keys[places[i]]
    sort_by_key(spare, places, count, sorter)
    return min(count, wanted)


@cython.final
cdef class SketchedRows:
    """Sketches as the build compares them. Their codes are padded to whole cache lines."""
    cdef const int8_t[:, ::1] codes
    cdef const float[::1] steps, biases

    def __init__(self, codes, steps, biases):
        self.codes = codes
        self.steps = steps
        self.biases = biases

    def nearest(self, const int32_t[::1] members, SketchedRows queries, const int32_t[::1] asking, Py_ssize_t k):
        """The k nearest `members` to each of the queries that are `asking`. Of too few, the last repeats."""
        cdef ByteMatrix matrix = ByteMatrix(np.take(self.codes, members, axis=0))
        cdef Py_ssize_t count = members.shape[0], size = self.codes.shape[1], room = matrix.count + 2 * KEY_RUN
        cdef Memory memory = Memory()
        cdef float* steps = <float*>memory.take(room * sizeof(float))
        cdef float* biases = <float*>memory.take(room * sizeof(float))
        cdef int8_t* values = <int8_t*>memory.take(LEAF_TILE * size)
        cdef int32_t* products = <int32_t*>memory.take(LEAF_TILE * matrix.count * sizeof(int32_t), False)
        cdef int32_t* keys = <int32_t*>memory.take(3 * room * sizeof(int32_t))
        cdef int32_t* places = keys + room
        cdef Answers answers = Answers(1)  # for its collector
        cdef int32_t[:, ::1] found = np.empty((asking.shape[0], k), np.int32)
        cdef Py_ssize_t first, tiled, listed, t, i, j, v
        cdef svec step, product
        with nogil:
            for j in range(count):
                steps[j] = self.steps[members[j]]
                biases[j] = self.biases[members[j]]
            for t in range(round_up(asking.shape[0], LEAF_TILE) // LEAF_TILE):
                first = t * LEAF_TILE
                tiled = min(LEAF_TILE, asking.shape[0] - first)
                for i in range(tiled):
                    memcpy(values + i * size, &queries.codes[asking[first + i], 0], size)
                matrix.multiply_all(tiled, values, products)
                for i in range(tiled):
                    step = ssplat(-2 * queries.steps[asking[first + i]])
                    for v in range(matrix.count // LANES):
                        product = sfrom_ints(iload(products + i * matrix.count + v * LANES))
                        product = smul(product, smul(step, sload(steps + v * LANES)))
                        istore(keys + v * LANES, keys_of(sadd(product, sload(biases + v * LANES))))
                    listed = least_places(keys, count, k, places, places + room, &answers.queries.found)
                    for j in range(k):
                        found[first + i, j] = members[places[min(j, listed - 1)]]
        return np.asarray(found)

    cdef inline void measure(self, Py_ssize_t row, const int32_t* others, Py_ssize_t count, float* out) noexcept nogil:
        """Write the squared distances from one point to others."""
        cdef Py_ssize_t size = self.codes.shape[1], i, v
        cdef const int32_t* codes = <const int32_t*>&self.codes[row, 0]
        cdef const int32_t* other
        cdef ivec offset = isplat(<int32_t>0x80808080), products = isplat(0)
        cdef float step = -2 * self.steps[row], bias = self.biases[row]
        for v in range(size // sizeof(ivec)):
            products = dot4(products, offset, iload(codes + v * LANES))
        cdef ivec start = isub(isplat(0), products)  # takes out the offset of the others' bytes
        for i in range(count):
            other = <const int32_t*>&self.codes[others[i], 0]
            products = start
            for v in range(size // sizeof(ivec)):
                products = dot4(products, ixor(iload(other + v * LANES), offset), iload(codes + v * LANES))
            out[i] = <float>isum(products) * (step * self.steps[others[i]]) + (bias + self.biases[others[i]])

    def prune(
        self, const int32_t[::1] rows, const int32_t[:, ::1] candidates, const int32_t[::1] starts,
        const int32_t[::1] sources, float alpha, int32_t[:, ::1] edges,
    ):
        """Write the edges of these rows, from their candidates and the `reversed_edges` of those.

        The nearest is kept first. It rules out each other that is nearer to it than to the row by the factor `alpha`.
        """
        cdef Py_ssize_t slots = candidates.shape[1], count, kept, left, i, j, line
        cdef Py_ssize_t room = slots + np.max(np.take(starts[1:], rows) - np.take(starts, rows)) + 2 * KEY_RUN
        cdef Memory memory = Memory()
        cdef uint64_t* seen = new_marks(memory, edges.shape[0])
        cdef int32_t* met = <int32_t*>memory.take(4 * room * sizeof(int32_t))
        cdef int32_t* keys = met + room
        cdef int32_t* places = keys + room
        cdef float* squares = <float*>memory.take(room * sizeof(float))
        cdef int32_t[MOST_CANDIDATES] others
        cdef float[MOST_CANDIDATES] from_row
        cdef Answers answers = Answers(1)  # for its collector
        cdef int32_t row
        with nogil:
            for i in range(rows.shape[0]):
                row = rows[i]
                count = 0
                mark(seen, row)
                for j in range(slots):
                    met[count] = candidates[row, j]
                    count += mark(seen, met[count])
                for j in range(starts[row], starts[row + 1]):
                    met[count] = sources[j]
                    count += mark(seen, met[count])
                unmark(seen, met, count)
                unmark(seen, &row, 1)
                for j in range(count):
                    prefetch(&self.steps[met[j]])
                    prefetch(&self.biases[met[j]])
                    for line in range(self.codes.shape[1] // CACHE_LINE):
                        prefetch(&self.codes[met[j], line * CACHE_LINE])
                self.measure(row, met, count, squares)
                for j in range(round_up(count, LANES) // LANES):
                    istore(keys + j * LANES, keys_of(sload(squares + j * LANES)))
                count = least_places(keys, count, MOST_CANDIDATES, places, places + room, &answers.queries.found)
                for j in range(count):
                    others[j] = met[places[j]]
                    from_row[j] = squares[places[j]]
                kept = 0
                while kept < min(count, DEGREE):
                    kept += 1
                    self.measure(others[kept - 1], others + kept, count - kept, squares + kept)
                    left = kept
                    for j in range(kept, count):
                        others[left] = others[j]
                        from_row[left] = from_row[j]
                        left += alpha * squares[j] > from_row[j]
                    count = left
                for j in range(DEGREE):
                    edges[row, j] = others[j] if j < kept else row


def reversed_edges(const int32_t[:, ::1] edges):
    """`starts` and `sources`: row i is among the edges of sources[starts[i]:starts[i + 1]]."""
    cdef Py_ssize_t count = edges.shape[0], i
    cdef uint32_t slots = edges.shape[1]
    cdef int32_t[::1] starts = np.zeros(count + 2, np.int32), sources = np.empty(count * slots, np.int32)
    with nogil:
        counting_sort(&edges[0, 0], count * slots, count, &starts[1], &sources[0])
        for i in range(count * slots):
            sources[i] = <uint32_t>sources[i] // slots
    return np.asarray(starts), np.asarray(sources)
