import datetime
import pickle
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import CONTAINERS, trees
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from nearkin import Index
from nearkin._runtime.records import from_plain, to_plain
from nearkin._tables.encoding import Encoder, fit_encoder

nan = np.nan
SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}


def fitted(X, scale="auto", **options):
    return fit_encoder(X, "the model", scale=scale, **options)[0]


def encoded(X, scale="auto", **options):
    encoder, matrix = fit_encoder(X, "the model", scale=scale, **options)
    return encoder.scaled(matrix)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_matrix(container):
    X = CONTAINERS[container](trees())
    encoder, matrix = fit_encoder(X, "the model")
    assert_array_equal(matrix[2], [3, 3, 2, 2, 2, 0, 1578268800, 1578268800, 6])
    assert_array_equal(matrix[5], [2.5, *[nan] * 8])
    assert encoder.index_options()["categorical"] == [3]
    assert_array_equal(from_plain(to_plain(encoder, Encoder), Encoder).transform(trees()), matrix)
    assert_array_equal(encoded(X), encoded(trees(), "standard"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_long_and_numeric_tables_match_short_mixed_ones(container):
    rows = np.arange(2400) % 6
    for table in (trees(), trees()[["height", "girth", "stems"]]):
        matrix = fitted(table, scale=None).transform(CONTAINERS[container](table.iloc[rows]))
        assert_array_equal(matrix, encoded(table, None)[rows])


def test_clean_array_passes_through():
    X = np.ones((3, 2), np.float32)
    assert encoded(X) is X
    assert fitted(X).transform(X) is X


def test_numbers_and_flags_are_not_scaled_by_default():
    X = pd.DataFrame({"a": [1, 5], "b": [True, False], "c": np.array([Decimal("1.5"), 7], object)})
    assert_array_equal(encoded(X), [[1, 1, 1.5], [5, 0, 7]])


def test_lists_keep_their_numbers_beside_text():
    assert_array_equal(encoded([[10, "b"], [2, "a"]], None), [[10, 1], [2, 0]])


def test_every_mark_of_a_missing_value_is_missing():
    X = np.array([["a", 1], *([mark, mark] for mark in (None, nan, pd.NaT, pd.NA))], object)
    assert_array_equal(encoded(X, None), [[0, 1], *[[nan, nan]] * 4])
    assert_array_equal(encoded(np.ma.masked_equal([[1, 9]], 9)), [[1, nan]])


@pytest.mark.parametrize("mark", [None, nan, np.float32(nan), pd.NA, pd.NaT])
def test_an_index_and_a_table_agree_on_what_is_missing(mark):
    cells = np.array([[1, 2], [3, mark]], object)
    vectors = pd.Series([np.array([1, 2]), mark], dtype=object)
    for X, expected in (cells, [[1, 2], [3, nan]]), (vectors, [[1, 2], [nan, nan]]):
        assert_array_equal(Index(X, "nan_euclidean").rows(), expected)
        assert_array_equal(encoded(X, None), expected)


def test_times_do_not_depend_on_their_type():
    day = datetime.date(1970, 1, 3)
    columns = [np.array([[day]], unit) for unit in ("M8[D]", "M8[s]", "M8[ns]")]
    tables = [
        [[day]],
        pl.DataFrame({"a": [day]}),
        pa.table({"a": [day]}),
        pd.DataFrame([pd.Period(day, "D")]),
    ]
    for X in columns + tables:
        assert encoded(X, None) == 172800


@pytest.mark.parametrize("scale", SCALERS)
def test_scaling_matches_scikit_learn_and_ignores_missing_values(scale):
    X = np.random.default_rng(0).lognormal(size=(50, 20))
    X[::7, 1], X[:, 2] = nan, 0.1
    assert_allclose(encoded(X, scale), SCALERS[scale]().fit_transform(X), atol=1e-12)
    assert fitted(X, scale=scale).transform(X + 1)[0, 2] == 1


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_standard_scaling_survives_extreme_values(factor):
    assert_allclose(encoded([[factor], [3 * factor]], "standard"), [[-1], [1]])


@pytest.mark.parametrize("scale", SCALERS)
def test_sparse_scaling_keeps_differences_and_zeros(scale):
    X = sparse.random_array((30, 4), density=0.6, rng=0)
    scaled = encoded(X, scale)
    assert scaled.nnz == X.nnz
    assert_allclose(np.diff(scaled.toarray().T), np.diff(encoded(X.toarray(), scale).T))


def test_a_fold_scales_from_its_own_rows():
    encoder, matrix = fit_encoder([[0, "a"], [2, "b"], [99, "c"]], "the model")
    assert_array_equal(encoder.rescaled(matrix[:2], "auto", "euclidean").scaled(matrix)[2], [98, 2])
    assert encoder.scaled(matrix) is matrix


def test_angles_are_never_scaled():
    X = np.array([[0.1, 0.2], [0.3, 0.5]])
    assert encoded(X, "standard", metric="haversine") is X


def test_levels_match_by_value_and_unseen_ones_match_none():
    encoder = fitted(pd.DataFrame({"a": pd.Categorical(["x", "y"], ["z", "y", "x"])}))
    later = pd.DataFrame({"a": pd.Categorical(["y", "z", "x"], ["x", "w", "z", "y"])})
    assert_array_equal(encoder.transform(later).ravel(), [1, -1, 0])
    assert_array_equal(encoder.extended(later).transform(later).ravel(), [1, 2, 0])
    assert encoder.transform(later)[1] == -1


def test_ranks_are_those_at_fit():
    encoder = fitted(trees()[["size"]], scale=None)
    assert encoder.transform(pd.DataFrame({"size": pd.Categorical(["m"], ["m", "q"], ordered=True)})) == 1
    with pytest.raises(ValueError, match="'size' is ordered, and 'xl'"):
        encoder.transform(pd.DataFrame({"size": ["xl"]}))


@pytest.mark.parametrize("categorical", [["b"], "b", [1], [-1], [False, True], np.array([1])])
def test_categorical_by_name_position_or_mask(categorical):
    encoder = fitted(pd.DataFrame({"a": [0, 2], "b": [700, 30]}), categorical=categorical)
    assert_array_equal(encoder.transform(pd.DataFrame({"a": [0, 2], "b": [700.0, nan]})), [[-1, 1], [1, nan]])


def test_feature_weights_by_name():
    X = pd.DataFrame({"a": [0], "b": [1]})
    for weights in ({"b": 3}, pd.Series({"b": 3, "a": 1}), [1, 3]):
        assert_array_equal(fitted(X, feature_weights=weights).index_options()["feature_weights"], [1, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "unit"}, "'scale'"),
        ({"categorical": ["hight"]}, "'hight'"),
        ({"categorical": [9]}, "column 9"),
        ({"categorical": [True]}, "1 flags"),
        ({"feature_weights": {"hight": 1}}, "'hight'"),
        ({"categorical": 1.5}, "column 1.5"),
        ({"feature_weights": "equal"}, "must hold numbers"),
        ({"feature_weights": [1, 2]}, "9 columns"),
        ({"feature_weights": {"height": -1}}, "not negative"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(trees(), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="girth"), "missing:\n- girth"),
        (lambda X: X.assign(age=1), "unseen at fit time:\n- age"),
        (lambda X: X.iloc[:, [1, 0, *range(2, 9)]], "girth where height was"),
        (lambda X: X.assign(girth="?"), "'girth' held numbers"),
        (lambda X: X.assign(planted=3), "'planted' held dates"),
        (lambda X: X.assign(species=3), "'species' had levels such as 'ash'"),
        (lambda X: pd.concat([X, X.girth], axis=1), "repeats 'girth'"),
    ],
)
def test_changed_columns_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        fitted(trees()).transform(change(trees()))


@pytest.mark.parametrize(
    "values",
    [
        ["3,5", "4,25"],
        ["1", "?", "2"],
        [1.5, "?", 2.5],
        ["$1,200", "$30"],
        ["USD 12.50", "3 EUR"],
        ["5%", "n/a", "?"],
    ],
)
def test_numbers_read_as_text(values):
    X = pd.DataFrame({"price": values})
    with pytest.raises(ValueError, match="'price' looks like numbers read as text"):
        fitted(X)
    assert fitted(X, categorical=["price"]).category_columns == [0]


@pytest.mark.parametrize(
    "values",
    [
        ["A1", "B2", "3", "?"],
        ["2WD", "4WD"],
        ["36 months", "60 months"],
        ["1st", "2nd", "3rd"],
        [*Enum("E", "a b")],
    ],
)
def test_labels_are_categories(values):
    assert fitted([[value] for value in values]).category_columns == [0]


@pytest.mark.parametrize(
    ("values", "what"),
    [
        (["2024-01-02", "?", "2024-03-04"], "dates"),
        (["39.1 mm", "4 mm"], "measurements"),
        (["39 mm", "4 mm", "n/a", "12 mm"], "measurements"),
        ([f"{speed}km/h" for speed in range(6)], "measurements"),
    ],
)
def test_dates_and_measurements_read_as_text(values, what):
    X = pd.DataFrame({"a": values})
    with pytest.raises(ValueError, match=f"'a' looks like {what} read as text"):
        fitted(X)
    assert fitted(X, categorical=["a"]).category_columns == [0]


def test_two_spellings_warn():
    with pytest.warns(UserWarning, match="'a' has both 'Male ' and 'male'"):
        fitted(pd.DataFrame({"a": ["male", "female", "Male "]}))


def test_a_level_respelled_after_fit_warns():
    with pytest.warns(UserWarning, match="'oak' and ' oak'"):
        fitted([["oak"], ["ash"]]).transform([[" oak"]])


@pytest.mark.filterwarnings("error")
def test_identifier_warns_only_in_a_large_table():
    X = pd.DataFrame({"name": [f"tree {i}" for i in range(100)]})
    fitted(X[:5])
    with pytest.warns(UserWarning, match="'name' .* identifier"):
        fitted(X)


@pytest.mark.parametrize("container", ["pandas", "objects", "polars", "Arrow"])
@pytest.mark.parametrize("last", [0, None])
def test_integers_that_float64_would_merge(container, last):
    X = CONTAINERS[container](pd.DataFrame({"id": pd.array([2**60 + 1, 2**60 + 3, last]), "x": 0.5}))
    with pytest.raises(ValueError, match=r"'id' .* cannot tell them apart"):
        fitted(X)
    assert {2**60 + 1, 2**60 + 3} <= fitted(X, categorical=["id"]).columns[0].codes.keys()


def test_scaling_does_not_merge_integers_either():
    with pytest.raises(ValueError, match="cannot tell them apart"):
        fitted(2**60 + np.array([[1], [3]]), scale="standard")


def test_integer_keys_of_weights_are_names_first():
    X = pd.DataFrame([[1, 2, 3]], columns=[1, 2, 3])
    assert_array_equal(fitted(X, feature_weights={1: 5}).index_options()["feature_weights"], [5, 1, 1])


def test_sparse_columns_take_no_memory():
    X = sparse.csr_array(([1.0], [2**31 - 2], [0, 1]), shape=(1, 2**31 - 1))
    assert len(pickle.dumps(fitted(X))) < 1000


@pytest.mark.parametrize(
    ("X", "message"),
    [({"a": [1]}, "data frame"), ([[1, 2], [3]], "row 1 has length 1"), ([["a", 2], ["b"]], "same number")],
)
def test_what_is_not_a_table(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(X)


@pytest.mark.parametrize(
    ("form", "part"), [("csr", "indices"), ("csc", "indices"), ("csc", "indptr"), ("coo", "row")]
)
def test_malformed_sparse_input(form, part):
    X = sparse.eye_array(4, format=form)
    getattr(X, part)[1] = 10**9
    with pytest.raises(ValueError, match="malformed"):
        fitted(X, scale="standard")


def test_lazy_frame():
    with pytest.raises(TypeError, match="collect"):
        fitted(pl.LazyFrame({"a": [1]}))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numbers_of_several_types_are_read_whole_as_they_are_by_column(form, monkeypatch):
    table = form({"a": [1, 2, 4], "b": [0.5, nan, 2], "c": [nan] * 3, "d": np.float32([1, 0.1, 3])})
    whole, matrix = fit_encoder(table, "Model")
    monkeypatch.setattr("nearkin._tables.encoding.FEW_NUMBERS", 0)
    by_column, expected = fit_encoder(table, "Model")
    assert [column.kind for column in whole.columns] == ["integer", "number", "empty", "number"]
    assert whole.columns == by_column.columns
    assert_array_equal(matrix, expected, strict=True)


@pytest.mark.parametrize("container", CONTAINERS)
def test_columns_are_matched_by_name_on_request(container):
    encoder, matrix = fit_encoder(trees(), "the model")
    shuffled = CONTAINERS[container](trees().iloc[:, ::-1].assign(note="3,5"))
    assert_array_equal(encoder.encode(shuffled, by_name=True), matrix)
    assert type(encoder.matched(shuffled)) is type(shuffled)
    with pytest.raises(ValueError, match="unseen at fit time:\n- note"):
        encoder.encode(shuffled)
    with pytest.raises(ValueError, match="missing:\n- girth"):
        encoder.encode(CONTAINERS[container](trees().drop(columns="girth")), by_name=True)


def test_a_record_may_lack_a_key_but_not_misspell_it():
    encoder = fitted([{"unit_price": 1.0, "plan": "a"}, {"unit_price": 2.0, "plan": "b"}])
    assert_array_equal(encoder.encode([{"plan": "b", "note": {}}], by_name=True), [[nan, 1]])
    for record in {"Unit Price": 1.0, "plan": "a"}, {"colour": "red"}:
        with pytest.raises(ValueError, match="- unit_price"):
            encoder.encode([record], by_name=True)


def test_only_a_repeated_name_that_is_wanted_is_refused():
    encoder = fitted(pd.DataFrame({"a": [1.0]}))
    assert encoder.encode(pd.DataFrame([[1, 2, 3]], columns=list("bab")), by_name=True) == 2
    with pytest.raises(ValueError, match="repeats 'a'"):
        encoder.encode(pd.DataFrame([[1, 2, 3]], columns=list("aba")), by_name=True)


@pytest.mark.parametrize(
    "cell",
    [Decimal("sNaN"), 10**400, np.timedelta64(3, "Y"), np.timedelta64(3), {}],
    ids=lambda c: type(c).__name__,
)
def test_a_cell_that_has_no_number_is_refused_by_its_column(cell):
    X = np.array([[1, None], [2, cell]], object)
    for read in fitted, Index, fitted([[1, 2]]).encode:
        with pytest.raises((ValueError, TypeError), match="Column 1 holds"):
            read(X)
