# A few directions along which rows spread most. Distance along them never exceeds the whole distance,
# so boxes in this small space let a query skip cells.

cdef enum:
    MOST_AXES = 16
    AXES_SAMPLE = 128

cdef struct Axes:
    Form form  # `columns` is the number of axes: 0 when none is worth having
    double* directions  # orthonormal, or NULL when the axes are embedded columns ...
    Py_ssize_t[MOST_AXES] picks  # ... namely these


cdef inline void project(
    const Axes* axes, const double* z, Py_ssize_t padded, double* out, const Matrix* X, Py_ssize_t coming
) noexcept nogil:
    """Meanwhile fetches row `coming` of X, unless X is NULL."""
    cdef Py_ssize_t a, j, i
    cdef dvec[4] totals
    if axes.directions == NULL:
        for a in range(axes.form.columns):
            out[a] = z[axes.picks[a]]
        return
    for a in range(0, axes.form.columns, 4):
        for i in range(4):
            totals[i] = dsplat(0)
        for j from 0 <= j < padded by WIDTH:
            if X != NULL:
                prefetch_value(X, coming, (j + a // 4 * padded) // 2)
            for i in range(4):
                totals[i] = dadd(totals[i], dmul(dload(z + j), dload(axes.directions + (a + i) * padded + j)))
        for i in range(4):
            out[a + i] = dsum(totals[i])


cdef void orthonormalise(double* vectors, Py_ssize_t count, Py_ssize_t padded) noexcept nogil:
    """Gram-Schmidt, twice, which is orthogonal to rounding. A vector with nothing left becomes 0."""
    cdef Py_ssize_t a, b, j
    cdef double* v
    cdef double before, after
    for a in range(count):
        v = vectors + a * padded
        for _ in range(2):
            before = dot(v, v, padded)
            for b in range(a):
                add_scaled(v, vectors + b * padded, -dot(v, vectors + b * padded, padded), padded)
            after = dot(v, v, padded)
            after = 1 / sqrt(after) if after > 1e-12 * before and after > 1e-200 else 0
            for j in range(padded):
                v[j] *= after


cdef void sample_directions(
    const Metric* m, const Matrix* X, uint64_t* state, double* sample, double* work
) noexcept nogil:
    """Differences of random rows, each scaled to a largest value of 1 so that outliers do not rule."""
    cdef Py_ssize_t i, j
    cdef double* z
    cdef double size
    for i in range(AXES_SAMPLE):
        z = sample + i * m.padded
        embed_row(m, X, draw(state, X.rows), z, work + m.padded)
        embed_row(m, X, draw(state, X.rows), work, work + m.padded)
        size = 1 / max(farthest(z, work, m.padded), 1e-300)
        for j in range(m.padded):
            z[j] = (z[j] - work[j]) * size


cdef int choose_axes(const Metric* m, const Matrix* X, Axes* axes, Py_ssize_t count, Memory keep) except -1:
    cdef Memory memory = Memory()
    cdef Py_ssize_t padded = m.padded, i, j, a
    cdef double* sample = memory.doubles((AXES_SAMPLE + MOST_AXES + 2) * padded)
    cdef double* image = sample + AXES_SAMPLE * padded
    cdef double* work = image + MOST_AXES * padded
    cdef double[MOST_AXES] along
    cdef double caught = 0, total = 0
    cdef uint64_t state = 1
    count = min(count, m.embedded)
    axes.form.norm, axes.form.mode, axes.form.columns = m.bound.norm, PLAIN, count
    if m.bound.norm == LINF:
        axes.form.mode, axes.form.weights = WEIGHTED, ONES
        axes.form.caps = UNCAPPED
    sample_directions(m, X, &state, sample, work)

    if m.bound.norm != L2 or count == m.embedded:  # only the Euclidean norm survives a rotation
        for i in range(AXES_SAMPLE):
            for j in range(m.embedded):
                image[j] += sample[i * padded + j] * sample[i * padded + j]
        for j in range(m.embedded):
            total += image[j]
        for a in range(count):
            for j in range(m.embedded):
                if image[j] > image[axes.picks[a]]:
                    axes.picks[a] = j
            caught += image[axes.picks[a]]
            image[axes.picks[a]] = -1
    else:
        axes.directions = keep.doubles(MOST_AXES * padded)
        memcpy(image, sample, count * padded * sizeof(double))
        for _ in range(4):  # subspace iteration; a fresh sample each time keeps `caught` honest
            orthonormalise(image, count, padded)
            memcpy(axes.directions, image, count * padded * sizeof(double))
            sample_directions(m, X, &state, sample, work)
            caught = total = 0
            for i in range(AXES_SAMPLE):
                project(axes, sample + i * padded, padded, along, NULL, 0)
                total += dot(sample + i * padded, sample + i * padded, padded)
                for a in range(count):
                    caught += along[a] * along[a]
                    add_scaled(image + a * padded, sample + i * padded, along[a], padded)
    if caught < min(0.4, 1.6 * count / m.embedded) * total:
        axes.form.columns = 0
    return 0


cdef double[MOST_AXES] ONES = [1] * 16
cdef double[MOST_AXES] UNCAPPED = [INFINITY] * 16
