import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from nearkin import KNeighborsClassifier, KNeighborsRegressor, PlaceholderWarning, diagnose, edge_length
from nearkin._diagnose import diagnostics


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def found(*data, **options):
    return {finding.kind: " ".join(finding) for finding in diagnose(*data, **options).findings}


def test_edge_length():
    assert edge_length(0.01, 10) == pytest.approx(0.6309573)
    assert edge_length(0.25, [1, 2]).tolist() == [0.25, 0.5]
    for bad in ((10, 3), (-0.1, 3), (0.5, 0)):
        with pytest.raises(ValueError, match="must be"):
            edge_length(*bad)


@pytest.mark.parametrize("y", [None, np.arange(500) % 2, normal(500), (normal(500) * 50).round()])
def test_healthy_data_has_no_findings(y):
    assert "No problems found" in str(diagnose(normal(500, 4), y))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dominant_column_and_its_remedy(frame):
    X = frame(dict(zip(["age", "pay", "size"], normal(3, 500) * [[1], [1000], [1]], strict=True)))
    assert "'pay'" in found(X)["dominant_column"] and "scale=" in found(X)["dominant_column"]
    assert diagnose(X).shares["pay"] > 0.95
    assert found(X, scale="standard") == {}


def test_concentration_depends_on_the_real_dimension():
    assert "concentration" in found(normal(1000, 200))
    flat = diagnose(normal(1000, 3) @ normal(3, 200))
    assert flat.findings == [] and flat.intrinsic_dimension == pytest.approx(3, abs=0.4)


def test_imbalance():
    advice = found(normal(500, 3), ["no"] * 490 + ["yes"] * 10)["imbalance"]
    assert "'no' has 49 rows for each of 'yes'" in advice and "class_weight" in advice


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_conflicting_duplicates_count(form):
    X, y = normal(100, 3), np.arange(100) % 2
    X[[1, 2]], X[6] = X[0], X[4]
    assert "3 of 100 rows" in found(form(X), y)["duplicates"]


@pytest.mark.filterwarnings("error")
def test_identifiers_and_missing_values_in_a_sample(monkeypatch):
    monkeypatch.setattr(diagnostics, "MAX_ROWS", 200)
    rows = np.arange(1000)
    X = pd.DataFrame(
        {"n": rows, "name": [f"t{i}" for i in rows], "price": rows**2, "patchy": [1, None] * 500}
    )
    report = diagnose(X)
    assert [item.problem.split()[1] for item in report.findings if item.kind == "identifier"] == [
        "'name'",
        "'n'",
    ]
    assert "missing values in 'patchy'" in str(report) and "200 sampled" in str(report)


def test_names_stay_text_in_html():
    html = diagnose(pd.DataFrame(normal(99, 2) * [1, 999], columns=["a", "<i>b"]))._repr_html_()
    assert "&lt;i&gt;b" in html and "<i>" not in html


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [np.zeros((50, 3)), [[1.0], [2.0]], [["a"], ["b"], ["a"]]])
def test_degenerate_tables(X):
    assert found(X) == {}


def test_sparse_shares_match_dense_ones_at_any_width():
    X = sparse.csr_array(normal(100, 3) * [1, 1, 9])
    wide = sparse.csr_array((X.data, X.indices * 10**9, X.indptr), shape=(100, 2**31 - 1))
    assert list(diagnose(wide).shares.values()) == pytest.approx(list(diagnose(X.toarray()).shares.values()))
    assert "2000000000" in found(wide)["dominant_column"]


def test_following_the_advice_clears_an_identifier():
    X = pd.DataFrame({"id": range(100), "x": normal(100)})
    assert "identifier" in found(X)
    assert "identifier" not in found(X, feature_weights={"id": 0})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_repeated_rows(form):
    X = normal(200, 3)
    assert "50 of 250 rows" in found(form(np.vstack([X, X[:50]])))["repeated_rows"]


def test_rows_of_few_levels_repeat_by_chance():
    assert "repeated_rows" not in found(np.random.default_rng(0).integers(10, size=(500, 3)))


@pytest.mark.filterwarnings("error")
def test_what_an_estimator_would_warn_of_is_a_finding():
    X = pd.DataFrame({"x": np.where(normal(100) > 1, -999, normal(100)), "s": ["ash", "Ash"] * 50})
    assert {"placeholder", "spelling"} <= found(X).keys()


def test_the_advice_on_imbalance_does_not_add_rows_ahead_of_validation():
    assert "SMOTE" not in found(normal(500, 3), np.arange(500) < 10)["imbalance"]


def leaks(y):
    """Columns that were made from the outcome, in ways that tables have."""
    noise = np.random.default_rng(1).normal(size=len(y))
    if y.dtype == bool:
        return {
            "flag": y ^ (np.arange(len(y)) == 7),
            "amount": np.where(y, np.exp(noise), 0),
            "only known then": np.where(y, noise, np.nan),
            "reason": np.where(y, np.where(noise > 0, "moved", "price"), None),
        }
    return {"with tax": 1.2 * y + 0.03 * noise, "log": np.exp(y), "band": pd.qcut(y, 20).astype(str)}


@pytest.mark.parametrize("outcome", [np.asarray, lambda y: y > 0, lambda y: y > 1.8])
def test_a_column_that_gives_the_outcome_away(outcome):
    X = pd.DataFrame(normal(2000, 3), columns=list("abc"))
    y = outcome((X.a + 0.4 * np.random.default_rng(2).normal(size=2000)).to_numpy())
    assert "leak" not in found(X, y)
    for name, column in leaks(y).items():
        assert f"column: {name!r}." in found(X.assign(**{name: column}), y)["leak"]
        assert "leak" not in found(X.assign(**{name: column}), y, feature_weights={name: 0})
    assert "column: 3." in found(sparse.csr_array(np.column_stack([X, y])), y)["leak"]


def test_sorted_or_repeated_rows_and_identifiers_are_no_leak():
    y = np.arange(300) < 100
    X = pd.DataFrame(
        {"x": normal(300), "one": 1, "flag": normal(300) > 0, "name": [f"n{i}" for i in range(300)]}
    )
    assert "leak" not in found(X, y)
    assert "leak" not in found(X.iloc[np.arange(300).repeat(40)], y.repeat(40))


@pytest.mark.parametrize(
    ("y", "model"),
    [(normal(100), KNeighborsRegressor()), (np.arange(100) % 2, KNeighborsClassifier())],
)
def test_a_placeholder_in_y(y, model):
    X = normal(100, 2)[::-1]
    with warnings.catch_warnings(action="error"):
        model.fit(X, np.append(y[1:].round() * 400, -999))
    with pytest.warns(PlaceholderWarning, match="y holds -999,"):
        model.fit(X, y := np.append(y[1:], -999))
    assert "y holds -999," in found(X, y)["placeholder"]
