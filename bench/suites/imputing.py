"""Accuracy of AutoKNNImputer, with no arguments.

Of each table's numeric columns, up to 1,000 complete rows are standardised, and cells are hidden at random.
Each ratio is an RMSE on those cells over that of scikit-learn's KNNImputer. The forests are scikit-learn's
IterativeImputer with 3 rounds of 30 extra trees, run where a tenth is hidden. "Reported" is the RMSE that
`errors_` expected, over the true one. The unseen tables played no part in the design.

The slopes are regressions of simulated rows, in which 30% of some columns is missing at random: more often
where a complete column is large. Each is fitted to 20 tables drawn with `sample_posterior`, and the fits are
combined by Rubin's rules. Coverage is the share of simulations whose 95% interval holds the true slope.
"""

import warnings
from statistics import geometric_mean

import numpy as np
from scipy import stats
from scipy.special import expit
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
# The columns that have missing values, and the number of further columns.
SLOPES = {
    "slope, outcome missing": ("y", 0),
    "slope, predictor missing": ("x", 0),
    "slope, both missing": ("xy", 0),
    "slope, both missing, 8 columns": ("xy", 5),
}
CASES += [*SLOPES]
SLOPE, SLOPE_ROWS, SIMULATIONS, DRAWS = 0.5, 500, 100, 20
MOST_ROWS = 1000
PEER = "scikit-learn"


def forests():
    trees = ExtraTreesRegressor(30, max_features=0.5, min_samples_leaf=2, random_state=0)
    return impute.IterativeImputer(trees, max_iter=3, random_state=0)


def simulated(missing, n_others, seed):
    """Columns y, x and z, then the others. y depends on x and z, and z decides what goes missing."""
    random = np.random.default_rng(seed)
    common = random.normal(size=(SLOPE_ROWS, 1))
    X = np.sqrt(0.3) * common + np.sqrt(0.7) * random.normal(size=(SLOPE_ROWS, 3 + n_others))
    X[:, 0] = SLOPE * (X[:, 1] + X[:, 2]) + random.normal(size=SLOPE_ROWS)
    for column in map("yx".index, missing):
        X[random.random(SLOPE_ROWS) < expit(X[:, 2] - 1), column] = np.nan
    return X


def rubins_interval(tables):
    """The slope of y on x, given z, and half the width of its 95% interval."""
    slopes, variances = [], []
    for filled in tables:
        design = np.column_stack([filled[:, 1:3], np.ones(len(filled))])
        coefficients, squares, *_ = np.linalg.lstsq(design, filled[:, 0])
        slopes.append(coefficients[0])
        variances.append(squares[0] / (len(filled) - 3) * np.linalg.inv(design.T @ design)[0, 0])
    within, between = np.mean(variances), (1 + 1 / len(slopes)) * np.var(slopes, ddof=1)
    freedom = (len(slopes) - 1) * (1 + within / between) ** 2
    return np.mean(slopes), stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


def measure_slope(case):
    results = {}
    for kind in nearkin.AutoKNNImputer, nearkin.KNNImputer:
        intervals = []
        for seed in range(SIMULATIONS):
            X = simulated(*SLOPES[case], seed)
            with warnings.catch_warnings(action="ignore"):
                imputer = kind(sample_posterior=True, random_state=seed).fit(X)
            intervals.append(rubins_interval(imputer.transform(X) for _ in range(DRAWS)))
        slopes, halves = np.transpose(intervals)
        results[kind.__name__] = {
            "coverage": float(np.mean(np.abs(slopes - SLOPE) <= halves)),
            "slope": float(slopes.mean()),
            "width": float(2 * halves.mean()),
        }
    return results


def measure(case, peers=True):
    if case in SLOPES:
        return measure_slope(case)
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
    if case in SLOPES:
        figures = "covers {coverage:.0%}, mean slope {slope:.3f}, width {width:.3f}"
        return {"Slope": case.removeprefix("slope, ")} | {
            name: figures.format(**each) for name, each in results.items()
        }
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
    parts = [overall(cases)]
    for of_slopes in False, True:
        if rows := [
            _cells(case, results) for case, results in cases.items() if (case in SLOPES) == of_slopes
        ]:
            parts.append(table(list(rows[0]), [list(row.values()) for row in rows]))
    return "\n\n".join(filter(None, parts))
