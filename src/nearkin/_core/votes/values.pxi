# Votes on numbers: means and spreads.

# A summary of weighted numbers. Two merge without cancellation, however unequal their weights.
cdef struct Summary:
    double weight
    double mean
    double squares  # the sum of w (y - mean)^2
    double pairs  # the sum of w_a w_b over all pairs, which is (weight^2 - the sum of w^2) / 2

# The sum of some votes' weights, and of their weighted values.
cdef struct Sums:
    double weight
    double weighted


cdef inline Summary merged(Summary a, Summary b) noexcept nogil:
    if not (a.weight > 0 and b.weight > 0):
        return a if a.weight > 0 else b
    cdef double weight = a.weight + b.weight
    cdef double step = b.mean - a.mean
    return Summary(
        weight,
        a.mean + step * (b.weight / weight),
        a.squares + b.squares + a.weight * b.weight / weight * step * step,
        a.pairs + b.pairs + a.weight * b.weight,
    )


cdef inline Summary repeated(double value, double weight, double repeats) noexcept nogil:
    """A value that occurs `repeats` times, with `weight` in all."""
    return Summary(weight, value, 0, weight * weight * (1 - 1 / repeats) / 2 if repeats > 1 else 0)


def pool_moments(
    const double[:, :] values,
    const double[::1] masses,
    const double[::1] repeats,
    const int32_t[::1] pools,
    int64_t n_pools,
    bint leave_out,
):
    """The `Summary` of each voter and column, along a last axis. The voters are those of `pool_sums`."""
    cdef int64_t row, column, n_rows = pools.shape[0], n_columns = values.shape[1]
    cdef int fields = sizeof(Summary) // sizeof(double)
    result = np.zeros((n_pools + leave_out * n_rows, n_columns, fields))
    cdef double[:, :, ::1] voters = result
    cdef double[:, :, ::1] later = np.zeros((leave_out * n_pools, n_columns, fields))
    cdef Summary* pool
    cdef Summary* rest
    with nogil:
        for row in range(n_rows):
            for column in range(n_columns):
                pool = <Summary*>&voters[pools[row], column, 0]
                if leave_out:
                    rest = <Summary*>&voters[n_pools + row, column, 0]
                    rest[0] = pool[0]
                pool[0] = merged(pool[0], repeated(values[row, column], masses[row], repeats[row]))
        for row in reversed(range(leave_out * n_rows)):
            for column in range(n_columns):
                pool = <Summary*>&later[pools[row], column, 0]
                rest = <Summary*>&voters[n_pools + row, column, 0]
                rest[0] = merged(rest[0], pool[0])
                pool[0] = merged(pool[0], repeated(values[row, column], masses[row], repeats[row]))
    return result


@cython.final
cdef class VoterValues:
    """The values of the voters, shape (voters, columns); or, for pools, the result of `pool_moments`."""

    cdef readonly object array  # each voter's value, or its pool's mean
    cdef const double[:, :] values
    cdef const double[:, :, ::1] moments
    cdef bint pooled

    def __cinit__(self, values):
        self.pooled = values.ndim == 3
        if self.pooled:
            self.moments = values
        self.array = values[:, :, 1] if self.pooled else values
        self.values = self.array

    cdef inline Sums sums(self, const Vote* vote, const Vote* end, int64_t column) noexcept nogil:
        cdef Sums sums = Sums(0, 0)
        while vote < end:
            if vote.weight > 0:
                sums.weight += vote.weight
                sums.weighted += vote.weight * self.values[vote.voter, column]
            vote += 1
        return sums

    cdef inline Summary moments_of(self, const Vote* vote, int64_t column) noexcept nogil:
        if not self.pooled:
            return repeated(self.values[vote.voter, column], vote.weight, vote.places)
        cdef const Summary* pool = <const Summary*>&self.moments[vote.voter, column, 0]
        cdef double factor = vote.weight / pool.weight
        return Summary(vote.weight, pool.mean, pool.squares * factor, pool.pairs * factor * factor)

    def means(self, Votes votes not None):
        """Weighted means, shape (queries, columns); NaN if silent."""
        require_voters(votes.last_voter, self.values.shape[0])
        result = np.empty((votes.n_queries, self.values.shape[1]))
        cdef double[:, ::1] out = result
        cdef int64_t query, column
        with nogil:
            for query in range(votes.n_queries):
                for column in range(out.shape[1]):
                    out[query, column] = mean_of(self.sums(votes.first(query), votes.end(query), column))
        return result

    def means_by_k(self, Votes votes not None, const int64_t[::1] ks):
        """`means` for each of the increasing `ks`, which end at the votes' own; shape (queries, ks, columns)."""
        require_voters(votes.last_voter, self.values.shape[0])
        result = np.empty((votes.n_queries, ks.shape[0], self.values.shape[1]))
        cdef double[:, :, ::1] out = result
        cdef int64_t query, column, c
        cdef const Vote* vote
        cdef double before, part
        cdef Sums nearer, tied
        cdef Tie tie
        with nogil:
            for query in range(votes.n_queries):
                for column in range(out.shape[2]):
                    vote = votes.first(query)
                    nearer = Sums(0, 0)
                    before = 0
                    c = 0
                    while vote < votes.end(query):
                        tie = tie_at(vote, votes.end(query), votes.ties)
                        tied = self.sums(vote, vote + tie.size, column)
                        while c < ks.shape[0] and ks[c] <= before + tie.places:
                            part = 1 if tie.places == 1 else votes.part_at(tie, before, ks[c])
                            out[query, c, column] = mean_of(plus(nearer, tied, part))
                            c += 1
                        nearer = plus(nearer, tied, 1)
                        before += tie.places
                        vote += tie.size
                    while c < ks.shape[0]:
                        out[query, c, column] = mean_of(nearer)
                        c += 1
        return result

    def spreads(self, Votes votes not None):
        """sqrt(sum w (y - mean)^2 / (1 - sum w^2)) for weights that sum to 1, shape (queries, columns)."""
        require_voters(votes.last_voter, self.values.shape[0])
        result = np.empty((votes.n_queries, self.values.shape[1]))
        cdef double[:, ::1] out = result
        cdef int64_t query, j, column
        cdef Summary total
        with nogil:
            for query in range(votes.n_queries):
                for column in range(out.shape[1]):
                    total = Summary(0, 0, 0, 0)
                    for j in range(votes.starts[query], votes.starts[query + 1]):
                        if votes.votes[j].weight > 0:
                            total = merged(total, self.moments_of(votes.votes + j, column))
                    out[query, column] = (
                        sqrt(total.squares * total.weight / (2 * total.pairs)) if total.pairs > 0 else NAN
                    )
        return result


cdef inline Sums plus(Sums sums, Sums more, double part) noexcept nogil:
    return Sums(sums.weight + part * more.weight, sums.weighted + part * more.weighted)


cdef inline double mean_of(Sums sums) noexcept nogil:
    return sums.weighted / sums.weight if sums.weight > 0 else NAN
