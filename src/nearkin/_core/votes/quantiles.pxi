# Votes on numbers: weighted quantiles, by NumPy's rule "averaged_inverted_cdf".

# A value, and the weight of all values up to it.
cdef struct Step:
    double value
    double weight

# Sorted rows of one pool, as positions in `SortedPools`. A row's weight is its mass times `factor`.
cdef struct Run:
    int64_t start
    int64_t end
    double mass_before
    double factor

# Where a value crosses some runs: the weight up to it, and the nearest values on either side.
cdef struct Crossing:
    double weight
    double at_most
    double above


cdef inline bint reaches(double weight, double target) noexcept nogil:
    return tie_limit(weight) >= target


cdef inline double quantile_at(Crossing crossing, double target) noexcept nogil:
    """`crossing` is at the first value that reaches the target. If it only just does, the next has equal claim."""
    if crossing.above < INFINITY and crossing.weight <= tie_limit(target):
        return crossing.at_most / 2 + crossing.above / 2
    return crossing.at_most


cdef int by_value(const void* a, const void* b) noexcept nogil:
    cdef double left = (<const Step*>a).value
    cdef double right = (<const Step*>b).value
    return (left > right) - (left < right)


cdef double quantile_of_steps(const Step* steps, int64_t count, double fraction) noexcept nogil:
    cdef double target = fraction * steps[count - 1].weight
    cdef int64_t j = count - 1 if fraction >= 1 else 0
    while j < count - 1 and not reaches(steps[j].weight, target):
        j += 1
    cdef double above = steps[j + 1].value if j < count - 1 else INFINITY
    return quantile_at(Crossing(steps[j].weight, steps[j].value, above), target)


def row_quantiles(Votes votes not None, const double[:] values, const double[::1] fractions):
    """Quantiles where each voter has one value, shape (queries, fractions); NaN if silent."""
    require_voters(votes.last_voter, values.shape[0])
    result = np.empty((votes.n_queries, fractions.shape[0]))
    cdef double[:, ::1] out = result
    cdef Step[::1] steps = np.empty(np.diff(votes.offsets).max(initial=1), [("value", float), ("weight", float)])
    cdef int64_t query, j, count
    with nogil:
        for query in range(votes.n_queries):
            count = 0
            for j in range(votes.starts[query], votes.starts[query + 1]):
                if votes.votes[j].weight > 0:
                    steps[count] = Step(values[votes.votes[j].voter], votes.votes[j].weight)
                    count += 1
            qsort(&steps[0], count, sizeof(Step), by_value)
            for j in range(1, count):
                steps[j].weight += steps[j - 1].weight
            for j in range(fractions.shape[0]):
                out[query, j] = quantile_of_steps(&steps[0], count, fractions[j]) if count else NAN
    return result


RUN = np.dtype([("start", np.int64), ("end", np.int64), ("mass_before", float), ("factor", float)])


@cython.final
cdef class SortedPools:
    """Each pool's values in order, so that a quantile takes bisections and not a visit to every row.

    `values`, `masses` and `pools` have an entry for each row, and `voter_masses` is their `pool_sums`.
    """

    cdef const double[::1] values, voter_masses
    cdef double[::1] cumulative  # the mass of a pool's rows, up to and including each
    cdef const int64_t[::1] first_of_pool, position_of_row
    cdef const int32_t[::1] pool_of_row
    cdef int64_t n_pools

    def __cinit__(self, values, masses, pools, int64_t n_pools, voter_masses):
        voting = np.flatnonzero(masses)
        order = voting[np.argsort(values[voting])]
        order = order[np.argsort(pools[order], kind="stable")]
        positions = np.full(len(pools), -1, np.int64)
        positions[order] = np.arange(len(order))
        self.values = values[order]
        self.cumulative = masses[order]
        self.first_of_pool = np.searchsorted(pools[order], np.arange(n_pools + 1)).astype(np.int64)
        self.position_of_row = positions
        self.pool_of_row = pools
        self.voter_masses = voter_masses
        self.n_pools = n_pools
        cdef int64_t pool, j
        for pool in range(n_pools):
            for j in range(self.first_of_pool[pool] + 1, self.first_of_pool[pool + 1]):
                self.cumulative[j] += self.cumulative[j - 1]

    cdef int write_runs(self, const Vote* vote, Run* runs) noexcept nogil:
        """A pool is one run. Without one of its rows it is two. Returns how many."""
        cdef int64_t own_row = vote.voter - self.n_pools
        cdef int64_t pool = vote.voter if own_row < 0 else self.pool_of_row[own_row]
        cdef int64_t own = -1 if own_row < 0 else self.position_of_row[own_row]
        cdef int64_t end = self.first_of_pool[pool + 1]
        cdef double factor = vote.weight / self.voter_masses[vote.voter]
        runs[0] = Run(self.first_of_pool[pool], end if own < 0 else own, 0, factor)
        if own < 0:
            return 1
        runs[1] = Run(own + 1, end, self.cumulative[own], factor)
        return 2

    cdef Crossing crossing_at(self, double value, const Run* runs, int64_t count) noexcept nogil:
        cdef Crossing crossing = Crossing(0, -INFINITY, INFINITY)
        cdef int64_t r, low, high, middle
        for r in range(count):
            low = runs[r].start
            high = runs[r].end
            while low < high:
                middle = (low + high) // 2
                if self.values[middle] <= value:
                    low = middle + 1
                else:
                    high = middle
            if low > runs[r].start:
                crossing.weight += runs[r].factor * (self.cumulative[low - 1] - runs[r].mass_before)
                crossing.at_most = max(crossing.at_most, self.values[low - 1])
            if low < runs[r].end:
                crossing.above = min(crossing.above, self.values[low])
        return crossing

    cdef double first_to_reach(self, const Run* run, double target) noexcept nogil:
        """Within a single run, positions can be bisected in place of values."""
        cdef int64_t middle, low = run.start, high = run.end - 1
        while low < high:
            middle = (low + high) // 2
            if reaches(run.factor * (self.cumulative[middle] - run.mass_before), target):
                high = middle
            else:
                low = middle + 1
        return self.values[low]

    cdef double quantile(self, const Run* runs, int64_t count, double fraction) noexcept nogil:
        cdef Crossing crossing = self.crossing_at(INFINITY, runs, count)
        cdef double middle, target = fraction * crossing.weight
        cdef double high = crossing.at_most
        cdef double low = high if fraction >= 1 else self.crossing_at(-INFINITY, runs, count).above
        if count == 1 and low < high:
            low = high = self.first_to_reach(runs, target)
        while low < high:
            middle = low / 2 + high / 2
            crossing = self.crossing_at(middle if low <= middle < high else low, runs, count)
            if reaches(crossing.weight, target):
                high = crossing.at_most
            else:
                low = crossing.above
        return quantile_at(self.crossing_at(high, runs, count), target)

    def quantiles(self, Votes votes not None, const double[::1] fractions):
        """Shape (queries, fractions); NaN if silent."""
        require_voters(votes.last_voter, self.voter_masses.shape[0])
        result = np.empty((votes.n_queries, fractions.shape[0]))
        cdef double[:, ::1] out = result
        cdef Run[::1] runs = np.empty(np.diff(votes.offsets).max(initial=0) + 1, RUN)
        cdef int64_t query, j, count
        with nogil:
            for query in range(votes.n_queries):
                count = 0
                for j in range(votes.starts[query], votes.starts[query + 1]):
                    if votes.votes[j].weight > 0:
                        count += self.write_runs(votes.votes + j, &runs[count])
                for j in range(fractions.shape[0]):
                    out[query, j] = self.quantile(&runs[0], count, fractions[j]) if count else NAN
        return result
