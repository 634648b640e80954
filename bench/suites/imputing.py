"""Accuracy of AutoKNNImputer, with no arguments.

Of each table's numeric columns, up to 1,000 complete rows are standardised, and cells are hidden at random.
Each ratio is an RMSE on those cells over that of scikit-learn's KNNImputer. The forests are scikit-learn's
IterativeImputer with 3 rounds of 30 extra trees, run where a tenth is hidden. "Reported" is the RMSE that
`errors_` expected, over the true one. The unseen tables played no part in the design.
"""

import warnings
from statistics import geometric_mean

import numpy as np
from sklearn import impute
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401

import nearkin
from bench.harness import OURS, timed
from bench.supervised import load
from bench.tables import table

DESIGN = [
    *("ozone", "boston", "concrete", "glass", "vehicle", "pima", "diabetes", "ionosphere", "diamonds"),
    *("letter", "credit", "biomass", "sacramento", "penguins", "crime", "flights", "churn", "breast cancer"),
    *("satellite", "cells", "digits"),
]
UNSEEN = [
    *("soils", "districts", "teaching", "panel wages", "test scores", "light chains", "labour", "vowel"),
    *("loans", "shuttle"),
]
SHARES = (10, 35)  # percent hidden
CASES = [f"{name}, {share}%" for name in DESIGN + UNSEEN for share in SHARES]
MOST_ROWS = 1000
PEER = "scikit-learn"


def forests():
    trees = ExtraTreesRegressor(30, max_features=0.5, min_samples_leaf=2, random_state=0)
    return impute.IterativeImputer(trees, max_iter=3, random_state=0)


def measure(case, peers=True):
    name, share = case.removesuffix("%").split(", ")
    random = np.random.default_rng(1)
    X = random.permutation(load(name)[0].select_dtypes("number").dropna().to_numpy(float))[:MOST_ROWS]
    X = X[:, X.std(axis=0) > 0]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    hidden = random.random(X.shape) < int(share) / 100
    imputers = {OURS: nearkin.AutoKNNImputer()}
    if peers:
        imputers |= {PEER: impute.KNNImputer()} | ({"forests": forests()} if int(share) == SHARES[0] else {})
    results = {}
    for contender, imputer in imputers.items():
        with warnings.catch_warnings(action="ignore"):
            seconds, filled = timed(imputer.fit_transform, (np.where(hidden, np.nan, X),))
        results[contender] = {"loss": float(np.sqrt(np.mean((filled - X)[hidden] ** 2))), "seconds": seconds}
    errors = imputers[OURS].errors_
    expected = np.average(np.square(errors["error"]), weights=hidden.sum(axis=0)[errors["column"]])
    results[OURS] |= {"shape": list(X.shape), "reported": float(np.sqrt(expected))}
    return results


def _ratio(results, contender):
    return results[contender]["loss"] / results[PEER]["loss"]


def _cells(case, results):
    ours, forest = results[OURS], "forests" in results
    return {
        "Table, hidden": case,
        "Shape": "{:,} x {}".format(*ours["shape"]),
        "RMSE": f"{ours['loss']:.3f}",
        "Ratio": f"{_ratio(results, OURS):.2f}" if PEER in results else "",
        "Forests' ratio": f"{_ratio(results, 'forests'):.2f}" if forest else "",
        "Reported": f"{ours['reported'] / ours['loss']:.2f}",
        "Seconds": f"{ours['seconds']:.1f}",
        "Forests' seconds": f"{results['forests']['seconds']:.1f}" if forest else "",
    }


def line(case, results):
    return "; ".join(f"{title} {cell}" for title, cell in _cells(case, results).items() if cell)


def overall(cases):
    """Geometric means of the ratios, and the worst."""
    rows = []
    for part, names in ("Design", DESIGN), ("Unseen", UNSEEN):
        for share in SHARES:
            group = [each for name in names if PEER in (each := cases.get(f"{name}, {share}%", {}))]
            ours = [_ratio(each, OURS) for each in group]
            theirs = [_ratio(each, "forests") for each in group if "forests" in each]
            if group:
                forest = f"{geometric_mean(theirs):.3f}" if theirs else ""
                rows.append(
                    [
                        part,
                        f"{share}%",
                        str(len(ours)),
                        f"{geometric_mean(ours):.3f}",
                        f"{max(ours):.3f}",
                        forest,
                    ]
                )
    return table(["Tables", "Hidden", "Count", "Ratio", "Worst", "Forests' ratio"], rows) if rows else ""


def markdown(cases):
    rows = [_cells(case, results) for case, results in cases.items()]
    return f"{overall(cases)}\n\n{table(list(rows[0]), [list(row.values()) for row in rows])}"
