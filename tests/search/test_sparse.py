import pickle
import tracemalloc

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from scipy import sparse
from sklearn.metrics import DistanceMetric

from nearkin import Index

COLUMNS = 70
WEIGHTS = np.random.default_rng(0).integers(0, 4, COLUMNS) / 2
PLAIN = [
    {"metric": name} for name in ("cosine", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming")
]
OPTIONS = [
    *PLAIN,
    *({"metric": "minkowski", "p": p} for p in (0.5, 3)),
    *({**options, "feature_weights": WEIGHTS} for options in PLAIN),
    {"metric": "minkowski", "p": 1.5, "metric_params": {"w": WEIGHTS}},
]


def documents(count, seed, kind="signed"):
    """A few common columns and many rare ones, with empty rows and copies."""
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 3, (count, COLUMNS)) if kind == "counts" else rng.normal(size=(count, COLUMNS))
    X = values * (rng.random((count, COLUMNS)) < 0.8 / np.arange(1, COLUMNS + 1))
    X[::11], X[5::13] = 0, X[5]
    return X + 1.7e9 * (np.arange(COLUMNS) == 3) if kind == "offset" else X


@pytest.mark.parametrize("kind", ["signed", "counts"])
@pytest.mark.parametrize(
    "options", OPTIONS, ids=lambda options: "-".join([options["metric"], *list(options)[1:]])
)
def test_against_the_oracle(options, kind):
    X, Q = documents(4500, 1, kind), documents(14, 2, kind)
    index, truth = Index(sparse.csr_array(X), **options), pairwise(Q, X, **options)
    for k in (1, 7, 1500):
        assert_nearest(index.search(sparse.csr_array(Q), k), truth, atol=1e-15)
    everything = index.search(Q, len(X))
    assert_same(index.search(Q, 7), [part[:, :7] for part in everything])
    radii = everything.distances[:, 20]
    near = everything.distances <= radii[:, None]
    assert_same(
        index.within(Q, radii), [*(part[near] for part in everything), np.r_[0, near.sum(1).cumsum()]]
    )


@pytest.mark.parametrize("kind", ["signed", "counts", "offset"])
@pytest.mark.parametrize("options", PLAIN, ids=lambda options: options["metric"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_sparse_and_dense_rows_give_the_same_bits(options, kind, weights):
    options = {**options, "feature_weights": weights}
    X, Q = documents(900, 3, kind).astype(np.float32 if kind == "signed" else float), documents(30, 4, kind)
    allow = np.arange(len(X)) % 3 > 0
    dense, thin = Index(X, **options), Index(sparse.csr_matrix(X), n_jobs=2, **options)
    for index in (dense, thin):
        assert_same(index.search(sparse.coo_array(Q), 6, allow), dense.search(Q, 6, allow))
    assert_same(thin.search(None, 4), dense.search(None, 4))


@pytest.mark.parametrize("kind", ["signed", "counts", "offset"])
def test_inner_product_is_that_of_dense_rows(kind):
    X, Q = documents(4500, 1, kind), documents(14, 2, kind)
    index = Index(sparse.csr_array(X), "inner_product")
    for k in (1, 7, 3000):
        assert_nearest(index.search(Q, k), -Q @ X.T, atol=1e-14)
        assert_same(index.search(Q, k), Index(X, "inner_product").search(Q, k))


@pytest.mark.parametrize("metric", ["cosine", "chebyshev", "manhattan", "dice", "inner_product"])
def test_threads_change_nothing(metric):
    X = sparse.csr_array(documents(70_000, 8, "counts"))
    asked = {"k": 5, "allow": np.arange(70_000) % 4 > 0, "ids": np.arange(0, 70_000, 999)}
    assert_same(*(Index(X, metric, n_jobs=n_jobs).search(None, **asked) for n_jobs in (1, 3)))


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 1)])
def test_rows_of_length_1_that_share_few_columns(metric, p):
    X = sparse.random_array((5000, 900), density=0.002, rng=0).toarray()
    X /= np.maximum(np.linalg.norm(X, p, 1, keepdims=True), 1e-9)
    X = X[X.any(1)]
    index, Q = Index(sparse.csr_array(X), metric), np.vstack([X[:4], 0 * X[0]])
    assert_nearest(index.search(Q, 100), pairwise(Q, X, metric))
    assert_same(index.search(Q, 100), [part[:, :100] for part in index.search(Q, len(X))])


def test_copies_are_at_0_and_strangers_at_1():
    X = sparse.random_array((300, 5000), density=0.001, rng=0, format="csr")
    X = X[np.diff(X.indptr) > 0]
    for metric in ("cosine", "euclidean"):
        assert not Index(X, metric).search(X, 1).distances.any()
    distances, indices = Index(X, "cosine").search(X, X.shape[0])
    np.testing.assert_array_equal(distances == 1, np.take_along_axis((X @ X.T).toarray(), indices, 1) == 0)


@pytest.mark.parametrize(("scale", "p"), [(1e200, 2), (1e-200, 2), (10, 400), (1e-3, 400)])
def test_overflow_and_underflow(scale, p):
    X = sparse.csr_array([[3 * scale, 0], [2 * scale, 0], [scale, 0]])
    distances, indices = Index(X, "minkowski", p).search([[0, 0], [4 * scale, 0]], 2)
    assert indices.tolist() == [[2, 1], [0, 1]]
    np.testing.assert_allclose(distances, [[scale, 2 * scale]] * 2)


def test_hashed_columns_cost_no_memory():
    columns = 2**24
    X = sparse.csr_array(([3.0, 4, 1], [5, columns - 1, 5], [0, 2, 3]), shape=(2, columns))
    Q = sparse.csr_array(([3.0, 12], [5, 77], [0, 2]), shape=(1, columns))
    tracemalloc.start()
    distances, indices = Index(X).search(Q, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (indices.tolist(), distances.tolist()) == ([[1, 0]], [[148**0.5, 160**0.5]])
    assert peak < 1.5 * columns  # the metric's untouched flag for each column


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_every_format_and_dtype(form, dtype):
    X = documents(20, 5, "counts").astype(dtype)
    assert_same(Index(sparse.csr_array(X).asformat(form)).search(None, 3), Index(X).search(None, 3))


def test_unsorted_and_repeated_entries_are_read_without_changing_them():
    X = sparse.csr_array(([1.0, 2, 3, 5], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    index = Index(X)
    assert X.indices.tolist() == [2, 0, 2, 1]
    X.data[:] = 9
    assert index.rows().toarray().tolist() == [[2, 0, 4], [0, 5, 0]]
    assert index.rows([1]).toarray().tolist() == [[0, 5, 0]]


def test_bad_sparse_input():
    X = sparse.csr_array([[1.0, 0, 0], [0, 0, 0], [0, 2, np.nan]])
    with pytest.raises(ValueError, match="NaN in column 2, row 2"):
        Index(X)
    with pytest.raises(ValueError, match="NaN in column 2, row 2"):
        Index(np.eye(3)).search(X, 1)
    with pytest.raises(ValueError, match="integer codes"):
        Index(np.eye(3), categorical=[0]).search(X[:1] / 2, 1)
    with pytest.raises(ValueError, match="'correlation' not valid for sparse input"):
        Index(X[:2], "correlation")
    with pytest.raises(ValueError, match=r"jaccard metric cannot take \['w'\]"):
        Index(X[:2], "jaccard", metric_params={"w": [1, 2, 3]})
    with pytest.raises(ValueError, match="column 1, row 0, and float64 cannot"):
        Index(sparse.csr_array([[0, 2**60 + 1]]))
    X.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        Index(X)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_a_function_gets_sparse_rows(kind):
    def manhattan(a, b, factor):
        assert type(a) is type(b) is kind
        return factor * abs(a - b).sum()

    X = documents(12, 6, "counts")
    found = Index(kind(X), manhattan, metric_params={"factor": 2}).search(X[:3], 4)
    assert_nearest(found, 2 * pairwise(X[:3], X, "manhattan"))


def test_a_metric_object_gets_sparse_blocks():
    X = documents(12, 6, "counts")
    found = Index(sparse.csr_matrix(X), DistanceMetric.get_metric("manhattan")).search(X[:3], 4)
    assert_nearest(found, pairwise(X[:3], X, "manhattan"))


def test_precomputed_in_either_layout():
    X = documents(40, 7)[:, :5]
    D = pairwise(X, X)
    stored = np.argsort(D, kind="stable")[:, 5::-1]
    graph = sparse.csr_array((np.take_along_axis(D, stored, 1).ravel(), stored.ravel(), np.arange(0, 241, 6)))
    expected = Index(D, "precomputed")
    for fitted in (D, graph):
        index = pickle.loads(pickle.dumps(Index(fitted, "precomputed")))
        assert (index.rows([3]) != fitted[[3]]).sum() == 0
        assert_same(index.search(None, 5), expected.search(None, 5))
        for Q in (D, graph):
            assert_nearest(index.search(Q, 6), D)
    distances, indices, offsets = index.within(graph, np.inf)
    assert_same([distances, indices], [part.ravel() for part in expected.search(D, 6)])
    np.testing.assert_array_equal(offsets, graph.indptr)


def test_a_graph_with_too_few_entries():
    graph = sparse.csr_array([[0.0, 2, 0], [2, 0, 3], [0, 3, 0]])
    index = Index(graph, "precomputed")
    for Q, k in [(None, 1), (graph, 2)]:
        with pytest.raises(
            ValueError, match="2 neighbors per samples are required, but some samples have only 1"
        ):
            index.search(Q, k)
    with pytest.raises(ValueError, match="have only 0"):
        index.search(graph, 1, [True, False, True])
    with pytest.raises(ValueError, match="Negative values in data"):
        index.search(-graph, 1)
    with pytest.raises(TypeError, match="explicit zeros"):
        index.search(graph.todia(), 1)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_names_its_columns(library):
    module = pytest.importorskip(library)
    frame = module.table if library == "pyarrow" else module.DataFrame
    index = Index(frame({"age": [1.0, 2.0], "fare": [5.0, 9.0]}))
    assert index.search(frame({"age": [2.0], "fare": [8.0]}), 1).indices.tolist() == [[1]]
    with pytest.raises(ValueError, match="NaN in column 'fare', row 0"):
        index.search([[1, np.nan]], 1)
    with pytest.raises(ValueError, match="column 'fare' where the index has 'age'"):
        index.search(frame({"fare": [8.0], "age": [2.0]}), 1)
    with pytest.raises(ValueError, match="olumn 'town'"):
        Index(frame({"age": [1.0], "town": ["Oslo"]}))


def test_column_major_input_is_copied_once():
    X = np.asfortranarray(np.random.default_rng(0).random((10_000, 100)))
    tracemalloc.start()
    index = Index(X, "canberra")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(index.rows(), X)
    assert peak < 1.5 * X.nbytes


@pytest.mark.parametrize(("values", "p", "weight"), [([3.0, 1.0], 0.5, 1e300), ([3e200, 1e200], 1, 1e200)])
def test_weights_that_would_overflow_a_distance_are_refused(values, p, weight):
    with pytest.raises(ValueError, match="overflow"):
        Index(sparse.csr_array(np.array(values)[:, None]), "minkowski", p, feature_weights=[weight])
