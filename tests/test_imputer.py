from datetime import date, datetime, time
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import CONTAINERS, trees
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context, impute
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import estimator_checks

from nearkin import Index, KNeighborsRegressor, KNNImputer
from nearkin._estimators.impute import imputer
from nearkin._votes.weights import KERNELS

nan = np.nan


def with_gaps(shares, n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, len(shares)))
    return np.where(random.random(X.shape) < shares, nan, X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("shares", [[0.1] * 9, [0, 0.45, 0.45, 0.9, 0.98], [0, 0, 0.3], [0.5] * 3])
def test_gives_scikit_learns_values(shares, weights, monkeypatch):
    monkeypatch.setattr(imputer, "NEIGHBORS_PER_CHUNK", 300)
    X, later = with_gaps(shares), with_gaps(shares, seed=1)
    ours, theirs = (
        cls(weights=weights, add_indicator=True).fit(X) for cls in (KNNImputer, impute.KNNImputer)
    )
    for rows in (X, later):
        assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_gaps_that_cluster_still_find_donors():
    X = with_gaps([0, 0, 0])
    X[X[:, 0] > 0.5, 1:] = nan
    assert_allclose(KNNImputer().fit_transform(X), impute.KNNImputer().fit_transform(X))


@pytest.mark.parametrize("weights", KERNELS)
def test_weights_mean_what_they_do_in_regression(weights):
    X = with_gaps([0.2, 0.2, 0, 0])
    options = {"weights": weights, "bandwidth": 0.5, "metric": "nan_euclidean"}
    known = ~np.isnan(X[:, 0])
    expected = KNeighborsRegressor(**options).fit(X[known], X[known, 0]).predict(X[~known])
    assert_allclose(KNNImputer(**options).fit_transform(X)[~known, 0], expected)


def test_median_of_scaled_neighbours_is_in_original_units():
    X = with_gaps([0.1, 0.1, 0]) * [1, 100, 1e4]
    distances = nan_euclidean_distances(X / np.nanstd(X, axis=0))
    filled = KNNImputer(n_neighbors=4, statistic="median", scale="standard").fit_transform(X)
    for row, column in np.argwhere(np.isnan(X)):
        donors = X[np.argsort(distances[row]), column]
        assert filled[row, column] == pytest.approx(np.median(donors[~np.isnan(donors)][:4]))


def test_a_donor_must_be_comparable():
    assert KNNImputer(n_neighbors=2).fit([[3, 40], [nan, 900]]).transform([[4, nan]])[0, 1] == 40


@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
def test_categories_are_voted(metric):
    model = KNNImputer(n_neighbors=3, metric=metric).fit([[1, "a"], [2, "a"], [3, "d"]])
    assert model.transform([[2, None], [9, "new"]]).tolist() == [[2, "a"], [9, "new"]]


def test_nothing_comparable_gets_the_mean_or_commonest():
    model = KNNImputer(n_neighbors=1).fit([[1.0, "a"], [2.0, "b"], [9.0, "b"]])
    assert model.transform([[None, None]]).tolist() == [[4, "b"]]


def test_copies_and_rows_without_comparable_donors_are_not_searched(monkeypatch):
    asked, search = [], Index.search
    monkeypatch.setattr(
        Index, "search", lambda self, Q, *rest: asked.append(len(Q)) or search(self, Q, *rest)
    )
    model = KNNImputer(n_neighbors=1).fit([[1, 10, nan], [2, 20, nan], [nan, nan, 5], [nan, nan, 7]])
    assert model.transform([[2, nan, 0], [1, nan, 0]] * 50)[:, 1].tolist() == [20, 10] * 50
    assert model.transform([[3, 3, nan], [4, 4, nan]])[:, 2].tolist() == [6, 6]
    assert asked == [2]


def test_flags_are_voted():
    X = pd.DataFrame({"x": [1.0, 2, 3, 2], "flag": pd.array([True, True, False, None])})
    assert KNNImputer(n_neighbors=3).fit_transform(X)[3, 1] == 1


@pytest.mark.parametrize("container", CONTAINERS)
def test_frames_come_back_with_their_index_and_dtypes(container):
    expected = trees()
    day = pd.Timestamp("2020-01-03")
    expected.loc[5] = [
        2.5,
        1.5,
        2,
        "oak",
        "s",
        True,
        day,
        day.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pd.Timedelta(3, "s"),
    ]
    X, expected = CONTAINERS[container](trees()), CONTAINERS[container](expected)
    if container == "objects":
        expected.loc[5, "stems"] = 5 / 3
    filled = KNNImputer(n_neighbors=3).fit_transform(X)
    assert type(filled) is type(X)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_frame_equal(filled, expected)
    assert nw.from_native(filled).schema == nw.from_native(X).schema
    assert nw.from_native(filled).rows() == nw.from_native(expected).rows()
    assert nw.from_native(X)["girth"].null_count() == 1


@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow"])
def test_indicators_join_a_frame(container):
    X = CONTAINERS[container](trees()[["height", "species"]])
    filled = nw.from_native(KNNImputer(add_indicator=True).fit_transform(X))
    assert filled.columns == ["height", "species", "missingindicator_species"]
    assert filled["missingindicator_species"].to_list() == [False] * 5 + [True]


@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow"])
@pytest.mark.parametrize(
    "gap", [None, nan, pd.NaT, pd.array([None], "Int64"), pd.Categorical([None], ["yew"])]
)
def test_a_later_column_of_gaps_takes_any_level(container, gap):
    model = KNNImputer(n_neighbors=1).fit(trees()[["height", "species"]])
    later = CONTAINERS[container](pd.DataFrame({"height": [30.0], "species": gap}))
    assert nw.from_native(model.transform(later)).rows() == [(30, "elm")]


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_column_can_be_voted_as_a_category(container):
    table = trees().iloc[[0, 0, 1, 3, 4, 5]]
    model = KNNImputer(n_neighbors=3, categorical=list(range(1, 9)))
    rows = nw.from_native(model.fit_transform(CONTAINERS[container](table))).rows()
    assert rows[5][1:] == rows[0][1:]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "values",
    [
        [date(2020, 1, 1), date(2020, 1, 2), date(2020, 1, 5), date(2020, 1, 3)],
        [datetime(2020, 1, 1), datetime(2020, 1, 2), datetime(2020, 1, 5), datetime(2020, 1, 2, 16)],
        [time(1), time(2), time(4), time(2, 20)],
        [Decimal("1.5"), Decimal("2.5"), Decimal("3.5"), Decimal("2.5")],
    ],
)
def test_a_mean_is_rounded_to_what_its_column_holds(frame, values):
    filled = KNNImputer().fit_transform(frame({"kind": ["oak"] * 4, "value": [*values[:3], None]}))
    assert nw.from_native(filled)["value"].to_list() == values


def test_observed_values_never_change():
    X = pd.DataFrame({"big": pd.array([2**60 + 1, None, 7]), "x": [0.1, 0.7, 0.8], "kind": list("abb")})
    assert KNNImputer(n_neighbors=1).fit_transform(X)["big"].tolist() == [2**60 + 1, 7, 7]


@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow"])
def test_a_later_text_column_of_gaps_takes_numbers(container):
    model = KNNImputer(n_neighbors=1).fit(trees()[["height", "species"]])
    later = CONTAINERS[container](pd.DataFrame({"height": pd.array([None], "string"), "species": "elm"}))
    assert nw.from_native(model.transform(later)).rows() == [(30, "elm")]


def test_an_enum_gains_the_donors_level():
    model = KNNImputer(n_neighbors=1).fit(trees()[["height", "species"]])
    later = pl.DataFrame({"height": [30, 1], "species": pl.Series([None, "oak"], dtype=pl.Enum(["oak"]))})
    assert model.transform(later)["species"].to_list() == ["elm", "oak"]


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow", "list"])
def test_set_output_keeps_each_columns_type(container, library, frame):
    X = trees()[["girth", "species"]]
    X = X.to_numpy().tolist() if container == "list" else CONTAINERS[container](X)
    with config_context(transform_output=library):
        everywhere = KNNImputer(n_neighbors=3).fit_transform(X)
    for filled in everywhere, clone(KNNImputer(n_neighbors=3).set_output(transform=library)).fit_transform(X):
        assert type(filled) is frame
        assert nw.from_native(filled).schema.dtypes() == [nw.Float64, nw.String]
        assert nw.from_native(filled).row(0) == (0.5, "oak")


def test_an_indicator_never_overwrites_a_column():
    with pytest.raises(ValueError, match="'missingindicator_girth'"):
        KNNImputer(add_indicator=True).fit_transform(trees().assign(missingindicator_girth=7))


def test_polars_names_are_not_patterns():
    X = pl.DataFrame({"*": [1.0, None] * 1000, "^a.*$": [None, "a"] * 1000})
    assert set(KNNImputer().fit_transform(X).rows()) == {(1, "a")}


def test_empty_column():
    X = pd.DataFrame({"a": [1.0, 2], "void": nan})
    with pytest.warns(UserWarning, match="'void'"):
        assert_array_equal(KNNImputer().fit_transform(X), [[1], [2]])
    kept = KNNImputer(keep_empty_features=True).fit(X)
    assert_array_equal(kept.transform(X.assign(void=[5, nan])), [[1, 5], [2, 0]])
    mixed = X.assign(kind="oak")
    assert kept.fit(mixed).transform(mixed.assign(void=["tall", None]))["void"][0] == "tall"


def test_placeholders():
    X = pd.DataFrame({"x": [1, 2, 9, -1], "kind": ["a", "?", "b", "b"]})
    assert KNNImputer(missing_values="?", n_neighbors=1).fit_transform(X)["kind"][1] == "a"
    assert KNNImputer(missing_values=-1, n_neighbors=1).fit_transform(X)["x"][3] == 9


def test_copy_and_aliasing():
    X = with_gaps([0.2] * 3)
    model = KNNImputer(copy=False).fit(X)
    original, expected = X.copy(), KNNImputer().fit_transform(X)
    assert model.transform(X) is X
    assert_array_equal(X, expected)
    assert_array_equal(model.transform(original), expected)


@pytest.mark.parametrize(
    "option",
    [
        {"n_neighbors": 0},
        {"statistic": "mode"},
        {"metric": "cosine"},
        {"weights": "x"},
        {"missing_values": [1]},
    ],
)
def test_bad_parameters_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        KNNImputer(**option).fit([[1.0]])


@estimator_checks.parametrize_with_checks([KNNImputer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_names_and_output_checks(check):
    check("KNNImputer", KNNImputer())


def test_a_null_among_arrow_levels_is_a_gap():
    kind = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2]), pa.array(["u", "v", None]))
    filled = KNNImputer(n_neighbors=1).fit_transform(pa.table({"x": [1.0, 8, 9], "kind": kind}))
    assert filled["kind"].to_pylist() == ["u", "v", "v"]
    assert filled["kind"].type == kind.type
