"""AutoKNNClassifier and AutoKNNRegressor."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.utils import estimator_checks as checks

from nearkin import (
    AutoKNNClassifier,
    AutoKNNRegressor,
    CalibrationWarning,
    IdentifierWarning,
    KNeighborsRegressorCV,
    RepeatedRowsWarning,
)

BOTH = [AutoKNNClassifier, AutoKNNRegressor]


def mixed(rows, seed=0):
    """A table with every kind of column, and an outcome that depends on `town`, `size` and `sold`."""
    rng = np.random.default_rng(seed)
    town, size, days = rng.integers(30, size=rows), rng.lognormal(size=rows), rng.integers(1000, size=rows)
    y = (
        np.random.default_rng(99).normal(size=30)[town]
        + np.log(size)
        + days / 400
        + 0.2 * rng.normal(size=rows)
    )
    X = pd.DataFrame(
        {
            "town": [f"town {number}" for number in town],
            "size": np.where(rng.random(rows) < 0.05, np.nan, size),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "colour": rng.choice(["red", "blue", None], rows),
            "noise": rng.standard_cauchy(rows),
            "flag": rng.random(rows) < 0.5,
            "same": 1.0,
        }
    )
    return X, y


def outcome(model, y):
    return y if model is AutoKNNRegressor else np.digitize(y, [0.5, 2])


def answer(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def coverage(model, X, y):
    low, high = model.predict_interval(X)
    return (low <= y) & (y <= high)


@pytest.mark.filterwarnings("ignore")
@checks.parametrize_with_checks([model() for model in BOTH])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", BOTH)
def test_columns_are_matched_by_name(model):
    X, y = mixed(200)
    fitted = model().fit(X, outcome(model, y))
    np.testing.assert_array_equal(answer(fitted, X[X.columns[::-1]].assign(note="x")), answer(fitted, X))
    with pytest.raises(ValueError, match="town"):
        fitted.predict(X.drop(columns="town"))


def test_beats_a_forest_among_noise_columns():
    X, y = make_friedman1(1200, 20, noise=1, random_state=0)
    model, forest = AutoKNNRegressor(), RandomForestRegressor(20, random_state=0)
    ours, theirs = (rmse(each.fit(X[:600], y[:600]), X[600:], y[600:]) for each in (model, forest))
    assert ours < 0.75 * theirs
    assert model.feature_importances_[:5].min() > model.feature_importances_[5:].max()
    assert model.best_params_["degree"] == 1
    assert -model.best_score_ == pytest.approx(ours, rel=0.15)


@pytest.mark.parametrize("model", BOTH)
def test_results_are_those_of_a_search(model):
    X, y = mixed(400)
    fitted = model(cv=3).fit(X, outcome(model, y))
    results = pd.DataFrame(fitted.cv_results_)
    search = KNeighborsRegressorCV([1], cv=3).fit(y[:, None], y)
    assert {key for key in search.cv_results_ if not key.startswith("param_")} < set(results)
    assert fitted.n_splits_ == 3
    np.testing.assert_allclose(results.filter(like="split").mean(axis=1), results["mean_test_score"])
    assert results["share"].sum() == pytest.approx(1)
    assert fitted.best_params_ == results["params"][results["share"].argmax()]
    assert fitted.best_score_ > results["mean_test_score"].median()


def test_a_smoothers_score_is_that_of_its_held_out_predictions():
    """With no column to go by, and fewer rows than it takes, the widest mean is that of the fold's rows."""
    rng = np.random.default_rng(0)
    y, weights, cv = rng.normal(size=60), rng.uniform(1, 9, 60), KFold(3)
    model = AutoKNNRegressor(cv=cv).fit(np.ones((60, 1)), y, weights)
    widest = pd.DataFrame(model.cv_results_).query("param_weights == 'trend'").iloc[0]
    for number, (train, test) in enumerate(cv.split(y)):
        squares = (y[test] - np.average(y[train], weights=weights[train])) ** 2
        expected = np.sqrt(np.average(squares, weights=weights[test]))
        assert -widest[f"split{number}_test_score"] == pytest.approx(expected)


@pytest.mark.parametrize("unit", [2.0**-570, 2.0**570])
def test_outcomes_whose_squares_are_out_of_range(unit):
    X, y = make_friedman1(300, 5, noise=1, random_state=0)
    plain, scaled = AutoKNNRegressor().fit(X, y), AutoKNNRegressor().fit(X, y * unit)
    assert scaled.best_score_ / unit == pytest.approx(plain.best_score_)
    assert scaled.score(X, y * unit) == pytest.approx(plain.score(X, y))
    np.testing.assert_allclose(scaled.standard_errors_ / unit, plain.standard_errors_)
    np.testing.assert_allclose(np.divide(scaled.predict_interval(X), unit), plain.predict_interval(X))
    np.testing.assert_allclose(np.divide(scaled.predict(X, True), unit), plain.predict(X, True))
    plain, scaled = (KNeighborsRegressorCV().fit(X, each) for each in (y, y * unit))
    assert scaled.best_params_ == plain.best_params_
    np.testing.assert_array_equal(scaled.cv_results_["rank_test_score"], plain.cv_results_["rank_test_score"])


def test_takes_a_table_as_it_is():
    (X, y), (X_new, y_new) = mixed(1000), mixed(500, seed=1)
    X, X_new = (table.assign(code=[f"{id(table)}-{i}" for i in table.index]) for table in (X, X_new))
    with pytest.warns(IdentifierWarning):
        model = AutoKNNRegressor().fit(X, y)
    assert rmse(model, X_new, y_new) < 0.3 * y.std()
    importances = pd.Series(model.feature_importances_, X.columns)
    assert importances[["town", "size", "sold"]].sum() > 0.9
    assert importances["code"] == importances["same"] == 0


def test_one_wild_outcome_does_not_decide_the_metric():
    X = np.random.default_rng(0).normal(size=(400, 6))
    y = np.append(X[:-1, 0], 1e4)
    assert AutoKNNRegressor().fit(X, y).feature_importances_[0] > 0.6


def test_many_weak_columns_add_up():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    X = sparse.csr_array(
        rng.random((1200, 2000)) < 0.02 + 0.004 * np.outer(2 * y - 1, rng.choice([-1, 1], 2000))
    )
    model = AutoKNNClassifier().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.75


def test_hundreds_of_levels():
    rng = np.random.default_rng(0)
    levels = rng.integers(300, size=4000)
    X = np.column_stack([levels, rng.normal(size=4000)])
    y = rng.normal(size=300)[levels] + 0.3 * rng.normal(size=4000)
    assert rmse(AutoKNNRegressor(categorical=[0]).fit(X[:3000], y[:3000]), X[3000:], y[3000:]) < 0.38


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_few_telling_columns_in_a_wide_table(container):
    rng = np.random.default_rng(0)
    X = rng.random((700, 400)) * (rng.random((700, 400)) < 0.3)
    y = X[:, 17] + X[:, 333] > 0.3
    model = AutoKNNClassifier().fit(container(X[:500]), y[:500])
    assert model.score(container(X[500:]), y[500:]) > 0.93
    assert {*model.feature_importances_.argsort()[-2:]} == {17, 333}
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(sparse.csr_array(X)), atol=1e-4)


def test_components_of_noise_do_not_swamp_a_wide_table():
    X, y = make_friedman1(900, 400, noise=1, random_state=0)
    assert rmse(AutoKNNRegressor().fit(X[:400], y[:400]), X[400:], y[400:]) < 1.4


@pytest.mark.parametrize("model", BOTH)
def test_order_of_rows_and_columns_changes_nothing(model):
    X, y = mixed(300)
    X = X.assign(size=X["size"].round(), noise=X["noise"].round())
    y, rows, columns = outcome(model, y), np.random.default_rng(0).permutation(300), X.columns[::-1]
    first, second = model().fit(X, y), model(n_jobs=1).fit(X.iloc[rows][columns], y[rows])
    np.testing.assert_array_equal(answer(first, X), answer(second, X[columns]))
    np.testing.assert_array_equal(first.feature_importances_, second.feature_importances_[::-1])


@pytest.mark.parametrize("model", BOTH)
def test_pickle_names_nothing_private(model):
    X, y = mixed(100)
    fitted = model().fit(X, outcome(model, y))
    saved = pickle.dumps(fitted)
    np.testing.assert_array_equal(answer(pickle.loads(saved), X), answer(fitted, X))
    assert not [text for _, text, _ in pickletools.genops(saved) if str(text).startswith("nearkin._")]


def test_noise_flatters_neither_the_score_nor_the_intervals():
    scores, errors, covered = [], [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(1200, 40)), rng.normal(size=1200)
        model = AutoKNNRegressor().fit(X[:200], y[:200])
        scores.append(-model.best_score_ / y[:200].std())
        errors.append(rmse(model, X[200:], y[200:]))
        covered.append(coverage(model, X[200:], y[200:]).mean())
    assert np.mean(scores) > 0.99
    assert np.mean(errors) < 1.04
    assert 0.88 < np.mean(covered) < 0.92


def test_intervals_on_counts_are_adaptive_and_not_negative():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 0])))
    model = AutoKNNRegressor().fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    (low, high), (predicted, std) = model.predict_interval(X), model.predict(X, return_std=True)
    assert low.min() == 0
    assert 0.88 < coverage(model, X, y).mean() < 0.92
    assert (high - low)[X[:, 0] > 1].mean() > 4 * (high - low)[X[:, 0] < -1].mean()
    assert np.mean(((y - predicted) / std) ** 2) == pytest.approx(1, abs=0.25)
    quantiles = model.predict_quantiles(X, [0.5, 0.8])
    np.testing.assert_allclose((y[:, None] <= quantiles).mean(axis=0), [0.5, 0.8], atol=0.07)


def test_intervals_follow_skewed_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    model = AutoKNNRegressor().fit(X, X[:, 0] + rng.exponential(size=1000))
    (low, high), predicted = model.predict_interval(X), model.predict(X)
    assert np.mean(high - predicted) > 1.5 * np.mean(predicted - low)


def test_too_few_rows_for_an_interval():
    model = AutoKNNRegressor().fit([[1], [2], [3], [4]], [-1, 2, 3, 4])
    with pytest.warns(CalibrationWarning):
        assert np.isinf(model.predict_interval([[2]])).all()


def test_units_and_order_change_nothing_among_many_ties():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(7000, 6)).astype(float)
    y = (X[:, 0] + X[:, 1] + rng.normal(size=7000)).round()
    rows, units = y.argsort(), np.array([1, 1000, 1, 0.25, 1, 1])
    other = AutoKNNRegressor().fit(X[rows] * units, y[rows], np.full(7000, 50_000))
    np.testing.assert_allclose(
        other.predict(X[:200] * units), AutoKNNRegressor().fit(X, y).predict(X[:200]), atol=1e-4
    )


def test_groups_and_splitters_keep_the_score_honest():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(8)
    X = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(480, 4))
    y = rng.normal(size=60)[groups]
    assert -AutoKNNRegressor().fit(X, y).best_score_ < 0.45 * y.std()
    assert -AutoKNNRegressor().fit(X, y, groups=groups).best_score_ > 0.92 * y.std()
    assert -AutoKNNRegressor(cv=TimeSeriesSplit()).fit(X, y).best_score_ > 0.87 * y.std()
    with pytest.raises(ValueError, match="number of folds"):
        AutoKNNRegressor(cv="loo").fit(X, y)


def test_groups_that_cannot_be_kept_apart_are_refused():
    X, groups = np.arange(40.0)[:, None], np.arange(40) % 4
    with pytest.raises(ValueError, match="splits the groups"):
        AutoKNNRegressor(cv=TimeSeriesSplit()).fit(X, X[:, 0], groups=groups)
    with pytest.raises(ValueError, match="`groups` has missing values"):
        AutoKNNRegressor().fit(X, X[:, 0], groups=["a", "b", None, "c"] * 10)


def test_copies_flatter_nothing_and_are_not_looked_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 4))
    y = X[:, 0] + rng.normal(size=2500)
    drawn = rng.integers(500, size=1000)
    model = AutoKNNRegressor().fit(X[[*drawn, drawn[0]]], [*y[drawn], 0])  # and one copy that disagrees
    drawn = drawn[drawn != drawn[0]]
    assert -model.best_score_ == pytest.approx(rmse(model, X[500:], y[500:]), rel=0.1)
    assert coverage(model, X[500:], y[500:]).mean() > 0.86
    np.testing.assert_allclose(model.predict(X[drawn]), model.predict(np.nextafter(X[drawn], 0)), atol=1e-3)
    with pytest.warns(RepeatedRowsWarning):
        AutoKNNRegressor(cv=TimeSeriesSplit()).fit(X[drawn], y[drawn])


def test_intervals_on_a_random_walk_are_as_wide_as_the_folds_errors():
    time, y = np.arange(1000.0)[:, None] / 7, np.random.default_rng(1).normal(size=1000).cumsum()
    model = AutoKNNRegressor(cv=TimeSeriesSplit()).fit(time, y)
    (low, high), predicted = model.predict_interval(time + 200), model.predict(time + 200)
    assert min((high - predicted).min(), (predicted - low).min()) > -model.best_score_


def test_probabilities_are_calibrated_and_scored_as_brier():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    chance = 1 / (1 + np.exp(-2 * X[:, 0] - X[:, 1]))
    y = rng.random(4000) < chance
    model = AutoKNNClassifier().fit(X[:1500], y[:1500])
    found = model.predict_proba(X[1500:])[:, 1]
    assert log_loss(y[1500:], found) < 1.06 * log_loss(y[1500:], chance[1500:])
    assert -model.best_score_ == pytest.approx(brier_score_loss(y[1500:], found), rel=0.15)


def test_cost_and_class_weight():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.where(X[:, 0] + rng.normal(size=600) > 1.5, "rare", "common")
    costly = AutoKNNClassifier(cost=[[0, 1], [9, 0]]).fit(X, y)
    np.testing.assert_array_equal(costly.predict(X) == "rare", costly.predict_proba(X)[:, 1] > 0.1)
    plain, balanced = (
        AutoKNNClassifier(class_weight=each).fit(X, y).predict(X) for each in (None, "balanced")
    )
    assert np.mean(balanced == "rare") > 2 * np.mean(plain == "rare")


@pytest.mark.parametrize("seed", range(3))
def test_levels_that_all_but_coincide(seed):
    """Towns of one county get one point, but for rounding, and a plane through them must survive that."""
    towns = np.random.default_rng(seed).integers(20, size=(260, 1))
    model = AutoKNNClassifier(cv=4, categorical=[0]).fit(towns, towns[:, 0] % 7)
    assert model.predict_proba(towns)[np.arange(260), towns[:, 0] % 7].min() > 0.9
    assert model.best_score_ > -0.05


def test_many_classes_and_one_seen_once():
    rng = np.random.default_rng(0)
    y = np.append(np.arange(50).repeat(6), 50)
    X = 5 * rng.normal(size=(51, 6))[y] + rng.normal(size=(301, 6)) / 2
    model = AutoKNNClassifier().fit(X, y)
    assert (model.predict(X) == y).all()
    assert model.predict_proba(X).min() > 0


@pytest.mark.parametrize("rows", [2, 3, 7])
@pytest.mark.parametrize("X", [np.arange(7.0), np.ones(7), np.full(7, np.nan)], ids=["line", "same", "empty"])
def test_tiny_and_blank_tables(X, rows):
    X, y = X[:rows, None], np.arange(rows) % 2
    predicted = AutoKNNRegressor().fit(X, y).predict(X)
    assert ((predicted >= 0) & (predicted <= 1)).all()
    np.testing.assert_allclose(AutoKNNClassifier().fit(X, y).predict_proba(X).sum(axis=1), 1)
    np.testing.assert_array_equal(AutoKNNRegressor().fit(X, np.full(rows, 0.1)).predict(X), 0.1)


def test_explain_adds_up_to_the_prediction():
    X, y = mixed(400)
    X.index += 1000
    model, asked = AutoKNNRegressor().fit(X, y), mixed(5, seed=1)[0]
    table = model.explain(asked)
    np.testing.assert_array_equal(table["outcome"], y[table["neighbor"] - 1000])
    sums = (table["weight"] * table["outcome"]).groupby(table["query"]).sum()
    np.testing.assert_allclose(sums.clip(y.min(), y.max()), model.predict(asked))
    np.testing.assert_allclose(table.filter(like="share_").sum(axis=1), 1)
    assert (table["share_same"] == 0).all()


def test_infinity_is_refused_by_name_and_leaves_the_model_as_it_was():
    X, y = mixed(50)
    model = AutoKNNRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="infinity in column 'noise', row 0"):
        model.fit(X.assign(noise=np.inf), y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_hours_and_weekdays_are_read_off_the_local_clock():
    rng = np.random.default_rng(0)
    when = pd.Series(
        pd.Timestamp("2021-01-01", tz="UTC") + pd.to_timedelta(rng.integers(20_000, size=2000), "h")
    )
    X = pd.DataFrame({"when": when.dt.tz_convert("America/New_York"), "noise": rng.random(2000)})
    y = np.array(3.0 * (X.when.dt.hour < 9) + 2 * (X.when.dt.day_of_week == 2)) + 0.2 * rng.normal(size=2000)
    model = AutoKNNRegressor().fit(X[:1600], y[:1600])
    assert rmse(model, X[1600:], y[1600:]) < 0.35
    assert model.feature_importances_[0] > 0.95
    assert model.explain(X[:5])["share_when"].mean() > 0.8


def test_a_date_without_cycles_gets_none():
    X, y = mixed(1000)
    assert AutoKNNRegressor().fit(X, y)._model.learnt.space.derived is None


@pytest.mark.parametrize("model", BOTH)
def test_thousands_of_levels(model):
    rng = np.random.default_rng(0)
    levels, x = rng.integers(2000, size=11_000), rng.normal(size=11_000)
    X, y = np.column_stack([levels, x]), rng.normal(size=2000)[levels] + 2 * x + 0.2 * rng.normal(size=11_000)
    fitted = model(categorical=[0]).fit(
        X[:10_000], y[:10_000] if model is AutoKNNRegressor else y[:10_000] > 0
    )
    if model is AutoKNNRegressor:
        assert rmse(fitted, X[10_000:], y[10_000:]) < 0.33
    else:
        assert fitted.score(X[10_000:], y[10_000:] > 0) > np.mean((x > 0) == (y > 0)) + 0.02


def test_levels_that_mean_nothing_flatter_nothing():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.integers(700, size=3000), rng.normal(size=3000)]), rng.normal(size=3000)
    model = AutoKNNRegressor(categorical=[0]).fit(X[:2000], X[:2000, 1] + y[:2000])
    assert rmse(model, X[2000:], X[2000:, 1] + y[2000:]) < 1.03 * y[2000:].std()
    assert -model.best_score_ > 0.96


@pytest.mark.parametrize("model", BOTH)
def test_neighbours_are_the_nearest_in_the_learnt_space(model):
    X, y = mixed(300)
    X, weights = X.fillna({"size": 1, "colour": "red"}), np.arange(300) % 5 * 0.7
    fitted, counted = model().fit(X, outcome(model, y), weights), np.flatnonzero(weights)
    points = fitted.transform(X).astype(np.float64)
    between = np.linalg.norm(points[counted[:20], None] - points[counted], axis=2)
    distances, rows = fitted.kneighbors(X.iloc[counted[:20]], 4)
    np.testing.assert_array_equal(rows, counted[between.argsort(axis=1)[:, :4]])
    np.testing.assert_allclose(distances, np.sort(between, axis=1)[:, :4], atol=1e-5)
    assert len(fitted.get_feature_names_out()) == points.shape[1]


@pytest.mark.parametrize("model", BOTH)
def test_explain_lists_the_top_and_one_line_for_the_rest(model):
    X, y = mixed(300)
    fitted = model().fit(X, outcome(model, y))
    whole, table = fitted.explain(X[:4]), fitted.explain(X[:4], top=3)
    assert table["neighbor"].isna().tolist() == [False, False, False, True] * 4
    heaviest = whole["weight"].abs().groupby(whole["query"]).nlargest(3)
    assert sorted(table["weight"][table["neighbor"].notna()].abs()) == sorted(heaviest)
    np.testing.assert_allclose(table.groupby("query")["weight"].sum(), 1)
    if model is AutoKNNRegressor:
        sums = (table["weight"] * table["outcome"]).groupby(table["query"]).sum()
        np.testing.assert_allclose(sums, fitted.predict(X[:4]))
    with pytest.raises(ValueError, match="top must be"):
        fitted.explain(X[:1], top=0)


def test_rows_beyond_the_sample_teach_their_levels(monkeypatch):
    monkeypatch.setattr("nearkin._learning.descent.MOST_ROWS", 1500)
    rng = np.random.default_rng(0)
    levels, x = rng.integers(2000, size=13_000), rng.normal(size=13_000)
    X, y = np.column_stack([levels, x]), rng.normal(size=2000)[levels] + 2 * x + 0.2 * rng.normal(size=13_000)
    model = AutoKNNRegressor(categorical=[0]).fit(X[:12_000], y[:12_000], rng.uniform(1, 2, 12_000))
    assert rmse(model, X[12_000:], y[12_000:]) < 0.33  # from the sample alone it is over 0.7
