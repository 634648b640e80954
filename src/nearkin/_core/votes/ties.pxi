# Votes at equal distances.

# What becomes of the rows that tie for the last of the k places.
cpdef enum Ties:
    EARLIEST  # the first in order of row take them
    SHARED  # each takes an equal part of them
    INCLUDED  # each votes in full

# One voter's vote on one query.
cdef struct Vote:
    int64_t voter
    double distance
    double places
    double weight

# A run of votes at the same distance.
cdef struct Tie:
    int64_t size
    double places


cdef inline double tie_limit(double distance) noexcept nogil:
    """The greatest distance that counts as equal to this one."""
    return distance + TOLERANCE * fabs(distance)


cdef inline Tie tie_at(const Vote* first, const Vote* end, Ties ties) noexcept nogil:
    """The tie that starts at `first`. It is measured from there, so it is the same for every k."""
    cdef Tie tie = Tie(1, first.places)
    cdef double limit = tie_limit(first.distance)
    if ties != EARLIEST:
        while first + tie.size < end and first[tie.size].distance <= limit:
            tie.places += first[tie.size].places
            tie.size += 1
    return tie


cdef int require_voters(int64_t last_voter, Py_ssize_t count) except -1:
    if last_voter >= count:
        raise IndexError(f"Neighbour {last_voter} is not among the {count} rows given.")
    return 0
