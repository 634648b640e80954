"""The CV estimators against GridSearchCV."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import config_context, neighbors
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    get_scorer_names,
    log_loss,
    make_scorer,
    mean_squared_error,
)
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    Index,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    RepeatedRowsWarning,
)
from nearkin._estimators.cv import evaluation
from nearkin._holdout.splits import dealt, row_fingerprints
from nearkin._votes import batches
from nearkin._votes.outcomes import LabelOutcomes

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3)) * [1, 10, 100]
VALUES = X[:, 0] + X[:, 1] / 10 + rng.normal(size=90)
LABELS = (VALUES > 0.4).astype(int)


def assert_same_results(ours, theirs):
    for key, value in theirs.cv_results_.items():
        if key.endswith("test_score") and not key.startswith("rank"):
            assert_allclose(ours.cv_results_[key], value, atol=1e-12, err_msg=key)
    assert ours.best_index_ == theirs.best_index_


@pytest.mark.parametrize(
    "scoring",
    ["accuracy", "balanced_accuracy", "f1", "neg_log_loss", "roc_auc", "neg_mean_squared_error", "r2"],
)
def test_results_equal_a_grid_search_over_a_scaler_pipeline(scoring):
    grid = {"n_neighbors": [8, 1, 3], "weights": ["uniform", "distance"]}
    if scoring in ("neg_mean_squared_error", "r2"):
        cls, peer, splitter, y = KNeighborsRegressorCV, neighbors.KNeighborsRegressor(), KFold, VALUES
    else:
        cls, peer, splitter, y = (
            KNeighborsClassifierCV,
            neighbors.KNeighborsClassifier(),
            StratifiedKFold,
            LABELS,
        )
    theirs = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("knn", peer)]),
        {f"knn__{key}": values for key, values in grid.items()},
        scoring=scoring,
        cv=(cv := splitter(3, shuffle=True, random_state=0)),
    ).fit(X, y)
    ours = cls(**grid, scoring=scoring, cv=cv).fit(X, y)
    assert_same_results(ours, theirs)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert {key.replace("knn__", "") for key in theirs.cv_results_} <= set(ours.cv_results_)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1))


@pytest.mark.parametrize("include_ties", ["share", False, True])
def test_every_option_scores_as_the_plain_estimator_does(include_ties, monkeypatch):
    monkeypatch.setattr(batches, "PAIRS", 100)
    table = pd.DataFrame({"a": X[:, 0].round(), "b": X[:, 1].round(-1), "c": np.where(X[:, 2] > 0, "u", "v")})
    y, groups, weights = np.where(LABELS, "oak", "ash"), np.arange(90) % 6, np.arange(90) % 4 * 1.5
    grid = {
        "metric": ["gower", "manhattan"],
        "n_neighbors": ["all", 4, 1],
        "scale": ["minmax"],
        "weights": ["gaussian", "triangular", "rank"],
    }
    options = {"include_ties": include_ties, "class_weight": "balanced", "tie_break": "nearest"}
    ours = KNeighborsClassifierCV(**grid, **options, cv=GroupKFold(2), scoring="accuracy").fit(
        table, y, weights, groups=groups
    )
    theirs = GridSearchCV(KNeighborsClassifier(**options), grid, cv=GroupKFold(2), scoring="accuracy")
    assert_same_results(ours, theirs.fit(table, y, groups=groups, sample_weight=weights))
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]


def test_leave_one_out():
    y = np.column_stack([VALUES, -2 * VALUES])[:20]
    ours = KNeighborsRegressorCV([1, 4], scale=None, cv="loo").fit(X[:20], y)
    grid, scoring = {"n_neighbors": [1, 4]}, "neg_mean_squared_error"
    theirs = GridSearchCV(neighbors.KNeighborsRegressor(), grid, cv=LeaveOneOut(), scoring=scoring)
    theirs.fit(X[:20], y)
    for key in "mean_test_score", "std_test_score":
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])


def test_leave_one_out_scores_all_rows_together():
    model = KNeighborsRegressorCV(4, cv="loo", scoring="r2").fit(X, VALUES)
    assert_allclose(
        model.best_score_, KNeighborsRegressor(4, scale="standard").fit(X, VALUES).score(None, VALUES)
    )
    assert 0 < model.standard_errors_[0] < 0.3


def test_a_scorer_may_ask_about_other_rows():
    def scorer(model, X_test, y_test):
        return model.score(X_test, y_test) - model.score(X[:9], VALUES[:9]) / model.n_neighbors

    ours = KNeighborsRegressorCV([2, 5], scoring=scorer, cv=KFold(3)).fit(X, VALUES)
    theirs = GridSearchCV(
        KNeighborsRegressor(scale="standard"), {"n_neighbors": [2, 5]}, scoring=scorer, cv=3
    )
    assert_same_results(ours, theirs.fit(X, VALUES))


def test_precomputed_distances_are_split_both_ways():
    ours = KNeighborsRegressorCV(metric="precomputed", cv=KFold()).fit(cdist(X, X), VALUES)
    assert_same_results(ours, KNeighborsRegressorCV(scale=None, cv=KFold()).fit(X, VALUES))


def test_one_standard_error_rule():
    model = KNeighborsRegressorCV(selection="one_se").fit(X, VALUES)
    scores = np.array([model.cv_results_[f"split{i}_test_score"] for i in range(5)])
    means, best = scores.mean(axis=0), scores.mean(axis=0).argmax()
    close = np.flatnonzero(means >= means[best] - scores[:, best].std(ddof=1) / np.sqrt(5))
    assert model.best_params_["n_neighbors"] == close.max() + 1 > best + 1


def test_candidates_too_large_for_a_fold_are_left_out():
    model = KNeighborsRegressorCV(range(1, 50), cv=3).fit(X[:10], VALUES[:10])
    assert model.cv_results_["param_n_neighbors"].tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"n_neighbors": [500]}, None, "No candidate"),
        ({"n_neighbors": range(1, 10**12)}, None, "at most"),
        ({"cv": "leave-one-out"}, None, "'loo'"),
        ({"cv": [([0, 1], [])]}, None, "no rows on one side"),
        ({"n_neighbors": []}, None, "needs values"),
        ({"weights": ["uniform", "near"]}, None, "'near'"),
        ({"scoring": ["r2"]}, None, "one scorer"),
        ({}, np.arange(90) % 5, "GroupKFold"),
        ({"cv": LeaveOneOut()}, np.arange(90) % 5, "GroupKFold"),
    ],
)
def test_refusals(options, groups, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressorCV(**options).fit(X, VALUES, groups=groups)


@pytest.mark.parametrize(
    ("scoring", "score"), [(None, balanced_accuracy_score), ("accuracy", accuracy_score)]
)
def test_only_the_default_score_follows_class_weight(scoring, score):
    model = KNeighborsClassifierCV(9, class_weight="balanced", cv="loo", scoring=scoring).fit(X, LABELS)
    assert_allclose(model.best_score_, score(LABELS, model.predict(None)))


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc"])
def test_text_labels_score_as_numbers_do(scoring, cv):
    text = KNeighborsClassifierCV([3, 9], scoring=scoring, cv=cv, class_weight={"oak": 2})
    numbers = KNeighborsClassifierCV([3, 9], scoring=scoring, cv=cv, class_weight={1: 2})
    assert_same_results(text.fit(X, np.where(LABELS, "oak", "ash")), numbers.fit(X, LABELS))
    assert text.classes_.tolist() == ["ash", "oak"]


def test_no_text_label_is_taken_for_the_positive_one():
    with pytest.raises(ValueError, match="pos_label"):
        KNeighborsClassifierCV(3, scoring="f1").fit(X, np.where(LABELS, "oak", "ash"))


def test_cost_suits_a_fold_that_lacks_a_class():
    y = np.r_[2, LABELS[1:]]
    assert_same_results(
        KNeighborsClassifierCV([1, 5], cv=KFold(3), cost=1 - np.eye(3), scoring="accuracy").fit(X, y),
        KNeighborsClassifierCV([1, 5], cv=KFold(3)).fit(X, y),
    )


def test_lists_of_p_and_bandwidth():
    grid = {"n_neighbors": [9, 2], "p": [1, 3], "bandwidth": [0.2, 2], "weights": ["gaussian", "triangular"]}
    ours = KNeighborsRegressorCV(**grid, scale=None, cv=KFold(3)).fit(X, VALUES)
    theirs = GridSearchCV(KNeighborsRegressor(), grid, cv=3, scoring="neg_mean_squared_error").fit(X, VALUES)
    assert_same_results(ours, theirs)
    assert ours.best_params_.items() >= theirs.best_params_.items()
    assert ours.best_estimator_.get_params().items() >= theirs.best_params_.items()


def test_the_default_score_is_the_cost():
    cost = np.array([[0, 1], [20, 0]])
    model = KNeighborsClassifierCV([1, 15], cost=cost, cv="loo").fit(X, LABELS)
    plain = [KNeighborsClassifier(k, cost=cost, scale="standard").fit(X, LABELS) for k in (1, 15)]
    assert_allclose(
        model.cv_results_["mean_test_score"], [-cost[LABELS, each.predict(None)].mean() for each in plain]
    )


def test_the_default_grid_widens_only_while_the_best_k_is_at_its_edge():
    x, noise = np.random.default_rng(1).normal(size=(2, 4000, 1))
    noisy = KNeighborsRegressorCV().fit(x, 0.2 * x + noise)
    ks = noisy.cv_results_["param_n_neighbors"].tolist()
    assert ks[:34] == [*range(1, 31), 36, 42, 50, 60]
    assert noisy.best_params_["n_neighbors"] > 60
    assert_same_results(noisy, KNeighborsRegressorCV(ks).fit(x, 0.2 * x + noise))
    assert len(KNeighborsRegressorCV().fit(x, x).cv_results_["params"]) == 30


def test_standard_errors_heed_weights():
    def error(rows, weights):
        return (
            KNeighborsRegressorCV(5, cv="loo", scale=None)
            .fit(X[rows], VALUES[rows], weights)
            .standard_errors_
        )

    assert_allclose(error(slice(None), 7.5 * (np.arange(90) < 30)), error(slice(30), None))
    weights = np.where(np.arange(90) < 5, 100.0, 1)
    squares = (KNeighborsRegressor(5).fit(X, VALUES, weights).predict(None) - VALUES) ** 2
    shares = weights / weights.sum()
    variance = (shares**2 * (squares - shares @ squares) ** 2).sum() / (1 - shares @ shares)
    assert_allclose(error(slice(None), weights), np.sqrt(variance))


FOR_VALUES = ("_error", "_deviance", "r2", "explained_variance", "d2_absolute", "d2_pinball", "d2_tweedie")
FOR_TWO_CLASSES = ("f1", "precision", "recall", "jaccard", "roc_auc", "average_precision")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize("name", [name for name in get_scorer_names() if not name.endswith("_samples")])
def test_every_named_scorer_takes_weights_and_a_rare_class(name, cv):
    weights, rare = np.arange(90) % 4 + 0.5, np.isin(np.arange(90), np.argsort(VALUES)[-3:])
    if any(part in name for part in FOR_VALUES):
        model = KNeighborsRegressorCV([1, 5], scoring=name, cv=cv).fit(X, np.exp(VALUES), weights)
    else:
        two = name in FOR_TWO_CLASSES or "likelihood" in name or "brier" in name
        model = KNeighborsClassifierCV([1, 5], scoring=name, cv=cv).fit(
            X, rare if two else LABELS + rare, weights
        )
    assert np.isfinite(model.best_score_)


def test_folds_that_lack_a_class_are_scored_together():
    y, cv = np.r_[2, 2, LABELS[2:]], KFold(3, shuffle=True, random_state=1)
    model = KNeighborsClassifierCV(9, scoring="neg_log_loss", cv=cv).fit(X, y)
    shares = cross_val_predict(KNeighborsClassifier(9, scale="standard"), X, y, cv=cv, method="predict_proba")
    assert_allclose(model.best_score_, -log_loss(y, shares))
    assert model.standard_errors_ > 0


def test_a_class_that_is_never_held_out():
    y = np.r_[2, LABELS[1:]]
    assert KNeighborsClassifierCV(9, scoring="neg_log_loss", cv=TimeSeriesSplit(3)).fit(X, y).best_score_ < 0


def test_a_scorer_gets_weights_only_if_it_asks():
    weights = np.arange(1.0, 91)
    predicted = KNeighborsClassifier(3, scale="standard").fit(X, LABELS, weights).predict(None)
    with config_context(enable_metadata_routing=True):
        for asks in True, False:
            scorer = make_scorer(accuracy_score).set_score_request(sample_weight=asks)
            model = KNeighborsClassifierCV(3, scoring=scorer, cv="loo").fit(X, LABELS, weights)
            assert_allclose(
                model.best_score_, np.average(predicted == LABELS, weights=weights if asks else None)
            )


@pytest.fixture
def indexes_built(monkeypatch):
    built, build = [], Index.__init__
    monkeypatch.setattr(Index, "__init__", lambda *args, **options: built.append(build(*args, **options)))
    return built


def test_the_leave_one_out_splitter_takes_one_search(indexes_built):
    ours = KNeighborsRegressorCV(cv=LeaveOneOut()).fit(X, VALUES)
    assert len(indexes_built) <= 3
    assert_same_results(ours, KNeighborsRegressorCV(cv="loo").fit(X, VALUES))


@pytest.mark.parametrize("weights", [None, np.arange(90) % 3 * 1.5])
def test_many_groups_take_one_search(weights, indexes_built):
    rows, groups, cv = (X / [1, 10, 100]).round(), np.arange(90) // 4, LeaveOneGroupOut()
    grid = {"n_neighbors": [1, 4, 80 if weights is None else 50, "all"], "weights": ["distance", "biweight"]}
    ours = KNeighborsRegressorCV(**grid, scale=None, cv=cv).fit(rows, VALUES, weights, groups=groups)
    assert len(indexes_built) <= 3
    by_fold = KNeighborsRegressorCV(
        **grid, scale=None, cv=cv, scoring=make_scorer(mean_squared_error, greater_is_better=False)
    )
    assert_same_results(ours, by_fold.fit(rows, VALUES, weights, groups=groups))


def test_missing_values_need_no_argument():
    rows = np.where(np.arange(270).reshape(90, 3) % 7, X, np.nan)
    model = KNeighborsRegressorCV().fit(rows, VALUES)
    assert model.best_params_["metric"] == "expected_euclidean"
    assert np.isfinite(model.predict(rows)).all()
    with pytest.raises(ValueError, match="NaN"):
        KNeighborsRegressorCV(metric="minkowski").fit(rows, VALUES)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
        {"metric": lambda a, b: abs(a - b).sum()},
    ],
)
def test_a_metric_that_is_meant_in_the_units_of_x_is_not_scaled(options):
    ours, plain = KNeighborsRegressorCV(3, **options), KNeighborsRegressor(3, **options)
    assert_array_equal(ours.fit(X, VALUES).predict(X[:9] + 1), plain.fit(X, VALUES).predict(X[:9] + 1))
    assert (
        KNeighborsRegressorCV(3, scale="standard", **options).fit(X, VALUES).best_params_["scale"]
        == "standard"
    )


@pytest.mark.filterwarnings("error")
def test_repeated_rows_are_pointed_out_unless_they_stay_together_or_must_repeat():
    twice, labels = np.tile(X, (2, 1)), np.tile(LABELS, 2)
    for cv in 5, "loo", KFold(4):
        with pytest.warns(RepeatedRowsWarning):
            KNeighborsClassifierCV(cv=cv).fit(twice, labels)
    KNeighborsClassifierCV(cv=GroupKFold(3)).fit(twice, labels, groups=np.arange(180) % 90)
    KNeighborsClassifierCV().fit(X > 0, X[:, 0] > 0)
    KNeighborsClassifierCV().fit(twice, np.r_[LABELS, LABELS[::-1]])


def test_default_folds_are_even_stratified_and_seeded():
    labels = LabelOutcomes([np.arange(2)], LABELS[None].astype(np.int32))
    first, again, other = (dealt(row_fingerprints(X, labels, seed, None), labels, 5) for seed in (0, 0, 1))
    assert np.bincount(first).tolist() == [18] * 5
    assert np.ptp(np.bincount(first, LABELS)) <= 1
    assert_array_equal(first, again)
    assert (first != other).mean() > 0.5


def test_sparse_rows_get_the_folds_of_dense_ones():
    rows = np.maximum(X, 0)
    dense, as_sparse = (
        KNeighborsRegressorCV(scale=None).fit(each, VALUES) for each in (rows, csr_array(rows))
    )
    assert_same_results(dense, as_sparse)


@pytest.mark.parametrize("cv", [GroupKFold(3), TimeSeriesSplit(3)])
def test_intervals_come_from_the_errors_on_the_given_splits(cv):
    groups = np.arange(90) // 9 if isinstance(cv, GroupKFold) else None
    model = KNeighborsRegressorCV(4, cv=cv).fit(X, VALUES, groups=groups)
    plain, errors = KNeighborsRegressor(4, scale="standard"), []
    for train, test in cv.split(X, VALUES, groups):
        errors += list(abs(plain.fit(X[train], VALUES[train]).predict(X[test]) - VALUES[test]))
    for each in model, pickle.loads(pickle.dumps(model)):
        low, high = each.predict_interval(X[:3], 0.8)
        assert_allclose((high - low) / 2, sorted(errors)[math.ceil(0.8 * (len(errors) + 1)) - 1])


def test_measured_recall_is_the_chosen_models():
    assert KNeighborsRegressorCV(3, recall=0.9).fit(X, VALUES).measured_recall() == 1


def test_more_threads_than_folds_give_the_same_scores(monkeypatch):
    monkeypatch.setattr(evaluation, "FEWEST_IN_PIECE", 4)
    grid = {"weights": ["uniform", "rank"], "scale": ["minmax", None], "cv": 2}
    assert_same_results(*(KNeighborsRegressorCV(**grid, n_jobs=n).fit(X, VALUES) for n in (1, 7)))


def test_a_fault_is_named_by_its_row_in_x():
    rows = X.copy()
    rows[77, 1] = np.nan
    with pytest.raises(ValueError, match="row 77"):
        KNeighborsRegressorCV(metric=["gower", "manhattan"]).fit(rows, VALUES)


def test_the_default_grid_stays_within_a_precomputed_graph():
    graph = neighbors.kneighbors_graph(X, 32, mode="distance", include_self=True)
    model = KNeighborsRegressorCV(metric="precomputed", cv="loo").fit(graph, np.arange(90) % 7)
    assert model.best_params_["n_neighbors"] > 22
    assert len(model.cv_results_["params"]) == 30


def test_errors_that_are_only_rounding_do_not_choose_k():
    rows = np.arange(200)[:, None] % 4
    assert KNeighborsRegressorCV().fit(rows, 0.1 + rows[:, 0] / 7).best_params_["n_neighbors"] == 1


def test_default_folds_keep_rows_recorded_twice_together():
    noise = np.random.default_rng(2).integers(2, size=90)
    with pytest.warns(RepeatedRowsWarning, match="kept in one fold"):
        assert KNeighborsClassifierCV().fit(np.tile(X, (2, 1)), np.tile(noise, 2)).best_score_ < 0.7
