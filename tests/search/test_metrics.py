"""The table of metrics, and what particular metrics mean and learn."""

import pickle
from itertools import product

import numpy as np
import pytest
from oracle import assert_nearest, assert_same, pairwise
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import nan_euclidean_distances

from nearkin import Index
from nearkin._search.methods.work import counting
from nearkin._search.metrics.table import ALIASES, TABLE, Traits, keeps_units, names_with, traits_of

rng = np.random.default_rng
NAN = np.nan


def in_row_order(index, Q):
    distances, indices = index.search(Q, len(index))
    return np.take_along_axis(distances, indices.argsort(1), 1)


def incomplete(rows, columns, share=0.2):
    X = rng(0).normal(size=(rows, columns))
    return np.where(rng(1).random(X.shape) < share, NAN, X)


@pytest.mark.parametrize(
    "entry",
    [
        {"formula": "ROOT"},
        {"formula": "NORM", "p": 0},
        {"formula": "NORM", "p": None, "missing": True},
        {"formula": "MEAN", "p": 2},
        {"formula": "COSINE", "missing": True},
        {"formula": "CORRELATION", "sparse": True},
        {"formula": "NORM", "missing": True, "sparse": True},
        {"formula": "NORM", "boolean": True},
        {"formula": "PRODUCT", "parameters": ("w",)},
        {"formula": "COSINE", "parameters": ("boxsize",)},
        {"missing": True},
    ],
)
def test_an_entry_that_cannot_be_exact_is_refused(entry):
    with pytest.raises(ValueError, match="cannot be searched exactly"):
        Traits(**entry)


def test_a_new_entry_for_manhattan_with_missing_values(monkeypatch):
    monkeypatch.setitem(TABLE, "nan_manhattan", Traits("NORM", 1, missing=True))
    X, Q = np.split(incomplete(520, 6, 0.1), [500])
    truth = np.nanmean(np.abs(Q[:, None] - X), 2) * 6
    assert_nearest(Index(X, "nan_manhattan").search(Q, 5), truth)


def test_the_traits_of_any_argument():
    assert all(traits_of(alias) is TABLE[name] for alias, name in ALIASES.items())
    assert traits_of(Index([[1.0]], "gower").metric) is TABLE["gower"]
    assert all(traits_of(each).function for each in (len, "pyfunc", DistanceMetric.get_metric("euclidean")))
    assert not traits_of("no such metric").missing
    assert names_with("skips_missing") == ("nan_euclidean", "gower")
    assert names_with("negative") == ("inner_product",)


@pytest.mark.parametrize(
    ("metric", "params", "kept"),
    [
        ("cosine", None, True),
        ("matching", None, True),
        (len, None, True),
        ("seuclidean", {"V": [1]}, True),
        ("seuclidean", {"V": None}, False),
        ("mahalanobis", None, False),
        ("minkowski", {"w": [1]}, False),
    ],
)
def test_which_metrics_keep_the_users_units(metric, params, kept):
    assert keeps_units(metric, params) is kept


def test_expected_euclidean_on_categories():
    """Level 0 has three quarters of the known values, level 5 the rest, and level 9 is new."""
    index = Index([[0], [0], [0], [5], [NAN]], "expected_euclidean", categorical=[0], feature_weights=[4])
    chances = [[0, 0, 0, 1, 1 / 4], [1, 1, 1, 1, 1], [1 / 4, 1 / 4, 1 / 4, 3 / 4, 3 / 8]]
    np.testing.assert_array_equal(in_row_order(index, [[0], [9], [NAN]]), np.sqrt(4 * np.array(chances)))


def test_expected_euclidean_is_euclidean_on_complete_rows():
    X = np.c_[rng(0).normal(size=(300, 40)), rng(1).integers(20, size=300)]
    options = {"feature_weights": rng(2).random(41), "categorical": [40]}
    assert_same(Index(X, "expected_euclidean", **options).search(X, 9), Index(X, **options).search(X, 9))


def test_a_column_with_no_known_value_changes_no_order():
    X = incomplete(200, 3)
    wider = Index(np.c_[X, np.full((200, 2), NAN)], "expected_euclidean", categorical=[4])
    found = wider.search(np.c_[X, np.ones((200, 2))], 1).distances
    np.testing.assert_allclose(found**2, Index(X, "expected_euclidean").search(X, 1).distances ** 2 + 2)


@pytest.mark.parametrize(("algorithm", "columns"), [("brute", 30), ("kd_tree", 3)])
def test_expected_euclidean_rules_most_rows_out(algorithm, columns):
    X, Q = np.split(incomplete(20_100, columns, 0.1), [20_000])
    with counting() as work:
        Index(X, "expected_euclidean", algorithm=algorithm).search(Q[np.isnan(Q).any(1)], 5)
    assert 0 < work.verified < np.isnan(Q).any(1).sum() * len(X) / 30


@pytest.mark.parametrize("metric", names_with("learns"))
def test_what_was_learnt_is_saved_and_not_learnt_again(metric, tmp_path):
    traits = TABLE[metric]
    X = np.c_[incomplete(300, 4, 0.2 * traits.missing), rng(2).integers(4, size=300)]
    index = Index(X[:200], metric, categorical=[4] if traits.takes_categories else None)
    index.add(X[200:] * 3)
    index.save(tmp_path / "index")
    for copy in (Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert_same(copy.search(X, 5), index.search(X, 5))


def test_a_saved_root_is_used_as_it_is(monkeypatch):
    """Another machine's linear algebra would round it differently."""
    X = rng(0).normal(size=(50, 4))
    index = Index(X, "mahalanobis")
    saved = pickle.dumps(index)
    monkeypatch.delattr(np.linalg, "eigh")
    assert_same(pickle.loads(saved).search(X + 1, 3), index.search(X + 1, 3))


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("mahalanobis", {"VI": np.eye(2), "root": 2 * np.eye(2)}, "root @ root.T = VI"),
        ("expected_euclidean", {"means": [0]}, "each of the 2 columns"),
        ("expected_euclidean", {"variances": [0, -1]}, "negative"),
        ("expected_euclidean", {"means": [0, 1e200]}, "overflow"),
        ("expected_euclidean", {"levels": [0]}, "level_counts"),
        (
            "expected_euclidean",
            {"level_counts": [2, 0], "levels": [1, 0], "frequencies": [0, 1]},
            "ascending",
        ),
        (
            "expected_euclidean",
            {"level_counts": [2, 0], "levels": [0, 1], "frequencies": [1, 1]},
            "at most 1",
        ),
    ],
)
def test_given_statistics_are_checked(metric, params, message):
    categorical = [0] if TABLE[metric].takes_categories else None
    with pytest.raises(ValueError, match=message):
        Index([[0, 1], [1, 5], [0, 2]], metric, metric_params=params, categorical=categorical)


@pytest.mark.parametrize("metric", ["gower", "seuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_constant_but_for_rounding_is_not_magnified(metric, dtype):
    third = dtype(0.3)
    X = np.array([[0, np.nextafter(third, dtype(1))], [4, third], [10, third]], dtype)
    assert Index(X, metric).search(np.array([[1, third]], dtype), 1).indices.tolist() == [[0]]


@pytest.mark.parametrize("metric", names_with("takes_weights"))
def test_a_column_of_weight_zero_has_no_effect(metric):
    X = rng(0).normal(size=(200, 4))
    wider = np.c_[X, rng(1).choice([-1e18, 0, 1e18], 200)]
    found = Index(wider, metric, 3, feature_weights=[1, 1, 1, 1, 0]).search(wider[:20] + 0.1, 5)
    expected = Index(X, metric, 3).search(X[:20] + 0.1, 5)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.distances, expected.distances, rtol=1e-12, atol=1e-15)


def test_a_large_weight_on_a_power_that_underflows():
    index = Index([[2.5e-5, 3e-6], [2.8e-5, 0]], "minkowski", 60, feature_weights=[1, 1e60])
    assert index.search([[0, 0]], 1).indices.tolist() == [[1]]


@pytest.mark.parametrize("w", [None, [1, 0, 3, 2]])
def test_both_kinds_of_braycurtis(w):
    X, Q = np.split(rng(0).normal(size=(310, 4)), [300])
    weighted = np.ones(4) if w is None else np.array(w)
    truth = DistanceMetric.get_metric("braycurtis").pairwise(Q * weighted, X * weighted)
    assert_nearest(Index(X, "braycurtis", metric_params={"w": w}).search(Q, 5), truth)
    signed = Index(X, "signed_braycurtis", metric_params={"w": w})
    assert_nearest(signed.search(Q, 5), cdist(Q, X, "braycurtis", w=w))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scikit_learns_parameters_for_nan_euclidean(squared, dtype, tmp_path):
    X = np.nan_to_num(incomplete(300, 8, 0.1), nan=-99.9).astype(dtype)
    before = X.copy()
    params = {"missing_values": -99.9, "squared": squared, "copy": False}
    Index(X, "nan_euclidean", metric_params=params).save(tmp_path / "index")
    found = Index.load(tmp_path / "index").search(X[:20], 5)
    with_nan = np.where(dtype(-99.9) == X, NAN, X).astype(np.float64)
    assert_nearest(found, nan_euclidean_distances(with_nan[:20], with_nan, squared=squared), 1e-9, 1e-7)
    np.testing.assert_array_equal(X, before)


def test_an_object_that_measures_blocks():
    X, Q = np.split(rng(0).normal(size=(310, 4)), [300])
    index = pickle.loads(pickle.dumps(Index(X, DistanceMetric.get_metric("minkowski", p=3))))
    assert_nearest(index.search(Q, 5), pairwise(Q, X, "minkowski", 3))


def test_a_pole_in_float32_is_a_latitude():
    X = np.radians([[90, 0], [-90, 360]]).astype(np.float32)
    np.testing.assert_allclose(Index(X, "haversine").search(X, 2).distances, [[0, np.pi]] * 2, atol=1e-6)


def test_inner_product_takes_a_negative_radius():
    found = Index([[1, 0], [3, 0], [2, 0]], "inner_product").within([[1, 1]], -2)
    assert (found.indices.tolist(), found.distances.tolist()) == ([1, 2], [-3, -2])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "expected_euclidean"])
def test_shares_are_the_columns_terms(metric):
    X = np.c_[rng(0).normal(size=(60, 2)), rng(1).integers(3, size=60)]
    if traits_of(metric).missing:
        X[rng(2).random(X.shape) < 0.3] = NAN
    power = 1 if metric == "manhattan" else 2
    terms = [
        pairwise(X[:10], X, metric, feature_weights=w, categorical=[2])[:, 10:] ** power
        for w in np.diag([1, 2, 3.0])
    ]
    index = Index(X, metric, feature_weights=[1, 2, 3], categorical=[2])
    shares = index.metric.shares(X[:10, None], X[10:])
    np.testing.assert_allclose(shares, np.dstack(terms) / sum(terms)[..., None], atol=1e-12)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", [name for name in names_with("takes_weights") if name != "hamming"])
def test_extreme_values_and_weights_change_no_neighbour_or_are_refused(metric, algorithm):
    X, weights = incomplete(150, 6, 0.2 * TABLE[metric].missing), np.linspace(1, 2, 6)
    expected = Index(X, metric, 3, feature_weights=weights).search(X[:9], 3).indices
    answered = 0
    for size, weight in product(10.0 ** np.r_[-285:286:57, 160], 10.0 ** np.r_[-300, -99, -60, 24, 99, 300]):
        try:
            index = Index(X * size, metric, 3, algorithm=algorithm, feature_weights=weights * weight)
        except ValueError:
            continue
        np.testing.assert_array_equal(index.search(X[:9] * size, 3).indices, expected, f"{size} {weight}")
        answered += 1
    assert answered > 12


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_term_that_underflows_and_is_then_magnified_rules_no_row_out(algorithm):
    X = np.zeros((100, 20))
    X[:, 0], X[:, 1] = NAN, np.linspace(2.1e-112, 1.6e-112, 100)
    index = Index(X, "nan_euclidean", algorithm=algorithm, feature_weights=[1e100] + [1e-100] * 19)
    distances, indices = index.search(np.zeros((2, 20)), 1)
    assert indices.tolist() == [[99], [99]]
    np.testing.assert_allclose(distances, 1.6e-112 * 1e50 / 19**0.5)


@pytest.mark.parametrize(
    "metric", ["braycurtis", "signed_braycurtis", "canberra", "jaccard", "yule", "hamming"]
)
@pytest.mark.parametrize("weight", [1e-305, 1e-200, 1e-99, 1e99, 1e200, 1e307])
def test_extreme_weights_of_a_ratio_change_no_neighbour_or_are_refused(metric, weight):
    X, w = (
        rng(0).random((100, 30)) * 1e-250 ** np.sign(1 - weight) * (rng(1).random((100, 30)) < 0.5),
        rng(2).random(30) + 1,
    )
    expected = Index(X, metric, metric_params={"w": w}).search(None, 3).indices
    try:
        index = Index(X, metric, metric_params={"w": w * weight})
    except ValueError as error:
        assert "weight" in str(error) or "overflow" in str(error)
    else:
        np.testing.assert_array_equal(index.search(None, 3).indices, expected)


@pytest.mark.parametrize("metric", names_with("learns"))
@pytest.mark.parametrize("copies", [1, 3])
def test_a_scale_is_not_learnt_from_one_row_for_others(metric, copies):
    X = rng(0).normal(size=(50, 3))
    index = Index(X[:0], metric)
    with pytest.raises(ValueError, match=r"one row has no spread|can be inverted"):
        index.add(X[[0] * copies])
    index.add(X)
    assert_same(index.search(X, 3), Index(X, metric).search(X, 3))
    with pytest.raises(ValueError, match=r"one row has no spread|can be inverted"):
        Index(X[[0] * copies], metric).add(X)
    given = Index(X[:1], metric, metric_params=index.metric.params)
    given.add(X[1:])
    assert_same(given.search(X, 3), index.search(X, 3))


def test_signed_bytes_of_packed_bits():
    bits = rng(0).random((50, 64)) < 0.5
    signed = (np.packbits(bits, axis=1).astype(int) - 128).astype(np.int8)
    index = Index(signed, "jaccard", metric_params={"packed": True})
    assert_nearest(index.search(signed[:5], 4), cdist(bits[:5], bits, "jaccard"))


def test_a_box_that_starts_elsewhere():
    index = Index([[-180], [-20], [170]], metric_params={"boxsize": 360, "boxstart": -180})
    assert in_row_order(index, [[180], [-175]]).tolist() == [[0, 160, 10], [5, 155, 15]]
    with pytest.raises(ValueError, match=r"181\.0 in column 0"):
        index.search([[181]], 1)
