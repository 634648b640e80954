# The kd-tree.
include "tree/partition.pxi"
include "tree/nodes.pxi"
include "tree/tree.pxi"
