# The entry points of the graph.

@cython.final
cdef class GraphEngine(GraphStore):
    """Searches the graph. Threads may share it."""

    cdef SketchSearcher new_searcher(self):
        return Walker(self)

    def ends_of_walks(self, SketchedRows points, const int32_t[::1] rows, Py_ssize_t k, walk):
        """For each of these rows, itself if a walk towards it meets it, or else the nearest row that was met."""
        cdef Walker walker = self.borrow()
        cdef int32_t[::1] ends = np.empty(rows.shape[0], np.int32)
        cdef Py_ssize_t i
        walker.set_effort(walk)
        walker.filter = Filter(NULL, NULL, 0, -1, False)
        with nogil:
            for i in range(rows.shape[0]):
                memcpy(walker.sketch.codes, &points.codes[rows[i], 0], self.sketcher.width)
                walker.sketch.step = points.steps[rows[i]]
                walker.sketch.tail = 0
                sum_codes(&walker.sketch, self.sketcher.width)
                walker.start(k, False)
                walker.walk_with(0)
                ends[i] = <int32_t>finish(&walker.best).rows[0] if mark(walker.seen, rows[i]) else rows[i]
                unmark(walker.seen, &rows[i], 1)
        self.idle.append(walker)
        return np.asarray(ends)


def add_edges(int32_t[:, ::1] edges, uint8_t[::1] added, const int32_t[::1] sources, const int32_t[::1] targets):
    """Each takes the place of its source's last edge, up to half of them. `added` counts them for each row."""
    cdef Py_ssize_t i
    for i in range(sources.shape[0]):
        if sources[i] != targets[i] and added[sources[i]] < DEGREE // 2:
            added[sources[i]] += 1
            edges[sources[i], DEGREE - added[sources[i]]] = targets[i]
