"""The CV estimators against GridSearchCV."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV
from nearkin._votes import rules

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
    monkeypatch.setattr(rules, "PAIRS", 100)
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
