"""Tuning constants of the search. Each group names the benchmark suite that refits it."""

from math import inf

# --- Metrics without a kernel ---

# Metrics that SciPy or a function computes. Refit with the "metrics" suite.
PAIRWISE_BLOCK_VALUES = 1 << 17  # a block of rows stays in the cache while a chunk of queries meets it ...
PAIRWISE_LEAST_BLOCK_ROWS = 256  # ... but has enough rows to repay a call
PAIRWISE_DISTANCES_AT_ONCE = 1 << 19
PAIRWISE_TERMS_PER_CHUNK = 1 << 28  # short enough for Ctrl-C
FUNCTION_CALLS_PER_CHUNK = 1 << 16  # likewise

# --- Blocks and segments ---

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

# --- Batches, selection, sparse rows, bits and missing values ---

# Sharing a batch among threads. Refit with the `latency` and `overheads` suites.
THREADS_FROM_SECONDS = 1.5e-4  # work that pays for waking another thread
THREADS_FROM_VALUES = 1e8  # queries times stored values, where awkward data may outlast the estimate
STOPPABLE_FROM_SECONDS = 5e-3  # work from which the calling thread only watches for Ctrl-C
STOPPABLE_FROM_VALUES = 2e9  # the same, as a chunk's queries times stored values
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
MASKED_SECONDS_PER_VALUE = 1e-11  # ... and for each stored value that it meets
MASKED_CHUNK_RANGE = (32, 512)  # queries
MASKED_STRIP_BYTES = 1 << 18  # of codes, which stay in the second-level cache
MASKED_VALUES_PER_TASK = 1 << 17  # stored values that pay for a thread to code them
MASKED_SAMPLE = (16, 128)  # queries and rows whose nearest distance sets the step ...
MASKED_STEPS_TO_NEAREST = 2048  # ... as about this many steps: more wrap too often, and fewer are too coarse
MASKED_VERIFIED_SHARE = 1 / 16  # a query that verifies this share of the rows ...
MASKED_VERIFIED_PER_K = 16  # ... and this many for each wanted, is quicker on the floating-point screen

# --- The tree ---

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
ROWS_PER_BUILDING_THREAD = 8192  # past the first two; smaller parts cost more to plan than they save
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
WHOLE_TREE_FACTOR = 1.9  # by which the whole tree's work exceeds the sample's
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

# --- The scan ---

# When the scan builds what, in queries asked so far. Refit with the `latency` suite.
# What a call counts for beside its queries, since it reads all rows however few they are.
QUERIES_PER_CALL = 8
CODES_FROM_QUERIES = 11  # codes for wide rows
CELLS_FROM_QUERIES = 32
PLAN_FROM_QUERIES = 64  # a sample's choice between those codes and cells
HEAD_FROM_QUERIES = 900  # a larger sample's choice of a head, for the sake of projecting the rows, ...
HEAD_FROM_PAIRS = 4e7  # ... and as many more as meet this many rows, for the sake of the sample
SMALL_CALL_QUERIES = 32  # an index that has had so few at a time ...
SERVED_FROM_CALLS = 64  # ... this many times is being served, and takes the form that answers soonest

# Rough seconds for one query, which decide how threads share a batch. Refit with the `latency` suite.
SCAN_SECONDS = 1e-6  # with no rows
SCAN_EXTRA_COLUMNS = 8  # what a row costs beside its columns
CODE_SECONDS = 3e-12  # for each column of each row
FLOAT_SECONDS = 2e-10  # the same without codes
SHARED_ROWS_BELOW_QUERIES = 6  # with fewer queries for each thread, the threads share the rows ...
SHARED_ROWS_BELOW_SECONDS = 0.05  # ... unless a query takes so long that Ctrl-C must be able to stop it
QUANTISE_IN_THREADS_FROM_VALUES = 2e5  # values that pay for building in several threads
TASKS_PER_THREAD = 4  # several even out the load

# Cells. Refit with the `scan` suite.
CELL_ROUNDS = 8  # of making cells, each from the outliers of the round before
LAST_ROUND_BELOW_ROWS = 256
LEAST_CELL_ROWS = 1600  # smaller cells are skipped more often, but each costs a query some work
CELL_ROWS_PER_ROOT = (
    (256, 10),
    (inf, 5),
)  # below so many columns, a cell has this times the root of the rows
OBVIOUS_CUT_SHARE = 1 / 8  # a cell is cut down to this share of its size where the cut is obvious ...
OBVIOUS_CUT_ROWS = 400  # ... but not below this
FIRST_CUT_SHARE = 3 / 4  # of the rows, the largest range after the first cut
CUT_THREADS_FROM_ROWS = 20_000
BOXLESS_CELL_ROWS = 8192
CELL_AXES = 8
ALL_AXES_UP_TO = 12  # rows with so few columns keep them all as axes
LOADED_ROWS_PER_TASK = 1 << 15
CELLS_PER_TASK = 16
TRIM_FROM_SHARE = 1 / 8  # of outliers, at which the memory that they leave is given back
SHORTEST_CELL_CHUNK = 384  # queries
LONGEST_CELL_CHUNKS = (48, 4096)  # the range of the most queries in a chunk, which is set by ...
CELL_CHUNK_DOUBLES = 1 << 20  # ... the room for its queries and their distances to the boxes

AXES = {
    "sample": 128,  # differences of rows in each iteration
    "iterations": 4,
    "enough_share": 0.4,  # axes are kept if they hold this share of the variance ...
    "enough_gain": 1.6,  # ... or this many times an even share
}

# A grid's half-width is a factor times a quantile of the half-widths that single rows need. It is the light
# one unless that is over `heavy_from` times the bulk's. Then the tails are heavy, and it is the lesser of the
# heavy one, which is of the bulk, and the inner one.
_NARROW_GRID = {
    "light_quantile": 1.0,
    "light_factor": 1.15,
    "bulk_quantile": 2 / 3,
    "heavy_from": 1.8,
    "heavy_factor": 1.8,
    "inner_quantile": 1.0,
    "inner_factor": 2.0,
}
# The innermost of wide rows are everyone's neighbours, and get the finest grid.
_WIDER_GRID = _NARROW_GRID | {"heavy_factor": 1.25, "inner_quantile": 1 / 7}
GRIDS = (  # for rows below so many columns
    (17, _NARROW_GRID),
    (49, _NARROW_GRID | {"heavy_factor": 1.5}),
    (113, _WIDER_GRID),
    # Rounding errors add up over the columns, so these need a fine grid more than few outliers.
    (inf, _WIDER_GRID | {"light_quantile": 0.9, "light_factor": 1.06}),
)

_NARROW_VISITS = {
    "near_share": 0.1,  # of the sum at a query's reach: boxes this near are visited before the rest
    "typical_radius": 0.4,  # of a cell's radius: how far past its centre a query's neighbours are expected
    "strip_bytes": 1 << 18,  # of codes, which stay in the L2 cache
    "panel_rows": 8,  # the fewest rows ...
    "panel_queries": 2,  # ... and queries for which the floating-point screen lays a panel out
    "first_room": 24,  # for a query's candidates
    "most_room": 256,  # and k more; then they are verified
    "sets_per_wanted": 4,  # in looking for the best few of a strip's scores
    "crowd_per_wanted": 3,  # hits are many if they pass this times k ...
    "crowd_extra": 16,  # ... and this many more
    "growth": 4,  # how many times more are taken when the best few were too few
    "eager_shift": 4,  # the limit may lag by k >> this many rows after a strip's best hits, ...
    "usual_shift": 3,  # ... after candidates, ...
    "lazy_shift": 1,  # ... and otherwise
    "trial_tiles": 2,  # after so many tiles, a grid is poor if it lets through ...
    "poor_one_in": 4,  # ... one row in this many
}
VISITS = ((64, _NARROW_VISITS), (inf, _NARROW_VISITS | {"panel_queries": 8}))  # below so many columns

# Wide rows. Refit with the `embeddings` and `graphs` suites.
WIDE_FROM_COLUMNS = 96
PAIRS_FROM_COLUMNS = 24  # the same for a search of the rows against themselves
WIDE_FROM_ROWS = 2048
PRODUCT_CODES_FROM_ROWS = 128  # inner products have no cells to fall back on
WIDE_UP_TO_K = 1024
WIDE_UP_TO_SHARE = 1 / 8  # k, of the rows
CENTRE_SAMPLE = 256  # rows
# Inner products take rows longest first if the median is below this share of the longest.
UNEVEN_BELOW_SHARE = 0.8
QUANTISED_VALUES_PER_TASK = 1 << 21
ERROR_MARGINS = 3  # over the root of the columns: a first estimate's caution, about four standard errors
SHORTLIST_PER_K = 16  # a query gives up when its list passes this times k, ...
SHORTLIST_EXTRA = 256  # ... and this, ...
SHORTLIST_SHARE = 1 / 32  # ... and, unless all rows are listing at once, this share of the rows, ...
SHORTLIST_MOST = 8192  # ... up to this many
UNSETTLED_SHARE = 1 / 4  # of a batch, from which cells take over for good
WIDE_CHUNK_BYTES = 1 << 21  # of queries' codes
LONGEST_WIDE_CHUNK = 2048
SHORTEST_WIDE_CHUNK = 1280
PAIRED_ROWS = (256, 4096)  # the range of the size of the ranges of rows that meet in pairs
PAIRED_RANGES_PER_THREAD = 12

WIDE = {
    "strip_bytes": 1 << 18,  # of codes, which stay in the L2 cache
    "short_strip_bytes": 1 << 14,  # for a single tile of queries, in the L1 cache
    "headed_strip_bytes": 1 << 19,  # with heads, since only survivors' codes are read
    "dense_one_in": 10,  # if one row in this many passes a query's head, the tile takes all the codes, ...
    "packing_rows": 2,  # ... once this many strips' worth of such rows have been rescored one by one
    "fetched_lines": 72,  # of codes at once: of the next strip during each tile, or else of survivors
    "sets_per_wanted": 4,  # in looking for the best few of a strip's bounds
    "survivors_one_in": 400,  # the share of rows at which one more level of a head saves what it costs
    "level_fall": 0.3,  # a query's levels fall by this after a strip with no survivors, ...
    "level_rise": 0.6,  # ... and rise by at most this
    "near_groups": 7,  # that a query visits after its own and before the rest
}

# The plan. Refit with the `embeddings` suite.
FIRST_SAMPLE = 512  # rows, for a first look at a few directions
HEAD_SAMPLE = 4096  # rows from which the head's directions and the groups' centres are found
TEST_ROWS_SHARE = 1 / 4  # other rows, on which they are tried, for each of those
SCAN_TRIAL_QUERIES = 32
SCAN_TRIAL_K = 10
SUBSPACE_ITERATIONS = 2
POOR_CODES_FROM = 8  # sample rows that survive the codes for each that should
NEAR_NEIGHBOURS_BELOW = 0.8  # the limit over a squared length, which is about 1 among independent columns
FLAT_BELOW_SHARE = 0.06  # no head is tried if the first directions hold less of the variance than this, ...
FLAT_BELOW_GAIN = 1.3  # ... or than this many times an even share
SPARE_HEAD_COLUMNS = 32  # beyond the best width for all queries together, since each uses only what it needs
WIDEST_HEAD = 256
WIDEST_HEAD_SHARE = 1 / 2  # of the columns
# For each column of a half-precision row, the most that its codes and head may take.
HALF_PRECISION_BYTES = 1.58
ROW_TERM_BYTES = 24  # what a row's codes take beside their columns, and its head again
CENTRE_ITERATIONS = 2
GROUP_ROWS = 1024
MOST_GROUPS = 64
# The cost of a pair, in columns of the tile.
PAIR_COLUMNS = 20  # beside its columns
RESCORE_COLUMNS = 2500  # to rescore it ...
RESCORE_PER_COLUMN = 2.7  # ... and for each column
BOX_REACH = 2  # a query visits about as many rows as are within this many reaches of it along the axes
CELL_PAIR_FACTOR = 1.3  # cells quantise a query again and again
MUTUAL_PAIR_FACTOR = 0.6  # each pair meets once, but for two queries
MUTUAL_LISTING_COLUMNS = 8e5  # what shortlists cost each row beyond what cells would
CLEARLY_CELLS_COLUMNS = 50  # no head costs less
HEAD_BELOW_SHARE = 0.85  # of the cost of codes alone, or else a head is not worth making

# --- Approximate search, the only part in which they change answers ---

# Refit all of these with the `recall` suite, and then run test_recall.py.

# Below these sizes exact search is as fast.
APPROXIMATE_FROM_ROWS = 20_000
APPROXIMATE_FROM_COLUMNS = 12
APPROXIMATE_FROM_VALUES = 500_000
APPROXIMATE_ROWS_PER_NEIGHBOUR = 64  # the fewest rows for each of the k
APPROXIMATE_ALLOWED_SHARE = 0.25  # the least share of the rows that a mask must allow ...
MASK_SAMPLE = 256  # ... as judged from this many

# The outlook, which spares a build that would not pay. `Outlook` explains the terms.
OUTLOOK_SAMPLE = (24, 8)  # rows, and neighbours of each; whole tiles
OUTLOOK_MOST_CENTRES = 1024  # there are as many as the root of the number of rows, up to this
NOISE_RANK = 0.16  # above it nothing is built, even for single queries
PROBED_PER_RANK = 0.35  # times the square of log(1 / (1 - recall)), as a share of the rows
TIED_WITHIN = 0.04  # of a row's distance from the origin
PROMISING_SHARE = 0.6  # the most that lists may cost, as a share of exact search, to be worth building

# The sketches.
SKETCH_WIDTH_FACTOR = 9  # a sketch has about this times the root of the number of columns ...
SKETCH_WHOLE_UP_TO = 128  # ... unless they are so few that it keeps them all
SKETCH_VARIANCE = 0.8  # it is narrower if fewer columns hold this share of the variance, ...
SKETCH_LEAST_WIDTH = 160  # ... but has at least this many
ORIGIN_SAMPLE = 255  # rows whose median is the origin
BASIS_SAMPLE = 4096  # rows from which the principal components are found
BASIS_ITERATIONS = 2  # of subspace iteration
VARIANCE_SAMPLE = 256  # rows on which the share of the variance is measured
TAIL_WEIGHT = 0.5  # near rows have similar tails, so only this much of a tail's square counts

# The lists.
LISTS_FACTOR = 3.5  # there are this times the root of the number of rows, ...
MOST_LISTS = 4096  # ... up to this, which keeps the build linear
ROWS_PER_CENTRE = (8, 24)  # in the sample that each iteration of k-means sees
SPREAD_WEIGHT = 0.3  # few of a wide list's rows are near a query, so this much of its spread counts too
LIST_REGIONS = 32  # lists are numbered by the nearest of this many, so that near ones lie together
BUILD_CHUNK_VALUES = 1 << 20  # values that a thread takes at once while building
ASSIGN_CHUNK_VALUES = 1 << 28  # the same for finding nearest centres, as their values times rows

# How far a query looks. `Effort` explains each.
POOL_BASE = 22  # rows, ...
POOL_PER_NEIGHBOUR = 1.5  # ... and so many more for each of the k
FIRST_LISTS = 8  # at least
LEAST_GROWTH = 1.3
LEAST_DEPTH = 1.5  # plus the next
LEAST_DEPTH_PER_RARITY = 1.0  # rarity is log(1 / (1 - recall)); it multiplies the next two as well
VERIFY_DEPTH = 1.3
VERIFY_DEPTH_PER_ROOT = 0.4  # of the level: the dearer the lists, the less it pays to lose rows here
RARITY_BEYOND_L2 = 2.0  # added to it for norms that Euclidean estimates rank poorly
LIKELY_DEVIATIONS = 4  # of the cosine between random directions, ...
MOST_SQUARED_COSINE = 0.1  # ... but in few columns at most this times the rarity, ...
MOST_WIDE_SQUARED_COSINE = 0.6  # ... or this for a wide list
UNCHECKED_AS_FOR_RECALL = 0.95  # queries that nothing checks take at least this caution
ROWS_PER_VERIFIED = 4.0
MOST_VERIFIED_SHARE = 1 / 16  # of the rows
LEAST_LEVEL = 2.0  # of `Effort.depth`
LEVEL_GUESS = 4.0  # where the search for a level starts, times log(1 / (1 - recall))
LEVEL_TOLERANCE = 1.13  # the search for a level ends once it is known within this factor

# Queries that probe together.
COHORT_SIZE = 128  # more would share more lists, but their own state would not fit the cache
COHORT_POOLS_VERIFIED = 4  # a query leaves its cohort if it verifies more than this many times its pool, ...
COHORT_SHELVES = 8192  # ... or needs room for more shelves than this

# Measuring recall.
RECALL_TOLERANCE = 0.02  # how far below its target the recall of a checked batch may fall ...
STANDARD_ERRORS = 2.5  # ... with this many standard errors to spare
MISS_CORRELATION = 0.07  # between two neighbours of one query, which sets the size of a sample
LEAST_SAMPLE = 128  # queries; fewer could miss a failing part of the batch
QUERIES_PER_CHECKED = 100  # a larger sample is one in this many of its batch, ...
MOST_CHECKED_SAMPLES = 3  # ... up to this many times the full one that `sample_size` gives
CHECK_ROOM = 1.5  # a sample without misses passes with this many times the standard errors that it needs
TRIALS_PER_SAMPLE = 2  # calibration measures this many times a full sample
CHECKED_FROM_QUERIES = 256
EASED_FROM_SAMPLES = 80  # a batch this many times its sample may take less effort than the trials did; ...
EASY_EASED_FROM_SAMPLES = 12  # ... this many will do ...
EASY_MISSES = 0.5  # ... if it misses under this share of what it may
STRANGE_QUERIES = 200  # of each kind that is made up to be unlike the rows; ...
STRANGE_MEAN_OF = 8  # ... one kind is means of this many rows, ...
STRANGE_STRETCH = 2.0  # ... and one is pushed outwards by this many times its distance from those
STRANGE_TOLERANCE = 0.07  # how far below the target their recall may fall, ...
STRANGE_RISE = 1.3  # ... or else the level rises by this factor, ...
STRANGE_MOST_RISE = 3.0  # ... up to this times the calibrated one ...
STRANGE_MOST_LEVEL = 16.0  # ... or to this
NEAR_COPY_LISTS = 8  # see ListEngine.mark_near_copies
NEAR_COPY_SHARE = 0.4

# Costs, in nanoseconds. Only their ratios matter.
QUERY_COST = 3300.0  # to sketch a query, rank the centres and keep a shortlist
ESTIMATED_ROW_COST = 0.23  # for a row of a list, ...
ESTIMATED_VALUE_COST = 0.0022  # ... and for each column of its sketch
VERIFIED_ROW_COST = 30.0  # for an exact distance, ...
VERIFIED_VALUE_COST = 0.15  # ... and for each column
EXACT_ROW_COST = 0.06  # for a row in an exact search of many queries, ...
EXACT_VALUE_COST = 0.0014  # ... and for each column
EXACT_LEAST_QUERIES = 10  # an exact search of fewer queries takes as long, since it reads all rows

# Sharing a batch among threads.
APPROXIMATE_SECONDS = 6e-6  # for a query ...
APPROXIMATE_SECONDS_PER_COST = 1.5e-10  # ... and for each unit of what exact search would cost it
APPROXIMATE_CHUNK_RANGE = (16, 2048)  # queries
