"""A model knows when it does not know: rare events, repeated rows, and queries unlike the training rows."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from nearkin import (
    AutoKNNClassifier,
    AutoKNNRegressor,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    MissingValuesWarning,
    PlaceholderWarning,
    RepeatedRowsWarning,
    diagnose,
)
from nearkin._holdout.conformal import Conformal, Expected
from nearkin._holdout.forward import forward_folds
from nearkin._holdout.repeats import number_cases
from nearkin._learning import continuation

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
rng = np.random.default_rng
REGRESSORS = [AutoKNNRegressor, KNeighborsRegressorCV]


def flats(rows, seed):
    random = rng(seed)
    X = pd.DataFrame({"area": random.normal(size=rows), "age": random.random(rows)})
    X["zone"] = random.choice(["centre", "edge", "suburb"], rows, p=[0.2, 0.3, 0.5])
    return X, np.array(3 * X.area + X.age + 6 * (X.zone == "centre") + 0.4 * random.normal(size=rows))


def covered(model, X, y):
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


def explained(table):
    return (table["weight"] * table["outcome"]).groupby(table["query"]).sum()


@pytest.mark.parametrize("slope", [0, 0.8])
def test_rare_events_do_no_worse_than_their_rate(slope):
    X = rng(0).normal(size=(16_000, 4))
    y = rng(1).random(len(X)) < expit(-4.6 + slope * X[:, 0])
    found = AutoKNNClassifier().fit(X[:5000], y[:5000]).predict_proba(X[5000:])[:, 1]
    constant = log_loss(y[5000:], np.full(11_000, y[:5000].mean()))
    assert log_loss(y[5000:], found) < (0.98 if slope else 1.02) * constant


@pytest.mark.parametrize("others", [1, 4])
def test_a_small_class_far_from_the_rest(others):
    X = rng(0).normal(size=(6100, 4))
    y = np.digitize(X[:, 1] + rng(1).normal(size=6100), np.linspace(-1, 1, others - 1))
    X[5994:, 2] -= 10
    y[5994:] = 9
    assert (AutoKNNClassifier().fit(X[:6000], y[:6000]).predict(X[6000:]) == 9).mean() > 0.9


@pytest.mark.parametrize("repeats", [2, 40])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("outcome", ["number", "rare"])
def test_rows_of_a_join_are_copies(repeats, form, outcome):
    X, y = rng(0).normal(size=(200, 2)).clip(-0.5), rng(1).random((200, 1))
    X[:, 0] += np.arange(200)
    cases = np.arange(200).repeat(repeats)
    found = number_cases(form(X[cases]), (y if outcome == "number" else y < 0.02)[cases])
    assert_array_equal(found, cases)


@pytest.mark.parametrize("rate", [0, 0.004, 0.5])
def test_rows_of_few_values_look_alike(rate):
    X = rng(0).integers(8, size=(5000, 4))
    y = rng(1).random((5000, 1)) < rate if rate else X[:, :1] + X[:, 1:2]
    assert number_cases(X, y) is None


def test_a_common_row_is_no_copy():
    X = rng(0).normal(size=(1000, 3)) * (np.arange(1000) < 700)[:, None]
    assert len(np.unique(number_cases(X, X[:, :1]))) == 1000


def test_a_table_repeated_is_the_table():
    (X, y), (Q, z) = flats(300, 0), flats(600, 1)
    rows = np.arange(300).repeat(12)
    once, model = AutoKNNRegressor().fit(X, y), AutoKNNRegressor().fit(X.iloc[rows], y[rows])
    assert model.best_score_ == pytest.approx(once.best_score_, rel=0.15)
    assert covered(model, Q, z) > 0.85


def joined(X, y):
    """Each row one to four times, with columns that differ among them."""
    rows = np.arange(len(X)).repeat(rng(2).integers(1, 5, len(X)))
    added = {"channel": rng(3).choice(["mail", "phone"], len(rows)), "minutes": rng(4).random(len(rows))}
    return X.iloc[rows].assign(**added), y[rows]


@pytest.mark.parametrize("kind", [*REGRESSORS, KNeighborsRegressor])
def test_subjects_of_a_join_do_not_flatter(kind):
    (X, y), (Q, truth) = joined(*flats(400, 0)), joined(*flats(400, 1))
    model = kind().fit(X, y)
    assert covered(model, Q, truth) > 0.84
    order = rng(0).permutation(len(y))
    shuffled = kind().fit(X.iloc[order, ::-1], y[order])
    assert_allclose(shuffled.predict_interval(Q.iloc[:9, ::-1]), model.predict_interval(Q[:9]), rtol=1e-6)


@pytest.mark.parametrize("kind", [AutoKNNClassifier, KNeighborsClassifierCV])
def test_subjects_of_a_join_give_no_label_away(kind):
    X, y = joined(flats(400, 0)[0], rng(5).random(400) < 0.5)
    options = {} if kind is AutoKNNClassifier else {"scoring": "neg_brier_score"}
    with pytest.warns(RepeatedRowsWarning, match="400 groups .* 'area', 'age', 'zone'"):
        assert kind(**options).fit(X, y).best_score_ < -0.23
    assert "repeated_rows" in [finding.kind for finding in diagnose(X, y).findings]


def test_an_outcome_that_a_few_columns_fix_makes_no_subjects():
    X = rng(0).integers([30, 30, 9, 9, 500], size=(3000, 5))
    assert "repeated_rows" not in [each.kind for each in diagnose(X, X[:, 0] * X[:, 1] + 0.5).findings]


def test_all_identical_rows_vote():
    X, weights = rng(0).integers(2, size=(8000, 2)), rng(1).uniform(1, 3, 8000)
    y = X @ [1, 2] + rng(2).normal(size=8000)
    model, same = AutoKNNRegressor().fit(X, y, weights), X.all(axis=1)
    assert model.predict([[1, 1]]) == pytest.approx(np.average(y[same], weights=weights[same]))
    table = model.explain([[1, 1]])
    assert_array_equal(np.sort(table["neighbor"]), np.flatnonzero(same))
    assert_allclose(table["weight"], weights[table["neighbor"]] / weights[same].sum())


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("cell", [{"area": np.nan}, {"zone": "docks"}, {"zone": None, "area": np.nan}])
def test_an_unknown_cell_widens_the_interval(kind, cell):
    (X, y), (Q, z) = flats(800, 0), flats(400, 1)
    model = kind().fit(X, y)
    assert 0.84 < covered(model, Q.assign(**cell), z) < 0.98
    mixed = pd.concat([Q[:3], Q[3:6].assign(**cell)])
    assert_allclose(explained(model.explain(mixed)), model.predict(mixed))
    assert_allclose(model.predict(mixed)[:3], model.predict(Q[:3]))
    assert_allclose(np.array(model.predict_interval(mixed))[:, 3:4], model.predict_interval(mixed[3:4]))


def test_donors_are_found_by_the_other_columns():
    (X, y), (Q, z) = flats(800, 0), flats(300, 1)
    X["rooms"], Q["rooms"] = 2 * X.area + 0.1 * rng(2).normal(size=800), 2 * Q.area
    assert np.std(AutoKNNRegressor().fit(X, y).predict(Q.assign(area=np.nan)) - z) < 0.7


def test_a_gap_that_rows_of_its_kind_had_is_ordinary():
    """Flats have no garden. On average they cost what houses do, so the gap does not go with y."""
    flat, garden = rng(0).random(900) < 0.2, rng(1).normal(size=900)
    X = pd.DataFrame({"kind": np.where(flat, "flat", "house"), "garden": np.where(flat, np.nan, garden)})
    X["distance"] = garden + 0.3 * rng(2).normal(size=900) + 2 * flat
    y = np.where(flat, 0, 3 * garden) + 0.3 * rng(3).normal(size=900)
    model, asked = AutoKNNRegressor().fit(X[:600], y[:600]), 600 + np.flatnonzero(flat[600:])
    assert np.abs(model.predict(X.iloc[asked]) - y[asked]).mean() < 0.4
    houses = 600 + np.flatnonzero(~flat[600:])
    assert covered(model, X.iloc[houses].assign(garden=np.nan), y[houses]) > 0.8


def test_a_gap_that_meant_something_still_does():
    X, y = flats(800, 0)
    X.loc[:24, "age"] = np.nan
    y[:25] += 20
    model = AutoKNNRegressor().fit(X, y)
    assert np.mean(model.predict(X[100:200].assign(age=np.nan)) - y[100:200]) > 14


def test_an_unknown_cell_or_a_far_value_softens_probabilities():
    (X, y), (Q, _) = flats(800, 0), flats(300, 1)
    model = AutoKNNClassifier().fit(X, y > 2)
    sure, unknown = (model.predict_proba(each).max(axis=1).mean() for each in (Q, Q.assign(area=np.nan)))
    assert unknown < sure - 0.1
    edge, far = (model.predict_proba(Q.assign(area=each))[:, 1] for each in (X.area.max(), 50))
    assert (far < edge - 0.05).all() and (far > 0.5).all()


def test_a_metric_that_the_user_named_still_refuses_gaps():
    X, y = flats(100, 0)
    for model in KNeighborsRegressor(), KNeighborsRegressorCV(metric="manhattan"):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X, y).predict_interval(X.assign(age=np.nan))


@pytest.mark.parametrize("kind", [*REGRESSORS, KNeighborsRegressor])
@pytest.mark.parametrize("area", [-7, 7])
def test_an_interval_takes_in_the_line_beyond_the_range(kind, area):
    (X, y), (Q, z) = flats(800, 0), flats(200, 1)
    model = kind().fit(X, y)
    assert covered(model, Q.assign(area=area), z + 3 * (area - Q.area)) > 0.85
    edge = X.area.clip(area, area).clip(X.area.min(), X.area.max())[0]
    near, far = (model.explain(Q[:1].assign(area=each))["distance"].min() for each in (edge, 10 * area))
    assert far > 5 * near


def days(count, course):
    time = np.arange(count)
    X = pd.DataFrame(
        {"day": pd.Timestamp("2012-03-01") + pd.to_timedelta(time, "D"), "x": rng(0).normal(size=count)}
    )
    return X, X.x.to_numpy() + course(time) + 0.3 * rng(1).normal(size=count)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("course", [lambda t: t / 100, lambda t: 3 * np.cos(t / 40)], ids=["rise", "wave"])
def test_later_dates(kind, course):
    X, y = days(1500, course)
    model = kind().fit(X[:1200], y[:1200])
    assert covered(model, X[1200:], y[1200:]) > 0.8
    across = X[1195:1205]
    assert_allclose(
        explained(model.explain(across)).clip(y[:1200].min(), y[:1200].max()), model.predict(across)
    )
    assert_allclose(
        model.predict(across), np.append(model.predict(X[1195:1200]), model.predict(X[1200:1205]))
    )
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_interval(across), model.predict_interval(across)
    )


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("mishap", ["2102-03-01", "expiry"])
def test_other_dates_in_the_future_do_not_hide_that_a_query_is_later(kind, mishap):
    X, y = days(1000, lambda t: t / 100)
    if mishap == "expiry":
        X["expiry"] = pd.Timestamp("2030-01-01") + pd.to_timedelta(rng(2).integers(999, size=1000), "D")
    else:
        X.loc[5, "day"] = pd.Timestamp(mishap)
    assert covered(kind().fit(X[:800], y[:800]), X[800:], y[800:]) > 0.8


def test_the_end_of_the_calendar_is_a_placeholder():
    with pytest.warns(PlaceholderWarning, match="'ends' holds '9999-12-31'"):
        KNeighborsRegressor(1).fit(pd.DataFrame({"ends": ["2020-01-05", "9999-12-31"]}), [0, 1])


def test_a_time_of_day_says_nothing_after_a_fit_on_days():
    X, y = days(700, lambda t: 3.0 * (t % 7 == 2))
    model, Q = AutoKNNRegressor().fit(X[:600], y[:600]), X[600:]
    assert_allclose(model.predict(Q.assign(day=Q.day + pd.Timedelta("18h"))), model.predict(Q), atol=0.02)


def test_rare_gaps_that_become_the_rule_are_warned_of():
    (X, y), (Q, _) = flats(500, 0), flats(50, 1)
    model = AutoKNNRegressor().fit(X.assign(area=X.area.mask(X.area < -1.8)), y)
    with pytest.warns(MissingValuesWarning, match="'area' is missing in most"):
        model.predict(Q.assign(area=np.nan))


def test_a_cv_class_chooses_again_for_later_dates():
    X, y = days(1500, lambda t: 3 * np.cos(t / 40))
    model = KNeighborsClassifierCV().fit(X[:1200], y[:1200] > 0)
    assert model.later_params_["n_neighbors"] > model.best_params_["n_neighbors"]
    assert_array_equal(model.predict_proba(X[:9]), model.best_estimator_.predict_proba(X[:9]))
    assert KNeighborsClassifierCV().fit(X[["x"]], y > 0).later_params_ is None


@pytest.mark.parametrize("dates", [3, 500])
def test_forward_folds_hold_out_only_later_rows(dates):
    times = np.c_[rng(0).integers(9, size=300), rng(1).integers(dates, size=300) + 100.0]
    times[:9, 1] = np.nan
    timeline, splits = forward_folds(times, [0, 1], times, np.zeros((300, 1)), np.arange(300))
    assert timeline[:2] == (1, np.nanmax(times[:, 1]))
    assert all(times[train, 1].max() < times[test, 1].min() for train, test in splits)


@pytest.mark.parametrize("kind", [AutoKNNRegressor, KNeighborsRegressor])
def test_a_wild_outcome_leaves_other_intervals_alone(kind):
    (X, y), (Q, _) = flats(800, 0), flats(300, 1)
    options = {"adaptive": True} if kind is KNeighborsRegressor else {}
    tame, wild = (kind().fit(X, each).predict_interval(Q, **options) for each in (y, np.append(y[:-1], -1e6)))
    assert np.median(np.diff(wild, axis=0)) < 1.3 * np.median(np.diff(tame, axis=0))


def test_a_noisy_group_gets_wider_intervals():
    X, y = flats(4000, 0)
    X["gauge"] = np.where(np.arange(4000) % 8, "new", "old")
    y += 2 * (old := X.gauge == "old") * rng(2).normal(size=4000)
    model, asked = AutoKNNRegressor().fit(X[:2000], y[:2000]), np.arange(4000) >= 2000
    assert covered(model, X[asked & old], y[asked & old]) > 0.8
    assert covered(model, X[asked & ~old], y[asked & ~old]) < 0.94


def test_quantiles_of_a_mixture():
    scores, centres, scales = rng(0).normal(size=(200, 1)), *rng(1).random((2, 5, 4, 1))
    levels, expected = np.array([0.0513, 0.5013, 0.9013]), Expected(9 * centres, scales, np.zeros((2, 5, 1)))
    values = 9 * centres + scales * np.append(scores, -scores)
    truth = np.quantile(values.reshape(5, -1), levels, axis=1, method="inverted_cdf")
    assert_allclose(Conformal(scores, np.ones(200)).quantiles(expected, levels)[..., 0], truth, atol=1e-6)


def test_importances_are_what_predictions_lose():
    X = rng(0).normal(size=(1500, 4))
    X[:, 3] = X[:, 2] + 0.01 * X[:, 3]  # either stands in for the other
    model = AutoKNNRegressor().fit(X, X[:, 0] + 2 * X[:, 1] + 3 * X[:, 2])
    assert_allclose(model.feature_importances_, [0.2, 0.8, 0, 0], atol=0.06)
    assert model.fit(X, X[:, 0]).feature_importances_[0] > 0.95


@pytest.mark.parametrize("value", [np.nan, 3.0, "same"])
def test_a_column_that_never_varies_changes_nothing(value):
    (X, y), (Q, _) = flats(200, 0), flats(50, 1)
    plain, padded = (
        AutoKNNRegressor().fit(X, y),
        AutoKNNRegressor().fit(X.assign(idle=value)[["idle", *X]], y),
    )
    assert_array_equal(padded.predict_interval(Q.assign(idle=value)), plain.predict_interval(Q))


def test_random_state_varies_the_folds():
    X, y = flats(200, 0)
    first, again, other = (AutoKNNRegressor(random_state=seed).fit(X, y).best_score_ for seed in (0, 0, 1))
    assert first == again != other


def test_many_columns_of_a_few_levels():
    codes = rng(0).integers(4, size=(1200, 300))
    y = 2.0 * (codes[:, 7] == 1) + (codes[:, 250] == 2) + 0.3 * rng(1).normal(size=1200)
    model = AutoKNNRegressor(categorical=range(300)).fit(codes[:800], y[:800])
    assert np.std(model.predict(codes[800:]) - y[800:]) < 0.36
    assert model.transform(codes[:1]).shape[1] < 100


def test_predict_does_not_hold_every_probability():
    model = AutoKNNClassifier().fit(rng(0).normal(size=(1500, 2)), np.arange(1500) % 500)
    Q = rng(1).normal(size=(20_000, 2))
    tracemalloc.start()
    model.predict(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500 * 8 / 2


@pytest.mark.parametrize("shape", [(50, 4), (6, 30)])
def test_the_lines_beyond_the_range_are_ridge_regressions(shape):
    rng = np.random.default_rng(0)
    columns, values = rng.normal(3, size=shape), rng.normal(size=(shape[0], 2))
    expected = Ridge(continuation.PENALTY_PER_ROW * len(values)).fit(columns, values).coef_.T
    assert_allclose(continuation._ridge_slopes(columns, values - values.mean(axis=0)), expected)
