"""Tuning constants for sharing out a batch, for selection, and for sparse rows and bits."""

# Sharing a batch among threads. Refit with the `latency` and `overheads` suites.
THREADS_FROM_SECONDS = 1.5e-4  # work that pays for waking another thread
THREADS_FROM_CELLS = 1e8  # queries times stored values, where awkward data may outlast the estimate
STOPPABLE_FROM_SECONDS = 5e-3  # work from which the calling thread only watches for Ctrl-C
STOPPABLE_FROM_CELLS = 2e9  # the same, as a chunk's queries times stored values
SECONDS_PER_NEIGHBOUR = 2e-8  # to select and write one row of an answer
CHUNKS_PER_THREAD = 4  # several even out the load
NEIGHBOURS_PER_CHUNK = 1 << 21  # bounds the memory of a chunk's collectors
RADIUS_PAIRS_PER_CHUNK = 1 << 19  # the same for radius queries, whose whole answer is held besides
RADIUS_CHUNK_SHRINK = 4  # a chunk over that is searched again in this many pieces
PAIRS_PER_TASK = 1 << 16  # pairs of an answer that pay for a thread to copy or sort them

# Selection. Refit with the `selection` suite.
# For a larger k than these, sorting a buffer now and then is faster than a heap.
HEAP_UP_TO_K = 2  # in general
HEAP_UP_TO_K_ALONE = 32  # for a single query
HEAP_UP_TO_K_SPARSE = 32  # for sparse rows, which cost so much to verify that a limit without lag pays
K_PER_ROW_OF_LAG = 4  # a buffer is sorted, to lower the limit, once it holds k over this many rows to spare

# Sparse rows. Refit with the `sparse` suite.
SPARSE_SECONDS = 2e-6  # for a query ...
SPARSE_SECONDS_PER_ROW = 1e-9  # ... and for each row that it meets
SPARSE_CHUNK = 512  # queries that meet a strip of rows while its postings are in the cache
ROWS_PER_INVERTED_FILE = 1 << 18  # the most that one thread inverts at a time
INVERT_IN_THREADS_FROM = 200_000  # stored values
COLUMNS_PER_STORED_VALUE = 4  # with more, as from hashed features, only the columns in use get posting lists
DENSE_LIST_SHARE = 0.25  # a column that this share of the rows have is quicker to add for all, in vectors ...
DENSE_LIST_EXTRA_ROWS = 64  # ... if it has this many more, to pay for setting it up
SPARSE_ROWS_PER_SEED = 4  # with this many rows for each that is wanted, seeding a first limit pays
GRAPH_SECONDS = 5e-7  # for a query of a precomputed graph
GRAPH_CHUNK = 4096  # queries

# Boolean rows. Refit with the `bits` suite.
BITS_SECONDS = 2e-6  # for a query ...
BITS_SECONDS_PER_BIT = 1.5e-12  # ... and for each set bit of the rows that it meets
BITS_PER_CHUNK = 1 << 17  # the lists of a chunk's set bits stay in the second-level cache ...
BITS_CHUNK_RANGE = (32, 512)  # ... with a number of queries in this range
BITS_SIGN_ROWS = 16  # that are looked at to tell rows of -1 and 1 from rows of 0 and 1
BITS_BYTES_PER_TASK = 1 << 19  # of rows, which pay for a thread to transpose them

# Rows with missing values. Refit with the imputer's cases in the `tables` suite.
MASKED_FROM_ROWS = 512  # with fewer, the floating-point screen is as fast
MASKED_SECONDS = 3e-6  # for a query ...
MASKED_SECONDS_PER_CELL = 1e-11  # ... and for each stored value that it meets
MASKED_CHUNK_RANGE = (32, 512)  # queries
MASKED_STRIP_BYTES = 1 << 18  # of codes, which stay in the second-level cache
MASKED_CELLS_PER_TASK = 1 << 17  # stored values that pay for a thread to code them
MASKED_SAMPLE = (16, 128)  # queries and rows whose nearest distance sets the step ...
MASKED_STEPS_TO_NEAREST = 2048  # ... as about this many steps: more wrap too often, and fewer are too coarse
MASKED_VERIFIED_SHARE = 1 / 16  # a query that verifies this share of the rows ...
MASKED_VERIFIED_PER_K = 16  # ... and this many for each wanted, is quicker on the floating-point screen
