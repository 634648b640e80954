"""PyOD and UMAP, whose packages hold no tests of their own. `make test-patched` installs them."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearkin
from nearkin._patching import replacement

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore:precomputed_knn|The number of histogram"
)

rng = np.random.default_rng(0)
X, Q = rng.random((200, 5)), rng.random((20, 5))

# Every detector that searches, but for those that need another package.
DETECTORS = [
    *(("knn.KNN", {"method": method}) for method in ("largest", "mean", "median")),
    *(("knn.KNN", {"metric": metric}) for metric in ("manhattan", "cosine")),
    ("lof.LOF", {}),
    ("lof.LOF", {"algorithm": "brute", "metric": "chebyshev"}),
    ("abod.ABOD", {}),
    ("sod.SOD", {"n_neighbors": 10, "ref_set": 5}),
    ("hdbscan.HDBSCAN", {}),
    ("lscp.LSCP", {"random_state": 0}),
]


@pytest.fixture(autouse=True)
def without_numba(monkeypatch):
    """Compiling would take minutes, and the rows are few."""
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


def scores(name, options):
    module, _, kind = name.partition(".")
    if kind == "LSCP":
        options = options | {"detector_list": [import_module("pyod.models.lof").LOF(k) for k in (5, 10)]}
    detector = getattr(import_module(f"pyod.models.{module}"), kind)(**options).fit(X)
    return np.concatenate([detector.decision_scores_, detector.decision_function(Q)])


@pytest.mark.parametrize(("name", "options"), DETECTORS, ids=str)
def test_pyod_scores_the_same_under_the_patch(name, options, monkeypatch):
    pytest.importorskip("pyod")
    trees, make = [], nearkin.KDTree.__init__
    monkeypatch.setattr(nearkin.KDTree, "__init__", lambda *a, **k: trees.append(make(*a, **k)))
    monkeypatch.setattr(replacement, "MIN_ROWS", 1)
    expected = scores(name, options)
    with nearkin.patch():
        assert_allclose(scores(name, options), expected, rtol=1e-6)
    assert trees


def test_umap_needs_each_row_as_its_own_first_neighbour():
    umap, k = pytest.importorskip("umap"), 15

    def graph(**options):
        return umap.UMAP(n_neighbors=k, transform_mode="graph", **options).fit(X).graph_

    own = graph()  # on few rows, UMAP measures every pair
    with_self, without = (graph(precomputed_knn=nearkin.Index(X).search(Q, k)[::-1]) for Q in (X, None))
    assert abs(with_self - own).max() < 1e-3
    assert abs(without - own).max() > 0.1
