# Points stored by column, and the cut that divides a range of them in two. The tree and the cells share it.

cdef enum:
    RUN = 8  # a sample is made of runs of adjacent points, which load as vectors
    MOST_RUNS = 16

cdef struct Points:
    char* data
    int32_t* rows  # where each point came from
    Py_ssize_t columns, stride
    bint single
    const Metric* metric  # what the columns weigh and whether they may be NaN; NULL if they are plain


cdef class Partition:
    cdef Points points
    cdef Memory memory

    def __init__(self, Py_ssize_t count, Py_ssize_t columns, bint single):
        cdef Points* p = &self.points
        self.memory = Memory()
        # Loads run past the end, and an odd number of cache lines keeps columns out of each other's sets.
        p.columns, p.stride, p.single = columns, round_up(count + PANEL, 32) + 16, single
        p.data = <char*>self.memory.take(columns * p.stride * (4 if single else 8))
        p.rows = <int32_t*>self.memory.take((count + PANEL) * sizeof(int32_t), False)

    def split(self, Py_ssize_t start, Py_ssize_t end, bint if_obvious=False):
        """Reorder more than RUN points, and return where the second part begins.

        That is `end` if all are equal, or with `if_obvious` unless they have a gap or lie along one column.
        """
        cdef Py_ssize_t middle
        with nogil:
            if self.points.single:
                middle = split(&self.points, <float*>self.points.data, start, end, if_obvious)
            else:
                middle = split(&self.points, <double*>self.points.data, start, end, if_obvious)
        return middle


cdef inline void put_point(Points* p, Py_ssize_t at, Py_ssize_t row, const double* values) noexcept nogil:
    cdef Py_ssize_t j
    p.rows[at] = <int32_t>row
    for j in range(p.columns):
        (<double*>p.data)[j * p.stride + at] = values[j]


cdef double cleanest_cut(const real* column, const Py_ssize_t* runs, double mean, double* gap) noexcept nogil:
    """The cut of the sample that separates it best, so that clusters stay whole, within 1:7 of even."""
    cdef double[MOST_RUNS * RUN + FEW] values, order
    cdef double[2 * MOST_RUNS * RUN] spare
    cdef int n = MOST_RUNS * RUN, i
    cdef double left = 0, best = 0, score, cut = mean
    for i in range(n):
        values[i], order[i] = column[runs[i // RUN] + i % RUN] + 0.0, i
    sort_pairs(values, order, n, n, spare)
    for i in range(1, n - n // 8):
        left += mean - values[i - 1]
        score = left / sqrt(i * (n - i))
        if i >= n // 8 and values[i - 1] < values[i] and score > best:
            gap[0] = values[i] - values[i - 1]
            best, cut = score, values[i - 1] + gap[0] / 2
    return cut


cdef inline Py_ssize_t count_at_most(const real* column, Py_ssize_t n, double cut) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i from 0 <= i < n by PANEL:
        count += bit_count(low_lanes(column + i, cut) & <uint32_t>first_bits(n - i))
    return count


cdef inline uint32_t low_lanes(const real* values, double cut) noexcept nogil:
    cdef uint32_t mask = 0
    cdef int v
    for v in range(PANEL // WIDTH):
        mask |= dat_most(load(values + v * WIDTH), dsplat(cut)) << (v * WIDTH)
    return mask


cdef inline void exchange(
    const Points* p, real* data, const real* column, double cut, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t end
) noexcept nogil:
    """Swap the high points before `middle` with the low points after it. Only those move."""
    cdef Py_ssize_t left = start - PANEL, right = middle - PANEL, a, b, j, columns = p.columns, stride = p.stride
    cdef uint32_t high = 0, low = 0
    cdef int32_t* rows = p.rows
    while True:
        while not high:
            left += PANEL
            if left >= middle:
                return
            high = ~low_lanes(column + left, cut) & <uint32_t>first_bits(middle - left)
        while not low:
            right += PANEL
            low = low_lanes(column + right, cut) & <uint32_t>first_bits(end - right)
        for _ in range(min(bit_count(high), bit_count(low))):
            a, b = left + lowest_bit(high), right + lowest_bit(low)
            high &= high - 1
            low &= low - 1
            rows[a], rows[b] = rows[b], rows[a]
            for j in range(columns):
                data[a], data[b] = data[b], data[a]
                a += stride
                b += stride


cdef inline double spread_of(
    const Points* p, const real* column, Py_ssize_t j, const Py_ssize_t* runs, int count, double* cut
) noexcept nogil:
    """How much a sample of column j asks to be cut, and where."""
    cdef dvec first = dsplat(column[runs[0]]), total = dsplat(0), squares = total, x
    cdef Py_ssize_t i, missing = RUN * count
    cdef double mean, variance
    cdef int v
    for i in range(count):
        for v from 0 <= v < RUN by WIDTH:
            x = dsub(load(column + runs[i] + v), first)
            total, squares = dadd(total, x), dadd(squares, dmul(x, x))
    mean = dsum(total) * (1.0 / RUN / count)
    variance, cut[0] = dsum(squares) * (1.0 / RUN / count) - mean * mean, dfirst(first) + mean
    if p.metric == NULL:
        return variance
    if mean == mean:  # categories are never more than 1 apart, however large their codes
        return min(variance, p.metric.exact.caps[j] / 4) * p.metric.scales[j] * p.metric.scales[j]
    # A box says nothing about a column that has gaps, so rows with and without them part first.
    for i in range(count):
        missing -= count_at_most(column + runs[i], RUN, INFINITY)
    cut[0] = INFINITY
    return 1e300 * min(missing, RUN * count - missing) - 1


cdef Py_ssize_t split(
    const Points* p, real* data, Py_ssize_t start, Py_ssize_t end, bint if_obvious
) noexcept nogil:
    cdef Py_ssize_t[MOST_RUNS] runs
    cdef Py_ssize_t n = end - start, i, j, best = 0, below
    cdef int count = 4 if n < 512 and not if_obvious else MOST_RUNS
    cdef Py_ssize_t room = (n - RUN) // count
    cdef uint64_t state = start + 31 * end
    cdef double spread, widest = -1, spreads = 0, cut = INFINITY, gap = 0, low, high
    cdef const real* column
    for i in range(count):
        runs[i] = start + i * room + draw(&state, room + 1)
    for j in range(p.columns):
        spread = spread_of(p, <const real*>data + j * p.stride, j, runs, count, &low)
        spreads += spread
        if spread > widest:
            widest, best, cut = spread, j, low
    column = data + best * p.stride
    if (n > 4096 or if_obvious) and cut < INFINITY:
        cut = cleanest_cut(column, runs, cut, &gap)
    if if_obvious and not (widest > 0.8 * spreads or gap * gap > 0.3 * widest):
        return end
    below = count_at_most(column + start, n, cut)

    if below == 0 or below == n:  # the sample was all alike: look at every point
        best = draw(&state, p.columns)
        for j in range(p.columns):
            column = data + (best + j) % p.columns * p.stride
            cut, below = INFINITY, count_at_most(column + start, n, INFINITY)
            if below == n:
                # Cut right beside the common value, so that its copies come away in one step.
                span(column + start, n, &low, &high)
                cut = min(column[runs[0]], nextafter(high, low))
                below = count_at_most(column + start, n, cut)
            if 0 < below < n:
                break
        else:
            return end
    exchange(p, data, column, cut, start, start + below, end)
    return start + below
