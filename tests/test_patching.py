"""Under the patch, scikit-learn and SciPy answer as without it, and nearkin does the searching."""

import copy
import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import NearestNDInterpolator
from scipy.spatial.distance import cdist
from sklearn import cluster, impute, manifold, neighbors
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import nearkin
import nearkin.spatial
from nearkin._estimators.impute.donors import Donors
from nearkin._patching.trees import SCIPY_SEARCHES, SKLEARN_SEARCHES

pytestmark = pytest.mark.filterwarnings("error::nearkin.NearkinWarning")

rng = np.random.default_rng(0)
X, Q = rng.random((1100, 3)), rng.random((20, 3))
WIDE, WIDE_Q = rng.random((1100, 20)), rng.random((20, 20))
LABELS = rng.integers(3, size=len(X))


@pytest.fixture(autouse=True)
def searches(monkeypatch):
    """Gains an item whenever nearkin searches."""
    calls = []

    def spy(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kw: (method(*args, **kw), calls.append(name))[0])

    spy(nearkin.Index, "search")
    spy(Donors, "estimate")
    for tree, names in (nearkin.spatial.cKDTree, SCIPY_SEARCHES), (nearkin.KDTree, SKLEARN_SEARCHES):
        for name in names:
            spy(tree, name)
    yield calls
    nearkin.unpatch()


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(found, tuple | list) or getattr(found, "dtype", None) == np.dtype(object):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(found, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected)
    elif scipy.sparse.issparse(found):
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(found, set):
        assert found == expected
    else:
        single = np.asarray(expected).dtype == np.float32
        assert_allclose(found, expected, rtol=1e-6, atol=1e-5 if single else 1e-7, strict=True)


@pytest.fixture
def check(searches):
    def compare(program, through_nearkin=True):
        expected = program()
        assert not searches
        with nearkin.patch():
            assert_same(program(), expected)
        assert bool(searches) == through_nearkin
        searches.clear()

    return compare


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options",
    [{}, {"p": 1}, *({"metric": name} for name in ("chebyshev", "cosine", "sqeuclidean"))],
    ids=str,
)
@pytest.mark.parametrize(("rows", "queries"), [(X, Q), (WIDE, WIDE_Q)], ids=["narrow", "wide"])
def test_searches_of_an_estimator(rows, queries, options, dtype, check):
    rows, queries = rows.astype(dtype), queries.astype(dtype)
    if dtype is np.float32 and options.get("metric") == "cosine":
        rows, queries = rows - 0.5, queries - 0.5  # scikit-learn rounds small angles to ties
    model = neighbors.NearestNeighbors(n_neighbors=3, **options).fit(rows)  # before the patch
    radius = model.kneighbors(queries)[0][0, 1:].mean().item()
    check(lambda: model.kneighbors(queries))
    check(lambda: model.kneighbors(None, 2)[0])
    check(lambda: model.radius_neighbors(queries, radius, sort_results=True))
    check(lambda: model.radius_neighbors_graph(None, radius, "distance")[:50])


def sparse(rows):
    return scipy.sparse.csr_matrix(rows * (rows > 0.3))


def with_holes(rows):
    return np.where(np.random.default_rng(1).random(rows.shape) < 0.1, np.nan, rows)


FRAME = pd.DataFrame(with_holes(WIDE), index=range(5, 1105)).add_prefix("x")
PROGRAMS = {
    "DBSCAN": lambda: cluster.DBSCAN(0.07).fit_predict(X),
    "HDBSCAN": lambda: cluster.HDBSCAN(copy=True).fit_predict(X),
    "locally linear": lambda: manifold._locally_linear.barycenter_kneighbors_graph(X, 3),
    "information": lambda: mutual_info_regression(X[:, :2], X[:, 0] + X[:, 2], random_state=0),
    "information of classes": lambda: mutual_info_classif(X, X[:, 0] > 0.5, random_state=0),
    "votes": lambda: neighbors.KNeighborsClassifier(p=1).fit(WIDE, LABELS).predict_proba(WIDE_Q),
    "radius votes": lambda: neighbors.RadiusNeighborsClassifier(6, p=1).fit(WIDE, LABELS).predict(WIDE_Q),
    "means": lambda: neighbors.KNeighborsRegressor(weights="distance").fit(X, LABELS).predict(Q),
    "outliers": lambda: neighbors.LocalOutlierFactor(novelty=True).fit(X).score_samples(Q),
    "another power": lambda: neighbors.NearestNeighbors(p=3).fit(WIDE).kneighbors(WIDE_Q),
    "graph": lambda: neighbors.kneighbors_graph(X, 2, mode="distance"),
    "transformer": lambda: neighbors.KNeighborsTransformer().fit(X).transform(Q),
    "sparse": lambda: (
        neighbors.NearestNeighbors(metric="cosine").fit(sparse(WIDE)).kneighbors(sparse(WIDE_Q))
    ),
    "zero rows": lambda: neighbors.NearestNeighbors(metric="cosine").fit(X * (X > 0.8)).kneighbors(0 * Q)[0],
    "haversine": lambda: neighbors.BallTree(X[:, :2], metric="haversine").query(Q[:, :2], 2),
    "private tree": lambda: neighbors.NearestNeighbors().fit(X)._tree.query(Q, k=2),
    "imputer": lambda: (
        impute.KNNImputer(weights="distance").fit(with_holes(WIDE)).transform(with_holes(WIDE_Q))
    ),
    "imputer's frame": lambda: (
        impute.KNNImputer(add_indicator=True).set_output(transform="pandas").fit(FRAME).transform(FRAME[:30])
    ),
    "interpolation": lambda: NearestNDInterpolator(X, LABELS)(Q),
}
LEFT_TO_THE_ORIGINAL = {
    "few rows": lambda: cluster.DBSCAN(0.2).fit_predict(X[:100]),
    "HDBSCAN by cosine": lambda: cluster.HDBSCAN(metric="cosine", copy=True).fit_predict(X),
    "another metric": lambda: neighbors.NearestNeighbors(metric="canberra").fit(X).kneighbors(Q),
    "weighted columns": lambda: neighbors.BallTree(X, w=[1, 2, 3], p=3).query(Q),
    "distances": lambda: neighbors.NearestNeighbors(metric="precomputed").fit(cdist(X, X)).kneighbors(),
    "degrees": lambda: neighbors.NearestNeighbors(metric="haversine").fit(X[:, :2] * 90).kneighbors(Q[:, :2]),
    "large integers": lambda: neighbors.NearestNeighbors().fit((X * 2**62).astype(int) | 1).kneighbors(Q)[1],
    "density": lambda: neighbors.KernelDensity().fit(X).score_samples(Q),
    "a private method": lambda: scipy.spatial.KDTree(X)._build_weights(X[:, 0].copy()),
    "SciPy's, through the class": lambda: scipy.spatial.KDTree.query(scipy.spatial.KDTree(X), Q),
    "pairs, through the class": lambda: scipy.spatial.cKDTree.query_pairs(scipy.spatial.cKDTree(X), 0.02),
    "scikit-learn's, through the class": lambda: neighbors.BallTree.query(neighbors.BallTree(X), Q),
    "another marker": lambda: impute.KNNImputer(missing_values=X[0, 0]).fit_transform(X),
    "a negative radius": lambda: scipy.spatial.KDTree(X).query_ball_point(Q[0], -0.1, return_length=True),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_same(name, check):
    check(PROGRAMS[name])


@pytest.mark.parametrize("name", LEFT_TO_THE_ORIGINAL)
def test_what_nearkin_lacks_still_works(name, searches):
    expected = LEFT_TO_THE_ORIGINAL[name]()
    with nearkin.patch():
        assert_same(LEFT_TO_THE_ORIGINAL[name](), expected)
    assert not searches


@pytest.mark.parametrize(
    "program",
    [
        lambda: neighbors.NearestNeighbors().kneighbors(Q),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(Q, 5000),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(Q, 2.0),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(WIDE_Q),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(Q * np.nan),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(sparse(Q)),
        lambda: neighbors.KDTree(X * np.nan),
        lambda: neighbors.KDTree(X, metric="cosine"),
        lambda: neighbors.KDTree(X, leaf_size=0),
        lambda: scipy.spatial.cKDTree(X, boxsize=0.5),
        lambda: scipy.spatial.KDTree(X).query(with_holes(Q)),
        lambda: impute.KNNImputer().fit(X).transform(WIDE_Q),
    ],
)
def test_errors_are_the_originals(program):
    with pytest.raises((ValueError, TypeError)) as expected:
        program()
    with nearkin.patch(), pytest.raises(expected.type) as found:
        program()
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("name", ["KDTree", "cKDTree"])
def test_scipys_trees(name, check):
    before = getattr(scipy.spatial, name)(X[::-1] + 0.01)

    def tree(rows=X, **options):
        return getattr(scipy.spatial, name)(rows, **options)

    check(lambda: tree(boxsize=1).query(x=Q, k=2, p=1))
    check(lambda: tree().query_ball_point(Q, 0.1))
    check(lambda: tree().query_pairs(0.02))
    check(lambda: tree().query_ball_tree(tree(Q), 0.1))
    check(lambda: tree().count_neighbors(other=tree(X + 0.01), r=[0.1, 0.2]))
    check(lambda: tree().count_neighbors(before, 0.1))
    check(lambda: before.count_neighbors(tree(), 0.1), through_nearkin=False)
    check(lambda: before.query_ball_tree(tree(), 0.02), through_nearkin=False)
    check(lambda: len(before.sparse_distance_matrix(tree(), 0.02, output_type="dict")), False)
    check(lambda: (tree(leafsize=7).size, tree().tree.split, tree().indices, tree().data, tree().n), False)
    with nearkin.patch():
        assert all(isinstance(each, scipy.spatial.cKDTree) for each in (before, tree(), tree(Q)))
        assert isinstance(tree(), type(before))


@pytest.mark.parametrize("p", [1, 3])
def test_a_tree_given_to_fit_keeps_its_metric(p, check):
    def search(tree):
        return neighbors.NearestNeighbors().fit(tree).kneighbors(Q)

    check(lambda: search(neighbors.NearestNeighbors(p=p).fit(X)))
    earlier = neighbors.BallTree(X, p=p)
    check(lambda: search(earlier), through_nearkin=False)


def test_a_subclass_keeps_the_original_tree(searches):
    with nearkin.patch():

        class Mine(scipy.spatial.cKDTree):
            pass

        assert_array_equal(copy.copy(Mine(X)).query(Q)[1], cdist(Q, X).argmin(1))
        assert type(copy.copy(Mine(X))) is Mine
        assert not isinstance(scipy.spatial.cKDTree(X), Mine)
    assert not searches


def test_threads_that_need_the_original_tree_all_get_it_whole():
    rows = np.random.default_rng(0).random((50_000, 3))
    with nearkin.patch(), ThreadPoolExecutor(4) as pool:
        tree = scipy.spatial.cKDTree(rows)
        assert set(pool.map(lambda _: tree.size, range(4))) == {scipy.spatial.cKDTree(rows).size}


def test_a_new_fit_on_the_same_array_is_searched_anew():
    rows, model = X.copy(), neighbors.NearestNeighbors(n_neighbors=1)
    with nearkin.patch():
        for _ in range(2):
            assert_array_equal(model.fit(rows).kneighbors(Q)[1][:, 0], cdist(Q, rows).argmin(1))
            rows[:] = rows[::-1].copy()


class WithoutNearkin(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("nearkin")
        return super().find_class(module, name)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("rows", [X, X[:50]], ids=["large", "small"])
def test_pickles_open_without_nearkin(rows, protocol):
    def trees():
        kinds = scipy.spatial.cKDTree, scipy.spatial.KDTree, neighbors.KDTree, neighbors.BallTree
        return [kind(rows) for kind in kinds]

    with nearkin.patch():
        made, model = trees(), neighbors.KNeighborsRegressor().fit(rows, rows[:, 0])
        answers = [tree.query(Q, 2) for tree in made], model.predict(Q)
        during = pickle.dumps((made, model), protocol)
    for saved in during, pickle.dumps((made, model), protocol):
        loaded, loaded_model = WithoutNearkin(io.BytesIO(saved)).load()
        assert [*map(type, loaded)] == [*map(type, trees())]
        assert_same(([tree.query(Q, 2) for tree in loaded], loaded_model.predict(Q)), answers)


def test_unpatching_restores_everything():
    def state():
        owners = [scipy.spatial, scipy.spatial.KDTree, impute.KNNImputer]
        owners += [each for each in vars(neighbors).values() if isinstance(each, type)]
        return [dict(vars(owner)) for owner in owners]

    before = state()
    with pytest.raises(KeyError), nearkin.patch():
        with nearkin.patch():
            patched = state()
        assert state() == patched != before
        raise KeyError
    assert state() == before
    nearkin.patch(), nearkin.patch(), nearkin.unpatch()
    assert state() == before


JOB = """
import atexit, os, pickle, sys, beside, nearkin, scipy.spatial as spatial
class Model: ...
atexit.register(lambda: print(bool(pickle.dumps(Model()))))
patched = spatial.cKDTree
nearkin.unpatch()
os.chdir("..")
print(__name__, sys.argv[1:], patched is not spatial.cKDTree, os.path.exists(__file__), end=" ")
sys.exit(beside.STATUS)
"""


@pytest.mark.parametrize("program", ["app/job.py", "app", "-m job", "-m app"])
def test_the_command(program, tmp_path):
    (app := tmp_path / "app").mkdir()
    here = app if program == "-m job" else tmp_path
    ((here if "-m" in program else app) / "beside.py").write_text("STATUS = 3")
    for name in "job.py", "__main__.py":
        (app / name).write_text(JOB)
    command = [sys.executable, "-m", "nearkin", *program.split(), "-m", "--help"]
    done = subprocess.run(command, cwd=here, capture_output=True, text=True)
    assert (done.stdout.strip(), done.returncode) == ("__main__ ['-m', '--help'] True True True", 3)


def test_importing_patches_nothing():
    assert nearkin.patch
    assert scipy.spatial.cKDTree.__module__.startswith("scipy")
    assert "kneighbors" not in vars(neighbors.NearestNeighbors)
