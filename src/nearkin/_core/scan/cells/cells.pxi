# The layout: rows in cells, each with its own grid, codes and box.

cdef struct Cell:
    # Rows that lie near each other.
    int32_t* rows
    Py_ssize_t count
    int32_t* codes  # in blocks, as the tile reads them; NULL if the cell has no grid
    int32_t* bias  # of each row's score
    Grid grid
    double[MOST_AXES] low, high  # its box


cdef Py_ssize_t fill_cell(
    const Metric* m, const Matrix* X, Cell* cell, Py_ssize_t axes, const double* places, Py_ssize_t stride,
    GridBuffers* buffers, int32_t* outliers,
) except -1 nogil:
    """Quantise the rows on the cell's grid. Move those that lie off it to `outliers`, and return how many they are.

    Row i lies at places[a * stride + i] on axis a.
    """
    cdef Grid* grid = &cell.grid
    cdef Py_ssize_t words = words_for(m.embedded), count = cell.count, kept = 0, i, a
    cdef Quantised measured
    cdef int32_t row, coming
    cdef const Matrix* wide
    for a in range(axes):
        cell.low[a] = INFINITY
        cell.high[a] = -INFINITY
    for i in range(count):
        row = cell.rows[i]
        coming = cell.rows[min(i + rows_ahead(X), count - 1)]
        wide = prefetch_if_narrow(X, coming)
        embed_row(m, X, row, buffers.row, buffers.spare)
        if farthest(buffers.row, grid.centre, m.padded) * grid.steps_per_unit > grid.largest_code:
            outliers[i - kept] = row
            continue
        measured = quantise_on_grid(m, grid, buffers.row, buffers.codes, wide, coming)
        grid.residual = max(grid.residual, measured.residual)
        grid.radius = max(grid.radius, measured.code_squares)  # squared until the end
        grid.square_gain = max(
            grid.square_gain, measured.code_squares - measured.value_squares * (1 - SUM_MARGIN * m.padded)
        )
        put_codes(cell, kept, buffers.codes, words, bias_of(m, &measured))
        cell.rows[kept] = row
        kept += 1
        for a in range(axes):
            cell.low[a] = min(cell.low[a], places[a * stride + i])
            cell.high[a] = max(cell.high[a], places[a * stride + i])
    for i in range(kept, round_up(kept, BLOCK)):  # copies of the last row cause no hit of their own
        put_codes(cell, i, buffers.codes, words, bias_of(m, &measured))
    grid.radius = sqrt(grid.radius) * (1 + LENGTH_MARGIN)
    cell.count = kept
    return count - kept


cdef inline void put_codes(
    Cell* cell, Py_ssize_t at, const int32_t* codes, Py_ssize_t words, int32_t bias
) noexcept nogil:
    cdef int32_t* out = cell.codes + at // BLOCK * BLOCK * words + at % BLOCK
    cdef Py_ssize_t w
    for w in range(words):
        out[w * BLOCK] = codes[w]
    cell.bias[at] = bias


cdef class Cells(Engine):
    """Built in rounds that threads can share: `load` rows into a partition, cut it, `add` and `fill` the
    cells, and again with the outliers that lay off their grids. Then `seal`.
    """
    cdef Memory memory
    cdef list code_memory  # one for each round
    cdef Axes axes
    cdef Cell* cells
    cdef readonly Py_ssize_t count
    cdef double* boxes

    def __init__(self, CompiledMetric compiled, X, double extent, axes):
        Engine.__init__(self, compiled, X, extent)
        self.memory = Memory()
        self.code_memory = []
        set_axes(&compiled.metric, &self.axes, axes, self.memory)

    def __dealloc__(self):
        free(self.cells)

    @property
    def axis_count(self):
        return self.axes.form.columns

    def load(self, Partition partition, const int32_t[::1] rows, Py_ssize_t start, Py_ssize_t end):
        """Put these of the rows into the partition, at their places on the axes."""
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* embedded = memory.doubles(m.padded)
        cdef double* spare = memory.doubles(m.padded)
        cdef double[MOST_AXES] along
        cdef Py_ssize_t i, a, coming
        cdef bint stored_columns = self.axes.directions == NULL and not (m.transforms or m.embeds)
        with nogil:
            for i in range(start, end):
                if stored_columns:
                    for a in range(self.axes.form.columns):
                        along[a] = value_at(&self.X, rows[i], self.axes.picks[a])
                elif self.axes.form.columns:
                    embed_row(m, &self.X, rows[i], embedded, spare)
                    coming = rows[min(i + rows_ahead(&self.X), end - 1)]
                    project(&self.axes, embedded, m.padded, along, prefetch_if_narrow(&self.X, coming), coming)
                put_point(&partition.points, i, rows[i], along)

    def add(self, Partition partition, const int64_t[::1] edges, bint quantised):
        """Make a cell of each range between two edges, with room for codes if it is to be `quantised`."""
        cdef Py_ssize_t new = edges.shape[0] - 1, padded = self.compiled.metric.padded, i
        cdef Cell* cells = <Cell*>realloc(self.cells, (self.count + new) * sizeof(Cell))
        if cells == NULL:
            raise MemoryError("There is no memory for the index.")
        self.cells = cells
        cells += self.count
        memset(cells, 0, new * sizeof(Cell))
        self.count += new
        cdef int32_t* rows = <int32_t*>self.memory.take(edges[new] * sizeof(int32_t), False)
        memcpy(rows, partition.points.rows, edges[new] * sizeof(int32_t))
        for i in range(new):
            cells[i].rows = rows + edges[i]
            cells[i].count = edges[i + 1] - edges[i]
        if quantised:
            centres = self.memory.doubles(new * padded)
            for i in range(new):
                cells[i].grid.centre = centres + i * padded
            self.code_memory.append(self.allocate_codes(cells, new))

    cdef Memory allocate_codes(self, Cell* cells, Py_ssize_t count):
        """Give the cells just enough new memory for their codes, and copy any that they have."""
        cdef Py_ssize_t words = words_for(self.compiled.metric.embedded), room = 0, i
        cdef Memory memory = Memory()
        for i in range(count):
            room += round_up(cells[i].count, BLOCK)
        cdef int32_t* codes = <int32_t*>memory.take(room * words * sizeof(int32_t), False)
        cdef int32_t* bias = <int32_t*>memory.take(room * sizeof(int32_t), False)
        for i in range(count):
            room = round_up(cells[i].count, BLOCK)
            if cells[i].codes != NULL:
                memcpy(codes, cells[i].codes, room * words * sizeof(int32_t))
                memcpy(bias, cells[i].bias, room * sizeof(int32_t))
            cells[i].codes = codes
            cells[i].bias = bias
            codes += room * words
            bias += room
        return memory

    def fill(self, Partition partition, const int64_t[::1] edges, tuning, Py_ssize_t first, Py_ssize_t last):
        """Quantise these cells of the latest `add`, and return their outliers. With `tuning` None, there are none."""
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef GridBuffers buffers = grid_buffers(m, memory)
        cdef GridTuning given
        cdef const GridTuning* grid_tuning = NULL
        if tuning is not None:
            given = tuning
            grid_tuning = &given
        cdef Cell* cells = self.cells + self.count - (edges.shape[0] - 1)
        cdef const double* places = <const double*>partition.points.data
        result = np.empty(edges[last] - edges[first] + 1, np.int32)
        cdef int32_t[::1] outliers = result
        cdef Py_ssize_t i, count = 0
        with nogil:
            for i in range(first, last):
                choose_grid(m, &self.X, cells[i].rows, cells[i].count, grid_tuning, &cells[i].grid, &buffers)
                count += fill_cell(
                    m, &self.X, cells + i, self.axes.form.columns, places + edges[i], partition.points.stride,
                    &buffers, &outliers[count],
                )
        return result[:count].copy()

    def trim(self, Py_ssize_t new):
        """Give back the memory that outliers have left empty in the latest `new` cells."""
        self.code_memory[len(self.code_memory) - 1] = self.allocate_codes(self.cells + self.count - new, new)

    def seal(self):
        """Drop the empty cells, and lay the boxes out for box_sums."""
        cdef Py_ssize_t axes = self.axes.form.columns, i, a, kept = 0
        cdef double* box
        self.boxes = self.memory.doubles(round_up(self.count, FAN) * 2 * axes)
        for i in range(self.count):
            if self.cells[i].count:
                box = self.boxes + kept // FAN * FAN * 2 * axes + kept % FAN
                for a in range(axes):
                    box[a * FAN] = self.cells[i].low[a]
                    box[(axes + a) * FAN] = self.cells[i].high[a]
                self.cells[kept] = self.cells[i]
                kept += 1
        self.count = kept
