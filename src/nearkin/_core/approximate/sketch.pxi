# A sketch is a row's coordinates along a basis, in codes up to SMALL_CODE.
# Lengths are in units of a typical row's extent, so that they fit single precision.

cdef enum:
    SKETCH_TILE = 4  # sketches that are made or multiplied at once

cdef double LARGEST_STEP = 1e6  # a row that is farther out is drawn in, so that its squares fit

cdef struct Sketch:
    int8_t* codes
    float step
    float squares  # its squared length
    float tail  # the squared length of what the basis leaves out
    int32_t[2] totals  # the sums of each half of its codes


cdef inline void sum_codes(Sketch* sketch, Py_ssize_t width) noexcept nogil:
    """Work out `squares` and `totals`."""
    cdef const int8_t* codes = sketch.codes
    cdef int32_t squares = 0, first = 0, second = 0
    cdef Py_ssize_t half = width // 2, j
    for j in range(half):
        squares += codes[j] * codes[j] + codes[half + j] * codes[half + j]
        first += codes[j]
        second += codes[half + j]
    sketch.squares = squares * sketch.step * sketch.step
    sketch.totals[0] = first
    sketch.totals[1] = second


cdef inline double tail_share(const Sketch* sketch) noexcept nogil:
    """Of a row's squared length, what its sketch leaves out."""
    return sketch.tail / max(sketch.tail + sketch.squares, LEAST_SUM)


cdef inline double squared_bytes(const int8_t* values, Py_ssize_t padded) noexcept nogil:
    cdef uint32_t total = 0
    cdef int16_t code
    cdef Py_ssize_t j
    for j in range(padded):
        code = values[j]
        total += code * code
    return total


@cython.final
cdef class Sketcher:
    """Makes sketches. `nearkin._search.methods.approximate.sketches.Frame` explains the arguments."""
    cdef CompiledMetric compiled
    cdef const double[::1] origin
    cdef double unit
    cdef ByteMatrix basis
    cdef const float[::1] scales  # of the basis's rows
    cdef readonly Py_ssize_t width

    def __init__(self, CompiledMetric compiled, origin, double unit, basis):
        self.compiled = compiled
        self.origin = origin
        self.unit = unit
        self.basis = ByteMatrix(basis)
        self.width = len(basis)
        lengths = np.sqrt(np.square(basis, dtype=np.int64).sum(axis=1).clip(1))
        self.scales = np.pad(1 / lengths, (0, self.basis.count - self.width)).astype(np.float32)

    cdef inline void finish(self, const int8_t* values, double step, int32_t* products, Sketch* out) noexcept nogil:
        """Make the sketch of a row that was rounded to `values`, from their products with the basis."""
        cdef Py_ssize_t width = self.width, j
        cdef const float* scales = &self.scales[0]
        cdef int8_t* codes = out.codes
        cdef float[LANES] lanes
        cdef float largest = 1
        cdef svec most = ssplat(1), along
        for j from 0 <= j < width by LANES:
            along = smul(sfrom_ints(iload(products + j)), sload(scales + j))
            most = smax(most, smax(along, ssub(ssplat(0), along)))
        sstore(lanes, most)
        for j in range(LANES):
            largest = max(largest, lanes[j])
        for j from 0 <= j < width by LANES:
            along = smul(sfrom_ints(iload(products + j)), sload(scales + j))
            istore(products + j, iround(smul(along, ssplat(SMALL_CODE / largest))))
        for j in range(width):
            codes[j] = <int8_t>products[j]
        step = min(step / self.unit, LARGEST_STEP)
        out.step = <float>(step * largest / SMALL_CODE)
        sum_codes(out, width)
        out.tail = 0
        if width < self.compiled.metric.embedded:
            out.tail = <float>max(squared_bytes(values, self.compiled.metric.padded) * step * step - out.squares, 0.0)

    cdef inline double round_query(self, const double* embedded, bint centred, int8_t* values) noexcept nogil:
        """Write the `values` for `finish`, and return their step."""
        cdef const Metric* m = &self.compiled.metric
        cdef double step = to_codes(embedded, &self.origin[0] if centred else m.origin, m.padded, values)
        return step if centred else self.unit / LARGEST_CODE  # an inner product ranks rows alike at any length

    cdef inline double product_with_origin(self, const int8_t* values) noexcept nogil:
        """Of a query that was not centred."""
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.compiled.metric.embedded):
            total += values[j] * self.origin[j]
        return total / (self.unit * LARGEST_CODE)

    def sketch(self, array, int8_t[:, ::1] codes, float[::1] steps, float[::1] tails):
        """Write the sketches of these stored rows."""
        cdef const Metric* m = &self.compiled.metric
        cdef Matrix X = matrix_of(array)
        cdef Memory memory = Memory()
        cdef double* embedded = memory.doubles(m.padded)
        cdef double* spare = memory.doubles(m.padded)
        cdef int8_t* values = <int8_t*>memory.take(SKETCH_TILE * m.padded)
        cdef int32_t* products = <int32_t*>memory.take(SKETCH_TILE * self.basis.count * sizeof(int32_t))
        cdef double[SKETCH_TILE] row_steps
        cdef Sketch sketch
        cdef Py_ssize_t first, count, i
        with nogil:
            for first from 0 <= first < X.rows by SKETCH_TILE:
                count = min(X.rows - first, SKETCH_TILE)
                for i in range(count):
                    embed_row(m, &X, first + i, embedded, spare)
                    row_steps[i] = to_codes(embedded, &self.origin[0], m.padded, values + i * m.padded)
                self.basis.multiply(SKETCH_TILE, values, products)
                for i in range(count):
                    sketch.codes = &codes[first + i, 0]
                    self.finish(values + i * m.padded, row_steps[i], products + i * self.basis.count, &sketch)
                    steps[first + i] = sketch.step
                    tails[first + i] = sketch.tail
