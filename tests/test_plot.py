"""The pictures show the model's own numbers."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, plot

rng = np.random.default_rng(0)
X = rng.random((60, 3))
LABELS = np.where(X[:, 0] + 0.2 * rng.normal(size=60) > 0.5, r"$\oak$", "_ash")


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=20)  # Text that is taken for a formula fails here.


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_score_curve(ax):
    model = KNeighborsClassifierCV([5, 1, 3], weights=["uniform", "rank"]).fit(X, LABELS)
    assert plot.score_curve(model, ax=ax) is ax
    assert_array_equal(ax.lines[1].get_xdata(), [1, 3, 5])
    assert_array_equal(ax.lines[1].get_ydata(), model.cv_results_["mean_test_score"][[3, 5, 1]])
    assert legend(ax) == ["uniform", "rank", f"chosen: k = {model.best_params_['n_neighbors']}"]


def test_predictions_ring_the_wrong_rows(ax):
    model = KNeighborsClassifier().fit(X, LABELS)
    plot.predictions(model, X, LABELS, features=[2, 0], ax=ax)
    wrong = model.predict(X) != LABELS
    assert_array_equal(ax.collections[-1].get_offsets(), X[wrong][:, [2, 0]])
    assert legend(ax) == [r"\$\oak\$", " _ash", f"wrong ({wrong.sum()} of 60)"]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_boundary_holds_other_columns_at_their_typical_value(ax, container):
    kind = ["rare", None] * 10 + ["common"] * 40
    frame = container({"kind": kind, "a": X[:, 0], "b": X[:, 1], "c": np.arange(60)})
    model = KNeighborsClassifier(metric="gower").fit(frame, LABELS)
    plot.decision_boundary(model, frame, LABELS, resolution=9, ax=ax)
    corners = ax.collections[0].get_coordinates()
    a, b = np.reshape((corners[1:, 1:] + corners[:-1, :-1]).data / 2, (-1, 2)).T
    expected = model.predict(pd.DataFrame({"kind": "common", "a": a, "b": b, "c": 29}))
    assert_array_equal(model.classes_[ax.collections[0].get_array().ravel()], expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_regression_curve(ax):
    model = KNeighborsRegressor().fit(X[:, :1], X[:, 1])
    plot.regression_curve(model, X[:, :1], X[:, 1], coverage=0.8, ax=ax)
    along, curve = ax.lines[0].get_data()
    assert_array_equal(curve, model.predict(along[:, None]))
    low, high = model.predict_interval(along[:, None], 0.8)
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [low.min(), high.max()])


def test_an_unknown_feature_is_named(ax):
    with pytest.raises(ValueError, match="'height'"):
        plot.predictions(KNeighborsClassifier().fit(X, LABELS), X, LABELS, features=["height", 0], ax=ax)
