"""The columns of a table that a picture has on its axes, and the rest, held at typical values."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, get_epoch
from narwhals.stable.v2.dependencies import is_into_dataframe

from nearkin._input import as_array
from nearkin._plotting.style import as_text

MOST_LEVELS = 40  # on an axis
MOST_HELD_SHOWN = 5
MICROSECONDS_PER_DAY = 86_400e6


class Sweep(NamedTuple):
    """Places along an axis, and the cells that stand for them: rows of the table, for a column of levels."""

    positions: np.ndarray
    rows: np.ndarray | None = None

    def take(self, which: np.ndarray) -> "Sweep":
        return Sweep(self.positions[which], None if self.rows is None else self.rows[which])


class AxisColumn:
    """One column of a frame or of an array. `listed` says that a model takes it as categories."""

    def __init__(self, name: Any, cells: "nw.Series[Any] | np.ndarray", listed: bool) -> None:
        self.name, self.cells = name, cells
        self.title = f"feature {name}" if isinstance(cells, np.ndarray) else as_text(name)
        self.is_date = not listed and isinstance(cells, nw.Series) and cells.dtype in (nw.Datetime, nw.Date)
        self.has_levels = listed or not (self.is_date or _is_numeric(cells))

    def _levels(self) -> dict[Any, int]:
        """Each level in order, with a row that has it."""
        rows = {cell: row for row, cell in enumerate(self._objects()) if cell is not None}
        if len(rows) > MOST_LEVELS:
            raise ValueError(f"Column {self.name!r} has {len(rows)} levels, too many for an axis.")
        return dict(sorted(rows.items(), key=lambda item: (isinstance(item[0], str), item[0])))

    def _objects(self) -> list[Any]:
        """The cells, with None for a missing value."""
        if isinstance(self.cells, np.ndarray):
            return [cell if cell == cell else None for cell in self.cells.tolist()]
        pairs = zip(self.cells.to_list(), self.cells.is_null().to_list(), strict=True)
        return [None if missing or cell != cell else cell for cell, missing in pairs]

    def positions(self) -> np.ndarray:
        """Where each row lies on the axis; NaN if its value is missing."""
        if self.has_levels:
            places = {level: place for place, level in enumerate(self._levels())}
            return np.array([places.get(cell, np.nan) for cell in self._objects()], np.float64)
        if isinstance(self.cells, np.ndarray):
            return self.cells.astype(np.float64)
        if not self.is_date:
            return self.cells.cast(nw.Float64).to_numpy()
        microseconds = self.cells.dt.timestamp("us").cast(nw.Float64).to_numpy()
        return microseconds / MICROSECONDS_PER_DAY + date2num(np.datetime64(0, "us"))

    def sweep(self, count: int, margin: float) -> Sweep:
        """`count` places over the column's range and a `margin` beyond it, or else its levels."""
        if self.has_levels:
            rows = np.array([*self._levels().values()])
            return Sweep(np.arange(len(rows), dtype=np.float64), rows)
        positions = self.positions()
        low, high = np.nanmin(positions), np.nanmax(positions)
        beyond = margin * (high - low) if high > low else 0.5
        return Sweep(np.linspace(low - beyond, high + beyond, count))

    def cells_at(self, sweep: Sweep) -> Any:
        if sweep.rows is not None:
            return self.cells[sweep.rows]
        if isinstance(self.cells, np.ndarray):
            return sweep.positions
        backend, dtype = self.cells.implementation, self.cells.dtype
        if not self.is_date:
            return nw.new_series(self.name, sweep.positions, backend=backend)
        moments = np.datetime64(get_epoch(), "us") + (sweep.positions * MICROSECONDS_PER_DAY).astype("m8[us]")
        dates = nw.new_series(self.name, moments, backend=backend)
        zone = getattr(dtype, "time_zone", None)
        return dates if zone is None else dates.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)

    def typical_row(self) -> int:
        """A row that has the median of numbers or dates, or the most frequent level."""
        if self.has_levels:
            cells = self._objects()
            commonest = Counter(cell for cell in cells if cell is not None).most_common(1)
            return cells.index(commonest[0][0]) if commonest else 0
        positions = self.positions()
        known = int(np.count_nonzero(~np.isnan(positions)))
        return int(positions.argsort(kind="stable")[max(known - 1, 0) // 2])

    def describe(self, row: int) -> str:
        cell = self.cells[row]
        return f"{self.title} = {_cell_text(cell, '.4g')}"

    def label(self, axis: Axis) -> None:
        axis.set_label_text(self.title)
        if self.has_levels:
            levels = self._levels()
            axis.set_ticks(range(len(levels)), [_cell_text(level, ".12g") for level in levels])
        elif self.is_date:
            zone = getattr(self.cells.dtype, "time_zone", None)
            locator = AutoDateLocator(zone)
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator, zone))


def _cell_text(cell: Any, number_format: str) -> str:
    if isinstance(cell, float | np.floating):
        return format(cell, number_format)
    return as_text(cell).removesuffix(" 00:00:00")


def _is_numeric(cells: "nw.Series[Any] | np.ndarray") -> bool:
    if isinstance(cells, nw.Series):
        return cells.dtype.is_numeric()
    if cells.dtype == object:
        return all(cell is None or isinstance(cell, int | float | np.number) for cell in cells)
    return cells.dtype.kind in "fiu"


class View:
    """`count` columns of X on the axes: `features`, or else the first that hold numbers or dates."""

    def __init__(
        self, X: Any, features: Sequence[Any] | None, count: int, categorical: Sequence[Any]
    ) -> None:
        if is_into_dataframe(X):
            cells = {series.name: series for series in nw.from_native(X, eager_only=True).iter_columns()}
        elif (array := as_array(X)).ndim == 2:
            cells = dict(enumerate(array.T))
        else:
            raise ValueError("X must be a frame or a dense array of shape (rows, features).")
        names = dict(enumerate(cells)) | {name: name for name in cells}  # by position or by name
        listed = {names.get(each) for each in categorical}
        self.columns = {name: AxisColumn(name, each, name in listed) for name, each in cells.items()}
        if features is None:
            features = sorted(cells, key=lambda name: self.columns[name].has_levels)[:count]
        chosen = [names[each] for each in features if each in names]
        if not len(features) == len(set(chosen)) == count:
            raise ValueError(f"This picture needs {count} of the columns {[*cells]}, got {features!r}.")
        self.shown = [self.columns[name] for name in chosen]
        self.held = {name: each.typical_row() for name, each in self.columns.items() if name not in chosen}

    def rows_at(self, *sweeps: Sweep) -> Any:
        """Rows like those of X that lie at these places on the axes, and are typical in the other columns."""
        count = len(sweeps[0].positions)
        cells = {name: self.columns[name].cells[np.full(count, row)] for name, row in self.held.items()}
        cells |= {each.name: each.cells_at(sweep) for each, sweep in zip(self.shown, sweeps, strict=True)}
        if isinstance(self.shown[0].cells, np.ndarray):
            return np.column_stack([cells[name] for name in self.columns])
        frames = [nw.maybe_reset_index(cells[name]).to_frame() for name in self.columns]
        return nw.concat(frames, how="horizontal").to_native()

    def describe_held(self) -> list[str]:
        """Lines for a legend."""
        lines = [self.columns[name].describe(row) for name, row in [*self.held.items()][:MOST_HELD_SHOWN]]
        if more := len(self.held) - len(lines):
            lines.append(f"and {more} more at the median or mode")
        return ["held at", *lines] if lines else []
