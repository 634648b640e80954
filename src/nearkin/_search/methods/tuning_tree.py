"""Tuning constants for the kd-tree, and for the choice between it and the scan."""

# The shape of the tree. Refit with the `tree` suite.
NARROW_TREE_SHAPE = {
    "leaf_size": 32,  # a range of more points is cut, if a slot is free
    "leaf_fill": 0.7,  # how full a leaf comes out, on average
    "node_fill": 0.8,  # the share of its slots that a node is planned to use; uneven cuts take the rest
    "node_excess": 1.2,  # how many times its planned points a node takes before it gets another level
    "children_rounding": 0.7,  # added to a number of children before it is rounded down
}
WIDE_TREE_SHAPE = NARROW_TREE_SHAPE | {"leaf_size": 64}  # where boxes rule less out ...
WIDE_TREE_COLUMNS = 5  # ... from this many columns on

# Building it in threads. Refit with the `tree` and `cores` suites.
BUILD_THREADS_FROM_VALUES = 160_000  # rows times columns
PART_SAMPLE = 48  # the most sampled rows in a part
SAMPLE_PER_THREAD = 136  # this gives each thread about four parts, which evens out the load
BLOCK_VALUES = 1 << 17  # the most in a block, which must stay in the cache while it is cut

# A query starts from the threshold of the one before it, times 1 + excess. Refit with the `tree` suite.
THRESHOLD_GUESSING = {
    "from_k": 12,  # for fewer rows, the home leaf gives as good a threshold
    "excess": 0.5,  # at first
    "least_excess": 0.02,
    "greatest_excess": 16,
    "after_failure": 1.2,  # the excess is multiplied by these, so about one guess in ten fails
    "after_success": 0.98,
}

# Sharing out queries. Refit with the `tree` and `latency` suites.
TREE_QUERY_SECONDS = 1e-7  # roughly, before ...
TREE_COLUMN_FACTOR = 1.5  # ... this factor for each column ...
TREE_COSTLY_COLUMNS = 16  # ... up to this many
TREE_HEAP_UP_TO_K = 1  # leaves offer many rows at once, which a buffer takes faster than a heap
ROWS_PER_GROUPED_QUERY = 32  # with more, a batch does not repay reordering the rows' groups
SHORTEST_TREE_CHUNK = 512
TREE_CHUNK_LIMITS = (4096, 1 << 17)  # of the longest chunk, whose queries are sorted to sweep the tree ...
ROWS_PER_CHUNK_QUERY = 4  # ... and gain little from being denser than this

# The choice of method. Refit with the `auto` suite.
ALWAYS_TREE_COLUMNS = 4
FEW_ROWS = 200  # too few for a trial to pay
EXACT_SUM_COLUMNS = 16  # below this, a leaf's sums need no verifying
MOST_TREE_COLUMNS = 24  # where the scan has 8-bit codes
MOST_TREE_COLUMNS_UNQUANTISED = 64
TRIAL_QUERIES = 24
TRIAL_K = 6
SAMPLE_TREE_FROM_ROWS = 6000  # larger sets are tried on a tree of ...
SAMPLE_TREE_DIVISOR = 32  # ... one in this many rows ...
SAMPLE_TREE_LEAST_ROWS = 1024  # ... but no fewer than these
WHOLE_TREE_FACTOR = 1.6  # by which the whole tree's work exceeds the sample's, at the low end
BUILT_TREE_ALLOWANCE = 1.3  # a tree that is built may be this much slower than a scan that is not
HOPELESS_SHARE = 0.9  # of the sample: a tree that measures more rules nothing out
# Nanoseconds for the tree to measure a row: a constant, a term for each column, and a factor if it verifies.
TREE_ROW_NS = 0.3
TREE_VALUE_NS = 0.09
VERIFYING_FACTOR = 1.8
# Nanoseconds for the scan to answer a query: a constant, and a term in the root of the rows ...
SCAN_QUERY_NS = 350
SCAN_ROOT_NS = 2.4
SCAN_BASE_WIDTH = 16  # ... times the width over this ...
SCAN_WIDTH_POWER = 0.6  # ... to this power
UNQUANTISED_SCAN_SHARE = 0.5  # without codes, a row costs the scan this share of what it costs the tree
CATEGORIES_FACTOR = 2.5  # the codes tell categories apart poorly
# The same for the scan of rows with missing values: a constant, and terms for each row and each value.
MASKED_QUERY_NS = 3500
MASKED_ROW_NS = 0.09
MASKED_VALUE_NS = 0.009

# Searches by radius for `nearkin.spatial`. Refit with the `spatial` suite.
RANGE_CHUNKS = (
    64  # enough for any number of threads to share; weighted sums then do not depend on that number
)
RANGE_CHUNK_LIMITS = (256, 1 << 12)  # queries
PAIRS_PER_BATCH = 1 << 21  # about how many are held at a time, where the tree cannot count them
