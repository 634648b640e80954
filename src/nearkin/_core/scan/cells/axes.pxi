# A few directions along which rows spread most. Distance along them never exceeds the whole distance,
# so boxes in this small space let a query skip cells.

cdef enum:
    MOST_AXES = 16
    AXES_AT_ONCE = 4  # projections that share each load of the row

cdef extern from *:
    # A direction is dropped if Gram-Schmidt leaves less than this share of its squared length, which is rounding error,
    const double DEPENDENT_BELOW "1e-12"
    # or so little that it may have underflowed.
    const double LEAST_SQUARED_LENGTH "1e-200"

cdef struct AxesTuning:
    # `tuning.AXES` explains each field.
    Py_ssize_t sample, iterations
    double enough_share, enough_gain

cdef struct Axes:
    # The space of the boxes.
    Form form  # `columns` is the number of axes: 0 when none is worth having
    double* directions  # orthonormal, or NULL when the axes are embedded columns ...
    Py_ssize_t[MOST_AXES] picks  # ... namely these


cdef inline void project(
    const Axes* axes, const double* embedded, Py_ssize_t padded, double* out, const Matrix* X, Py_ssize_t coming
) noexcept nogil:
    """Write a row's place on each axis. Meanwhile fetches row `coming` of X, unless X is NULL."""
    cdef Py_ssize_t a, j, i
    cdef dvec[AXES_AT_ONCE] totals
    if axes.directions == NULL:
        for a in range(axes.form.columns):
            out[a] = embedded[axes.picks[a]]
        return
    for a from 0 <= a < axes.form.columns by AXES_AT_ONCE:
        for i in range(AXES_AT_ONCE):
            totals[i] = dsplat(0)
        for j from 0 <= j < padded by WIDTH:
            if X != NULL:  # half the row in each of the first two passes
                prefetch_value(X, coming, (j + a // AXES_AT_ONCE * padded) // 2)
            for i in range(AXES_AT_ONCE):
                totals[i] = dadd(totals[i], dmul(dload(embedded + j), dload(axes.directions + (a + i) * padded + j)))
        for i in range(AXES_AT_ONCE):
            out[a + i] = dsum(totals[i])


cdef void orthonormalise(double* vectors, Py_ssize_t count, Py_ssize_t padded) noexcept nogil:
    """Gram-Schmidt, twice, which is orthogonal to rounding. A vector with nothing left becomes 0."""
    cdef Py_ssize_t a, b, j
    cdef double* vector
    cdef double before, after, scale
    for a in range(count):
        vector = vectors + a * padded
        for _ in range(2):
            before = dot(vector, vector, padded)
            for b in range(a):
                add_scaled(vector, vectors + b * padded, -dot(vector, vectors + b * padded, padded), padded)
            after = dot(vector, vector, padded)
            scale = 1 / sqrt(after) if after > max(DEPENDENT_BELOW * before, LEAST_SQUARED_LENGTH) else 0
            for j in range(padded):
                vector[j] *= scale


@cython.final
cdef class Differences:
    """Differences of random embedded rows, each scaled to a largest value of 1 so that outliers do not rule."""
    cdef const Metric* metric
    cdef const Matrix* X
    cdef Py_ssize_t count
    cdef uint64_t state
    cdef Memory memory
    cdef double* vectors
    cdef double* other
    cdef double* spare

    @staticmethod
    cdef Differences of(const Metric* m, const Matrix* X, Py_ssize_t count):
        cdef Differences self = Differences.__new__(Differences)
        self.metric = m
        self.X = X
        self.count = count
        self.state = 1
        self.memory = Memory()
        self.vectors = self.memory.doubles(count * m.padded)
        self.other = self.memory.doubles(m.padded)
        self.spare = self.memory.doubles(m.padded)
        self.redraw()
        return self

    cdef void redraw(self) noexcept:
        cdef const Metric* m = self.metric
        cdef Py_ssize_t i, j
        cdef double* vector
        cdef double scale
        for i in range(self.count):
            vector = self.vectors + i * m.padded
            embed_row(m, self.X, draw(&self.state, self.X.rows), vector, self.spare)
            embed_row(m, self.X, draw(&self.state, self.X.rows), self.other, self.spare)
            scale = 1 / max(farthest(vector, self.other, m.padded), LEAST_WIDTH)
            for j in range(m.padded):
                vector[j] = (vector[j] - self.other[j]) * scale

    cdef double squares(self) noexcept:
        return dot(self.vectors, self.vectors, self.count * self.metric.padded)


cdef double pick_columns(Axes* axes, Differences sample) except -1:
    """Make the widest columns the axes. Return the sum of the sample's squares along them."""
    cdef const Metric* m = sample.metric
    cdef double* squares = sample.memory.doubles(m.padded)
    cdef double caught = 0
    cdef Py_ssize_t i, j, a
    for i in range(sample.count):
        for j in range(m.embedded):
            squares[j] += sample.vectors[i * m.padded + j] ** 2
    for a in range(axes.form.columns):
        for j in range(m.embedded):
            if squares[j] > squares[axes.picks[a]]:
                axes.picks[a] = j
        caught += squares[axes.picks[a]]
        squares[axes.picks[a]] = -1
    return caught


cdef double find_directions(Axes* axes, Differences sample, Py_ssize_t iterations) except -1:
    """Subspace iteration. Return the sum of squares along the axes, of a sample that did not shape them."""
    cdef Py_ssize_t padded = sample.metric.padded, count = axes.form.columns, i, a
    cdef double* improved = sample.memory.doubles(count * padded)
    cdef double[MOST_AXES] along
    cdef double caught = 0
    memcpy(improved, sample.vectors, count * padded * sizeof(double))
    for _ in range(iterations):
        orthonormalise(improved, count, padded)
        memcpy(axes.directions, improved, count * padded * sizeof(double))
        sample.redraw()
        caught = 0
        for i in range(sample.count):
            project(axes, sample.vectors + i * padded, padded, along, NULL, 0)
            for a in range(count):
                caught += along[a] * along[a]
                add_scaled(improved + a * padded, sample.vectors + i * padded, along[a], padded)
    return caught


cdef int choose_axes(
    const Metric* m, const Matrix* X, Axes* axes, Py_ssize_t count, AxesTuning tuning, Memory owner
) except -1:
    """Choose up to `count` axes, or none if they would hold too little of the rows' spread."""
    cdef Differences sample = Differences.of(m, X, tuning.sample)
    cdef double caught
    count = min(count, m.embedded, MOST_AXES)
    axes.form = plain_form(m.embedded_norm, count)
    if m.embedded_norm == L2 and count < m.embedded:  # only the Euclidean norm survives a rotation
        axes.directions = owner.doubles(MOST_AXES * m.padded)
        caught = find_directions(axes, sample, tuning.iterations)
    else:
        caught = pick_columns(axes, sample)
    if caught < min(tuning.enough_share, tuning.enough_gain * count / m.embedded) * sample.squares():
        axes.form.columns = 0
    return 0
