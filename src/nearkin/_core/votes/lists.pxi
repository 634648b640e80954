# The lists of neighbours that a search found, and whether they go far enough.

@cython.final
cdef class NeighborLists:
    """Reads `Neighborhoods`: the voters near each query, nearest first. `places` has an entry for each voter."""

    cdef const double[::1] distances, places, edges
    cdef const int64_t[::1] voters, offsets, lists, own_pools, own_rests
    cdef bint counts_places, has_edges, leaves_out
    cdef Py_ssize_t n_queries

    def __cinit__(self, found, places):
        self.distances = found.distances
        self.voters = found.indices
        self.offsets = found.offsets
        self.lists = found.lists
        self.n_queries = self.lists.shape[0]
        self.counts_places = places is not None
        self.has_edges = found.edges is not None
        self.leaves_out = found.own_pools is not None
        if self.counts_places:
            self.places = places
        if self.has_edges:
            self.edges = found.edges
        if self.leaves_out:
            self.own_pools = found.own_pools
            self.own_rests = found.own_rests

    cdef inline int64_t start(self, int64_t query) noexcept nogil:
        return self.offsets[self.lists[query]]

    cdef inline int64_t end(self, int64_t query) noexcept nogil:
        return self.offsets[self.lists[query] + 1]

    cdef inline Vote vote(self, int64_t query, int64_t at) noexcept nogil:
        """An entry, not yet weighed. A stored row meets the rest of its pool in place of the whole."""
        cdef int64_t voter = self.voters[at]
        if self.leaves_out and voter == self.own_pools[query]:
            voter = self.own_rests[query]
        # A blank never votes, and any other voter without places is refused once it is gathered.
        if self.counts_places and 0 <= voter < self.places.shape[0]:
            return Vote(voter, self.distances[at], self.places[voter], 0)
        return Vote(voter, self.distances[at], 1, 0)

    cdef inline double distance_of_place(self, int64_t query, int64_t place) noexcept nogil:
        """Places count from 1. NaN if the list holds too few."""
        cdef int64_t at = self.start(query) + place - 1
        cdef double filled = 0
        if not self.counts_places:
            return self.distances[at] if at < self.end(query) else NAN
        for at in range(self.start(query), self.end(query)):
            filled += self.vote(query, at).places
            if filled >= place:
                return self.distances[at]
        return NAN

    cdef inline double radius_to_search(self, int64_t query, int64_t k, bint tapers, Ties ties) noexcept nogil:
        cdef double last_place = self.distance_of_place(query, k)
        if last_place != last_place or (tapers and not self.distance_of_place(query, k + 1) <= INFINITY):
            return INFINITY
        if ties == EARLIEST or last_place == INFINITY:
            return NAN
        return tie_limit(last_place) if self.distances[self.end(query) - 1] <= tie_limit(last_place) else NAN

    def unsettled(self, int64_t k, bint tapers, Ties ties, double[::1] radii, int64_t start, int64_t end):
        """How many of these queries have a list that lacks what their vote needs. Each gets a number in `radii`.

        That is NaN if its list lacks nothing, infinity if it fills too few places, and else the radius that
        holds the tie for the k-th place, which may go on past the end of the list.
        """
        cdef int64_t query, count = 0
        if not 0 <= start <= end <= self.n_queries == radii.shape[0]:
            raise ValueError("The queries or their radii do not match the lists.")
        with nogil:
            for query in range(start, end):
                radii[query] = self.radius_to_search(query, k, tapers, ties)
                count += radii[query] <= INFINITY
        return count
