"""Rows as people hold them give the answers of a clean array, or an error that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from oracle import assert_same

from nearkin import Index

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

VECTORS = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)


def as_lists(rows):
    return [None if row is None else np.asarray(row).tolist() for row in rows]


def arrow_lists(rows):
    return pa.array(as_lists(rows), pa.list_(pa.float32()))


def objects(rows):
    return np.fromiter(rows, object, len(rows))


RAGGED_COLUMNS = {
    "objects": objects,
    "pandas": lambda rows: pd.Series(objects(rows), index=np.arange(len(rows))[::-1]),
    "pandas on Arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(arrow_lists(rows))),
    "Arrow": arrow_lists,
    "Arrow, sliced": lambda rows: arrow_lists([[9], *rows])[1:],
    "Arrow, chunked": lambda rows: pa.chunked_array([arrow_lists(rows[:2]), arrow_lists(rows[2:])]),
    "Arrow, large": lambda rows: arrow_lists(rows).cast(pa.large_list(pa.float32())),
    "polars": lambda rows: pl.Series(as_lists(rows), dtype=pl.List(pl.Float32)),
}
COLUMNS = {
    **RAGGED_COLUMNS,
    "Arrow, fixed": lambda rows: pa.array(as_lists(rows), pa.list_(pa.float32(), 5)),
    "Arrow tensors": lambda rows: pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.float32(), [5]), COLUMNS["Arrow, fixed"](rows)
    ),
    "polars, fixed": lambda rows: pl.Series(as_lists(rows), dtype=pl.Array(pl.Float32, 5)),
}
FRAMES = {
    "pandas": lambda columns: pd.DataFrame({name: list(values) for name, values in columns.items()}),
    "polars": lambda columns: pl.DataFrame({name: as_lists(values) for name, values in columns.items()}),
    "Arrow": lambda columns: pa.table({name: as_lists(values) for name, values in columns.items()}),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_of_vectors(kind):
    column = COLUMNS[kind](list(VECTORS))
    index = Index(column)
    np.testing.assert_array_equal(index.rows(), VECTORS, strict=True)
    assert_same(index.search(column, 3), Index(VECTORS).search(VECTORS, 3))


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_missing_vector_is_a_row_of_missing_values(kind):
    column = COLUMNS[kind]([None, *VECTORS])
    np.testing.assert_array_equal(Index(column, "nan_euclidean").rows(), np.r_[[[np.nan] * 5], VECTORS])
    with pytest.raises(ValueError, match="NaN in column 0, row 0"):
        Index(column)


@pytest.mark.parametrize("make", [*RAGGED_COLUMNS.values(), as_lists], ids=[*RAGGED_COLUMNS, "lists"])
@pytest.mark.parametrize(("row", "length"), [(0, 4), (7, 0), (29, 3)])
def test_ragged_vectors_name_the_row(make, row, length):
    rows = [vector[:length] if i == row else vector for i, vector in enumerate(VECTORS)]
    with pytest.raises(ValueError, match=f"length 5, but row {row} has length {length}"):
        Index(make(rows))


@pytest.mark.parametrize("kind", COLUMNS)
def test_an_empty_column_of_vectors(kind):
    index, column = Index(VECTORS), COLUMNS[kind]([])
    assert index.search(column, 2).indices.shape == (0, 2)
    assert len(index.add(column)) == 0


@pytest.mark.parametrize(("cell", "found"), [("[1, 2]", "text"), (np.ones((1, 2)), r"shape \(1, 2\)")])
def test_what_was_meant_as_a_vector_is_named(cell, found):
    with pytest.raises(ValueError, match=f"row 0 holds .*{found}"):
        Index(pd.Series([cell, cell]))


def test_a_cell_that_is_no_vector_is_named():
    with pytest.raises(ValueError, match=r"Column 'v' .* row 1 is not a vector"):
        Index(pd.DataFrame({"v": [[1, 2], "[3, 4]", [5, 6]]}))


@pytest.mark.parametrize("kind", FRAMES)
def test_vectors_in_a_frame(kind, tmp_path):
    frame = FRAMES[kind]({"year": np.arange(30), "text": VECTORS, "new": VECTORS[:, 0] > 0})
    clean = np.c_[np.arange(30), VECTORS, VECTORS[:, 0] > 0]
    Index(frame).save(tmp_path / "index")
    assert_same(Index.load(tmp_path / "index").search(frame, 3), Index(clean).search(clean, 3))
    np.testing.assert_array_equal(Index(FRAMES[kind]({"text": VECTORS})).rows(), VECTORS)
    with pytest.raises(ValueError, match=r"infinity in column 'text\[1\]', row 0"):
        Index(FRAMES[kind]({"year": [1], "text": [[0, np.inf]]}))


NULLABLE = {"a": [0, None, 3], "b": [True, None, False], "c": [None, 0.5, 2.0]}


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(NULLABLE).convert_dtypes(),
        pd.DataFrame(NULLABLE).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(NULLABLE).convert_dtypes().astype("Float64"),
        pd.DataFrame(NULLABLE).convert_dtypes().to_numpy(),
        pl.DataFrame(NULLABLE),
        pa.table(NULLABLE),
        [[Decimal(0), True, None], [pd.NA, None, 0.5], [3, False, 2]],
        np.ma.masked_equal([[0, 1, -9], [-9, -9, 0.5], [3, 0, 2]], -9),
    ],
)
def test_every_kind_of_missing_value(data):
    clean = [[0, 1, np.nan], [np.nan, np.nan, 0.5], [3, 0, 2]]
    np.testing.assert_array_equal(Index(data, "nan_euclidean").rows(), clean)
    with pytest.raises(ValueError, match=r"NaN in column ('c'|2), row 0"):
        Index(data)


LARGE = {"t": [2**60, 2**60 + 1], "x": [0.5, 0.5]}
LARGE_AND_MISSING = {"t": [None, 2**60 + 1], "x": [0.5, 0.5]}


@pytest.mark.parametrize(
    "data",
    [
        *(make(LARGE) for make in (pd.DataFrame, pl.DataFrame, pa.table)),
        *(make(LARGE_AND_MISSING) for make in (pl.DataFrame, pa.table)),
        pd.DataFrame({"t": pd.array(LARGE_AND_MISSING["t"], "Int64"), "x": LARGE["x"]}),
        [[2**60, 0.5], [2**60 + 1, 0.5]],
        [[None, 0.5], [2**70 + 1, 0.5]],
        np.ma.masked_equal([[0], [2**60 + 1]], 0),
        pl.Series([[2**60], [2**60 + 1]]),
        pl.Series([None, [2**60 + 1]]),
    ],
)
def test_integers_that_float64_would_round_are_refused(data):
    with pytest.raises(ValueError, match=r"column ('t'|0), row 1, and float64 cannot tell"):
        Index(data, "nan_euclidean")


@pytest.mark.parametrize(
    "data",
    [
        np.array([[np.complex128(1j)], [2]], object),
        np.array([[np.complex64(1)], [2]], object),
        np.array([[np.datetime64("2020-01-01")], [2]], object),
        np.ma.masked_equal([[1j], [2]], 2),
        pd.DataFrame({"z": [1j, 2], "x": [1.0, 2]}),
        pd.DataFrame({"d": pd.to_datetime(["2020-01-01", "2021-01-01"]), "x": [1.0, 2]}),
        pl.DataFrame({"s": ["a", "b"], "x": [1.0, 2]}),
        pd.Series([np.array([1j]), np.array([2j])]),
    ],
)
def test_what_is_not_a_real_number_is_refused(data):
    with pytest.raises(ValueError, match="real numbers"):
        Index(data)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame([[1, 0.5], [2, 4]], columns=["a", "a"]),
        pd.DataFrame({"a": pd.Categorical([1, 2]), "b": [0.5, 4]}),
        pa.record_batch({"a": [1, 2], "b": [0.5, 4]}),
        list(np.ma.masked_equal([[1, 0.5], [2, 4]], 9)),
    ],
)
def test_other_tables_of_numbers(data):
    np.testing.assert_array_equal(Index(data).rows(), [[1, 0.5], [2, 4]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_keeps_its_narrowest_type_and_may_be_empty(make):
    frame = make({"a": np.float32([0.1, np.nan]), "b": np.int8([1, 2]), "c": [True, False]})
    index = Index(frame, "nan_euclidean")
    np.testing.assert_array_equal(index.rows(), np.float32([[0.1, 1, 1], [np.nan, 2, 0]]), strict=True)
    assert index.search(frame[:0], 1).indices.shape == (0, 1)
