"""Shuffling a table's rows or columns changes no filled value, nor which rows editing keeps."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoKNNImputer, EditedNearestNeighbours, KNNImputer

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")


def table(kind, random, missing, n_rows=400):
    hidden = random.normal(size=(n_rows, 1)) + 0.5 * random.normal(size=(n_rows, 5))
    X = pd.DataFrame(hidden if kind == "numbers" else hidden.round().clip(-1, 1), columns=list("abcde"))
    if kind == "mixed":
        X = X.assign(
            a=X.a.map({-1: "ash", 0: "elm", 1: "oak"}),
            b=pd.Categorical(X.b, ordered=True),
            c=pd.array(X.c > 0, "boolean"),
            d=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.d * 3, "D"),
            e=(hidden[:, 4] * 2).round() / 10,
        )
    # Some rows are nearly empty.
    return X.mask(random.random(X.shape) < missing * random.choice([1, 1, 1, 4], (n_rows, 1)))


def shuffled(X, random):
    return X.iloc[random.permutation(len(X)), random.permutation(X.shape[1])]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["discrete", "mixed", "numbers"])
@pytest.mark.parametrize(
    "imputer",
    [
        KNNImputer(),
        AutoKNNImputer(),
        KNNImputer(metric="gower", weights="triangular"),
        KNNImputer(metric="expected_euclidean", statistic="median", scale="minmax"),
        KNNImputer(metric="nan_euclidean", weights="distance", n_neighbors=2),
    ],
    ids=lambda imputer: getattr(imputer, "metric", "learnt"),
)
def test_filled_values(imputer, kind, seed):
    random = np.random.default_rng(seed)
    X = table(kind, random, 0.15)
    filled, again = (
        imputer.set_output(transform="pandas").fit_transform(each) for each in (X, shuffled(X, random))
    )
    pd.testing.assert_frame_equal(again.loc[X.index, X.columns], filled, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["discrete", "mixed", "numbers"])
@pytest.mark.parametrize("kind_sel", ["all", "mode"])
@pytest.mark.parametrize(
    ("metric", "missing"), [("euclidean", 0), ("gower", 0.1), ("expected_euclidean", 0.1)]
)
def test_edited_rows(metric, missing, kind_sel, kind, seed):
    random = np.random.default_rng(seed)
    X = table(kind, random, missing)
    y = pd.Series(random.choice(3, len(X), p=[0.7, 0.2, 0.1]))
    sampler = EditedNearestNeighbours(metric=metric, kind_sel=kind_sel, n_neighbors=4)
    kept, again = (
        set(sampler.fit_resample(each, y[each.index])[0].index) for each in (X, shuffled(X, random))
    )
    assert again == kept
    assert 0 < len(kept) < len(X)
