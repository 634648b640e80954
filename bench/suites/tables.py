"""Tables, imputing and resampling

Mixed tables are fitted on four fifths of their complete rows and predict the rest, beside a pipeline that
scales numbers and one-hot encodes text. Imputing fills a tenth of the cells. Resampling is on two noisy
classes. imbalanced-learn's condensing stops after one pass."""

from functools import partial

import numpy as np
import pandas as pd
from imblearn import over_sampling, under_sampling
from sklearn import impute, neighbors
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from bench.datasets import load
from bench.harness import Case, Noted


def split(name):
    X, y = load(name)
    complete = X.notna().all(axis=1)
    return tuple(train_test_split(X[complete], y[complete], test_size=0.2, random_state=0)[:3])


def levels(count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100_000, 4)), columns=list("abcd"))
    X["level"] = pd.Categorical(rng.integers(count, size=len(X)))
    return X[2000:], X[:2000], X["a"][2000:]


def predict(model, X, Q, y):
    return model().fit(X, y).predict(Q)


def one_hot(model, algorithm):
    # Two one-hot columns differ on a mismatch; halving their squares gives nearkin's distance.
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer(
        [("numbers", StandardScaler(), make_column_selector(dtype_include="number"))],
        remainder=encoder,
        transformer_weights={"remainder": 0.5**0.5},
    )
    return make_pipeline(columns, model(algorithm=algorithm, n_jobs=-1))


def mixed(name, model):
    pipelines = {
        f"scikit-learn: {algorithm}": partial(predict, partial(one_hot, getattr(neighbors, model), algorithm))
        for algorithm in ("brute", "kd_tree")
    }
    return Case(
        f"{name}, fit + predict",
        partial(split, name),
        {"nearkin": partial(predict, getattr(nearkin, model)), **pipelines},
    )


def incomplete(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns))
    X[rng.random(X.shape) < 0.1] = np.nan
    return (X,)


def fill(imputer, X):
    return imputer().fit_transform(X)[np.isnan(X)]


def imputing(rows, columns, peer=True):
    imputers = {"nearkin": nearkin.KNNImputer} | ({"scikit-learn": impute.KNNImputer} if peer else {})
    contenders = {name: partial(fill, imputer) for name, imputer in imputers.items()}
    return Case(f"impute {rows:,} x {columns}", partial(incomplete, rows, columns), contenders, limit=60)


def noisy(rows, columns):
    return make_classification(rows, columns, weights=[0.8], flip_y=0.1, random_state=0)


def resample(sampler, X, y):
    rows, _ = sampler().fit_resample(X, y)
    return Noted(rows, {"rows returned": len(rows)})


def same_rows(theirs, ours, *data):
    """The share of their rows that we return too."""
    return np.isin(theirs.sum(axis=1).round(9), ours.sum(axis=1).round(9)).mean()


def resampling(task, name, module, rows, columns, **options):
    homes = {"nearkin": nearkin} | ({"imbalanced-learn": module} if module else {})
    contenders = {
        key: partial(resample, partial(getattr(home, name), **options)) for key, home in homes.items()
    }
    return Case(
        f"{task} {rows:,} x {columns}", partial(noisy, rows, columns), contenders, same_rows, limit=60
    )


CASES = [
    mixed("adult", "KNeighborsClassifier"),
    mixed("diamonds", "KNeighborsRegressor"),
    *(
        Case(
            f"a column of {count:,} levels",
            partial(levels, count),
            {"nearkin": partial(predict, nearkin.KNeighborsRegressor)},
        )
        for count in (3, 10_000)
    ),
    imputing(20_640, 9),
    imputing(8000, 74),
    resampling("condense", "CondensedNearestNeighbour", under_sampling, 3000, 8, random_state=0),
    resampling("condense", "CondensedNearestNeighbour", None, 100_000, 8, random_state=0),
    resampling("edit", "EditedNearestNeighbours", under_sampling, 100_000, 8, n_jobs=-1),
    resampling("edit", "EditedNearestNeighbours", under_sampling, 100_000, 20, n_jobs=-1),
    resampling("SMOTE", "SMOTE", over_sampling, 100_000, 8, random_state=0),
    resampling("SMOTE", "SMOTE", over_sampling, 100_000, 20, random_state=0),
]
