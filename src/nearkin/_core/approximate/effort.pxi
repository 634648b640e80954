# How far one query looks.
#
# Lists are probed in order of their centres, and rows are verified in order of their estimates. Either stage goes
# on until it is several times as deep as the best rows so far were found, so a query that the order suits badly
# looks farther by itself.

cdef enum:
    RULED_OUT_FROM = 24  # a pass over the centres pays for a query that wants one in this many lists

cdef struct Effort:
    # `nearkin._search.methods.approximate.lists.Probing` explains the fields.
    Py_ssize_t shortlist, first_lists, most_verified, most_verified_in_batch
    double depth, least_depth, least_growth, squared_cosine, squared_deviations, most_tail, verify_depth
    double rows_per_verified, most_remote


cdef inline double lists_for(const Effort* effort, double rank) noexcept nogil:
    """How many lists to probe when the shortlist has this mean rank.

    A fixed number fails hard queries, and a fixed multiple of the rank wastes work on them. The power of 11/16 lies
    between. It is made of roots, since the last digit of `pow` varies between systems.
    """
    cdef double eighth = sqrt(sqrt(sqrt(rank)))
    return max(effort.depth * sqrt(rank) * eighth * sqrt(eighth), effort.least_depth * rank)


cdef bint choose_more(Estimates found, const Effort* effort) noexcept nogil:
    """Take in what has been probed, and choose the next lists.

    Return False instead once the shortlist comes from the first few of the lists.
    """
    cdef Py_ssize_t wanted = effort.first_lists, lists = found.store.centres.count
    if found.list_count:
        found.update_shortlist(effort.shortlist)
        if found.shortlisted < effort.shortlist:
            wanted = 2 * found.list_count
        else:
            wanted = <Py_ssize_t>min(lists_for(effort, found.mean_rank()), 2.0 * lists)
    if wanted <= <Py_ssize_t>(found.list_count * effort.least_growth) or found.chose_all():
        return False
    if found.cut != ABSENT and wanted > lists // RULED_OUT_FROM:
        found.rule_out_lists()
    found.choose_nearest(wanted - found.list_count)
    return True
