"""What both imputers promise: draws, weights, flags and columns that never vary."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import AutoKNNImputer, KNNImputer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::nearkin.MissingValuesWarning")
both = pytest.mark.parametrize("kind", [KNNImputer, AutoKNNImputer])
nan = np.nan


def related(n_rows):
    """Three columns with correlations of 0.5. The first two are often missing together."""
    random = np.random.default_rng(0)
    X = random.multivariate_normal(np.zeros(3), (np.eye(3) + 1) / 2, n_rows)
    X[random.random(n_rows) < 0.3, :2] = nan
    X[random.random(n_rows) < 0.2, 1] = nan
    return X


def mixed(n_rows=200):
    random = np.random.default_rng(0)
    a = random.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "a": a,
            "b": a + random.normal(size=n_rows),
            "flag": 1.0 * (a + random.normal(size=n_rows) > 0),
            "kind": random.choice(list("uvw"), n_rows),
        }
    )
    return X.mask(random.random(X.shape) < 0.2)


@both
def test_draws_are_donors_values_and_keep_spread_and_correlation(kind):
    X = related(3000)
    filled = kind(sample_posterior=True, random_state=0).fit_transform(X)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    assert all(np.isin(filled[:, j], X[:, j]).all() for j in range(3))
    assert_allclose(np.cov(filled[np.isnan(X[:, 0])].T), (np.eye(3) + 1) / 2, atol=0.15)


@both
def test_a_seed_repeats_a_series_of_different_draws(kind):
    X = mixed()
    imputer = kind(sample_posterior=True, random_state=0).fit(X)
    saved = pickle.loads(pickle.dumps(imputer))
    first, second = imputer.transform(X), imputer.transform(X)
    assert not first.equals(second)
    assert first.notna().all(axis=None)
    for again in saved, imputer.fit(X):
        assert again.transform(X).equals(first)
        assert again.transform(X).equals(second)
    assert not saved.set_params(random_state=1).fit_transform(X).equals(first)


@both
def test_identical_rows_draw_apart_and_an_empty_one_draws_from_all(kind):
    X = pd.DataFrame({"town": ["a", "b"] * 400, "party": ["x", "z", "x", "z", "x", "z", "y", "z"] * 100})
    imputer = kind(sample_posterior=True, random_state=0).fit(X)
    for town, shares in ("a", [0.75, 0.25, 0]), (None, [0.375, 0.125, 0.5]):
        drawn = imputer.transform(pd.DataFrame({"town": [town] * 2000, "party": None})).party
        assert_allclose([np.mean(drawn == each) for each in "xyz"], shares, atol=0.07)


@both
def test_a_vector_and_a_set_of_dummies_come_whole_from_one_donor(kind):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 3))
    X = pd.get_dummies(random.choice(list("uvw"), 60), dtype=float).assign(x=vectors[:, 0], e=list(vectors))
    X.loc[::4, ["u", "v", "w", "e"]] = None
    filled = kind(sample_posterior=True, random_state=0).fit_transform(X)
    assert (np.sort(filled[["u", "v", "w"]]) == [0, 0, 1]).all()
    assert {*map(tuple, filled.e)} == {*map(tuple, X.e.dropna())}


@pytest.mark.parametrize("metric", ["nan_euclidean", "expected_euclidean"])
def test_a_donor_counts_and_is_drawn_by_its_weight(metric):
    X, weights = [[0, 10], [3, 20], [1.1, 99], [50, 30]], [1.5, 3, 0, 1]
    imputer = KNNImputer(n_neighbors=2, weights="distance", metric=metric).fit(X, sample_weight=weights)
    assert_allclose(imputer.transform([[1, nan]]), [[1, 15]])
    imputer.set_params(weights="uniform", sample_posterior=True, random_state=0)
    drawn = imputer.transform([[1, nan]] * 3000)[:, 1]
    assert set(drawn) == {10, 20}
    assert np.mean(drawn == 20) == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
def test_draw_counts_are_repeats_of_rows(metric):
    X, counts = related(300), np.tile([0, 1, 2], 100)
    weighted = KNNImputer(metric=metric).fit(X, sample_weight=counts)
    assert_allclose(
        weighted.transform(X), KNNImputer(metric=metric).fit(X.repeat(counts, axis=0)).transform(X)
    )


def test_the_auto_imputer_follows_the_heavy_rows_and_ignores_those_of_weight_zero():
    x = np.random.default_rng(0).normal(size=300)
    X, weights = np.column_stack([x, x + np.tile([0, 1, 500], 100)]), np.tile([0.1, 9.9, 0], 100)
    imputer = AutoKNNImputer().fit(X, sample_weight=weights)
    assert imputer.transform([[0, nan]])[0, 1] == pytest.approx(1, abs=0.1)
    without = AutoKNNImputer().fit(X[weights > 0], sample_weight=weights[weights > 0])
    assert without.errors_ == imputer.errors_


@both
def test_a_flag_held_as_floats_is_filled_with_0_or_1(kind):
    assert set(kind().fit_transform(mixed()).flag) == {0, 1}


@both
@pytest.mark.parametrize(
    "idle", [7.0, "same", nan, [7.0, nan] * 100], ids=["number", "text", "empty", "patchy"]
)
def test_columns_that_never_vary_change_nothing(kind, idle):
    X = mixed()
    wider = kind().fit_transform(X.assign(**{f"idle {j}": idle for j in range(40)}))
    pd.testing.assert_frame_equal(wider[X.columns], kind().fit_transform(X), rtol=1e-9)
    assert wider.notna().all(axis=None)


@both
def test_a_date_is_spelt_alike_in_a_batch_and_alone(kind):
    X = pd.DataFrame(
        {"x": np.arange(40) / 2, "day": pd.date_range("2024-03-01", periods=40).strftime("%d/%m/%Y")}
    )
    X.loc[20, "day"] = None
    imputer = kind().fit(X)
    assert imputer.transform(X[20:21]).day[20] == imputer.transform(X).day[20]
    assert imputer.transform(X).day[20].endswith("/03/2024")
