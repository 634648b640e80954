"""Neither the order of the rows, nor that of the columns, nor their units change a prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin._core.votes.voting import WEIGHTINGS
from nearkin._estimators.predict import intervals

N_QUERIES = 60
pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")


def table(kind, rng):
    """Training rows followed by queries. Every kind has many ties; "few" has many copies too."""
    n = N_QUERIES + (700 if kind == "few" else int(rng.integers(80, 250)))
    X = pd.DataFrame(rng.integers(2 if kind == "few" else 5, size=(n, 4)) / 10, columns=list("abcd"))
    if kind in ("mixed", "missing"):
        X["tree"] = rng.choice(["ash", "elm", "oak"], n)
        X["felled"] = rng.random(n) < 0.5
    if kind == "missing":
        X[["a", "b", "tree"]] = X[["a", "b", "tree"]].mask(rng.random((n, 3)) < 0.2)
    return X


class Case:
    def __init__(self, kind, seed):
        self.rng = rng = np.random.default_rng(seed)
        X = table(kind, rng)
        self.Q, self.X = X[:N_QUERIES], X[N_QUERIES:]
        self.values = (10 * self.X.c + rng.integers(4, size=len(self.X))).to_numpy()
        self.labels = np.array(["x", "y", "z"])[self.values.astype(int) % 3]
        self.weights = [None, rng.integers(3, size=len(self.X)), rng.choice([0.1, 0.7], len(self.X))][
            seed % 3
        ]
        metrics = ["gower", "nan_euclidean", "expected_euclidean"]
        self.metric = rng.choice(metrics if kind == "missing" else ["gower", "euclidean", "manhattan"]).item()

    def fitted_both_ways(self, model, y):
        """With its queries: as it is, and with shuffled rows and columns, some in other units."""
        rows, columns = self.rng.permutation(len(y)), self.rng.permutation(self.X.columns)

        def other(X):
            return X.assign(a=X.a * 7 + 32, c=X.c / 3)[columns]

        weights = None if self.weights is None else self.weights[rows]
        return [
            (clone(model).fit(self.X, y, self.weights), self.Q),
            (clone(model).fit(other(self.X).iloc[rows], y[rows], weights), other(self.Q)),
        ]


KINDS = ["discrete", "few", "mixed", "missing"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "weights"), list(enumerate([*WEIGHTINGS, lambda d: 1 / (1 + d)])))
def test_predictions(kind, seed, weights):
    case = Case(kind, seed)
    options = {"weights": weights, "metric": case.metric, "scale": "minmax"}
    k, radius = int(case.rng.integers(1, 12)), 0.5 if case.metric == "gower" else 1
    for model in KNeighborsRegressor(k, **options), RadiusNeighborsRegressor(radius, **options):
        first, second = (
            [
                *each.predict(Q, return_std=True),
                *each.predict_quantiles(Q, [0.25, 0.5]).T,
                *each.predict_interval(Q, 0.8),
            ]
            for each, Q in case.fitted_both_ways(model, case.values)
        )
        assert_allclose(first, second, rtol=1e-7, atol=1e-7)
    cost = [None, [[0, 0.1, 0.2], [0.3, 0, 0.1], [0.2, 0.1, 0]]][seed // 2 % 2]
    options |= {"tie_break": ["lowest", "nearest"][seed % 2], "cost": cost}
    for model in (
        KNeighborsClassifier(k, **options),
        RadiusNeighborsClassifier(radius, outlier_label="most_frequent", **options),
    ):
        (first, Q), (second, other) = case.fitted_both_ways(model, case.labels)
        assert_array_equal(first.predict(Q), second.predict(other))
        assert_allclose(first.predict_proba(Q), second.predict_proba(other), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_chosen_k(kind, seed):
    case = Case(kind, seed)
    options = {"cv": [5, "loo"][seed % 2], "weights": ["uniform", "distance"]}
    ranking = KNeighborsClassifierCV([2, 7], scoring="roc_auc_ovr", **options)
    for model, y in (
        (KNeighborsRegressorCV(**options), case.values),
        (KNeighborsClassifierCV(**options), case.labels),
        (ranking, case.labels),
    ):
        (first, _), (second, _) = case.fitted_both_ways(model, y)
        assert first.best_params_ == second.best_params_
        assert_allclose(first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"])


def test_rows_that_only_their_columns_tell_apart():
    X = np.tile(np.eye(12), (4, 1))
    y, rows = np.repeat([0.0, 1, 1, 5], 12), np.random.default_rng(0).permutation(48)
    first, second = (KNeighborsRegressorCV().fit(*data) for data in ((X, y), (X[rows], y[rows])))
    assert_allclose(first.cv_results_["split0_test_score"], second.cv_results_["split0_test_score"])


def test_equal_votes_that_sum_differently_still_tie():
    X, y, weights = np.zeros((4, 1)), np.array(["b", "b", "b", "a"]), [0.1, 0.1, 0.1, 0.3]
    model = KNeighborsClassifier(4).fit(X, y, weights)
    assert model.predict([[0]]) == ["a"]
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_from_a_sample_of_the_rows(kind, monkeypatch):
    monkeypatch.setattr(intervals, "CALIBRATION_ROWS", 40)
    case = Case(kind, 0)
    model = KNeighborsRegressor(metric=case.metric, scale="standard")
    assert_allclose(*(each.predict_interval(Q) for each, Q in case.fitted_both_ways(model, case.values)))


@pytest.mark.parametrize("idle", [np.nan, None, 3.0, "same"])
@pytest.mark.parametrize("kind", ["mixed", "missing"])
def test_a_column_that_never_varies_changes_no_choice_of_k(kind, idle):
    case = Case(kind, 0)
    plain = KNeighborsRegressorCV().fit(case.X, case.values)
    padded = KNeighborsRegressorCV().fit(case.X.assign(idle=idle), case.values)
    assert_allclose(padded.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    assert_allclose(padded.predict_interval(case.Q.assign(idle=idle)), plain.predict_interval(case.Q))
