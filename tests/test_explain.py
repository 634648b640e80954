"""The table behind a prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin._votes import batches


def test_labels_distances_and_shares():
    X = pd.DataFrame({"x": [3, 0, 50], "y": [4, 10, 50]}, index=["a", "b", "c"])
    model = KNeighborsClassifier(2, weights="distance").fit(X, ["oak", "ash", "ash"])
    expected = {
        "query": ["q", "q"],
        "rank": [1, 2],
        "neighbor": ["a", "b"],
        "distance": [5.0, 10.0],
        "outcome": ["oak", "ash"],
        "weight": [2 / 3, 1 / 3],
        "share_x": [9 / 25, 0],
        "share_y": [16 / 25, 1],
    }
    table = model.explain(pd.DataFrame({"x": [0], "y": [0]}, index=["q"]))
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
def test_the_table_is_of_the_kind_given(container):
    X = container({"size": [0.0, 1.0, 5.0], "kind": ["u", "v", "u"]})
    table = KNeighborsClassifier(1, scale=None).fit(X, pd.Series(["ash", "oak", "elm"])).explain(None)
    assert type(table) is type(X)
    assert_array_equal(table["outcome"], ["oak", "ash", "oak"])
    assert_allclose(table["share_kind"], [1 / 2, 1 / 2, 1 / 17])


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsRegressor(3, weights="gaussian", include_ties=True),
        RadiusNeighborsRegressor(2, weights="rank"),
    ],
)
def test_the_votes_add_up_to_the_prediction(model, monkeypatch):
    monkeypatch.setattr(batches, "PAIRS", 40)
    rng = np.random.default_rng(0)
    X, Q = rng.integers(6, size=(50, 2)), rng.integers(6, size=(30, 2))
    table = model.fit(X, rng.random(50), rng.random(50)).explain(Q)
    assert_allclose(np.bincount(table.query, table.weight * table.outcome), model.predict(Q))
    assert_allclose(table.distance, np.linalg.norm(Q[table.query] - X[table.neighbor], axis=1))


def test_tied_rows_show_their_part_of_the_last_place():
    table = KNeighborsRegressor(2).fit([[0], [1], [1], [-1], [5]], [10, 0, 30, 60, 99]).explain([[0]])
    assert table.neighbor.tolist() == [0, 1, 2, 3]
    assert_allclose(table.weight, [1 / 2, 1 / 6, 1 / 6, 1 / 6])
