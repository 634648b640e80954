# A node is a row's sketch in nibbles, in whole cache lines that end with its terms. Estimates are as in nibbles.pxi.

cpdef enum:
    DEGREE = 32  # edges of a row. Those that it does not need lead to itself.
    NODE_LINE = CACHE_LINE
    TERM_BYTES = 8

cdef enum:
    NODES_AHEAD = 64  # how early a node is fetched

cdef struct NodeTerms:
    float step
    float bias

cdef struct NodeQuery:
    # A sketch, with each half of its codes padded by zeros to the size of a node.
    int8_t* lows
    int8_t* highs
    int32_t offset
    float step


cdef inline const NodeTerms* terms_of(const uint8_t* node, Py_ssize_t size) noexcept nogil:
    return <const NodeTerms*>(node + size - TERM_BYTES)


cdef inline void lay_out(NodeQuery* query, const Sketch* sketch, Py_ssize_t width) noexcept nogil:
    memcpy(query.lows, sketch.codes, width // 2)
    memcpy(query.highs, sketch.codes + width // 2, width // 2)
    query.offset = nibble_offset(sketch)
    query.step = -2 * sketch.step


cdef inline void fetch_node(const uint8_t* node, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(size // CACHE_LINE):
        prefetch(node + line * CACHE_LINE)


cdef inline void estimate_nodes_as(
    Py_ssize_t size, const uint8_t* nodes, NodeQuery query, float bias_weight, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t known, float* estimates,
) noexcept nogil:
    """Write the estimates of the first `count` of the known rows, less the query's own squares.

    Inner products give biases no weight.
    """
    cdef const uint8_t* node
    cdef const NodeTerms* terms
    cdef ivec word, lows, highs
    cdef Py_ssize_t i, v
    cdef int32_t product
    for i in range(count):
        if i + NODES_AHEAD < known:
            fetch_node(nodes + rows[i + NODES_AHEAD] * size, size)
        node = nodes + rows[i] * size
        lows = highs = isplat(0)
        for v in range(size // sizeof(ivec)):
            word = iload(<const int32_t*>node + v * LANES)
            highs = dot4(highs, word, iload(<const int32_t*>query.highs + v * LANES))
            lows = dot4(lows, iand(word, isplat(0x0f0f0f0f)), iload(<const int32_t*>query.lows + v * LANES))
        product = isum(iadd(imul(lows, isplat(NIBBLE)), highs)) + query.offset
        terms = terms_of(node, size)
        estimates[i] = <float>product * (query.step * terms.step) + bias_weight * terms.bias


def fill_nodes(const int8_t[:, ::1] codes, const float[::1] steps, const float[::1] biases, Py_ssize_t width, out):
    """Write the nodes of these sketches."""
    cdef uint8_t[:, ::1] nodes = out
    cdef Py_ssize_t padded = round_up(width, PAD), i, j
    cdef Memory memory = Memory()
    cdef double* point = memory.doubles(padded)
    cdef double* rounded = memory.doubles(padded)
    cdef const double* zeros = memory.doubles(padded)
    cdef NodeTerms* terms
    cdef double step
    with nogil:
        for i in range(codes.shape[0]):
            for j in range(width):
                point[j] = rounded[j] = codes[i, j]
            step = to_nibbles(rounded, zeros, width // 2, &nodes[i, 0]) * steps[i]
            # Scaled so that a row's product with itself is right. Near rows then have the least error.
            step *= dot(point, point, padded) / max(dot(point, rounded, padded), 1.0)
            terms = <NodeTerms*>terms_of(&nodes[i, 0], nodes.shape[1])
            terms[0] = NodeTerms(<float>step, biases[i])
