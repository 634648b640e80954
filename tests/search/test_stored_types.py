"""Rows are stored in the type that they come in, and answer as the same numbers in float64 do."""

import pickle
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from oracle import assert_same
from scipy import sparse

from nearkin import Index
from nearkin._input import STORED_TYPES
from nearkin._input.stored import dtype_named
from nearkin._search.metrics.table import TABLE, names_with


def rows_of(name, count, columns, seed=0):
    """Values that use the whole precision of the type."""
    rng = np.random.default_rng(seed)
    dtype = dtype_named(name)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (count, columns), dtype, endpoint=True)
    values = rng.normal(size=(count, columns))
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


@pytest.mark.parametrize("name", STORED_TYPES)
@pytest.mark.parametrize("columns", [1, 3, 8, 21, 600])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_the_answers_of_float64(name, columns, algorithm, instruction_set):
    X, Q = np.split(rows_of(name, 440 if columns > 100 else 4040, columns), [-40])
    for metric in ("euclidean", "manhattan", "inner_product"):
        index = Index(X, metric, algorithm=algorithm)
        expected = Index(X.astype(np.float64), metric).search(Q.astype(np.float64), 5)
        assert_same(index.search(Q, 5), expected)
        assert_same(index.search(Q.astype(np.float64), 5), expected)
    np.testing.assert_array_equal(index.rows(), X, strict=True)


@pytest.mark.parametrize("name", ["bit", "uint8", "bfloat16"])
@pytest.mark.parametrize("metric", [name for name in TABLE if name not in ("haversine", "precomputed")])
def test_every_metric_reads_narrow_types(name, metric):
    X = rows_of(name, 200, 19)
    found, expected = (Index(rows, metric, 3).search(None, 4) for rows in (X, X.astype(np.float32)))
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_16_bit_value_is_read_exactly(name, instruction_set):
    values = np.arange(2**16, dtype=np.uint16).view(dtype_named(name))
    with np.errstate(invalid="ignore"):
        exact = values.astype(np.float64)
    X = values[np.isfinite(exact)].reshape(-1, 1)
    found = Index(X, "inner_product").search([[-1]], len(X))
    np.testing.assert_array_equal(found.distances[0], np.sort(exact[np.isfinite(exact)]))
    for special, shown in [(np.isnan(exact), "NaN"), (np.isinf(exact), "infinity")]:
        with pytest.raises(ValueError, match=f"{shown} in column 0, row 3"):
            Index(np.concatenate([X[:3], values[special][-1:, None]]))


@pytest.mark.parametrize("name", STORED_TYPES)
def test_types_survive_edits_files_and_pickles(name, tmp_path):
    X = rows_of(name, 400, 13)
    index = Index(X[:300])
    index.add(X[300:])
    index.remove([5])
    path = tmp_path / "index"
    index.save(path)
    for copy in (index, Index.load(path), Index.load(path, mmap=True), pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(copy.rows(), np.delete(X, 5, 0), strict=True)
        np.testing.assert_array_equal(copy.rows([350, 2]), X[[350, 2]], strict=True)
        assert_same(copy.search(X[:9], 3), index.search(X[:9], 3))


@pytest.mark.parametrize(("first", "second"), list(permutations(STORED_TYPES, 2)))
def test_adding_another_type_widens_and_never_rounds(first, second):
    parts = rows_of(first, 200, 5), rows_of(second, 20, 5, seed=1), rows_of(second, 300, 5, seed=2)
    index = Index(parts[0])
    for count in (2, 3):  # first beside the old rows, and then merged with them
        index.add(parts[count - 1])
        exact = np.concatenate([part.astype(np.float64) for part in parts[:count]])
        np.testing.assert_array_equal(index.rows().astype(np.float64), exact)
        assert_same(index.search(None, 3), Index(exact).search(None, 3))


@pytest.mark.parametrize("name", STORED_TYPES)
def test_dense_queries_of_any_type_for_sparse_rows(name):
    X = rows_of(name, 50, 6)
    index = Index(sparse.csr_array(X.astype(np.float64)))
    assert_same(index.search(X, 3), index.search(X.astype(np.float64), 3))


@pytest.mark.parametrize(("name", "metric", "most"), [("float16", "euclidean", 1.8), ("bit", "hamming", 0.4)])
def test_memory_held(name, metric, most):
    X = rows_of(name, 20_000, 384)
    tracemalloc.start()
    index = Index(X, metric)
    index.search(X[:3000], 1)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < most * X.nbytes


@pytest.mark.parametrize("metric", ["hamming", *names_with("boolean")])
def test_packed_rows(metric, tmp_path):
    flags = rows_of("bit", 300, 40)
    packed = np.packbits(flags, axis=1)
    index = Index(packed[:200], metric, metric_params={"packed": True})
    index.add(packed[200:].tolist())
    index.save(tmp_path / "index")
    for copy in (index, Index.load(tmp_path / "index")):
        assert copy.n_features == 5
        np.testing.assert_array_equal(copy.rows(), packed, strict=True)
        assert_same(copy.search(packed[:20], 5), Index(flags, metric).search(flags[:20], 5))


@pytest.mark.parametrize(
    "rows", [[[1, 256]], [[0.5, 1]], np.int16([[-1, 0]]), [[True, False]], sparse.csr_array([[1, 0]])]
)
def test_packed_rows_must_be_bytes(rows):
    with pytest.raises(ValueError, match=r"np\.packbits"):
        Index(rows, "hamming", metric_params={"packed": True})
