"""Turns what users pass into checked float32 or float64 rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin._runtime import simd
from nearkin._runtime.threads import in_chunks, thread_count
from nearkin._search.structure import check_structure

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]

LARGEST = 1e300  # leaves room for the differences and sums of values
BATCH_CELLS = 1 << 22  # how many values are copied at a time where all of them might not fit
MOST_ROWS = 2**31 - 1024  # the kernels number rows in 32 bits
MOST_SPARSE_COLUMNS = 2**31 - 1
LAYOUTS = ("ndarray", "csr_array", "csr_matrix")
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Rows(NamedTuple):
    """A C-ordered or CSR matrix, and what the kernels need to know of its values."""

    values: Any
    extent: float = 0.0  # no magnitude is larger
    missing: bool = False  # some value may be NaN
    squares_fit: bool = True  # no squared difference overflows or underflows

    @property
    def sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def take(self, which: Any) -> "Rows":
        return self._replace(values=self.values[which])

    def with_missing(self, placeholder: float) -> "Rows":
        """The same dense rows, with NaN wherever they hold the placeholder as their type would round it."""
        found = self.values == placeholder
        if not found.any():
            return self
        return read(np.where(found, np.float32("nan"), self.values), "X", 1)

    def freeze(self) -> None:
        values = self.values
        for array in (values.data, values.indices, values.indptr) if self.sparse else (values,):
            array.flags.writeable = False

    def laid_out(self, layout: str) -> "Rows":
        """The same rows in one of the `LAYOUTS`."""
        if type(self.values).__name__ == layout:
            return self
        if layout == "ndarray":
            return self._replace(values=self.values.toarray())
        return self._replace(values=_scipy_sparse(layout)(self.values))


def _scipy_sparse(name: str) -> Any:
    import scipy.sparse  # slow to import, and dense rows do without it

    return getattr(scipy.sparse, name)


def cells_of(values: Any) -> NDArray[Any]:
    """An array itself, or the values that a sparse matrix stores."""
    return values if isinstance(values, np.ndarray) else values.data


def stack(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    concatenate = _scipy_sparse("vstack") if parts[0].sparse else np.concatenate
    return Rows(
        concatenate([part.values for part in parts]),
        max(part.extent for part in parts),
        any(part.missing for part in parts),
        all(part.squares_fit for part in parts),
    )


def column_names(data: Any) -> list[str] | None:
    """Those of a pandas, polars or Arrow table, if they are text."""
    names = list(getattr(data, "column_names" if hasattr(type(data), "column_names") else "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def check_count(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(f"An index holds at most {MOST_ROWS} rows, not {count}. Use nearkin.dask.")


def read(data: Any, what: str, n_jobs: int | None, copy: bool = False) -> Rows:
    """The same numbers as floats. Without `copy`, they may share memory with `data`."""
    values = data
    if type(data) is not np.ndarray:
        if hasattr(type(data), "tocsr"):
            return _read_sparse(data, what, n_jobs)
        masked = hasattr(data, "filled") and isinstance(data, np.ma.MaskedArray)
        values = data.astype(np.float64).filled(np.nan) if masked else np.asarray(data)
    if values.ndim != 2:
        raise _not_a_matrix(values, what)
    if copy:
        check_count(len(values))
    if values.dtype in _FLOATS and values.flags.c_contiguous and values.flags.aligned:
        return _survey(values, np.empty_like(values) if copy else values, n_jobs)
    kept = np.empty(values.shape, _float_for(values.dtype, what))
    try:
        rows = _survey(values, kept, n_jobs, convert=True)
    except (TypeError, ValueError, OverflowError):
        _check_numbers(values, what, column_names(data))
        raise
    if values.dtype.kind in "iuO" and rows.extent >= 2**53:
        _check_integers(values, kept, what, column_names(data))
    return rows


def _read_sparse(data: Any, what: str, n_jobs: int | None) -> Rows:
    """A copy as CSR, with each row's columns ascending and none twice. Stored zeros are kept."""
    if data.ndim != 2:
        raise _not_a_matrix(data, what)
    if data.shape[1] > MOST_SPARSE_COLUMNS:
        raise ValueError(f"Sparse {what} may have {MOST_SPARSE_COLUMNS} columns, not {data.shape[1]}.")
    check_structure(data, what)
    dtype, given = _float_for(data.dtype, what), data.tocsr()
    values = type(given)((given.data, given.indices, given.indptr), shape=given.shape, copy=True)
    values.sum_duplicates()
    exact, values.data = values.data, values.data.astype(dtype, copy=False)
    column = values.data[:, None]
    rows = _survey(column, column, n_jobs)._replace(values=values)
    if exact.dtype.kind in "iu" and rows.extent >= 2**53:
        _check_integers(exact, values, what, None)
    return rows


def _not_a_matrix(values: Any, what: str) -> ValueError:
    return ValueError(
        f"Expected 2D array, got {values.ndim}D array for {what}. Reshape your data with "
        "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
    )


def _float_for(dtype: np.dtype[Any], what: str) -> np.dtype[Any]:
    if dtype.kind not in "biufO":
        raise ValueError(f"{what} must hold real numbers, but its dtype is {dtype}.")
    return _FLOATS[0 if np.can_cast(dtype, np.float32) else 1]


def _survey(values: NDArray[Any], kept: NDArray[Any], n_jobs: int | None, convert: bool = False) -> Rows:
    """Look at every value once, and unless `kept` is `values`, fill it in the same pass."""
    if values.size < 1 << 19:
        extent, missing, tiny = _survey_part(values, None if kept is values else kept, convert)
    else:
        threads = thread_count(n_jobs)
        # Transposing a column-major frame is quick only a cache's worth at a time.
        size = 1 << 17 if convert else min(1 << 23, values.size // threads // 2)
        found = in_chunks(
            lambda start, end: _survey_part(
                values[start:end], None if kept is values else kept[start:end], convert
            ),
            len(values),
            max(1, size // values.shape[1]),
            threads,
        )
        extent, missing, tiny = map(max, zip(*found, strict=True))
    return Rows(kept, extent, missing, extent < 1e120 and not tiny)


def _survey_part(values: NDArray[Any], copy: Any, convert: bool) -> tuple[float, bool, bool]:
    if convert:
        copy[:] = values
        return simd.kernels.survey(copy, None)
    return simd.kernels.survey(values, copy)


def _check_numbers(values: NDArray[Any], what: str, names: Sequence[Any] | None) -> None:
    for column in range(values.shape[1]):
        try:
            values[:, column].astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"{what} must hold real numbers, but column {_label(column, names)} does not: {error}. "
                "Convert it, or use NearestNeighbors, which takes mixed tables."
            ) from error


def _check_integers(exact: NDArray[Any], values: Any, what: str, names: Sequence[Any] | None) -> None:
    cells = cells_of(values)
    large = np.abs(cells) >= 2**53
    large[large] = exact[large].astype(object) != cells[large].astype(object)  # Python compares them exactly
    if large.any():
        raise ValueError(
            f"{what} has the integer {exact[large][0]} in {_place(values, large, names)}, and float64 cannot "
            "tell such integers apart. Subtract a common offset, or convert to float to accept the rounding."
        )


def _label(column: int, names: Sequence[Any] | None) -> str:
    return str(column) if names is None else repr(str(names[column]))


def _place(values: Any, bad: Mask, names: Sequence[Any] | None) -> str:
    at = int(bad.argmax())
    if bad.ndim == 2:
        row, column = divmod(at, bad.shape[1])
    else:
        row, column = values.indptr.searchsorted(at, "right") - 1, values.indices[at]
    return f"column {_label(column, names)}, row {row}"


def refuse(values: Any, bad: Mask, what: str, names: Sequence[Any] | None, advice: str) -> ValueError:
    """The error for the first cell that `bad` marks among `cells_of(values)`."""
    value = float(cells_of(values).flat[bad.argmax()])
    shown = "NaN" if value != value else "infinity" if abs(value) == np.inf else value
    return ValueError(f"Input {what} contains {shown} in {_place(values, bad, names)}. {advice}")
