# Votes on labels.

@cython.final
cdef class LabelTally:
    """One query's weight by label. Only the labels seen are visited, so many classes cost no more."""

    cdef double* weight  # by label
    cdef int32_t* seen  # labels, in order of their first vote
    cdef double* closest  # the distance of that vote
    cdef int32_t n_classes, n_seen
    cdef double total, top

    def __cinit__(self, int32_t n_classes):
        self.n_classes = n_classes
        self.weight = <double*>PyMem_Calloc(n_classes, sizeof(double))
        # `add` writes one place past the labels seen.
        self.seen = <int32_t*>PyMem_Malloc((n_classes + 1) * sizeof(int32_t))
        self.closest = <double*>PyMem_Malloc((n_classes + 1) * sizeof(double))
        if self.weight == NULL or self.seen == NULL or self.closest == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.weight)
        PyMem_Free(self.seen)
        PyMem_Free(self.closest)

    cdef inline void add(self, int32_t label, double weight, double distance) noexcept nogil:
        if not weight > 0:
            return
        # Whether a label is new cannot be predicted, so nothing branches on it.
        cdef double before = self.weight[label]
        self.seen[self.n_seen] = label
        self.closest[self.n_seen] = distance
        self.n_seen += before == 0
        self.weight[label] = before + weight
        self.top = max(self.top, before + weight)
        self.total += weight

    cdef inline void add_part(self, LabelTally other, double part) noexcept nogil:
        cdef int32_t j
        for j in range(other.n_seen):
            self.add(other.seen[j], part * other.weight[other.seen[j]], other.closest[j])

    cdef inline void clear(self) noexcept nogil:
        cdef int32_t j
        for j in range(self.n_seen):
            self.weight[self.seen[j]] = 0
        self.n_seen = 0
        self.total = 0
        self.top = 0

    cdef inline bint leads(self, int32_t label) noexcept nogil:
        return tie_limit(self.weight[label]) >= self.top

    cdef inline void write_shares(self, double* shares) noexcept nogil:
        """Labels that tie for the lead get the same share, so the first largest share is the winner's."""
        cdef int32_t j, label
        cdef double total = 0
        for j in range(self.n_seen):
            label = self.seen[j]
            shares[label] = self.top if self.leads(label) else self.weight[label]
            total += shares[label]
        for j in range(self.n_seen):
            shares[self.seen[j]] /= total

    cdef inline int32_t largest(self, bint nearest) noexcept nogil:
        cdef int32_t j, label, best = -1
        cdef double limit = INFINITY
        for j in range(self.n_seen):
            label = self.seen[j]
            if not self.leads(label):
                continue
            if best < 0 and nearest:
                limit = tie_limit(self.closest[j])
            if best < 0 or (label < best and self.closest[j] <= limit):
                best = label
        return best

    cdef int32_t cheapest(self, const double* cost, bint nearest) noexcept nogil:
        cdef int32_t j, label, best = -1
        cdef double term, expected, size, margin, distance, least = INFINITY, closest = INFINITY
        for label in range(self.n_classes if self.n_seen else 0):
            expected = 0
            size = 0
            distance = INFINITY
            for j in range(self.n_seen):
                term = self.weight[self.seen[j]] * cost[<int64_t>self.seen[j] * self.n_classes + label]
                expected += term
                size += fabs(term)
                if nearest and self.seen[j] == label:
                    distance = self.closest[j]
            margin = TOLERANCE * size
            if best < 0 or expected < least - margin or (expected <= least + margin and tie_limit(distance) < closest):
                best = label
                least = expected
                closest = distance
        return best

    cdef inline int32_t winner(self, const double* cost, bint nearest) noexcept nogil:
        return self.largest(nearest) if cost == NULL else self.cheapest(cost, nearest)


cdef const double* address_of(const double[:, ::1] cost) noexcept:
    if cost is None:
        return NULL
    return &cost[0, 0]


def pool_sums(const double[::1] masses, const int32_t[::1] pools, int64_t n_pools, bint leave_out):
    """The sum of `masses` over each pool and then, with `leave_out`, for each row over the rest of its pool.

    A rest is the rows before plus the rows after. Subtracting the row from the total could lose every digit.
    """
    cdef int64_t row, n_rows = pools.shape[0]
    result = np.zeros(n_pools + leave_out * n_rows)
    cdef double[::1] sums = result
    cdef double[::1] later = np.zeros(leave_out * n_pools)
    with nogil:
        for row in range(n_rows):
            if leave_out:
                sums[n_pools + row] = sums[pools[row]]
            sums[pools[row]] += masses[row]
        for row in reversed(range(leave_out * n_rows)):
            sums[n_pools + row] += later[pools[row]]
            later[pools[row]] += masses[row]
    return result


@cython.final
cdef class VoterLabels:
    """The labels of the voters, for one output.

    Without `pooled`, voter v has `labels[v]`. With it, a `PooledLabels`, there is a label for each entry: the
    rows of one pool that have one label.
    """

    cdef const int32_t[::1] labels, pool_of_row, entry_of_row
    cdef const int64_t[::1] first_entry
    cdef const double[::1] entry_masses, voter_masses
    cdef int64_t n_voters, n_pools
    cdef int32_t n_classes
    cdef bint pooled

    def __cinit__(self, labels, int32_t n_classes, pooled=None):
        self.labels = labels
        self.n_classes = n_classes
        self.n_voters = self.labels.shape[0]
        self.pooled = pooled is not None
        if self.pooled:
            self.pool_of_row = pooled.pool_of_row
            self.entry_of_row = pooled.entry_of_row
            self.first_entry = pooled.first_entry
            self.entry_masses = pooled.entry_masses
            self.voter_masses = pooled.voter_masses
            self.n_pools = self.first_entry.shape[0] - 1
            self.n_voters = self.voter_masses.shape[0]

    cdef inline void count(self, LabelTally tally, const Vote* vote, const Vote* end) noexcept nogil:
        while vote < end:
            if self.pooled:
                self.count_pool(tally, vote)
            else:
                tally.add(self.labels[vote.voter], vote.weight, vote.distance)
            vote += 1

    cdef void count_pool(self, LabelTally tally, const Vote* vote) noexcept nogil:
        cdef int64_t entry, pool = vote.voter, own_entry = -1, own_row = vote.voter - self.n_pools
        cdef double mass, per_mass = vote.weight / self.voter_masses[vote.voter]
        if own_row >= 0:
            pool = self.pool_of_row[own_row]
            own_entry = self.entry_of_row[own_row]
        for entry in range(self.first_entry[pool], self.first_entry[pool + 1]):
            mass = self.entry_masses[self.labels.shape[0] + own_row if entry == own_entry else entry]
            tally.add(self.labels[entry], per_mass * mass, vote.distance)

    def shares(self, Votes votes not None):
        """Each label's share of the weight, shape (queries, classes); all 0 if silent."""
        require_voters(votes.last_voter, self.n_voters)
        result = np.zeros((votes.n_queries, self.n_classes))
        cdef double[:, ::1] out = result
        cdef LabelTally tally = LabelTally(self.n_classes)
        cdef int64_t query
        with nogil:
            for query in range(votes.n_queries):
                self.count(tally, votes.first(query), votes.end(query))
                tally.write_shares(&out[query, 0])
                tally.clear()
        return result

    def winners(self, Votes votes not None, bint nearest, const double[:, ::1] cost):
        """The label with the largest share or the least expected cost, shape (queries, 1); -1 if silent.

        Ties go to the lowest label or, with `nearest`, first to the label with the closest neighbour.
        """
        require_voters(votes.last_voter, self.n_voters)
        result = np.empty((votes.n_queries, 1), np.int64)
        cdef int64_t[:, ::1] out = result
        cdef const double* costs = address_of(cost)
        cdef LabelTally tally = LabelTally(self.n_classes)
        cdef int64_t query
        with nogil:
            for query in range(votes.n_queries):
                self.count(tally, votes.first(query), votes.end(query))
                out[query, 0] = tally.winner(costs, nearest)
                tally.clear()
        return result

    def winners_by_k(self, Votes votes not None, bint nearest, const double[:, ::1] cost, const int64_t[::1] ks):
        """`winners` for each of the increasing `ks`, which end at the votes' own; shape (queries, ks, 1)."""
        require_voters(votes.last_voter, self.n_voters)
        result = np.empty((votes.n_queries, ks.shape[0], 1), np.int64)
        cdef int64_t[:, :, ::1] out = result
        cdef const double* costs = address_of(cost)
        cdef LabelTally tally = LabelTally(self.n_classes), tied = LabelTally(self.n_classes)
        cdef int64_t query, c
        cdef const Vote* vote
        cdef double before, part, counted
        cdef Tie tie
        with nogil:
            for query in range(votes.n_queries):
                vote = votes.first(query)
                before = 0
                c = 0
                while vote < votes.end(query) and c < ks.shape[0]:
                    tie = tie_at(vote, votes.end(query), votes.ties)
                    if ks[c] < before + tie.places:
                        self.count(tied, vote, vote + tie.size)
                        counted = 0
                        while c < ks.shape[0] and ks[c] < before + tie.places:
                            part = votes.part_at(tie, before, ks[c])
                            tally.add_part(tied, part - counted)
                            counted = part
                            out[query, c, 0] = tally.winner(costs, nearest)
                            c += 1
                        tally.add_part(tied, 1 - counted)
                        tied.clear()
                    else:
                        self.count(tally, vote, vote + tie.size)
                    before += tie.places
                    vote += tie.size
                    if c < ks.shape[0] and ks[c] == before:
                        out[query, c, 0] = tally.winner(costs, nearest)
                        c += 1
                while c < ks.shape[0]:
                    out[query, c, 0] = tally.winner(costs, nearest)
                    c += 1
                tally.clear()
        return result
