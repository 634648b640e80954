"""Small inputs on which nearest-neighbour libraries have gone wrong, with their right values."""

import subprocess
import sys

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from scipy.spatial.distance import cdist

from nearkin import Index, show_config
from nearkin._runtime.simd import usable


@pytest.fixture(params=["auto", "brute", "kd_tree"])
def algorithm(request, instruction_set):
    return request.param


def column(values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def among_16(values):
    return np.c_[np.ones((len(values), 15)), values]


@pytest.mark.parametrize(
    ("X", "q", "options", "rows", "distances"),
    [
        (column([9, 4, 1]) + 1.7e9, [1.7e9], {}, [2, 1, 0], [1, 4, 9]),
        (among_16(np.array([9, 4, 1]) + 1.7e9), among_16([1.7e9])[0], {}, [2, 1, 0], [1, 4, 9]),
        (column(np.arange(100) % 4), [1.5], {}, [1, 2, 5], [0.5, 0.5, 0.5]),
        ([[30, 0], [20, 0], [10, 0]], [0, 0], {"metric": "minkowski", "p": 400}, [2, 1], [10, 20]),
        (column([3e200, 2e200, 1e200]), [0], {}, [2, 1], [1e200, 2e200]),
        (column([3e-200, 2e-200, 1e-200]), [0], {}, [2, 1], [1e-200, 2e-200]),
        ([[1, 1], [3, 0]], [0, 0], {"metric": "minkowski", "p": 0.5}, [1, 0], [3, 4]),
        (column([250, 20], np.uint8), np.uint8([5]), {}, [1, 0], [15, 245]),
        (np.repeat([[3, 3], [8, 8]], 8000, 0), [3, 3], {}, [0, 1, 2], [0, 0, 0]),
        (np.tile([[8, 8], [3, 3]], (8000, 1)), [4, 3], {}, [1, 3, 5], [1, 1, 1]),
        ([[0, 0], [0, 2], [-1, 0]], [1, 0], {"metric": "cosine"}, [0, 1, 2], [1, 1, 2]),
        ([[1, 2], [0, 0]], [0, 0], {"metric": "cosine"}, [0, 1], [1, 1]),
        ([[0, 3, 4], [0, 1, 7], [0, 1, 1]], [5, 0, 0], {"metric": "cosine"}, [0, 1, 2], [1, 1, 1]),
        ([[0.1, 0.1, 0.1], [1, 2, 3]], [2, 4, 6], {"metric": "correlation"}, [1, 0], [0, 1]),
        ([[np.nan, 1], [3, 2]], [0, np.nan], {"metric": "nan_euclidean"}, [1, 0], [18**0.5, np.inf]),
        ([[1, 2], [3, 0], [0, 0]], [2, -1], {"metric": "inner_product"}, [1, 0, 2], [-6, 0, 0]),
        ([[0, 0], [2, 9], [np.nan, 2]], [3, 0], {"metric": "expected_euclidean"}, [0, 2, 1], [3, 3, 82**0.5]),
        ([[1], [9], [4]], [0], {"metric_params": {"boxsize": 10}}, [0, 1, 2], [1, 1, 4]),
        # Two sums of squares with one root are a tie, which the lower row wins.
        ([[1, 2**-26], [1, 0]], [0, 0], {}, [0], [1]),
    ],
)
def test_right_values(X, q, options, rows, distances, algorithm):
    found = Index(X, algorithm=algorithm, **options).search([q], len(rows))
    assert found.indices.tolist() == [rows]
    assert found.distances.tolist() == [distances]


@pytest.mark.parametrize(("metric", "value", "distance"), [("cosine", 0, 1), ("gower", np.nan, np.inf)])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_blank_query_gets_the_first_allowed_rows(metric, value, distance, n_jobs, algorithm):
    index = Index(
        np.random.default_rng(0).normal(size=(40_000, 5)), metric, algorithm=algorithm, n_jobs=n_jobs
    )
    found = index.search(np.full((1, 5), value), 3, allow=np.arange(40_000) != 1)
    assert (found.indices.tolist(), found.distances.tolist()) == ([[0, 2, 3]], [[distance] * 3])


def test_small_angles(algorithm):
    found = Index(np.float32([[1, 2e-4], [1, 1e-4]]), "cosine", algorithm=algorithm).search([[1, 0]], 2)
    assert found.indices.tolist() == [[1, 0]]
    np.testing.assert_allclose(found.distances, [[5e-9, 2e-8]], rtol=1e-6)


def test_gower(algorithm):
    index = Index([[-30, 0], [-10, 1], [-20, 1]], "gower", algorithm=algorithm, categorical=[1])
    np.testing.assert_allclose(index.search([[-12, 0]], 3).distances, [[0.45, 0.55, 0.70]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "mahalanobis", "seuclidean"])
def test_a_row_is_at_zero_from_its_copy(metric, algorithm):
    X = np.random.default_rng(0).normal(50, 3, (300, 20)).astype(np.float32)
    distances, indices = Index(X, metric, algorithm=algorithm).search(X.astype(np.float64), 1)
    assert not distances.any()
    assert indices.ravel().tolist() == list(range(300))


def test_a_stored_row_is_left_out_by_id(algorithm):
    distances, indices = Index(column([4, 4, 4, 9]), algorithm=algorithm).search(None, 1)
    assert indices.ravel().tolist() == [1, 0, 0, 0]
    assert distances.ravel().tolist() == [0, 0, 0, 5]


def test_ties_do_not_depend_on_threads_batches_or_k(algorithm):
    X = np.random.default_rng(0).integers(2, size=(2000, 16))
    expected = np.argsort(cdist(X, X), axis=1, kind="stable")[:, :10]
    for n_jobs, size, k in [(1, 2000, 10), (2, 2000, 5), (2, 1, 10), (2, 77, 5)]:
        found = Index(X, algorithm=algorithm, n_jobs=n_jobs).search(X[:size], k)
        np.testing.assert_array_equal(found.indices, expected[:size, :k])


def test_the_index_owns_its_rows(algorithm):
    X = column([0, 10, 20])
    index = Index(X, algorithm=algorithm)
    X[0] = 99
    assert_same(index.search([[1]], 1), ([[1.0]], [[0]]))


def test_array_forms(tmp_path):
    clean = np.random.default_rng(0).integers(2, size=(50, 6)).astype(np.float64)
    np.save(tmp_path / "X.npy", clean)
    unaligned = np.frombuffer(b"." + clean.tobytes(), offset=1).reshape(clean.shape)
    forms = [
        np.load(tmp_path / "X.npy", "r"),
        np.asfortranarray(clean),
        np.repeat(clean, 2, 1)[:, ::2],
        unaligned,
    ]
    forms += [
        clean.tolist(),
        *(clean.astype(dtype) for dtype in (">f8", ">f4", "f2", bool, "i1", "u8", object)),
    ]
    expected = Index(clean).search(clean, 4)
    for form in forms:
        assert_same(Index(form).search(form, 4), expected)


def test_float32_is_stored_as_float32():
    assert Index(np.ones((3, 2), np.float32)).rows().dtype == np.float32


@pytest.mark.parametrize(
    "metric", ["canberra", "braycurtis", "jaccard", "dice", "yule", "correlation", "cityblock"]
)
def test_scipy_agrees(metric):
    X, Q = np.split(np.random.default_rng(0).integers(4, size=(700, 200)) * 1.0, [690])
    flags = metric in ("jaccard", "dice", "yule")
    truth = cdist(Q > 0, X > 0, metric) if flags else cdist(Q, X, metric)
    index = Index(X, metric)
    assert_nearest(index.search(Q, 9), truth)
    radii = np.sort(truth)[:, 20] * (1 + 1e-9)
    assert np.diff(index.within(Q, radii).offsets).tolist() == (truth <= radii[:, None]).sum(1).tolist()


def test_a_function_as_the_metric():
    X = np.random.default_rng(0).normal(size=(40, 3))
    index = Index(X, lambda a, b, power: (np.abs(a - b) ** power).sum(), metric_params={"power": 1})
    assert_nearest(index.search(None, 3), pairwise(X, X, "manhattan") + np.diag(np.full(40, np.inf)))


@pytest.mark.parametrize(("metric", "name"), [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_parameters_are_learnt_from_the_rows(metric, name):
    X, Q = np.split(np.random.default_rng(0).normal(size=(300, 4)) * [1, 1e-3, 1e4, 7], [290])
    learnt = {"V": X.var(0, ddof=1), "VI": np.linalg.inv(np.cov(X.T))}[name]
    assert_nearest(Index(X, metric).search(Q, 5), cdist(Q, X, metric, **{name: learnt}), rtol=1e-9)


def test_an_indefinite_precision_matrix_serves_until_a_square_is_negative():
    index = Index([[0, 0], [5, 1]], "mahalanobis", metric_params={"VI": [[1, 0], [0, -1]]})
    assert index.search([[10, 4]], 1).distances.tolist() == [[4]]
    with pytest.raises(ValueError, match="negative squared distance"):
        index.search([[0, 4]], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index([[1, 2], [3, np.nan]]), "NaN in column 1, row 1"),
        (lambda: Index([[1, 2]]).search([[0, 0], [-np.inf, 0]], 1), "infinity in column 0, row 1"),
        (lambda: Index([[np.inf]], "nan_euclidean"), "infinity in column 0, row 0"),
        (lambda: Index([[1e305]]), "within 1e\\+300"),
        (lambda: Index(column([3, 1], np.int64) + 2**60), "float64 cannot tell"),
        (lambda: Index([[1], [2]]).search([[0]], 3), "k = 3, but only 2"),
        (lambda: Index([[1], [2]]).search(None, 2), "k = 2, but only 1"),
        (lambda: Index([[1], [2]]).search([[0]], 10**30), "only 2"),
        (lambda: Index([[1], [2]]).search([[0]], 0), "at least 1"),
        (lambda: Index([[1, 2]]).search([[0]], 1), "1 features, but the index has 2"),
        (lambda: Index([[1]]).within([[0]], -1), "radius"),
        (lambda: Index([[1]]).within([[0]], np.nan), "radius"),
        (lambda: Index([1, 2]), "2D"),
        (lambda: Index(np.empty((3, 0))), "at least one"),
        (lambda: Index([["a"]]), "real numbers"),
        (lambda: Index([[1j]]), "real numbers|Complex"),
        (lambda: Index([[1]], "euclidian"), "Unknown metric"),
        (lambda: Index([[1]], "minkowski", 0), "p must be"),
        (lambda: Index([[1]], metric_params={"VI": 1}), "metric_params"),
        (lambda: Index([[0], [1e-320]], "gower"), "too small"),
        (lambda: Index([[1]], "minkowski", 0.01, feature_weights=[1e-8]), "overflow"),
        (lambda: Index(np.broadcast_to(1.0, (10**12, 3))), "at most"),
        (lambda: Index([[1]], "haversine"), "latitude and longitude"),
        (lambda: Index([[0.1, 0.2], [54.3, 17.3]], "haversine"), "54.3 in column 0, row 1.*np.radians"),
        (lambda: Index([[1.3, 103.8]], "haversine"), "103.8 in column 1"),
        (lambda: Index([[0.9, 0.3]], "haversine").search([[2.5, 0.3]], 1), "latitude, then longitude"),
        (lambda: Index([[0.9, 0.3]], "haversine").add([[48.6, 11.5]]), "radians"),
        (lambda: Index([[np.nan]]), "Use metric='expected_euclidean'"),
        (lambda: Index([[9, 9, 9], [1, 1, 1]], "minkowski", 0.001), "Raise p"),
        (lambda: Index([[3e200], [1e200]], "sqeuclidean"), "overflow"),
        (lambda: Index([[3e100], [1e100]], "sqeuclidean", feature_weights=[1e200]), "overflow"),
        (lambda: Index([[1]], "inner_product").search([[1e200]], 1), "overflow"),
        (lambda: Index([[3e-200], [1e-200]], "sqeuclidean"), "underflow"),
        (lambda: Index([[3e-200], [1e-200]], "inner_product"), "underflow"),
        (lambda: Index([[3e-200], [np.nan]], "expected_euclidean"), "underflow"),
        (lambda: Index([[3e-200], [1e-200]], "manhattan", feature_weights=[1e-200]), "underflow"),
        (lambda: Index([[3e-100], [1e-100]], "sqeuclidean", feature_weights=[1e-200]), "underflow"),
        (lambda: Index([[1, 3e200], [2, 1e200]], "seuclidean"), "Column 1 spans 2e\\+200"),
        (lambda: Index([[3e-200], [1e-200]], "mahalanobis"), "Column 0 spans 2e-200"),
        (lambda: Index([[0.3, 1], [0.1 + 0.2, 2], [0.3, 4]], "mahalanobis"), "constant"),
        (lambda: Index([[0], [1]], "gower", feature_weights=[1e-305]), "Multiply them all"),
        (lambda: Index([[1]], "inner_product", feature_weights=[2]), "no meaning"),
        (lambda: Index([[10]], metric_params={"boxsize": 10}), "below its boxsize"),
        (lambda: Index([[1]], "nan_euclidean", metric_params={"missing_values": "?"}), "must be a number"),
        (lambda: Index([[1, 1], [2, 2], [3, 3]], "mahalanobis"), "inverted"),
        (lambda: Index([[1]], feature_weights=[-1]), "non-negative"),
        (lambda: Index([[1]], feature_weights=[1, 2]), "each of the 1 columns"),
        (lambda: Index([[0.5]], categorical=[0]), "integer codes"),
        (lambda: Index([[1]], "cosine", categorical=[0]), "categories"),
        (lambda: Index([[1]], "canberra", algorithm="kd_tree"), "not valid for"),
        (lambda: Index([[1]], algorithm="fast"), "algorithm"),
        (lambda: Index([[1]], recall=0), "recall"),
        (lambda: Index([[1]], n_jobs=0), "n_jobs"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_index_imports_no_heavy_library():
    code = "import sys, nearkin; nearkin.Index([[1]]).search([[1]], 1); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "nearkin._search.index" in loaded
    assert not {"sklearn", "pandas", "matplotlib", "scipy"} & set(loaded)


def test_show_config(capsys):
    show_config()
    shown = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert shown >= {"nearkin", "instruction", "threads:"}


@pytest.mark.parametrize(
    ("name", "expected"), [(usable()[0], f"instruction set: {usable()[0]}"), ("mmx", "supports only")]
)
def test_the_instruction_set_can_be_forced(name, expected, monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", name)
    run = subprocess.run(
        [sys.executable, "-c", "import nearkin; nearkin.show_config()"], capture_output=True, text=True
    )
    assert expected in run.stdout + run.stderr


def test_packed_rows_share_a_distance_among_their_bytes():
    rows = np.array([[0b111, 0b1], [0, 0]], np.uint8)
    metric = Index(rows, "hamming", metric_params={"packed": True}).metric
    assert metric.shares(rows[:1], rows[1:]).tolist() == [[0.75, 0.25]]
