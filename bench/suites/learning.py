"""Speed of the Auto estimators.

`fit` beside scikit-learn's default random forest, and one-row `predict` beside its default boosting, on
Friedman's first problem with 20 columns. The classes are whether its outcome is above the median.
"""

import numpy as np
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import nearkin
from bench.harness import Case, Contender

KINDS = ("Regressor", "Classifier")
QUERIES = 200


def friedman(kind, rows):
    X, y = make_friedman1(rows + QUERIES, 20, noise=1, random_state=0)
    y = y if kind == "Regressor" else y > np.median(y)
    return X[QUERIES:], y[QUERIES:], X[:QUERIES]


def fitting(model):
    return lambda X, y, Q: model().fit(X, y).predict(Q)


def one_by_one(model):
    return Contender(
        lambda fitted, Q: np.concatenate([fitted.predict(row[None]) for row in Q]),
        lambda X, y, Q: (model().fit(X, y), Q),
    )


def both_learnt(answer, ours, *data):
    """Models differ, so their answers only have to go together."""
    if not np.corrcoef(answer, ours)[0, 1] > 0.4:
        raise AssertionError("The predictions have little in common.")
    return 1


def case(title, contender, peer, kind, rows):
    contenders = {
        "nearkin": contender(getattr(nearkin, f"AutoKNN{kind}")),
        "scikit-learn": contender(getattr(ensemble, f"{peer}{kind}")),
    }
    name = f"{kind.lower()}, {title}, {rows:,} rows"
    return Case(name, lambda: friedman(kind, rows), contenders, both_learnt, limit=5)


CASES = [
    *(
        case("fit", fitting, "RandomForest", kind, rows)
        for kind in KINDS
        for rows in (200, 2000, 20_000, 10**6)
    ),
    *(
        case(f"{QUERIES} one-row predictions", one_by_one, "HistGradientBoosting", kind, rows)
        for kind in KINDS
        for rows in (2000, 50_000)
    ),
]
