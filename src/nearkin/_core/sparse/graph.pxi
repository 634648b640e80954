# Precomputed distances, as a sparse graph.

def search_graph(Batch batch, Lines graph, Py_ssize_t start, Py_ssize_t end):
    """Answer these queries from the distances that their lines of `graph` store."""
    cdef Answers answers = Answers(1)
    cdef Query* q = answers.queries
    cdef Py_ssize_t number, j
    cdef Line line
    with nogil:
        for number in range(start, end):
            open_query(&batch.job, q, number)
            line = graph.line(number)
            for j in range(line.count):
                if admits(&q.filter, line.places[j]):
                    offer(&q.found, line.values[j], line.places[j])
            q.verified = line.count
            answers.deliver(&batch.job, q)
    return answers.within(&batch.job, start, end)
