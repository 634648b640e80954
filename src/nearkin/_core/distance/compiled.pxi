# From a metric's description in Python to the struct that the kernels read.

cdef inline void set_operations(
    Metric* m, Transform transform_row, MeasureFloats measure_floats, MeasureDoubles measure_doubles
) noexcept:
    m.transforms = transform_row != NULL
    m.transform_row = transform_row
    m.measure_floats = measure_floats
    m.measure_doubles = measure_doubles


cdef int choose_operations(Metric* m, str name) except -1:
    """The table of formulas. Each has a transform, or NULL, and a measure."""
    if name == "euclidean":
        set_operations(m, NULL, measure_euclidean[float], measure_euclidean[double])
    elif name == "minkowski":
        set_operations(m, NULL, measure_minkowski[float], measure_minkowski[double])
    elif name == "sum":
        set_operations(m, NULL, measure_sum[float], measure_sum[double])
    elif name == "mean":
        set_operations(m, NULL, measure_mean[float], measure_mean[double])
    elif name == "cosine":
        set_operations(m, transform_cosine, measure_cosine[float], measure_cosine[double])
    elif name == "correlation":
        set_operations(m, transform_correlation, measure_angle[float], measure_angle[double])
    elif name == "haversine":
        set_operations(m, transform_haversine, measure_haversine[float], measure_haversine[double])
    elif name == "mahalanobis":
        set_operations(m, transform_mahalanobis, measure_mahalanobis[float], measure_mahalanobis[double])
    elif name == "expected":
        set_operations(m, transform_expected, measure_expected[float], measure_expected[double])
    else:
        raise ValueError(f"The kernels have no operations named {name!r}.")
    return 0


cdef class CompiledMetric:
    """A `nearkin._search.metrics.space.Space` as the kernels see it. It never changes, so threads may share it."""
    cdef Metric metric
    cdef Memory memory

    def __init__(self, space):
        cdef Metric* m = &self.metric
        self.memory = Memory()
        choose_operations(m, space.operations)
        self.set_forms(space)
        m.embeds = space.weighted and not m.transforms
        m.columns = space.columns
        m.transformed = space.transformed
        m.embedded = space.slots.sum() if m.embeds else m.transformed
        m.padded = round_up(max(m.columns, m.transformed, m.embedded), PAD)
        m.origin = self.memory.doubles(m.padded)
        m.slots = <const int64_t*>self.keep(space.slots)
        m.p = space.p
        m.rescales = space.rescales
        m.squared = space.squared
        m.stretch = space.stretch
        m.relative_error = space.relative_error
        m.absolute_error = space.absolute_error
        if space.root is not None:
            m.root = <const double*>self.keep(space.root)
        if space.moments is not None:
            self.set_moments(space.moments)

        m.embedded_norm = m.bound.norm
        m.skips_missing = space.skips_missing
        m.weighs_columns = m.embeds
        m.symmetric = space.moments is None
        m.sums_squares = m.bound.norm == L2 and m.bound.mode == PLAIN
        m.takes_root = space.operations == "euclidean"
        # Under STRANDS columns, the one order is that of a panel: one by one.
        m.sums_are_exact = (
            space.operations in ("euclidean", "sum") and m.columns < STRANDS and not m.skips_missing
            and m.exact.norm != PRODUCT
        )

    cdef int set_forms(self, space) except -1:
        cdef Metric* m = &self.metric
        m.scales = <const double*>self.keep(space.scales)
        m.ignores_columns = space.weighted and not space.weights.all()
        m.heaviest_column = space.weights.argmax()
        m.exact = plain_form(Norm[space.norm], space.columns)
        m.exact.mode = (WEIGHTED if space.weighted else PLAIN) | (MISSING if space.skips_missing else PLAIN)
        m.exact.weights = <const double*>self.keep(space.weights)
        m.exact.caps = <const double*>self.keep(np.where(space.categorical, 1.0, INFINITY))
        m.exact.shares = <const double*>self.keep(space.shares)
        m.exact.all_shares = space.shares.sum()
        if space.periods is not None:
            m.exact.mode |= PERIODIC
            m.exact.periods = <const double*>self.keep(space.periods)

        m.bound = plain_form(L2, space.transformed) if m.transforms else m.exact
        if m.exact.norm == LP:  # bounded by a cheaper norm, of the differences times their scales
            m.bound.norm = Norm[space.bound_norm]
            m.bound.weights = m.scales
            m.bound.power = space.power
            m.bound.roots = space.roots
        return 0

    cdef int set_moments(self, moments) except -1:
        cdef Moments* kept = &self.metric.moments
        kept.means = <const double*>self.keep(moments.means)
        kept.variances = <const double*>self.keep(moments.variances)
        kept.missing_place = <const double*>self.keep(moments.missing_place)
        kept.missing_costs = <const double*>self.keep(moments.missing_costs)
        kept.categories = <const int64_t*>self.keep(moments.categories)
        kept.category_count = len(moments.categories)
        kept.level_starts = <const int64_t*>self.keep(moments.level_starts)
        kept.levels = <const double*>self.keep(moments.levels)
        kept.frequencies = <const double*>self.keep(moments.frequencies)
        return 0

    cdef const char* keep(self, array) except NULL:
        """A copy of the array's values that lives as long as the metric, followed by PAD zeros."""
        cdef bytes data = array.tobytes() + bytes(PAD * sizeof(double))
        self.memory.blocks.append(data)
        return data

    @property
    def transformed(self):
        return self.metric.transformed

    @property
    def embedded(self):
        return self.metric.embedded

    @property
    def symmetric(self):
        return self.metric.symmetric

    @property
    def embedded_norm(self):
        return Norm(self.metric.embedded_norm).name
