# Which neighbours vote, and with what weight.

@cython.final
cdef class Votes:
    """The weighted voters of a batch of queries. Query i has [offsets[i]:offsets[i + 1]], nearest first.

    Of `found`, which is a `Neighborhoods`, those vote that take the first `k` places; k may be infinite.
    A vote is the weighting's value, times the voter's entry in `masses`, times its part in a shared tie.
    At an infinite distance it is 0, and a query with no other votes is silent.
    """

    cdef readonly object positions  # of the queries, among all that were asked
    cdef readonly Py_ssize_t n_queries, n_silent
    cdef readonly Py_ssize_t n_cut_short  # queries whose list may end too soon, as `NeighborLists.unsettled` would tell
    cdef Vote* votes
    cdef int64_t* starts
    cdef int64_t last_voter
    cdef double k
    cdef Ties ties

    def __cinit__(self, found, double k, Ties ties, Weighting weighting not None, double bandwidth, places, masses):
        cdef NeighborLists lists = NeighborLists(found, places)
        cdef int64_t query, most_votes = 0
        self.positions = found.positions
        self.n_queries = lists.n_queries
        self.k = k
        self.ties = ties
        self.last_voter = -1
        for query in range(self.n_queries):
            most_votes += lists.end(query) - lists.start(query)
        self.votes = <Vote*>PyMem_Malloc(most_votes * sizeof(Vote))
        self.starts = <int64_t*>PyMem_Calloc(self.n_queries + 1, sizeof(int64_t))
        if self.votes == NULL or self.starts == NULL:
            raise MemoryError
        cdef Neighbor at
        at.bandwidth = bandwidth
        with nogil:
            for query in range(self.n_queries):
                if weighting.formula != uniform or not self.gather_untied(lists, query):
                    self.weigh(query, self.gather(lists, query, weighting, &at.edge), weighting, &at)
        if masses is not None:
            self.multiply_by(masses)

    def __dealloc__(self):
        PyMem_Free(self.votes)
        PyMem_Free(self.starts)

    cdef inline Vote* first(self, int64_t query) noexcept nogil:
        return self.votes + self.starts[query]

    cdef inline Vote* end(self, int64_t query) noexcept nogil:
        return self.votes + self.starts[query + 1]

    cdef inline bint gather_untied(self, NeighborLists lists, int64_t query) noexcept nogil:
        """The common case, quickly: rows that take a whole place each, and tie with no other, get 1."""
        cdef int64_t j, start = lists.start(query), count = lists.end(query) - start
        cdef int64_t last_voter = self.last_voter
        if lists.counts_places or count == 0:
            return False
        cdef const double* distances = &lists.distances[start]
        cdef const int64_t* voters = &lists.voters[start]
        cdef Vote* votes = self.first(query)
        if count > self.k:
            count = <int64_t>self.k
            if not distances[count] > tie_limit(distances[count - 1]):
                return False
        elif self.k < INFINITY or distances[count - 1] == INFINITY:
            return False
        for j in range(count):
            votes[j] = Vote(voters[j], distances[j], 1, 1)
            last_voter = max(last_voter, voters[j])
        self.starts[query + 1] = self.starts[query] + count
        self.last_voter = last_voter
        return True

    cdef inline double gather(
        self, NeighborLists lists, int64_t query, Weighting weighting, double* edge
    ) noexcept nogil:
        """Copy the query's voters and find its edge. Returns the number of places at a finite distance."""
        cdef int64_t at, count = self.starts[query], last_voter = self.last_voter
        cdef double filled = 0, comparable = 0, limit = -INFINITY, farthest = INFINITY, beyond = NAN
        cdef Vote vote
        for at in range(lists.start(query), lists.end(query)):
            vote = lists.vote(query, at)
            if vote.places == 0:
                continue
            if filled >= self.k and (self.ties == EARLIEST or vote.distance > limit or limit == INFINITY):
                beyond = vote.distance
                break
            if vote.distance > limit:
                limit = tie_limit(vote.distance)
            if vote.distance < INFINITY:
                comparable += vote.places
                farthest = vote.distance
            filled += vote.places
            last_voter = max(last_voter, vote.voter)
            self.votes[count] = vote
            count += 1
        self.starts[query + 1] = count
        self.last_voter = last_voter
        self.n_cut_short += beyond != beyond and (weighting.tapers or self.ties != EARLIEST)
        if lists.has_edges:
            edge[0] = lists.edges[query]
        elif filled > self.k:
            edge[0] = self.votes[count - 1].distance
        else:
            edge[0] = beyond if beyond == beyond else farthest
        return comparable

    cdef inline void weigh(self, int64_t query, double comparable, Weighting weighting, Neighbor* at) noexcept nogil:
        cdef Vote* vote = self.first(query)
        cdef Vote* end = self.end(query)
        cdef double before = 0, taken, weight
        cdef int64_t j
        cdef Tie tie
        self.n_silent += comparable == 0
        while vote < end and vote.distance < INFINITY:
            tie = tie_at(vote, end, self.ties)
            taken = self.taken(tie, before, self.k)
            at.distance = vote.distance
            if weighting.tapers and at.edge <= (vote.distance if self.ties == EARLIEST else tie_limit(vote.distance)):
                at.distance = at.edge
            if before == 0:
                at.nearest = at.distance
            at.rank = min(self.k, comparable) - before - (0 if self.ties == INCLUDED else (taken - 1) / 2)
            weight = weighting.formula(at)
            if taken < tie.places:
                weight *= taken * enlarge(self.first(query), vote, tie.places)
            if self.ties == EARLIEST:
                vote.places = taken  # The further repeats of a row are left out, and count for no spread.
            for j in range(tie.size):
                vote[j].weight = weight
            before += tie.places
            vote += tie.size

    cdef inline double taken(self, Tie tie, double before, double k) noexcept nogil:
        """How many places a tie takes, after nearer voters have filled `before` of k."""
        return tie.places if self.ties == INCLUDED else min(tie.places, k - before)

    cdef inline double part_at(self, Tie tie, double before, double cut) noexcept nogil:
        """The part of a tie's votes that would count if k were only `cut`."""
        return self.taken(tie, before, cut) / self.taken(tie, before, self.k)

    cdef int multiply_by(self, const double[::1] masses) except -1:
        require_voters(self.last_voter, masses.shape[0])
        cdef int64_t j
        with nogil:
            for j in range(self.starts[self.n_queries]):
                self.votes[j].weight *= masses[self.votes[j].voter]
        return 0

    cdef object table(self):
        """A view of the votes, which must not outlive this object."""
        cdef Py_ssize_t count = self.starts[self.n_queries]
        return np.frombuffer(<char[:count * sizeof(Vote)]><char*>self.votes if count else b"", VOTE)

    @property
    def offsets(self):
        return np.array(<int64_t[:self.n_queries + 1]>self.starts)

    @property
    def voters(self):
        return self.table()["voter"].copy()

    @voters.setter
    def voters(self, voters):
        self.table()["voter"] = voters
        self.last_voter = voters.max(initial=-1)

    @property
    def distances(self):
        return self.table()["distance"].copy()

    @property
    def places(self):
        return self.table()["places"].copy()

    @property
    def weights(self):
        return self.table()["weight"].copy()

    @weights.setter
    def weights(self, weights):
        self.table()["weight"] = weights

    def silent(self):
        """A mask of the silent queries."""
        offsets = self.offsets
        starts = offsets[:self.n_queries]
        return (starts == offsets[1:]) | (np.append(self.distances, 0)[starts] == INFINITY)

    def tie_numbers(self):
        """For each vote, the number of its tie, counted through all the queries."""
        result = np.empty(self.starts[self.n_queries], np.int64)
        cdef int64_t[::1] numbers = result
        cdef int64_t query, j, size, count = 0
        for query in range(self.n_queries):
            j = self.starts[query]
            while j < self.starts[query + 1]:
                size = tie_at(self.votes + j, self.end(query), self.ties).size
                numbers[j:j + size] = count
                count += 1
                j += size
        return result


VOTE = np.dtype([("voter", np.int64), ("distance", float), ("places", float), ("weight", float)])


cdef inline double enlarge(Vote* vote, const Vote* end, double divisor) noexcept nogil:
    """Multiply these votes by `divisor`, in place of dividing later ones by it; returns what stands for 1.

    Equal votes then stay whole numbers of that unit, whose sums are exact in any order.
    """
    cdef int exponent
    cdef double mantissa = frexp(divisor, &exponent)
    while vote < end:
        vote.weight *= mantissa
        vote += 1
    return ldexp(1, -exponent)
