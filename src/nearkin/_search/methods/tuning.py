"""Tuning constants of the search. `make bench ARGS=sweep` halves and doubles each, to show its worth.

Only those of approximate search change answers. After changing one, run test_recall.py.
"""

# --- Sizes that all methods share ---

CACHE_BYTES = 1 << 18  # of rows, which stay in the second-level cache while a chunk of queries reads them
FIRST_CACHE_BYTES = 1 << 14  # the same in the first-level cache, for a single tile of queries
CHUNK_VALUES = 1 << 20  # the most that a thread holds or builds at once

FEW_ROWS = 256  # too few to repay a trial or an index, and enough for a small sample
SMALL_SHARE = 1 / 8  # of the rows or the queries
QUERIES_PER_CALL = 8  # a call for fewer takes as long, since it reads all rows
FEW_QUERIES = 32  # the fewest that are worth answering together
MANY_QUERIES = 512  # more gain little from reading the rows together ...
MOST_QUERIES = 4096  # ... and more than these nothing

TRIAL_QUERIES = 24  # stored rows that show how a method would fare ...
TRIAL_K = 8  # ... in a search for this many
LARGE_SAMPLE = 4096  # rows from which many leading directions are found
SUBSPACE_ITERATIONS = 2
LEADING_GAIN = 1.6  # directions lead if they hold this many times an even share of the variance, ...
LEADING_SHARE = 0.4  # ... or this share

# A query gives a screen up if its candidates pass a share of the rows, and some for each row that is wanted.
CANDIDATE_SHARE = 1 / 16
CANDIDATES_PER_K = 16

# --- Threads. The sweep runs on one, so these are checked by the `cores` and `latency` suites. ---

CHUNKS_PER_THREAD = 4  # several even out the load
BUILD_THREADS_FROM_VALUES = 160_000  # rows times columns
PAIRS_PER_TASK = 1 << 16  # pairs of an answer that pay for a thread to copy or sort them
THREADS_FROM_SECONDS = 1.5e-4  # work that pays for waking another thread
STOPPABLE_FROM_SECONDS = 5e-3  # work from which the calling thread only watches for Ctrl-C
QUERY_SECONDS = 1e-6  # roughly, with no rows; and then ...
NEIGHBOUR_SECONDS = 2e-8  # ... for each row of the answer, ...
CODE_SECONDS = 3e-12  # ... for each byte of codes that is screened, ...
FLOAT_SECONDS = 2e-10  # ... for each value without codes, ...
TREE_SECONDS = 4e-8  # ... or in the tree, times the square of the columns
PAIR_COLUMNS = 16  # what a row costs a query beside its columns

# --- Selection ---

K_PER_ROW_OF_LAG = 4  # a buffer is sorted, to lower the limit, once it holds k over this many rows to spare
RADIUS_PAIRS_PER_CHUNK = 1 << 19  # bounds the memory of a chunk, whose whole answer is held besides

# --- Direct search, or a method. The `small` and `random_jobs` suites check these. ---

READING_SECONDS = 8e-11  # for a stored value, once for all queries; ...
SINGLE_SECONDS = 1.5e-11  # ... and for each query to meet it in float32
CODED_SHARE = 0.45  # of those two, for its code
SCREENED_COLUMNS = 10  # what a row costs beside its columns, ...
VERIFIED_COLUMNS = 160  # ... and to be verified or to get its codes
RADIUS_ROWS = 16  # that a radius is taken to hold
SCAN_ROWS_PER_K = 4  # that the scan verifies
SCAN_QUERY_ROWS, TREE_QUERY_ROWS = 32, 3  # a query costs as much as so many more verified rows
CALL_SECONDS = 2e-5  # for any search that takes more than one compiled call
PART_SECONDS = 4e-6  # to give one more thread a part of a compiled call
LIKELY_TREE_COLUMNS = 16
TREE_VALUE_SECONDS = 7e-9  # times the square of the columns
TRIAL_SECONDS = 2e-4  # to choose a method and set it up, ...
TREE_BUILDING_SECONDS, SCAN_BUILDING_SECONDS = 4e-9, 4.5e-10  # ... and then for each value
# Added rows are written after those of a block until it has so many, or so many values.
OPEN_ROWS = 1 << 12  # or FEW_ROWS in a prepared index, whose searches may not build on them
OPEN_VALUES = 1 << 21
PREPARED_GROWTH = 8  # see `Recipe.growth`

# --- Identical rows ---

COPIES_FROM_ROWS = 512  # with fewer, looking for copies costs more than measuring them
COPIES_SAMPLE_FACTOR = 4  # this times the root of the rows holds 8 copies if every row comes twice, ...
COPIES_IN_SAMPLE = 3  # ... and with this many, all rows are compared
DISTINCT_SHARE = 7 / 8  # copies are folded if that leaves at most this, or one row has the root of them all
WIDENING = 4  # where a filter leaves a tie among distinct rows unsettled, this many times as many are sought

# --- Sparse rows, missing values and functions ---

ROWS_PER_INVERTED_FILE = 1 << 18  # the most that one thread inverts at a time
COLUMNS_PER_STORED_VALUE = 4  # with more, as from hashed features, only the columns in use get posting lists
DENSE_LIST_SHARE = 0.25  # a column that this share of the rows have is quicker to add for all, in vectors
MASKED_STEPS_TO_NEAREST = 2048  # in a typical nearest distance: more wrap too often, and fewer are too coarse
FUNCTION_CALLS_PER_CHUNK = 1 << 16  # short enough for Ctrl-C

# --- The tree ---

TREE_SHAPE = {
    "leaf_size": 32,  # a range of more points is cut, if a slot is free; twice this beyond FEW_COLUMNS
    "leaf_fill": 0.7,  # how full a leaf comes out, on average
    "node_fill": 0.8,  # the share of its slots that a node is planned to use; uneven cuts take the rest
    "node_excess": 1.2,  # how many times its planned points a node takes before it gets another level
    "children_rounding": 0.7,  # added to a number of children before it is rounded down
}
# A query starts from the threshold of the one before it, times 1 + excess.
THRESHOLD_GUESSING = {
    "from_k": 12,  # for fewer rows, the home leaf gives as good a threshold
    "excess": 0.5,  # at first
    "least_excess": 0.02,
    "greatest_excess": 16,
    "after_failure": 1.2,  # the excess is multiplied by these, so about one guess in ten fails
    "after_success": 0.98,
}
ROWS_PER_BUILDING_THREAD = 8192  # past the first two; smaller parts cost more to plan than they save
PART_SAMPLE = 48  # the most sampled rows in a part that one thread grows
ROWS_PER_GROUPED_QUERY = 32  # with more, a batch does not repay reordering the rows' groups

# Tree or scan. These matter only where the two are close, which the `auto` suite checks.
FEW_COLUMNS = 4  # always go to the tree
MOST_TREE_COLUMNS = 24  # where the scan has 8-bit codes
MOST_TREE_COLUMNS_UNQUANTISED = 64
SAMPLE_TREE_FROM_ROWS = 6000  # larger sets are first tried on a tree of ...
SAMPLE_TREE_SHARE = 1 / 32  # ... this share of the rows, ...
SAMPLE_TREE_LEAST_ROWS = 1024  # ... but no fewer than these
WHOLE_TREE_FACTOR = 2.5  # what the whole tree costs, build included, over the sample's work
HOPELESS_SHARE = 0.9  # of the sample: a tree that measures more rules nothing out
# Costs, in values that the tree measures. A row counts for FEW_COLUMNS more than it has.
VERIFYING_FACTOR = 1.8  # where a leaf's sums are not the distances
SCAN_QUERY_VALUES = 5800  # for the scan to answer a query, ...
SCAN_ROOT_VALUES = 40  # ... and this times the root of the rows
CATEGORIES_FACTOR = 2.5  # the codes tell categories apart poorly
MASKED_QUERY_VALUES = 57_000  # for a query with missing values, ...
MASKED_VALUES = 0.12  # ... and for each value of each row

# --- The scan ---

# When it builds what, in queries asked so far.
CODES_FROM_QUERIES = 11  # codes for wide rows
CELLS_FROM_QUERIES = 32
PLAN_FROM_QUERIES = 64  # a sample's choice between those codes and cells
HEAD_FROM_QUERIES = 900  # a larger sample's choice of a head, for the sake of projecting the rows, ...
HEAD_FROM_PAIRS = 4e7  # ... and as many more as read this many rows, for the sake of the sample
SERVED_FROM_CALLS = 64  # of under FEW_QUERIES: the index then takes the form that answers soonest

# Cells.
CELL_ROWS = 1600  # smaller cells are skipped more often, but each costs a query some work; ...
CELL_ROWS_PER_ROOT = 10  # ... they have this times the root of the rows if that is more
BOXLESS_CELL_ROWS = 8192  # where no axes lead, so that none can be skipped
CELL_ROUNDS = 8  # of making cells, each from the outliers of the round before
CELL_AXES = 8
ALL_AXES_UP_TO = 12  # rows with so few columns keep them all as axes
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
LONGEST_SHORTLIST = 8192  # bounds a chunk's memory
JOINED_RANGES_PER_THREAD = 12
FETCHED_LINES = 72  # of codes at once: of the next strip during each tile, or else of survivors

# Codes, heads or cells. Costs are of one pair, in columns of the tile.
FIRST_SAMPLE = 512  # rows, for a first look at a few directions
POOR_CODES_FROM = 8  # sample rows that survive the codes for each that should
NEAR_NEIGHBOURS_BELOW = 0.8  # half a squared distance over a squared length: about 1 for independent columns
WIDEST_HEAD = 256
HALF_PRECISION_BYTES = 1.58  # the most that codes and head may take for each column of a half-precision row
MOST_GROUPS = 64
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
APPROXIMATE_ALLOWED_SHARE = 0.25  # the least share of the rows that a mask must allow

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
DEPTH_TOLERANCE = 1.13  # it ends once the depth is known within this factor

# The graph.
GRAPH_FROM_ROWS = 100_000  # with fewer, the lists' codes stay in the cache
VARIANCE_HELD = 0.92  # a node has the fewest cache lines whose sketch holds this share
LEAF_ROWS = 1500  # on average
LEAVES_PER_ROW = 6
EDGES_PER_LEAF = 8  # one of which leads to the row itself
PRUNING_FACTOR = 1.3  # of squared distances; more keeps more edges
ENTRIES = 256  # random rows, at which every walk starts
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
QUERIES_PER_CHECKED = 100  # a larger sample is one in this many of its batch, ...
MOST_CHECKED_SAMPLES = 3  # ... up to this many times the full one that `sample_size` gives
CHECK_ROOM = 1.5  # a sample without misses passes with this many times the standard errors that it needs
TRIALS_PER_SAMPLE = 2  # calibration measures this many times a full sample
EASED_FROM_SAMPLES = 80  # a batch this many times its sample may take less effort than the trials did; ...
EASY_EASED_FROM_SAMPLES = 12  # ... this many will do if it misses under half of what it may
NEAR_COPY_SHARE = 0.4  # see ListEngine.mark_near_copies

# Costs, in nanoseconds.
QUERY_COST = 3300.0  # to sketch a query, rank the centres and keep a shortlist
ESTIMATED_ROW_COST = 0.23  # for a row of a list, ...
ESTIMATED_VALUE_COST = 0.0022  # ... and for each column of its sketch
MET_ROW_COST = 6.0  # for a row that a walk meets, ...
MET_BYTE_COST = 0.08  # ... and for each byte of its node
LONE_QUERY_FACTOR = 2.5  # for a query that shares the reading of its lists with no other
GRAPH_FROM_COST = 18_000.0  # a walk seldom costs less, so cheaper lists are left alone
LINKED_ROW_COST = 30_000.0  # to build the graph, for each row
VERIFIED_ROW_COST = 30.0  # for an exact distance, ...
VERIFIED_VALUE_COST = 0.15  # ... and for each column
EXACT_ROW_COST = 0.06  # for a row in an exact search of many queries, ...
EXACT_VALUE_COST = 0.0014  # ... and for each column
