# Points stored by column, and the cuts that divide a range of them in two. The tree and the scan share them.
# A cut is chosen from a sample. A poor one costs time, and never changes an answer.

cdef enum:
    RUN = 8  # a sample is made of runs of this many adjacent points, which load as vectors
    MOST_RUNS = 16
    CUT_SAMPLE = MOST_RUNS * RUN  # points in a full sample
    FEWEST_RUNS = 4  # enough for a range of fewer than ...
    FULL_SAMPLE_FROM = 512  # ... this many points
    CLEAN_CUT_FROM = 4096  # a range of more points repays sorting its sample, and others are cut at the mean
    LEAST_SIDE = CUT_SAMPLE // 8  # sampled points that a clean cut leaves on each side

# A cut is obvious if its column has this share of all the variance, or if the empty stretch
# that it passes through, squared, is this share of the column's variance.
cdef const double OBVIOUS_VARIANCE = 0.8
cdef const double OBVIOUS_SEPARATION = 0.3
cdef const double MISSING_SPREAD = 1e300  # ranks a column with some missing values above any other

cdef struct Points:
    # Column j begins `j * stride` values into `data`. PANEL values can be read past the last point.
    char* data
    int32_t* rows  # the row that each point came from
    Py_ssize_t columns, stride
    bint single  # float32, not float64
    const Metric* metric  # what the columns weigh and whether they may be NaN; NULL if they are plain

cdef struct Cut:
    # Points whose value in `column` is at most `value` go first. Missing values go last.
    Py_ssize_t column
    double value
    Py_ssize_t below  # how many of the range go first; 0 if it is not to be cut

cdef struct CutSample:
    Py_ssize_t[MOST_RUNS] starts  # of its runs
    int runs


cdef class Partition:
    """Room for `count` points, which its owner writes, and the means to cut them."""
    cdef Points points
    cdef Memory memory

    def __init__(self, Py_ssize_t count, Py_ssize_t columns, bint single):
        cdef Points* p = &self.points
        self.memory = Memory()
        p.columns = columns
        p.single = single
        # Columns a large power of two apart would compete for the same sets of the cache.
        p.stride = round_up(count + PANEL, PANEL) + PANEL // 2
        p.data = <char*>self.memory.take(columns * p.stride * value_bytes(p), False)
        p.rows = <int32_t*>self.memory.take((count + PANEL) * sizeof(int32_t), False)

    def split(self, Py_ssize_t start, Py_ssize_t end, bint if_obvious=False):
        """Reorder more than RUN points, and return where the second part begins.

        That is `end` if all are equal, or with `if_obvious` unless they lie apart or along one column.
        """
        cdef Points* p = &self.points
        cdef Cut cut
        with nogil:
            if p.single:
                cut = split(p, <float*>p.data, start, end, if_obvious or end - start > CLEAN_CUT_FROM, if_obvious)
            else:
                cut = split(p, <double*>p.data, start, end, if_obvious or end - start > CLEAN_CUT_FROM, if_obvious)
        return start + cut.below if cut.below else end


cdef inline Py_ssize_t value_bytes(const Points* p) noexcept nogil:
    return sizeof(float) if p.single else sizeof(double)


cdef inline void put_point(Points* p, Py_ssize_t at, Py_ssize_t row, const double* values) noexcept nogil:
    cdef Py_ssize_t j
    p.rows[at] = <int32_t>row
    for j in range(p.columns):
        if p.single:
            (<float*>p.data)[j * p.stride + at] = <float>values[j]
        else:
            (<double*>p.data)[j * p.stride + at] = values[j]


cdef inline void get_point(const Points* p, Py_ssize_t at, double* values) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p.columns):
        values[j] = (<float*>p.data)[j * p.stride + at] if p.single else (<double*>p.data)[j * p.stride + at]


cdef inline uint32_t low_lanes(const real* values, double cut) noexcept nogil:
    """Which of PANEL values are at most `cut`."""
    cdef uint32_t mask = 0
    cdef int v
    for v in range(PANEL // WIDTH):
        mask |= dat_most(load(values + v * WIDTH), dsplat(cut)) << (v * WIDTH)
    return mask


cdef inline Py_ssize_t count_at_most(const real* values, Py_ssize_t n, double cut) noexcept nogil:
    """With a cut of infinity, this counts the values that are not missing."""
    cdef Py_ssize_t i, count = 0
    for i from 0 <= i < n by PANEL:
        count += bit_count(low_lanes(values + i, cut) & <uint32_t>first_bits(n - i))
    return count


cdef inline void exchange(const Points* p, real* data, Cut cut, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    """Make the cut, by swapping the high points among the first `cut.below` with the low points after them."""
    cdef Py_ssize_t columns = p.columns, stride = p.stride
    cdef const real* column = data + cut.column * stride
    cdef int32_t* rows = p.rows
    cdef Py_ssize_t middle = start + cut.below
    cdef Py_ssize_t left = start - PANEL, right = middle - PANEL  # the panels in hand
    cdef uint32_t high = 0, low = 0  # their lanes that are on the wrong side
    cdef Py_ssize_t a, b, j
    while True:
        while not high:
            left += PANEL
            if left >= middle:
                return
            high = ~low_lanes(column + left, cut.value) & <uint32_t>first_bits(middle - left)
        while not low:
            right += PANEL
            low = low_lanes(column + right, cut.value) & <uint32_t>first_bits(end - right)
        for _ in range(min(bit_count(high), bit_count(low))):
            a = left + lowest_bit(high)
            b = right + lowest_bit(low)
            high &= high - 1
            low &= low - 1
            rows[a], rows[b] = rows[b], rows[a]
            for j in range(columns):
                data[a], data[b] = data[b], data[a]
                a += stride
                b += stride


cdef inline void draw_sample(CutSample* sample, Py_ssize_t start, Py_ssize_t end, int runs) noexcept nogil:
    """One run from each of equal stretches of the range."""
    cdef Py_ssize_t stretch = (end - start - RUN) // runs
    cdef uint64_t seed = <uint64_t>start << 32 | <uint64_t>end
    cdef int i
    sample.runs = runs
    for i in range(runs):
        sample.starts[i] = start + i * stretch + draw(&seed, stretch + 1)


cdef inline double spread_of(
    const Points* p, const real* column, Py_ssize_t j, const CutSample* sample, double* centre
) noexcept nogil:
    """How much column j asks to be cut. `centre` gets its mean, or infinity if values are missing."""
    cdef dvec first = dsplat(column[sample.starts[0]])  # taken from all values, lest an offset drown the variance
    cdef dvec total = dsplat(0), squares = dsplat(0), x
    cdef Py_ssize_t size = RUN * sample.runs, present = 0
    cdef int i, v
    for i in range(sample.runs):
        for v from 0 <= v < RUN by WIDTH:
            x = dsub(load(column + sample.starts[i] + v), first)
            total = dadd(total, x)
            squares = dadd(squares, dmul(x, x))
    cdef double mean = dsum(total) * (1.0 / size)
    cdef double variance = dsum(squares) * (1.0 / size) - mean * mean
    centre[0] = dfirst(first) + mean
    if p.metric == NULL:
        return variance
    if mean == mean:
        return column_spread(p.metric, j, variance)
    # A box says nothing about a column with missing values, so points with and without them part first.
    for i in range(sample.runs):
        present += count_at_most(column + sample.starts[i], RUN, INFINITY)
    centre[0] = INFINITY
    return MISSING_SPREAD * min(present, size - present) if present else -1


cdef double cleanest_cut(const real* column, const CutSample* sample, double mean, double* empty) noexcept nogil:
    """The value that leaves the least variance within the two sides of a full sample, so clusters stay whole.

    `empty` gets the width of the stretch without a point that it passes through.
    """
    cdef double[CUT_SAMPLE + FEW] values, order
    cdef double[2 * CUT_SAMPLE] spare
    cdef double deficit = 0, best = 0, score, value = mean
    cdef int i
    for i in range(CUT_SAMPLE):
        values[i] = column[sample.starts[i // RUN] + i % RUN] + 0.0  # -0.0 would sort before 0.0
        order[i] = i
    sort_pairs(values, order, CUT_SAMPLE, CUT_SAMPLE, spare)
    for i in range(1, CUT_SAMPLE - LEAST_SIDE):
        deficit += mean - values[i - 1]
        score = deficit / sqrt(i * (CUT_SAMPLE - i))
        if i >= LEAST_SIDE and values[i - 1] < values[i] and score > best:
            best = score
            empty[0] = values[i] - values[i - 1]
            value = values[i - 1] + empty[0] / 2
    return value


cdef Cut cut_beside(
    const Points* p, const real* data, Py_ssize_t start, Py_ssize_t end, Py_ssize_t common
) noexcept nogil:
    """For a range whose sample was all like point `common`: any cut that divides it, if there is one."""
    cdef Py_ssize_t count = end - start, j
    cdef uint64_t seed = start + end
    cdef Py_ssize_t first = draw(&seed, p.columns)
    cdef const real* column
    cdef double low, high
    cdef Cut cut
    for j in range(p.columns):
        cut.column = (first + j) % p.columns
        column = data + cut.column * p.stride
        cut.value = INFINITY
        cut.below = count_at_most(column + start, count, cut.value)
        if cut.below == count:
            # Right beside the common value, so that its copies come away in one step. Subnormals may count as 0.
            span(column + start, count, &low, &high)
            cut.value = min(column[common], nextafter(high, low), high - LEAST_LENGTH)
            cut.below = count_at_most(column + start, count, cut.value)
        if 0 < cut.below < count:
            return cut
    return Cut(0, 0, 0)


cdef Cut split(
    const Points* p, real* data, Py_ssize_t start, Py_ssize_t end, bint clean, bint if_obvious
) noexcept nogil:
    """Cut more than RUN points along their widest column: at the mean, or with `clean` at `cleanest_cut`."""
    cdef Py_ssize_t count = end - start, j
    cdef double spread, centre, widest = -1, all_spreads = 0, empty = 0
    cdef Cut cut = Cut(0, INFINITY, 0)
    cdef CutSample sample
    draw_sample(&sample, start, end, MOST_RUNS if clean or count >= FULL_SAMPLE_FROM else FEWEST_RUNS)
    for j in range(p.columns):
        spread = spread_of(p, <const real*>data + j * p.stride, j, &sample, &centre)
        all_spreads += spread
        if spread > widest:
            widest = spread
            cut.column = j
            cut.value = centre

    cdef const real* column = data + cut.column * p.stride
    if clean and cut.value < INFINITY:
        cut.value = cleanest_cut(column, &sample, cut.value, &empty)
    if if_obvious and not (widest > OBVIOUS_VARIANCE * all_spreads or empty * empty > OBVIOUS_SEPARATION * widest):
        return cut
    cut.below = count_at_most(column + start, count, cut.value)
    if cut.below == 0 or cut.below == count:
        cut = cut_beside(p, <const real*>data, start, end, sample.starts[0])
    exchange(p, data, cut, start, end)
    return cut
