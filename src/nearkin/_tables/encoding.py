"""Turn a table into the matrix that an `Index` searches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.sparse import issparse

from nearkin._input.numbers import check_distinguishable, is_missing, may_be_rounded, quieted
from nearkin._input.numeric import spread_labels
from nearkin._input.table import Table, as_table
from nearkin._input.text import refuse_unsplit
from nearkin._input.types import ColumnChoice, ColumnWeights, TableInput
from nearkin._input.values import KIND_OF_DTYPE, NUMERIC, ColumnValues
from nearkin._runtime.lazy import lazy
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.metrics.table import names_with, traits_of
from nearkin._tables import doubts
from nearkin._tables.columns import Column, learn
from nearkin._tables.names import are_names, check_columns, select_by_name
from nearkin._tables.options import column_weights, listed_columns
from nearkin._tables.placeholders import PlaceholderTable
from nearkin._tables.scaling import VALUES_PER_CHUNK, Scaler, fit_scaler, resolve_scale

T = TypeVar("T")
FEW_QUERIES = 16  # up to this many, taking a frame apart by column costs more than its cells do
FEW_NUMBERS = 1 << 14  # the same for the rows of a frame of numbers, which NumPy converts


@dataclass(frozen=True, eq=False)
class Encoder:
    """What was learnt about a table's columns and their scaling. `fit_encoder` makes one.

    Missing values become NaN, and `Index` decides whether its metric allows them. A numeric array
    that needs no scaling is returned as it is, so results must not be written to.

    A column of vectors takes several columns of the matrix. `labels`, `n_features` and `widths`
    describe the table; every other position is one in the matrix.
    """

    owner: str  # the estimator's name, for messages
    labels: list[Any] | None
    n_rows: int
    n_features: int
    columns: list[Column] = field(default_factory=list)  # none for sparse input, which may have billions
    widths: dict[int, int] = field(default_factory=dict)  # of each column of vectors
    weights: np.ndarray | None = None
    scaler: Scaler = field(default_factory=Scaler)
    placeholder: str | float | None = None  # a value that stands for a missing one
    blank_is_missing: bool = False  # whether empty text does too, or is a level

    @lazy
    def feature_names(self) -> np.ndarray | None:
        """The labels, if they are all strings."""
        return np.array(self.labels, dtype=object) if are_names(self.labels) else None

    @lazy
    def kinds(self) -> set[str]:
        return {column.kind for column in self.columns}

    @lazy
    def numeric(self) -> bool:
        """Whether each cell is a number or a flag."""
        return self.kinds <= {*NUMERIC, "empty"} and not self.widths

    @lazy
    def _has_plain_cells(self) -> bool:
        """Whether cells read the same as Python objects. Times may lose digits, and levels be anything."""
        levels = {type(level) for column in self.columns for level in column.codes}
        timed = any({column.kind, column.source} & {"date", "duration", "empty"} for column in self.columns)
        return levels <= {str, int, float, bool} and not (timed or self.widths)

    @lazy
    def category_columns(self) -> list[int]:
        """Where the unordered categories are."""
        return [] if self.numeric else [j for j, each in enumerate(self.columns) if each.kind == "category"]

    @lazy
    def origins(self) -> np.ndarray:
        """The table's column that each of the matrix's comes from."""
        return np.arange(self.n_features).repeat([self.widths.get(i, 1) for i in range(self.n_features)])

    @lazy
    def places(self) -> list[int | slice]:
        """Where in the matrix each of the table's columns goes."""
        starts = enumerate(self.origins.searchsorted(np.arange(self.n_features)).tolist())
        return [slice(start, start + self.widths[i]) if i in self.widths else start for i, start in starts]

    @lazy
    def matrix_labels(self) -> list[Any] | None:
        """The labels, with one such as "embedding[3]" for each element of a vector."""
        if not self.widths:
            return self.labels
        return spread_labels(self.labels or [*range(self.n_features)], self.widths)

    def name(self, column: int) -> str:
        """The column as messages call it."""
        return repr(column if self.matrix_labels is None else self.matrix_labels[column])

    def index_options(self) -> dict[str, Any]:
        """The keyword arguments that tell an `Index` about the columns."""
        return {
            "categorical": self.category_columns or None,
            "feature_weights": self.weights,
            "feature_names": None if self.matrix_labels is None else [*map(str, self.matrix_labels)],
        }

    def transform(self, X: TableInput | Table, n_jobs: int | None = None) -> Any:
        return self.scaled(self.encode(X, n_jobs), n_jobs)

    def scaled(self, matrix: Any, n_jobs: int | None = None) -> Any:
        return self.scaler.apply(matrix, n_jobs)

    def encode(self, X: TableInput | Table, n_jobs: int | None = None, by_name: bool = False) -> Any:
        """The columns of X as numbers, unscaled. With `by_name`, they are `matched` first."""
        if (
            type(X) is np.ndarray
            and self.numeric
            and self.placeholder is None
            and self.feature_names is None
            and X.shape[1:] == (self.n_features,)
            and X.dtype.kind in "fiub"
            and len(X)
        ):
            return quieted(X)
        table = self.table(self.matched(X) if by_name else X)
        check_columns(table, self.labels, self.n_features, self.owner)
        if not self.columns and (matrix := table.sparse_block()) is not None:
            return matrix
        if self.numeric and (matrix := table.block(merge=True)) is not None:
            return quieted(matrix)
        if issparse(table.data):
            table = Table(table.data.toarray())
        elif table.shape[0] <= FEW_QUERIES and self._has_plain_cells:
            table = table.objects()
        read = _by_column(lambda i: self._read(table, i), table, n_jobs)
        matrix = self._assemble(table, read, n_jobs)
        for j in self.category_columns:
            values, codes = read[self.origins[j]], matrix[:, j]
            for doubt in doubts.unseen_doubts(self.columns[j], values, codes, self.name(j), self.n_rows):
                doubt.warn()
        return matrix

    def matched(self, X: TableInput | Table) -> Any:
        """X with just the columns of the fit, in their order, if it names its own. Records may lack keys."""
        return X if self.labels is None or type(X) is np.ndarray else select_by_name(X, self.labels)

    def _read(self, table: Table, i: int) -> ColumnValues:
        values, name = table.column(i), table.name(i)
        if isinstance(place := self.places[i], slice):
            return values
        column = self.columns[place] if self.columns else Column("number")
        return column.as_at_fit(values.without_blanks(name) if self.blank_is_missing else values, name)

    def table(self, X: TableInput | Table) -> Table:
        """X, to be read as at fit."""
        table = as_table(X, self.labels)
        if self.placeholder is None:
            return table
        return PlaceholderTable(table, self.placeholder, self.origins[self.category_columns].tolist())

    def _assemble(self, table: Table, read: Sequence[ColumnValues], n_jobs: int | None) -> np.ndarray:
        columns = self.columns or [Column("number")] * self.n_features
        if self.widths and self.n_features == 1:
            return read[0].vectors(len(columns), table.name(0))
        matrix = np.empty((table.shape[0], len(columns)), order="F")

        def write(i: int) -> None:
            place = self.places[i]
            if isinstance(place, slice):
                matrix[:, place] = read[i].vectors(self.widths[i], table.name(i))
            else:
                matrix[:, place] = columns[place].encode(read[i], table.name(i))

        _by_column(write, table, n_jobs)
        return matrix

    def rescaled(self, rows: Any, scale: str | None, metric: Any, n_jobs: int | None = None) -> Self:
        """A copy whose scaling is learnt from unscaled `rows`, such as one fold's."""
        # Seconds are nobody's unit, but a user's function is written for them.
        dated = not self.kinds.isdisjoint({"date", "duration"}) and not traits_of(metric).function
        scale = resolve_scale(scale, metric, dated or not self.kinds.isdisjoint({"category", "ordered"}))
        if scale is None and self.scaler.spread is None:
            return self
        if scale is not None and not issparse(rows) and rows.dtype.kind in "iu" and may_be_rounded(rows):
            for j in range(rows.shape[1]):
                check_distinguishable(rows[:, j], self.name(j))
        return replace(self, scaler=fit_scaler(rows, scale, self.category_columns, n_jobs))

    def extended(self, X: TableInput | Table) -> Self:
        """A copy that also has codes for the new levels in X, so that X can join the training rows."""
        if not self.category_columns:
            return self
        table, columns = self.table(X), list(self.columns)
        if table.shape[1] != self.n_features or table.labels not in (None, self.labels):
            check_columns(table, self.labels, self.n_features, self.owner)
        for j in self.category_columns:
            values = self._read(table, int(self.origins[j]))
            self.columns[j].encode(values, self.name(j))  # refuses levels of another type
            unseen = self.columns[j].unseen(values)
            if pair := self.columns[j].misspelt(unseen):
                doubts.spelling_doubt(f"Column {self.name(j)}", *pair).warn()
            columns[j] = columns[j].extended(values)
        return replace(self, columns=columns, n_rows=self.n_rows + table.shape[0])

    def check_finite(self, matrix: Any, allow_nan: bool, rows: np.ndarray | None = None) -> None:
        """For encoded rows that an `Index` may not see. `rows` numbers them, if they are a sample."""
        values = matrix.tocsr().data if issparse(matrix) else matrix
        if values.dtype.kind != "f":
            return
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if not bad.any():
            return
        first = bad.argmax()
        if issparse(matrix):
            row, column = (int(axis[first]) for axis in matrix.tocsr().tocoo().coords)
        else:
            row, column = divmod(int(first), matrix.shape[1])
        where = f"in column {self.name(column)}, row {row if rows is None else rows[row]}"
        if np.isinf(values.flat[first]):
            raise ValueError(f"Input X contains infinity {where}. Replace it, or drop the row.")
        raise ValueError(
            f"Input X contains NaN {where}. Use a metric that understands missing values "
            f"({', '.join(map(repr, names_with('missing')))}), or fill them with KNNImputer."
        )


def fit_encoder(
    X: TableInput | Table,
    owner: str,
    *,
    scale: str | None = None,
    metric: Any = None,
    categorical: ColumnChoice | None = None,
    feature_weights: ColumnWeights | None = None,
    missing_values: str | float | None = None,
    n_jobs: int | None = None,
    quiet: bool = False,
) -> tuple[Encoder, Any]:
    """An encoder learnt from X, and X as numbers, unscaled. Unless `quiet`, it warns of `find_doubts`.

    Without a `metric`, the caller is taken to deal with missing values itself.
    """
    blank_is_missing = metric is None or traits_of(metric).missing
    metric = "euclidean" if metric is None else metric
    table = as_table(X)
    weights = column_weights(feature_weights, table)
    placeholder = None if is_missing(missing_values) else missing_values
    listed = listed_columns(categorical, table)
    if placeholder is not None:
        table = PlaceholderTable(table, placeholder, listed)
    if listed and issparse(table.data):
        raise ValueError("`categorical` needs dense input. Pass X.toarray(), or leave it out.")
    matrix = None if listed else table.block()
    if blank_is_missing:  # or else any NaN is refused
        matrix = quieted(matrix)
    if matrix is None and not listed and traits_of(metric).sparse:
        matrix = table.sparse_block()
    columns = []
    if isinstance(matrix, np.ndarray):
        columns = [Column(KIND_OF_DTYPE[matrix.dtype.kind])] * table.shape[1]
    encoder = Encoder(
        owner,
        table.labels,
        *table.shape,
        columns,
        weights=weights,
        placeholder=placeholder,
        blank_is_missing=blank_is_missing,
    )
    if matrix is None:
        encoder, matrix = _learn_columns(encoder, table, listed, n_jobs)
    encoder = encoder.rescaled(matrix, scale, metric, n_jobs)
    # A plain array of numbers is taken as it is, as scikit-learn takes it.
    if not quiet and not (table.labels is None and encoder.numeric):
        by_default = scale == "auto" and weights is None
        for doubt in find_doubts(encoder, matrix, by_default and _depends_on_units(metric)):
            doubt.warn()
    return encoder, matrix


def find_doubts(encoder: Encoder, matrix: Any, check_units: bool) -> Iterator[doubts.Doubt]:
    """What may be a mistake in the unscaled training rows. Columns of weight 0 are let be."""
    counted = np.ones(len(encoder.columns), bool) if encoder.weights is None else encoder.weights > 0
    for j, column in enumerate(() if encoder.numeric else encoder.columns):
        if column.codes and counted[j]:
            yield from doubts.level_doubts(column, encoder.name(j), len(matrix))
        elif column.kind == "date" and counted[j]:
            yield from doubts.endless_date(matrix[:, j], encoder.name(j))
    if issparse(matrix) or len(matrix) < doubts.FEWEST_ROWS:
        return
    sample = doubts.sample_of(matrix)
    counted &= np.array([column.kind in ("number", "integer") for column in encoder.columns])
    counted &= ~np.isin(encoder.origins, list(encoder.widths)) if encoder.widths else True
    if len(counted) > 1:
        for j in np.flatnonzero(counted & doubts.counting_columns(sample)).tolist():
            label = None if encoder.matrix_labels is None else encoder.matrix_labels[j]
            yield from doubts.row_numbers(matrix[:, j], label, encoder.name(j), encoder.n_rows)
    for j in np.flatnonzero(counted & doubts.sentinel_columns(sample)).tolist():
        yield from doubts.sentinel(matrix[:, j], encoder.name(j))
    if totals := [j for j in doubts.total_columns(matrix, sample) if counted[j]]:
        yield doubts.total_doubt(encoder.name(totals[0]))
    if check_units and encoder.scaler.spread is None and (ruling := doubts.ruling_column(sample)):
        yield doubts.units_doubt(encoder.name(ruling[0]), ruling[1])


def _depends_on_units(metric: Any) -> bool:
    """Metrics that learn from the rows bring the columns to one unit themselves."""
    traits = traits_of(metric)
    return not (traits.unscaled or traits.own_units) and (traits.missing or not traits.learns)


def _learn_columns(
    layout: Encoder, table: Table, listed: set[int], n_jobs: int | None
) -> tuple[Encoder, np.ndarray]:
    whole = not listed and layout.placeholder is None and table.shape[0] <= FEW_NUMBERS
    if whole and (matrix := quieted(table.block(merge=True))) is not None:
        extents = np.fmax(np.fmax.reduce(matrix), -np.fmin.reduce(matrix))
        if not may_be_rounded(extents):  # or else an integer may have been rounded
            kinds = np.where(np.isnan(extents), "empty", table.number_kinds()).tolist()
            return replace(layout, columns=[*map(Column, kinds)]), matrix

    def learn_column(i: int) -> tuple[Column, ColumnValues]:
        values, name = table.column(i), table.name(i)
        if table.labels and table.shape[1] == 1 and values.kind == "text" and not listed:
            refuse_unsplit(table.labels[0], values.levels or [])
        return learn(values.without_blanks(name) if layout.blank_is_missing else values, name, i in listed)

    learnt, read = zip(*_by_column(learn_column, table, n_jobs), strict=True)
    widths = {i: values.values.shape[1] for i, values in enumerate(read) if values.kind == "vector"}
    origins = replace(layout, widths=widths).origins
    weights = None if layout.weights is None else layout.weights[origins]
    encoder = replace(layout, columns=[learnt[i] for i in origins], widths=widths, weights=weights)
    return encoder, encoder._assemble(table, read, n_jobs)


def _by_column(work: Callable[[int], T], table: Table, n_jobs: int | None) -> list[T]:
    """`work` for each of the table's columns, on threads if there are many values.

    One error tells of all the columns that are refused, so that they can be mended in one go.
    """
    n_rows, n_columns = table.shape
    results: list[Any] = [None] * n_columns
    refusals: dict[int, Exception] = {}

    def work_on(start: int, end: int) -> None:
        for column in range(start, end):
            try:
                results[column] = work(column)
            except (TypeError, ValueError) as error:
                refusals[column] = error

    in_chunks(work_on, n_columns, max(1, VALUES_PER_CHUNK // n_rows), thread_count(n_jobs))
    errors = [refusals[column] for column in sorted(refusals)]
    if len(errors) > 1:
        kind = TypeError if all(isinstance(error, TypeError) for error in errors) else ValueError
        raise kind("\n- ".join([f"{len(errors)} columns of X cannot be read:", *map(str, errors)]))
    if errors:
        raise errors[0]
    return results
