"""The pictures show the model's own numbers."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    AutoKNNRegressor,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    plot,
)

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


def test_score_curve_of_a_blend(ax):
    model = AutoKNNRegressor().fit(X, X[:, 0] * X[:, 1])
    *curves, blend = plot.score_curve(model, ax=ax).lines
    results = model.cv_results_
    drawn = np.vstack([curve.get_xydata() for curve in curves]).tolist()
    assert sorted(map(tuple, drawn)) == sorted(
        zip(results["param_n_neighbors"], results["mean_test_score"], strict=True)
    )
    assert blend.get_ydata()[0] == model.best_score_
    assert sorted(text.get_text() for text in ax.texts) == sorted(f"{s:.0%}" for s in results["share"] if s)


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
    assert_array_equal(
        sorted(ax.collections[-1].get_offsets().tolist()), sorted(X[wrong][:, [2, 0]].tolist())
    )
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


@pytest.fixture(autouse=True)
def new_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def legend_title(ax):
    return ax.get_legend().get_title().get_text()


def dated(rows=200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2021-01-01", periods=rows, freq="D"),
            "shop": rng.choice([10, 20, 70], rows, p=[0.45, 0.2, 0.35]),
            "price": np.arange(rows) % 5 + 0.5,
        }
    )
    return table, np.arange(rows) / 10 + table.shop


@pytest.mark.parametrize(("ks", "scale"), [(range(1, 31), "linear"), ([1, 3, 10, 100], "log")])
def test_a_wide_range_of_k_gets_a_log_axis(ks, scale):
    model = make_pipeline(StandardScaler(), KNeighborsRegressorCV(ks))
    table, target = dated()
    assert plot.score_curve(model.fit(table[["shop", "price"]], target)).get_xscale() == scale


def test_many_rows_are_sampled_and_a_rare_class_is_kept():
    rows = np.random.default_rng(0).normal(size=(10_000, 2))
    labels = np.where(np.arange(10_000) < 5, "rare", "common")
    ax = plot.decision_boundary(KNeighborsClassifier().fit(rows, labels), rows, labels, resolution=9)
    assert [len(each.get_offsets()) for each in ax.collections[1:]] == [600, 5]
    assert legend_title(ax) == "605 of 10,000 rows drawn"


def test_a_listed_column_is_drawn_at_its_levels_and_held_at_its_mode():
    table, target = dated()
    model = KNeighborsRegressor(categorical=["shop"]).fit(table, target)
    ax = plot.regression_curve(model, table, feature="shop")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["10", "20", "70"]
    at_levels = pd.DataFrame({"day": table.day[99], "shop": [10, 20, 70], "price": 2.5})
    assert_allclose(ax.lines[0].get_ydata(), model.predict(at_levels))
    assert legend_title(ax) == "held at\nday = 2021-04-10\nprice = 2.5"
    assert "shop = 10" in legend_title(plot.regression_curve(model, table, feature="price"))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_dates_on_an_axis(library, zone):
    table, target = dated()
    table = table.assign(day=table.day.dt.tz_localize(zone))[["day"]]
    model = KNeighborsRegressor(1).fit(library(table), target)
    curve = plot.regression_curve(model, library(table), resolution=200).lines[0]
    assert_allclose(curve.get_xdata(), date2num(table.day), rtol=1e-12)
    assert_allclose(curve.get_ydata(), target)


def test_intervals_through_a_pipeline():
    table, target = dated()
    table = table[["shop", "price"]]
    model = make_pipeline(StandardScaler(), "passthrough", KNeighborsRegressor())
    model.fit(table[::2], target[::2])
    low, high = model[-1].predict_interval(model[0].transform(table[1::2]), 0.5)
    inside = (low <= target[1::2]) & (target[1::2] <= high)
    ax = plot.prediction_intervals(model, table[1::2], target[1::2], coverage=0.5)
    bars = np.array(ax.collections[0].get_segments())
    assert_allclose(bars[:, :, 1], np.c_[low, high][inside])
    assert ax.get_legend_handles_labels()[1][0] == f"inside ({inside.mean():.0%})"
    assert len(plot.regression_curve(model, table, target).lines) == 1


def test_importances_are_named_through_a_pipeline_and_ranked():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["noise", "$a$", "b"])
    model = make_pipeline(StandardScaler(), KNeighborsRegressor(feature_weights="learn")).fit(
        table, 3 * table.b + table["$a$"]
    )
    ax = plot.feature_importances(model, most=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", r"\$a\$"]
    with pytest.raises(TypeError, match="learn"):
        plot.feature_importances(KNeighborsRegressor().fit(table, table.b))


@pytest.mark.parametrize("adaptive", [False, True])
def test_intervals_of_both_kinds_of_regressor(adaptive):
    target = X[:, 0] + X[:, 1] * np.random.default_rng(1).normal(size=len(X))
    for model, options in (AutoKNNRegressor(), {}), (KNeighborsRegressor(), {"adaptive": adaptive}):
        low, high = model.fit(X, target).predict_interval(X, **options)
        ax = plot.prediction_intervals(model, X, target, adaptive=adaptive)
        bars = np.array(ax.collections[0].get_segments())
        assert_allclose(bars[:, :, 1], np.c_[low, high][(low <= target) & (target <= high)])
