# Blocks and segments. Refit with the suites `selection` (masks, large k) and `copies`.

# Indexing the allowed rows alone pays below this share of the rows ...
ALLOWED_SHARE = 1 / 4
# ... once there are enough queries to repay the build, which costs about as much as this many.
QUERIES_PER_BUILD = 256
# From this k, and this many queries, a search starts from a radius that a sample of the rows suggests.
GUESS_FROM = 64
GUESS_SAMPLE_SHARE = 1 / 16
# Above this share of the rows, k is so large that a radius rules little out.
GUESS_UP_TO_SHARE = 1 / 3
# A segment of this many rows costs less to rebuild than to search on its own.
SMALL_SEGMENT = 64
# Sparse rows are copied this many at a time.
SPARSE_BATCH_ROWS = 1 << 16

# With fewer rows than this, looking for copies costs more than measuring them.
COPIES_FROM_ROWS = 512
# A sample of this many times the root of the rows holds 8 copies if every row comes twice ...
COPIES_SAMPLE_FACTOR = 4
# ... and with this many, all rows are compared.
COPIES_IN_SAMPLE = 3
# Copies are folded if that leaves at most this share of the rows, or one row has the root of their number.
DISTINCT_SHARE = 7 / 8
# Where a filter leaves a tie among distinct rows unsettled, this many times as many are sought.
WIDENING = 4
