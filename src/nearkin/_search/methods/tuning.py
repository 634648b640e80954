"""Tuning constants of the search. `make bench ARGS=sweep` halves and doubles each, to show its worth.

Only those of approximate search change answers. After changing one, run test_recall.py.
"""

# --- Sizes that all methods share ---

CACHE_BYTES = 1 << 18  # of rows, which stay in the second-level cache while a chunk of queries reads them
FIRST_CACHE_BYTES = 1 << 14  # the same in the first-level cache, for a single tile of queries
CHUNK_VALUES = 1 << 20  # the most that a thread holds or builds at once
TASK_VALUES = 1 << 17  # to build, pairs to copy or calls of a function: worth a thread, yet short for Ctrl-C
RADIUS_PAIRS_PER_CHUNK = 1 << 19  # bounds the memory of a chunk, whose whole answer is held besides
CHUNKS_PER_THREAD = 4  # several even out the load

FEW_ROWS = 256  # too few to repay a trial or an index, and enough for a small sample
MANY_ROWS = 4096  # enough to repay an index, or a thread of their own
SMALL_SHARE = 1 / 8  # of the rows, the queries or an amount
TINY_SHARE = 1 / 16  # of the rows: a sample of them, or the candidates with which a query gives a screen up
CANDIDATES_PER_K = 16  # that it may have besides
K_PER_ROW_OF_LAG = 4  # a buffer is sorted, to lower the limit, once it holds k over this many rows to spare

QUERIES_PER_CALL = 8  # a call for fewer takes as long, since it reads all rows
FEW_QUERIES = 32  # the fewest that are worth answering together
MANY_QUERIES = 512  # more gain little from reading the rows together ...
MOST_QUERIES = 4096  # ... and more than these nothing

TRIAL_QUERIES = 24  # stored rows that show how a method would fare ...
TRIAL_K = 8  # ... in a search for this many, which a radius is taken to hold too
SMALL_SAMPLE, LARGE_SAMPLE = 512, 4096  # rows, from which a few or many leading directions are found
SUBSPACE_ITERATIONS = 2
LEADING_GAIN = 2.0  # directions lead if they hold this many times an even share of the variance, ...
LEADING_SHARE = 0.4  # ... or this share

# --- The one model of time, in `estimates`. The `small`, `random_jobs` and `cores` suites check it. ---

READING_SECONDS = 8e-11  # for a stored value, once for all queries; and for each query to meet it ...
CODE_SECONDS, SINGLE_SECONDS, EXACT_SECONDS = 3e-12, 1.5e-11, 1.5e-10  # ... as a code, in float32, in float64
CODED_SHARE = 0.45  # of the time of float32, for codes where the rows or the queries may be few
PAIR_COLUMNS = 10  # what a row costs a query beside its columns, ...
VERIFIED_COLUMNS = 160  # ... and to be verified or to get its codes
SCAN_QUERY_ROWS, SCAN_ROWS_PER_K = 16, 3  # the scan takes as long over a query as to verify so many
TREE_SECONDS = 7e-9  # for a query, times the square of the columns
TREE_BUILDING_SECONDS, SCAN_BUILDING_SECONDS = 4e-9, 4.5e-10  # for each value
PART_SECONDS = 4e-6  # to give one more thread a part of a direct search
CALL_SECONDS = 2e-5  # the same for a scan, and for any search that takes more than one compiled call
SETUP_SECONDS = 1.5e-4  # to wake another thread, or to choose a method and set it up
STOPPABLE_FROM_SECONDS = 5e-3  # work from which the calling thread only watches for Ctrl-C

# --- Identical rows ---

COPIES_SAMPLE_FACTOR = 4  # this times the root of the rows holds 8 copies if every row comes twice, ...
COPIES_IN_SAMPLE = 3  # ... and with this many, all rows are compared

# --- Sparse rows and missing values ---

DENSE_LIST_SHARE = 0.25  # a column that this share of the rows have is quicker to add for all, in vectors
MASKED_STEPS_TO_NEAREST = 2048  # in a typical nearest distance: more wrap too often, and fewer are too coarse

# --- The tree ---

TREE_SHAPE = {
    "leaf_size": 32,  # a range of more points is cut, if a slot is free; twice this beyond FEW_COLUMNS
    "fill": 0.75,  # how full a leaf or a node comes out, on average
    "node_excess": 1.2,  # how many times its planned points a node takes before it gets another level
}
# A query starts from the threshold of the one before it, times 1 + an excess.
THRESHOLD_GUESSING = {
    "from_k": 12,  # for fewer rows, the home leaf gives as good a threshold
    "step": 0.2,  # a failure raises the excess by this share, ...
    "successes": 10,  # ... and so many successes undo that
}
PART_SAMPLE = 48  # the most sampled rows in a part that one thread grows

# Tree or scan. These matter only where the two are close, which the `auto` suite checks.
FEW_COLUMNS = 4  # always go to the tree
MOST_TREE_COLUMNS = 24  # where the scan has 8-bit codes
MOST_TREE_COLUMNS_UNQUANTISED = 64
WHOLE_TREE_FACTOR = 2.5  # what the whole tree costs, build included, over the work on a sample
# Costs, in values that the tree measures. A row counts for FEW_COLUMNS more than it has.
VERIFYING_FACTOR = 1.8  # where a leaf's sums are not the distances
SCAN_QUERY_VALUES = 5800  # for the scan to answer a query, ...
SCAN_ROOT_VALUES = 40  # ... and this times the root of the rows
CATEGORIES_FACTOR = 2.5  # the codes tell categories apart poorly
MASKED_QUERY_VALUES = 57_000  # for a query with missing values, beside a SMALL_SHARE of the rows' values

# --- The scan ---

# When it builds what, in queries asked so far.
CODES_FROM_QUERIES = 11  # codes for wide rows
CELLS_FROM_QUERIES = 32
PLAN_FROM_QUERIES = 64  # a sample's choice between those and cells; so many small calls make it *served*
HEAD_FROM_QUERIES = 900  # a larger sample's choice of a head, for the sake of projecting the rows, ...
HEAD_FROM_PAIRS = 4e7  # ... and as many more as read this many rows, for the sake of the sample

# Cells.
CELL_ROWS = 1600  # smaller cells are skipped more often, but each costs a query some work; ...
CELL_ROWS_PER_ROOT = 10  # ... they have this times the root of the rows if that is more
CELL_ROUNDS = 8  # of making cells, each from the outliers of the round before
CELL_AXES = 8  # along which a cell has its box, ...
ALL_AXES_UP_TO = 12  # ... unless the rows have no more columns than this
# A grid's half-width is the lesser of two, from the half-widths that a sample's rows need.
GRID = {
    "slack": 1.15,  # times the greatest
    "bulk_quantile": 2 / 3,
    "bulk_factor": 1.8,  # times the one at that quantile, which leaves heavy tails out
}

# Wide rows.
WIDE_FROM_COLUMNS = 96
SELF_JOIN_FROM_COLUMNS = 24  # the same for a search of the rows against themselves
WIDE_FROM_ROWS = 2048
WIDE_UP_TO_K = 1024
UNEVEN_BELOW_SHARE = 0.8  # inner products take rows longest first if the median is below this of the longest
ERROR_MARGINS = 3  # over the root of the columns: a first estimate's margins, about four standard errors
FETCHED_LINES = 72  # of codes at once: of the next strip during each tile, or else of survivors

# Codes, heads or cells. Costs are of one pair, in columns of the tile.
POOR_CODES_FROM = 8  # sample rows that survive the codes for each that should
NEAR_NEIGHBOURS_BELOW = 0.8  # half a squared distance over a squared length: about 1 for independent columns
WIDEST_HEAD = 256
HALF_PRECISION_BYTES = 1.58  # the most that codes and head may take for each column of a half-precision row
RESCORE_COLUMNS = 2500  # to rescore a pair, ...
RESCORE_PER_COLUMN = 2.7  # ... and for each column
BOX_REACH = 2  # a query scans about as many rows as are within this many reaches of it along the axes
CELL_PAIR_FACTOR = 1.3  # cells quantise a query again and again
SELF_JOIN_COLUMNS = 8e5  # what shortlists cost each row beyond what cells would
HEAD_BELOW_SHARE = 0.85  # of the cost of codes alone, or else a head is not worth making

# --- Approximate search ---

# Below these sizes exact search is as fast.
APPROXIMATE_FROM_ROWS = 20_000
APPROXIMATE_FROM_COLUMNS = 12
APPROXIMATE_FROM_VALUES = 500_000
APPROXIMATE_ROWS_PER_NEIGHBOUR = 64  # the fewest rows for each of the k

# What spares a build that would not pay. `Difficulty` explains the terms.
NOISE_RANK = 0.16  # above it nothing is built, even for single queries
PROBED_PER_RANK = 0.35  # times the square of log(1 / (1 - recall)), as a share of the rows
TIED_WITHIN = 0.04  # of a row's distance from the origin
PROMISING_SHARE = 0.6  # the most that lists may cost, as a share of exact search, to be worth building

# The sketches and the lists.
SKETCH_WIDTH_FACTOR = 9  # a sketch has about this times the root of the number of columns ...
SKETCH_WHOLE_UP_TO = 128  # ... unless they are so few that it keeps them all
TAIL_WEIGHT = 0.5  # near rows have similar tails, so only this much of a tail's square counts
LISTS_FACTOR = 3.5  # there are this times the root of the number of rows, ...
MOST_LISTS = 4096  # ... up to this, which keeps the build linear
ROWS_PER_CENTRE = 24  # in the sample for k-means
SPREAD_WEIGHT = 0.3  # few of a wide list's rows are near a query, so this much of its spread counts too

# How far a query looks. `Probing` explains each.
SHORTLIST_BASE = 22  # rows, ...
SHORTLIST_PER_K = 1.5  # ... and so many more for each of the k
FIRST_LISTS = 8  # at least
LEAST_GROWTH = 1.3
LEAST_DEPTH = 1.5  # plus log(1 / (1 - recall)), which also multiplies the next two
VERIFY_DEPTH = 1.3
VERIFY_DEPTH_PER_ROOT = 0.4  # of the depth: the dearer the lists, the less it pays to lose rows here
LOG_MISS_BEYOND_L2 = 2.0  # added to that logarithm for norms that Euclidean estimates rank poorly
LIKELY_DEVIATIONS = 4  # of the cosine between random directions, ...
MOST_SQUARED_COSINE = 0.1  # ... but in few columns at most this times the logarithm
ROWS_PER_VERIFIED = 4.0
SAFEGUARD_WORK = 1.1  # the factor by which `Safeguards` may raise the cost of a typical query
LOWEST_DEPTH = 2.0  # that calibration tries
DEPTH_GUESS = 4.0  # where it starts, times the logarithm

# The graph.
GRAPH_FROM_ROWS = 100_000  # with fewer, the lists' codes stay in the cache
VARIANCE_HELD = 0.92  # a node has the fewest cache lines whose sketch holds this share
LEAF_ROWS = 1500  # on average
LEAVES_PER_ROW = 6
EDGES_PER_LEAF = 8  # one of which leads to the row itself
PRUNING_FACTOR = 1.3  # of squared distances; more keeps more edges
SPARE_ROWS = 3  # `WalkEffort` explains this and the next
ESTIMATE_NOISE = 0.03
UNLIKE_MISS_FACTOR = 2.5  # queries unlike the rows miss up to this many times as much as the trials
REMOTE_FENCE = 2.0  # a query is remote beyond this many interquartile ranges above the trials' upper quartile

# Queries that probe together.
BATCHED_QUERIES = 128  # more would share more lists, but their own state would not fit the cache
BATCHED_SHORTLISTS = 4  # a query goes on alone if it verifies more than this many times its shortlist, ...
BATCHED_BLOCKS = 8192  # ... or needs room for more blocks than this

# Measuring recall.
RECALL_TOLERANCE = 0.02  # how far below its target the recall of a checked batch may fall ...
STANDARD_ERRORS = 2.5  # ... with this many standard errors to spare
UNCHECKED_TOLERANCE = 0.05  # the same for other queries, of any kind
MISS_CORRELATION = 0.07  # between two neighbours of one query, which sets the size of a sample
LEAST_SAMPLE = 128  # queries; fewer could miss a failing part of the batch. A batch of twice this is checked.
QUERIES_PER_CHECKED = 100  # a larger sample is one in this many of its batch
CHECK_ROOM = 1.5  # a sample without misses passes with this many times the standard errors that it needs
TRIALS_PER_SAMPLE = 2  # calibration measures this many times a full sample, and a check at most
EASED_FROM_SAMPLES = 80  # a batch this many times its sample may take less effort than the trials did; ...
EASY_EASED_FROM_SAMPLES = 12  # ... this many will do if it misses under half of what it may
NEAR_COPY_SHARE = 0.4  # see ListEngine.mark_near_copies

# What the model of time needs besides.
SKETCH_SECONDS = 3.3e-6  # to sketch a query, rank the centres and keep a shortlist
LONE_QUERY_FACTOR = 3.0  # for a query that shares the reading of its lists with no other
WALK_SECONDS = 1.8e-5  # a walk seldom takes less, and linking a row into the graph takes about two
