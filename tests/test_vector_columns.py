"""A column of vectors counts as that many columns of numbers."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk

pytestmark = pytest.mark.filterwarnings("error")
VECTORS = np.random.default_rng(0).normal(size=(60, 5)).astype(np.float32)
OTHERS = {"price": np.random.default_rng(1).normal(size=60), "shop": list("abc") * 20}
LABELS = np.arange(60) % 4 == 0


def _arrow(cells, others, kind):
    return pa.table({"v": pa.array(cells, kind), **others})


FORMS = {
    "pandas arrays": lambda cells, others: pd.DataFrame({"v": cells, **others}),
    "pandas lists": lambda cells, others: (
        _arrow(cells, others, None)
        .to_pandas()
        .assign(v=[None if cell is None else cell.tolist() for cell in cells])
    ),
    "pandas on Arrow": lambda cells, others: _arrow(cells, others, None).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "Arrow lists": lambda cells, others: _arrow(cells, others, None),
    "Arrow fixed": lambda cells, others: _arrow(cells, others, pa.list_(pa.float32(), 5)),
    "polars lists": lambda cells, others: pl.from_arrow(_arrow(cells, others, None)),
    "polars arrays": lambda cells, others: pl.from_arrow(_arrow(cells, others, pa.list_(pa.float32(), 5))),
}


def spread_out(others):
    return pd.DataFrame({**{f"v[{j}]": VECTORS[:, j] for j in range(5)}, **others})


def vectors_in(table):
    return np.array(nw.from_native(table)["v"].to_list())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("others", [{}, {"price": OTHERS["price"]}, OTHERS])
def test_predictions_are_those_of_the_spread_out_table(form, others):
    table, plain = FORMS[form](list(VECTORS), others), spread_out(others)
    for cls in nk.KNeighborsClassifier, nk.KNeighborsClassifierCV:
        model = cls(weights="gaussian").fit(table, LABELS)
        expected = cls(weights="gaussian").fit(plain, LABELS)
        assert_allclose(model.predict_proba(table), expected.predict_proba(plain))
        assert model.feature_names_in_.tolist() == ["v", *others]


def test_a_vector_column_alone_keeps_its_type():
    table = pd.DataFrame({"v": list(VECTORS.astype(np.float16))})
    assert nk.NearestNeighbors().fit(table)._encoder.transform(table).dtype == np.float16


@pytest.mark.parametrize("form", FORMS)
def test_a_column_without_its_frame(form):
    column = FORMS[form](list(VECTORS), {})["v"]
    found, expected = (nk.NearestNeighbors().fit(X).kneighbors(X) for X in (column, VECTORS))
    assert_array_equal(found, expected)


def test_a_weight_by_name_goes_to_every_element():
    table = pd.DataFrame({"v": list(VECTORS), **OTHERS})
    found = nk.NearestNeighbors(feature_weights={"v": 0.2}).fit(table).kneighbors()
    expected = nk.NearestNeighbors(feature_weights=[0.2] * 5 + [1, 1]).fit(spread_out(OTHERS)).kneighbors()
    assert_array_equal(found, expected)


def test_lengths_must_agree():
    cells = list(VECTORS)
    model = nk.NearestNeighbors().fit(pd.DataFrame({"v": cells}))
    with pytest.raises(ValueError, match="'v' held vectors of 5 values at fit, but now holds vectors of 4"):
        model.kneighbors(pd.DataFrame({"v": list(VECTORS[:, :4])}))
    cells[7] = cells[7][:3]
    with pytest.raises(ValueError, match=r"'v' .* row 7"):
        model.fit(pd.DataFrame({"v": cells}))


@pytest.mark.parametrize("form", FORMS)
def test_smote_adds_vectors(form):
    table = FORMS[form](list(VECTORS), OTHERS)
    grown, _ = nk.SMOTE(random_state=0).fit_resample(table, LABELS)
    expected, _ = nk.SMOTE(random_state=0).fit_resample(spread_out(OTHERS), LABELS)
    assert nw.from_native(grown).schema == nw.from_native(table).schema
    assert_allclose(vectors_in(grown), expected.iloc[:, :5], rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_vector_is_filled_from_the_other_columns(form):
    table = FORMS[form]([None, *VECTORS[1:]], {"shop": OTHERS["shop"]})
    filled = nk.KNNImputer(add_indicator=True).fit_transform(table)
    assert_allclose(vectors_in(filled), [VECTORS[3::3].mean(axis=0), *VECTORS[1:]], atol=1e-6)
    assert nw.from_native(filled)["missingindicator_v"].to_list() == [True] + [False] * 59
