# A few directions along which rows spread most. Distance along them never exceeds the whole distance,
# so boxes in this small space let a query skip cells.

cdef enum:
    MOST_AXES = 16
    AXES_AT_ONCE = 4  # projections that share each load of the row

cdef struct Axes:
    # The space of the boxes.
    Form form  # `columns` is the number of axes: 0 when none is worth having
    double* directions  # which lengthen no vector, or NULL when the axes are embedded columns ...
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


cdef int set_axes(const Metric* m, Axes* axes, chosen, Memory owner) except -1:
    """`chosen` is a float32 matrix of nearly orthonormal directions, or else a list of embedded columns."""
    cdef Py_ssize_t count = min(len(chosen), MOST_AXES), a, j
    cdef const float[:, ::1] directions
    cdef double shrink
    axes.form = plain_form(m.embedded_norm, count)
    if isinstance(chosen, list):
        for a in range(count):
            axes.picks[a] = chosen[a]
        return 0
    directions = chosen
    axes.directions = owner.doubles(MOST_AXES * m.padded)
    for a in range(count):
        widen(&directions[a, 0], m.embedded, axes.directions + a * m.padded)
    shrink = shrink_for(axes.directions, count, m.padded)
    for j in range(count * m.padded):
        axes.directions[j] *= shrink
    return 0
