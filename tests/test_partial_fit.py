"""A model fitted in pieces is the model fitted at once."""

import copy
import itertools
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from nearkin import KNeighborsClassifier, KNeighborsRegressor, SpellingWarning
from nearkin._votes import voters

rng = np.random.default_rng(0)
X = pd.DataFrame({"size": rng.random(60), "kind": np.repeat(["u", "v", "a", "b"], 15)}, index=range(100, 160))
LABELS = np.append(rng.choice(["elm", "oak"], 20), rng.choice(["ash", "birch", "oak"], 40))


def test_new_labels_levels_and_weights():
    weights = np.append(np.ones(20), rng.integers(3, size=40))
    model = KNeighborsClassifier(scale=None, class_weight="balanced")
    whole = clone(model).fit(X, LABELS, weights)
    model.partial_fit(X[:20], LABELS[:20])
    for rows in slice(20, 21), slice(21, 60):
        model.partial_fit(X[rows], LABELS[rows], sample_weight=weights[rows])
    assert_array_equal(model.classes_, whole.classes_)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    pd.testing.assert_frame_equal(model.explain(None), whole.explain(None))


def test_classes_named_ahead_get_a_column():
    model = KNeighborsClassifier(1).partial_fit([[0], [1]], [5, 9], classes=[1, 5, 9])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]


def test_scaling_stays_and_intervals_follow():
    model = KNeighborsRegressor(1, scale="minmax").fit([[0], [4], [10]], [0, 0, 0])
    assert model.predict_interval([[0]], 0.75) == (0, 0)
    model.partial_fit([[30]], [8])
    assert_allclose(model.kneighbors([[25]])[0], [[0.5]])
    assert model.predict_interval([[0]], 0.75) == (-8, 8)


@pytest.mark.parametrize(
    ("X_new", "y_new", "message"),
    [([[np.nan]], ["elm"], "NaN"), ([[1]], [3], "different types"), ([[1]], ["elm", "ash"], "inconsistent")],
)
def test_a_refused_batch_changes_nothing(X_new, y_new, message):
    model = KNeighborsClassifier("all").fit([[0], [9]], ["ash", "oak"])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X_new, y_new)
    assert model.predict_proba([[1]]).tolist() == [[0.5, 0.5]]


def test_a_copy_grows_by_itself():
    model = KNeighborsRegressor(1).fit([[0], [9]], [1, 2])
    assert copy.copy(model).partial_fit([[4]], [3]).predict([[4]]) == [3]
    assert model.predict([[4]]) == [1]


def test_an_interruption_at_any_line_leaves_the_old_model_or_the_new():
    def interrupt(frame, event, _):
        if event == "line" and next(lines) == stop_at:
            raise KeyboardInterrupt
        return interrupt if frame.f_globals["__name__"].startswith("nearkin._estimators") else None

    for stop_at in itertools.count():  # noqa: B007
        model, lines = KNeighborsClassifier(1).fit([[0], [9]], ["ash", "oak"]), itertools.count()
        sys.settrace(interrupt)
        try:
            model.partial_fit([[4]], ["elm"])
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        seen = (
            model.n_samples_fit_,
            len(model.classes_),
            model.predict([[4]])[0],
            model.kneighbors([[4]])[1][0, 0],
        )
        assert seen in [(2, 2, "ash", 0), (3, 3, "elm", 2)]
    assert stop_at > 20


def test_a_stream_of_single_rows_does_not_pool_the_copies_each_time(monkeypatch):
    pooled, find = [], voters.distinct_rows
    monkeypatch.setattr(voters, "distinct_rows", lambda index: pooled.append(len(index)) or find(index))
    rows, y = np.arange(1003)[:, None] % 4, np.arange(1003.0)
    model = KNeighborsRegressor().fit(rows[:1000], y[:1000])
    for i in range(1000, 1003):
        model.partial_fit(rows[[i]], y[[i]])
        assert_allclose(model.predict(rows[[i]]), y[i % 4 : i + 1 : 4].mean())
    assert_allclose(model.predict(rows[:40]), [y[i % 4 :: 4].mean() for i in range(40)])
    assert pooled == [1003]


def test_a_new_label_that_only_respells_an_old_one_is_pointed_out():
    with pytest.warns(SpellingWarning, match="'yes' and 'Yes'"):
        KNeighborsClassifier(1).fit([[0], [1]], ["yes", "no"]).partial_fit([[2]], ["Yes"])
