"""Accuracy of AutoKNNRegressor and AutoKNNClassifier beside CatBoost and LightGBM, all with no arguments.

The loss is the RMSE or the Brier score of held-out rows, in a shuffled 5-fold split of which large tables use
the first folds. Where subjects repeat, the split is by subject, and nearkin is given the groups. Each ratio
is nearkin's figure over the peer's, so below 1 is a win. No choice in the design was made on the unseen
tables. The peers get categories as categories, and dates as numbers. Times are CPU times on one thread, and
medians over the folds. A blank means that CatBoost was not run, as on the tables where it is slowest."""

import warnings
from statistics import geometric_mean, mean, median
from time import process_time

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold
from threadpoolctl import threadpool_limits

import nearkin
from bench import surprises
from bench.harness import OURS
from bench.supervised import REGRESSION, TABLES, load
from bench.tables import table

CASES = list(TABLES)
PEERS = ("CatBoost", "LightGBM")
# CatBoost is slowest on these: over ten minutes on soybean.
WITHOUT_CATBOOST = {
    *("meats", "ames", "check times", "ridership", "sonar", "soybean", "vehicle", "attrition", "digits"),
    *("dna", "job lengths", "letter", "adult", "alzheimer", "breast cancer", "cells", "fashion"),
    *("satellite", "check failures", "incomes"),
}
ENOUGH_HELD_OUT = 2000  # rows
ENOUGH_HELD_OUT_VALUES = 200_000
RARE = 0.05  # of the rows; such a table is held out whole, up to this many events:
ENOUGH_EVENTS = 150
UNLIKELY = 0.001
LEAST_CHANCE = 1e-15  # in the log loss


def is_label(column):
    return not (pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column))


def for_peers(X):
    """Numbers and the codes of categories, under plain names."""

    def converted(column):
        if is_label(column):
            return (column.astype("category").cat.codes + 1).astype("category")
        return pd.to_numeric(column).astype(float).where(column.notna())

    return pd.DataFrame({f"x{j}": converted(column) for j, (_, column) in enumerate(X.items())})


def fit(contender, kind, X, y, groups):
    if contender == OURS:
        return getattr(nearkin, f"AutoKNN{kind}")(n_jobs=1).fit(X, y, groups=groups)
    if contender == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1).fit(X, y)
    import catboost

    model = getattr(catboost, f"CatBoost{kind}")(thread_count=1, verbose=0, allow_writing_files=False)
    return model.fit(X, y, cat_features=[label for label, column in X.items() if is_label(column)])


def splits_of(X, y, groups, rare):
    enough = ENOUGH_EVENTS / rare if rare else min(ENOUGH_HELD_OUT, ENOUGH_HELD_OUT_VALUES / X.shape[1])
    folds = (KFold if groups is None else GroupKFold)(5, shuffle=True, random_state=1)
    return list(folds.split(X, y, groups))[: int(np.ceil(5 * enough / len(y)))]


def cpu_time(run, *arguments):
    start = process_time()
    answer = run(*arguments)
    return process_time() - start, answer


def class_figures(y, chances, rates):
    """`rates` are what a constant, learnt from the same rows, gives each held-out row."""
    truth = y[:, None] == np.arange(chances.shape[1])
    unlikely = chances < UNLIKELY
    return {
        "loss": np.square(chances - truth).sum(axis=1).mean(),
        "log loss": -np.log(chances[truth].clip(LEAST_CHANCE)).mean(),
        "constant": -np.log(rates[truth].clip(LEAST_CHANCE)).mean(),
        "unlikely": [chances[unlikely].sum(), int(truth[unlikely].sum())],
    }


def trial(contender, X, y, groups, splits, regression):
    kind, X = "Regressor" if regression else "Classifier", X if contender == OURS else for_peers(X)
    answers, rates, intervals, times = [], [], [], []
    for train, test in splits:
        their_groups = None if groups is None else groups[train]
        fitting, model = cpu_time(fit, contender, kind, X.iloc[train], y[train], their_groups)
        predicting, answer = cpu_time(model.predict if regression else model.predict_proba, X.iloc[test])
        times.append((fitting, predicting))
        if not regression:
            answer = answer @ (model.classes_[:, None] == np.arange(y.max() + 1))
            rates += [np.bincount(y[train], minlength=y.max() + 1) / len(train)] * len(test)
        elif contender == OURS:
            intervals.append(model.predict_interval(X.iloc[test]))
        answers.append(answer)
    answers, truth = np.concatenate(answers), y[np.concatenate([test for _, test in splits])]
    result = dict(zip(("seconds", "predict"), np.median(times, axis=0), strict=True))
    if not regression:
        return result | class_figures(truth, answers, np.array(rates))
    if intervals:
        low, high = np.hstack(intervals)
        result |= {"coverage": np.mean((low <= truth) & (truth <= high)), "width": np.mean(high - low)}
    return result | {"loss": np.sqrt(np.mean((answers - truth) ** 2))}


def measure(name, peers=True, contenders=(OURS, *PEERS), surprising=True):
    (X, y), regression, subject = load(name), name in REGRESSION, TABLES[name].subject
    groups = None if subject is None else pd.factorize(X.pop(subject))[0]
    events = 1 if regression else 1 - np.bincount(y).max() / len(y)
    splits = splits_of(X, y, groups, events * (events < RARE))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=nearkin.NearkinWarning):
        runnable = (each for each in contenders if each != "CatBoost" or name not in WITHOUT_CATBOOST)
        chosen = runnable if peers else [OURS]
        results = {each: trial(each, X, y, groups, splits, regression) for each in chosen}
        if OURS in results:
            results[OURS] |= {"shape": list(X.shape), "events": events}
            if regression and surprising:
                results[OURS] |= surprises.coverages(X, y, groups, splits[0])
    return results


def _ratio(results, figure, peer):
    """None if the peer has no such figure."""
    theirs = results.get(peer, {}).get(figure)
    return theirs and results[OURS][figure] / theirs


def _shown(value, style=".2f"):
    return "" if value is None else format(value, style)


def _cells(name, results):
    ours = results[OURS]
    return {
        "Table": name,
        "Shape": "{:,} x {}".format(*ours["shape"]),
        "Loss": f"{ours['loss']:.4g}",
        **{f"Over {peer}": _shown(_ratio(results, "loss", peer)) for peer in PEERS},
        "Log loss over CatBoost": _shown(_ratio(results, "log loss", "CatBoost")),
        **{kind.capitalize(): _shown(ours.get(kind), ".0%") for kind in ("coverage", *surprises.KINDS)},
        "Fit, s": f"{ours['seconds']:.2f}",
        "CatBoost's fit, s": _shown(results.get("CatBoost", {}).get("seconds"), ".1f"),
    }


def line(name, results):
    return "; ".join(f"{title} {cell}" for title, cell in _cells(name, results).items() if cell)


def _ratios(cases):
    rows = []
    figures = {
        "RMSE or Brier score": "loss",
        "Log loss": "log loss",
        "Fit time": "seconds",
        "Predict time": "predict",
    }
    for unseen, part in (True, "Unseen"), (False, "Design"):
        group = [results for name, results in cases.items() if TABLES[name].unseen == unseen]
        for title, figure in figures.items():
            for peer in PEERS:
                if ratios := [ratio for each in group if (ratio := _ratio(each, figure, peer))]:
                    summary = [f"{each(ratios):.3f}" for each in (median, geometric_mean, max)]
                    wins = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
                    rows.append([part, title, peer, *summary, wins])
    return rows and table(["Tables", "Figure", "Over", "Median", "Geometric mean", "Worst", "Wins"], rows)


def _coverages(ours):
    rows = []
    for kind, title in ({"coverage": "Ordinary rows"} | surprises.KINDS).items():
        if found := [each[kind] for each in ours.values() if kind in each]:
            rows.append([title, str(len(found)), *(f"{each(found):.1%}" for each in (mean, median, min))])
    return rows and table(["90% intervals on", "Tables", "Mean coverage", "Median", "Least"], rows)


def _rare_events(ours):
    rows = [
        [
            name,
            f"{each['events']:.1%}",
            f"{each['log loss'] / each['constant']:.3f}",
            "{:.1f}; {}".format(*each["unlikely"]),
        ]
        for name, each in ours.items()
        if each["events"] < RARE
    ]
    header = ["Rare events", "Rate", "Log loss over a constant's", "Given under 0.1%: expected; happened"]
    return rows and table(header, rows)


def overall(cases):
    ours = {name: results[OURS] for name, results in cases.items()}
    return "\n\n".join(filter(None, [_ratios(cases), _coverages(ours), _rare_events(ours)]))


def markdown(cases):
    parts = [overall(cases)]
    for regression, loss in (True, "RMSE"), (False, "Brier score"):
        for unseen, part in (True, "unseen"), (False, "design"):
            names = [
                name for name in cases if (name in REGRESSION, TABLES[name].unseen) == (regression, unseen)
            ]
            if rows := [_cells(name, cases[name]) for name in names]:
                parts += [
                    f"### {loss}, {part} tables",
                    table(list(rows[0]), [list(row.values()) for row in rows]),
                ]
    return "\n\n".join(parts)
