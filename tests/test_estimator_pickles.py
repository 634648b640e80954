"""Fitted estimators survive pickling."""

import importlib
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin._runtime import formats
from nearkin._runtime.records import from_plain, to_plain
from nearkin._votes.outcomes import LabelOutcomes, Outcomes, ValueOutcomes
from nearkin._votes.row_weights import RowWeights

rng = np.random.default_rng(0)
X = pd.DataFrame({"size": rng.random(40), "kind": rng.choice(["u", "v"], 40)})
y = rng.integers(3, size=40)


@pytest.mark.parametrize(
    "model",
    [
        nearkin.KNeighborsClassifier(cost=1 - np.eye(3), class_weight={0: 0}),
        nearkin.KNeighborsRegressor(metric="gower"),
        nearkin.RadiusNeighborsClassifier(),
        nearkin.KNeighborsRegressorCV(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_read_only_through_joblib(model, tmp_path):
    joblib.dump(model.fit(X, y), tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(X), model.predict(X))
    if hasattr(model, "partial_fit"):
        assert_array_equal(loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))


def test_buffers_at_odd_addresses():
    model, buffers = nearkin.KNeighborsRegressor().fit(X, y), []
    saved = pickle.dumps(model, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(saved, buffers=[memoryview(b"." + each.raw())[1:] for each in buffers])
    assert loaded.voters_.outcomes.values.flags.aligned
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_version_1_pickle_still_loads():
    """It holds a classifier and a regressor, k = 2 with 1/d weights and no scaling, fitted on
    size = [0, 3, 9] and kind = [u, v, u], with the outcomes [ash, oak, oak] and [10, 20, 99].
    """
    classifier, regressor = pickle.loads(
        (Path(__file__).parent / "fixtures/estimators-1.pickle").read_bytes()
    )
    query = pd.DataFrame({"size": [3.0, 3.0], "kind": ["v", "u"]})
    assert_allclose(classifier.predict_proba(query), [[0, 1], [0.25, 0.75]])
    assert_allclose(regressor.predict(query), [20, 17.5])


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT", formats.FORMAT + 1)
        saved = pickle.dumps(nearkin.NearestNeighbors().fit(X))
    with pytest.raises(ValueError, match=r"NearestNeighbors .* newer nearkin"):
        pickle.loads(saved)


def test_records_become_plain_and_come_back_by_their_declared_type():
    weights = RowWeights.of(np.array([1.0, 0.0]))
    assert weights.allow is not None  # built on first use, and not to be saved
    values = ValueOutcomes(np.ones((2, 1)), weights=weights)
    labels = LabelOutcomes([np.arange(2)], np.zeros((1, 2), np.int32))
    declared = dict[str, tuple[int, list[Outcomes] | None]]
    plain = to_plain({"some": (1, [values, labels]), "none": (2, None)}, declared)
    assert b"nearkin" not in pickle.dumps(plain)
    assert set(plain["some"][1][0]["weights"]) == {"given", "repeats", "masses"}
    back = from_plain(plain, declared)
    assert back["none"] == (2, None)
    assert [type(each) for each in back["some"][1]] == [ValueOutcomes, LabelOutcomes]
    assert_array_equal(back["some"][1][0].weights.allow, [True, False])
    with pytest.raises(ValueError, match="damaged"):
        from_plain({"colour": 1}, Outcomes)


@pytest.mark.parametrize(
    "name", ["nearkin.estimators.anything", "nearkin.search.metrics", "nearkin.tables.cv"]
)
def test_only_the_modules_of_format_1_are_served(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(name)
