import warnings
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

from nearkin import Index, KNeighborsRegressor, KNNImputer, MissingValuesWarning
from nearkin._core.votes.voting import WEIGHTINGS
from nearkin._estimators.impute import donors

nan = np.nan


def incomplete(shares, n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, len(shares)))
    return np.where(random.random(X.shape) < shares, nan, X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("shares", [[0.1] * 9, [0, 0.45, 0.45, 0.9, 0.98], [0, 0, 0.3], [0.5] * 3])
def test_gives_scikit_learns_values(shares, weights, monkeypatch):
    monkeypatch.setattr(donors, "NEIGHBORS_PER_CHUNK", 300)
    monkeypatch.setattr(donors, "PAIRS", 900)
    X, later = incomplete(shares), incomplete(shares, seed=1)
    ours, theirs = (
        cls(weights=weights, add_indicator=True).fit(X) for cls in (KNNImputer, impute.KNNImputer)
    )
    for rows in (X, later):
        assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_missing_values_that_cluster_still_find_donors():
    X = incomplete([0, 0, 0])
    X[X[:, 0] > 0.5, 1:] = nan
    assert_allclose(KNNImputer().fit_transform(X), impute.KNNImputer().fit_transform(X))


@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_weights_mean_what_they_do_in_regression(weights):
    X = incomplete([0.2, 0.2, 0, 0])
    options = {"weights": weights, "bandwidth": 0.5, "metric": "nan_euclidean"}
    known = ~np.isnan(X[:, 0])
    expected = KNeighborsRegressor(**options).fit(X[known], X[known, 0]).predict(X[~known])
    assert_allclose(KNNImputer(**options).fit_transform(X)[~known, 0], expected)


def test_median_of_scaled_neighbours_is_in_original_units():
    X = incomplete([0.1, 0.1, 0]) * [1, 100, 1e4]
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


def test_copies_are_searched_once(monkeypatch):
    asked, search = [], Index.search
    monkeypatch.setattr(
        Index,
        "search",
        lambda self, Q, *rest, **named: asked.append(len(Q)) or search(self, Q, *rest, **named),
    )
    model = KNNImputer(n_neighbors=1).fit([[1, 10, nan], [2, 20, nan], [nan, nan, 5], [nan, nan, 7]])
    assert model.transform([[2, nan, 0], [1, nan, 0]] * 50)[:, 1].tolist() == [20, 10] * 50
    assert model.transform([[3, 3, nan], [4, 4, nan]])[:, 2].tolist() == [6, 6]
    assert max(asked) == 2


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
    "missing", [None, nan, pd.NaT, pd.array([None], "Int64"), pd.Categorical([None], ["yew"])]
)
def test_a_later_column_without_values_takes_any_level(container, missing):
    model = KNNImputer(n_neighbors=1).fit(trees()[["height", "species"]])
    later = CONTAINERS[container](pd.DataFrame({"height": [30.0], "species": missing}))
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
def test_a_later_text_column_without_values_takes_numbers(container):
    model = KNNImputer(n_neighbors=1).fit(trees()[["height", "species"]])
    later = CONTAINERS[container](pd.DataFrame({"height": pd.array([None], "string"), "species": "elm"}))
    assert nw.from_native(model.transform(later)).rows() == [(30.5, "elm")]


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
    X = incomplete([0.2] * 3)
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


def test_a_null_among_arrow_levels_is_missing():
    kind = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2]), pa.array(["u", "v", None]))
    filled = KNNImputer(n_neighbors=1).fit_transform(pa.table({"x": [1.0, 8, 9], "kind": kind}))
    assert filled["kind"].to_pylist() == ["u", "v", "v"]
    assert filled["kind"].type == kind.type


def nearly_empty(n_rows=700):
    """`y` follows three columns. A few rows have only a fourth, in which some are near to anyone."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 8)), columns=list("abcdefgh"))
    truth = X.a + X.b + X.c
    X.iloc[:14, :7] = nan
    return X.assign(y=truth.where(truth.index < 500)), truth


def test_the_default_metric_switches_where_scikit_learns_is_clearly_worse():
    X, truth = nearly_empty()
    with pytest.warns(MissingValuesWarning, match="expected_euclidean") as seen:
        model = KNNImputer().fit(X)
    assert (model.metric_, seen[0].filename) == ("expected_euclidean", __file__)
    assert np.std((model.transform(X)[:, -1] - truth)[500:]) < 0.6 * truth.std()


@pytest.mark.filterwarnings("ignore::nearkin.MissingValuesWarning")
def test_a_named_metric_is_obeyed():
    X, _ = nearly_empty()
    model = KNNImputer(metric="nan_euclidean").fit(X)
    assert model.metric_ == "nan_euclidean"
    assert_allclose(model.transform(X), impute.KNNImputer().fit_transform(X))


def test_expected_distances_leave_out_the_column_being_filled():
    X = incomplete([0.2, 0.2, 0.2, 0])
    mean, variance = np.nanmean(X, axis=0), np.nanvar(X, axis=0)
    centred, spreads = np.nan_to_num(X - mean), np.isnan(X) * variance
    terms = (centred[:, None] - centred) ** 2 + spreads[:, None] + spreads
    filled = KNNImputer(metric="expected_euclidean").fit_transform(X)
    for row, column in np.argwhere(np.isnan(X)):
        donors = X[np.delete(terms[row], column, axis=1).sum(axis=1).argsort(), column]
        if np.isnan(X[row]).sum() == 1:  # no ties
            assert filled[row, column] == pytest.approx(donors[~np.isnan(donors)][:5].mean())


def test_a_sorted_file_is_filled_with_each_groups_mean():
    grade = np.random.default_rng(0).choice(list("abc"), 900)
    pay = 100 + 50 * (grade == "a") + 20 * np.random.default_rng(1).normal(size=900)
    X = pd.DataFrame({"grade": grade, "pay": pay}).sort_values("pay", ignore_index=True)
    X.loc[::5, "pay"] = nan
    model = KNNImputer()
    assert_allclose(model.fit_transform(X).pay, X.pay.fillna(X.groupby("grade").pay.transform("mean")))
    assert model.metric_ == "expected_euclidean"


@pytest.mark.parametrize("include_ties", ["share", True, False])
def test_tied_donors_count_as_in_regression(include_ties):
    X = incomplete([0.2] * 4, 600).round()
    options = {"metric": "nan_euclidean", "include_ties": include_ties}
    with warnings.catch_warnings(action="ignore", category=MissingValuesWarning):
        filled = KNNImputer(**options).fit_transform(X)
        for column in range(4):
            known = ~np.isnan(X[:, column])
            expected = KNeighborsRegressor(**options).fit(X[known], X[known, column]).predict(X[~known])
            assert_allclose(filled[~known, column], expected, atol=1e-12)


def test_a_wide_table_takes_few_searches(monkeypatch):
    asked, search = [], Index.search
    monkeypatch.setattr(Index, "search", lambda *given, **named: asked.append(1) or search(*given, **named))
    X = incomplete([0.6] * 150, 100)
    assert_allclose(KNNImputer().fit_transform(X), impute.KNNImputer().fit_transform(X))
    assert len(asked) < 15


@pytest.mark.parametrize("container", ["pandas", "nullable", "polars", "Arrow"])
def test_what_had_fractions_at_fit_is_not_rounded_later(container):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4], "rate": [0.3, 0.4, 2, 3], "s": list("aabb")})
    later = CONTAINERS[container](pd.DataFrame({"x": 1.5, "rate": [-1, 7], "s": "a"}))
    filled = KNNImputer(n_neighbors=2, missing_values=-1).fit(X).transform(later)
    assert nw.from_native(filled)["rate"].to_list() == pytest.approx([0.35, 7])


@pytest.mark.parametrize("container", ["pandas", "nullable", "polars", "Arrow"])
@pytest.mark.parametrize(("stored", "given"), [("f4", float), ("f4", np.float64), ("f8", np.float32)])
def test_a_placeholder_in_another_precision(container, stored, given):
    X = CONTAINERS[container](pd.DataFrame({"a": np.array([1, 2, -99.9, 3], stored), "b": [1, 2, 3, 4]}))
    assert KNNImputer(missing_values=given(-99.9)).fit_transform(X)[2, 0] == 2


@pytest.mark.parametrize("container", ["pandas", "objects", "polars", "Arrow"])
def test_a_placeholder_among_numbers_read_as_text(container):
    X = pd.DataFrame(
        {"hp": ["130.0", " ?", "150", "9e1"], "w": [3.5, 3.4, 3.9, 2], "zip": ["10", "10", "?", "7"]}
    )
    model = KNNImputer(missing_values="?", n_neighbors=1, categorical=["zip"])
    filled = nw.from_native(model.fit_transform(CONTAINERS[container](X)))
    assert filled["hp"].to_list() == [130, 130, 150, 90]
    assert filled["zip"].to_list() == ["10", "10", "10", "7"]
    assert model.transform(X[:1]).hp.tolist() == [130]


def test_a_numeric_placeholder_among_text_and_intervals():
    X = pd.DataFrame({"band": pd.cut([1, 2, 8, 9], 2), "v": [10.0, -1, 50, 50], "s": ["a", "a", "b", "-1"]})
    filled = KNNImputer(n_neighbors=1, missing_values=-1).fit_transform(X)
    assert (filled.v[1], filled.s[3]) == (10, "b")


@pytest.mark.parametrize("dtype", ["boolean", "Int8"])
def test_filled_dummies_name_one_category(dtype):
    X = pd.get_dummies(pd.DataFrame({"x": np.arange(40) / 7, "town": list("abcd") * 10}), dtype=dtype)
    X.iloc[::7, 1:] = pd.NA
    filled = KNNImputer().fit_transform(X.assign(s="a").iloc[:, [2, 0, 4, 5, 1, 3]])
    assert (filled.filter(like="town").sum(axis=1) == 1).all()
