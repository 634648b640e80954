# Approximate search of a graph. See "The graph" in docs/approximate.md.
# As in the lists, every sum is of integers or in a fixed order.
include "graph/nodes.pxi"
include "graph/edges.pxi"
include "graph/walker.pxi"
include "graph/engine.pxi"
