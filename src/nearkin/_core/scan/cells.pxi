# The scan's layout: rows in cells, each with its own grid, codes and box.

cdef struct Cell:
    int32_t* rows
    Py_ssize_t count
    int32_t* codes  # NULL: the cell has no grid
    int32_t* bias
    Grid grid
    bint copies  # its rows are identical, and in ascending order
    double[MOST_AXES] low, high


cdef Py_ssize_t fill_cell(
    const Metric* m, const Matrix* X, const Axes* axes, const Points* p, Py_ssize_t start, bint cover, Cell* cell,
    double* work, int32_t* strays,
) except -1 nogil:
    """Code the cell's rows. Move those that lie off its grid to `strays`, and return how many they are."""
    cdef double* spare = work + m.padded
    cdef int32_t* codes = <int32_t*>(spare + m.padded)
    cdef Grid* grid = &cell.grid
    cdef Py_ssize_t words = words_of(m), kept = 0, count = cell.count, i, a
    cdef Rounded rounded
    cdef double value
    cdef int32_t row, coming
    cdef const Matrix* wide
    choose_grid(m, X, cell.rows, count, cover, grid, work)
    for a in range(axes.form.columns):
        cell.low[a], cell.high[a] = INFINITY, -INFINITY
    for i in range(count):
        row = cell.rows[i]
        coming = cell.rows[min(i + rows_ahead(X), count - 1)]
        wide = prefetch_if_narrow(X, coming)
        embed_row(m, X, row, work, spare)
        if farthest(work, grid.centre, m.padded) * grid.inverse > grid.top:
            strays[i - kept] = row
            continue
        rounded = round_row(m, grid, work, <uint8_t*>codes, wide, coming)
        grid.residual, grid.radius = max(grid.residual, rounded.residual), max(grid.radius, rounded.squares)
        grid.skew = max(grid.skew, rounded.squares - rounded.length * (1 - 1e-15 * m.padded))
        put_codes(cell, kept, codes, words, bias_of(m, &rounded))
        cell.rows[kept] = row
        kept += 1
        for a in range(axes.form.columns):
            value = (<const double*>p.data)[a * p.stride + start + i]
            cell.low[a], cell.high[a] = min(cell.low[a], value), max(cell.high[a], value)
    for i in range(kept, round_up(kept, BLOCK)):  # copies of the last row cause no hit of their own
        put_codes(cell, i, codes, words, bias_of(m, &rounded))
    cell.count, grid.radius = kept, sqrt(grid.radius) * (1 + 1e-8)
    cell.copies = kept > 1 and order_if_copies(X, cell.rows, kept)
    memset(codes, 0, m.padded * sizeof(double))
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
    cells, and again with the rows that strayed off their grids. Then `seal`.
    """
    cdef Memory memory
    cdef Axes axes
    cdef Cell* cells
    cdef readonly Py_ssize_t count
    cdef double* boxes

    def __init__(self, CompiledMetric compiled, X, double extent, Py_ssize_t axes):
        Engine.__init__(self, compiled, X, extent)
        self.memory = Memory()
        if axes:
            choose_axes(&compiled.metric, &self.X, &self.axes, axes, self.memory)

    def __dealloc__(self):
        free(self.cells)

    @property
    def axis_count(self):
        return self.axes.form.columns

    def load(self, Partition partition, const int32_t[::1] rows, Py_ssize_t start, Py_ssize_t end):
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* work = memory.doubles(2 * m.padded)
        cdef double[MOST_AXES] along
        cdef Py_ssize_t i, a, coming
        cdef bint picking = self.axes.directions == NULL and not (m.transforms or m.embeds)
        with nogil:
            for i in range(start, end):
                if picking:
                    for a in range(self.axes.form.columns):
                        along[a] = value_at(&self.X, rows[i], self.axes.picks[a])
                elif self.axes.form.columns:
                    embed_row(m, &self.X, rows[i], work, work + m.padded)
                    coming = rows[min(i + rows_ahead(&self.X), end - 1)]
                    project(&self.axes, work, m.padded, along, prefetch_if_narrow(&self.X, coming), coming)
                put_point(&partition.points, i, rows[i], along)

    def add(self, Partition partition, const int64_t[::1] edges, bint coded):
        """Make a cell of each range between two edges."""
        cdef Py_ssize_t new = edges.shape[0] - 1, words = words_of(&self.compiled.metric), room = 0, i
        cdef Cell* cell = <Cell*>realloc(self.cells, (self.count + new) * sizeof(Cell))
        if cell == NULL:
            raise MemoryError
        self.cells = cell
        cdef int32_t* rows = <int32_t*>self.memory.take(edges[new] * sizeof(int32_t), False)
        memcpy(rows, partition.points.rows, edges[new] * sizeof(int32_t))
        for i in range(new):
            room += round_up(edges[i + 1] - edges[i], BLOCK)
        cdef double* centres = self.memory.doubles(coded * new * self.compiled.metric.padded)
        # Taken last, where `trim` looks for it.
        cdef int32_t* codes = <int32_t*>self.memory.take(coded * room * (words + 1) * sizeof(int32_t), False)
        for i in range(new):
            cell = self.cells + self.count + i
            memset(cell, 0, sizeof(Cell))
            cell.rows, cell.count = rows + edges[i], edges[i + 1] - edges[i]
            if coded:
                room = round_up(cell.count, BLOCK)
                cell.codes, cell.bias = codes, codes + room * words
                cell.grid.centre = centres + i * self.compiled.metric.padded
                codes += room * (words + 1)
        self.count += new

    def fill(self, Partition partition, const int64_t[::1] edges, bint cover, Py_ssize_t first, Py_ssize_t last):
        """Code these cells of the latest `add`. Return the rows that strayed, which `cover` forbids."""
        cdef const Metric* m = &self.compiled.metric
        cdef Memory memory = Memory()
        cdef double* work = memory.doubles((GRID_SAMPLE + 1) * m.padded)
        cdef Cell* cells = self.cells + self.count - (edges.shape[0] - 1)
        result = np.empty(edges[last] - edges[first] + 1, np.int32)
        cdef int32_t[::1] strays = result
        cdef Py_ssize_t i, count = 0
        with nogil:
            for i in range(first, last):
                count += fill_cell(
                    m, &self.X, &self.axes, &partition.points, edges[i], cover, cells + i, work, &strays[count]
                )
        return result[:count].copy()

    def trim(self, Py_ssize_t new):
        """Move the codes of the latest `new` cells out of a block that strays have left partly empty."""
        cdef Py_ssize_t words = words_of(&self.compiled.metric), room = 0, i
        for i in range(self.count - new, self.count):
            room += round_up(self.cells[i].count, BLOCK)
        cdef Memory memory = Memory()
        cdef int32_t* codes = <int32_t*>memory.take(room * (words + 1) * sizeof(int32_t), False)
        cdef Cell* cell
        for i in range(self.count - new, self.count):
            cell, room = self.cells + i, round_up(self.cells[i].count, BLOCK)
            cell.codes = <int32_t*>memcpy(codes, cell.codes, room * words * sizeof(int32_t))
            cell.bias = <int32_t*>memcpy(codes + room * words, cell.bias, room * sizeof(int32_t))
            codes += room * (words + 1)
        self.memory.blocks[len(self.memory.blocks) - 1:] = memory.blocks

    def seal(self):
        """Drop the empty cells, and lay the boxes out for box_sums."""
        cdef Py_ssize_t axes = self.axes.form.columns, i, a, kept = 0
        cdef double* box
        self.boxes = self.memory.doubles(round_up(self.count, FAN) * 2 * axes)
        for i in range(self.count):
            if self.cells[i].count:
                box = self.boxes + kept // FAN * FAN * 2 * axes + kept % FAN
                for a in range(axes):
                    box[a * FAN], box[(axes + a) * FAN] = self.cells[i].low[a], self.cells[i].high[a]
                self.cells[kept] = self.cells[i]
                kept += 1
        self.count = kept
