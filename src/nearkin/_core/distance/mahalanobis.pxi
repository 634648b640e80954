# Mahalanobis distance: Euclidean after whitening by `root`, a matrix with root @ root.T = VI.

cdef inline void whiten(const Metric* m, const double* a, const real* b, double* out) noexcept nogil:
    """Write root.T @ (a - b)."""
    cdef Py_ssize_t i, j
    cdef double apart
    memset(out, 0, m.columns * sizeof(double))
    for j in range(m.columns):
        apart = a[j] - b[j]
        for i in range(m.columns):
            out[i] += m.root[j * m.columns + i] * apart


cdef bint transform_mahalanobis(const Metric* m, const double* x, double* out) noexcept nogil:
    whiten(m, x, m.origin, out)
    return False


cdef double measure_mahalanobis(
    const Metric* m, const Point* q, const real* x, Py_ssize_t ahead, double* spare
) noexcept nogil:
    """Whitens the difference, which is accurate even for rows far from the origin."""
    prefetch_values(x + ahead, m.columns if ahead else 0)
    whiten(m, q.raw, x, spare)
    return euclidean_norm(m, &m.bound, m.origin, <const double*>spare, 0)
