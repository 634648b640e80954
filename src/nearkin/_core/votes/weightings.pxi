# The table of weightings. A new one is a formula and a line in WEIGHTINGS.

# What a formula may know about a neighbour.
cdef struct Neighbor:
    double distance
    double nearest  # the distance of the query's nearest neighbour
    double edge  # the distance of neighbour k + 1, or the radius
    double rank  # k for the nearest place, down to 1; for a tie, the mean over its places
    double bandwidth

ctypedef double (*Formula)(const Neighbor* at) noexcept nogil


@cython.final
cdef class Weighting:
    """How a vote falls with distance."""

    cdef Formula formula
    cdef readonly bint tapers  # it reads the edge, so the search must find neighbour k + 1
    cdef readonly bint depends_on_k  # a neighbour's weight changes with k, so no running sum serves every k
    cdef readonly bint signed_distances  # it has a meaning for distances below 0


cdef Weighting weighting(Formula formula, bint tapers=False, bint ranks=False, bint signed_distances=False):
    cdef Weighting entry = Weighting.__new__(Weighting)
    entry.formula = formula
    entry.tapers = tapers
    entry.depends_on_k = tapers or ranks
    entry.signed_distances = signed_distances
    return entry


cdef double uniform(const Neighbor* at) noexcept nogil:
    return 1


# The next four are relative to the nearest neighbour, whose weight therefore never underflows.
cdef double inverse(const Neighbor* at) noexcept nogil:
    return 1 if at.distance == at.nearest else at.nearest / at.distance


cdef double inverse_square(const Neighbor* at) noexcept nogil:
    return inverse(at) * inverse(at)


cdef double exponential(const Neighbor* at) noexcept nogil:
    return exp((at.nearest - at.distance) / at.bandwidth)


cdef double gaussian(const Neighbor* at) noexcept nogil:
    if at.distance == at.nearest:
        return 1
    return exp(-0.5 * ((at.distance - at.nearest) / at.bandwidth) * ((at.distance + at.nearest) / at.bandwidth))


cdef inline double toward_edge(const Neighbor* at) noexcept nogil:
    """From 0 at the query to 1 at the edge. If every neighbour lies on the edge, they weigh the same."""
    return 0 if at.nearest >= at.edge else at.distance / at.edge


cdef double triangular(const Neighbor* at) noexcept nogil:
    return 1 - toward_edge(at)


cdef double epanechnikov(const Neighbor* at) noexcept nogil:
    return 1 - toward_edge(at) * toward_edge(at)


cdef double biweight(const Neighbor* at) noexcept nogil:
    return epanechnikov(at) * epanechnikov(at)


cdef double triweight(const Neighbor* at) noexcept nogil:
    return biweight(at) * epanechnikov(at)


cdef double rank(const Neighbor* at) noexcept nogil:
    return at.rank


WEIGHTINGS = {
    "uniform": weighting(uniform, tapers=False, ranks=False, signed_distances=True),
    "distance": weighting(inverse),
    "inverse_square": weighting(inverse_square),
    "exponential": weighting(exponential, tapers=False, ranks=False, signed_distances=True),
    "gaussian": weighting(gaussian),
    "triangular": weighting(triangular, tapers=True),
    "epanechnikov": weighting(epanechnikov, tapers=True),
    "biweight": weighting(biweight, tapers=True),
    "triweight": weighting(triweight, tapers=True),
    "rank": weighting(rank, tapers=False, ranks=True, signed_distances=True),
}
