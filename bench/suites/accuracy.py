"""Accuracy of AutoKNNRegressor and AutoKNNClassifier, with no arguments.

The loss is the RMSE or the Brier score of held-out rows, in a shuffled 5-fold split of which large tables use
the first folds. Each ratio is nearkin's loss over that of scikit-learn's default HistGradientBoosting or
RandomForest, so below 1 is a win. Tuned boosting is the better, on its own validation rows, of shallow trees
and of trees on a third of the columns, each stopped early. No choice in the design was made on the unseen
tables. Fit times are medians over the folds; the forest gets its categories as codes, and one core, as by
default."""

import warnings
from statistics import geometric_mean, mean, median

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import KFold

import nearkin
from bench.harness import OURS, timed
from bench.supervised import REGRESSION, TABLES, load
from bench.tables import table

CASES = list(TABLES)
PEERS = ("boosting", "forest")
ENOUGH_HELD_OUT = 2000  # rows
ENOUGH_HELD_OUT_VALUES = 200_000
MOST_LEVELS = 255  # that boosting takes
TUNING = ({"max_depth": 3, "learning_rate": 0.15}, {"max_features": 0.3, "min_samples_leaf": 10})
EARLY_STOPPING = {"early_stopping": True, "validation_fraction": 0.15, "max_iter": 400, "random_state": 0}


def as_codes(X):
    """The table as numbers, and a mask of its categories."""
    columns, categorical = [], []
    for _, column in X.items():
        plain = pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column)
        codes = None if plain else column.astype("category").cat.codes
        columns.append(pd.to_numeric(column) if plain else codes.where(codes >= 0))
        categorical.append(not plain and codes.max() < MOST_LEVELS)
    return np.column_stack(columns).astype(float), np.array(categorical)


def fitters(regression, categorical):
    """Functions of (X, y) that return a fitted model."""
    kind = "Regressor" if regression else "Classifier"

    def boosting(**settings):
        return getattr(ensemble, f"HistGradientBoosting{kind}")(categorical_features=categorical, **settings)

    def tuned(X, y):
        models = (boosting(**EARLY_STOPPING, **settings).fit(X, y) for settings in TUNING)
        return max(models, key=lambda model: model.validation_score_[-1])

    return {
        OURS: getattr(nearkin, f"AutoKNN{kind}")().fit,
        "boosting": boosting(random_state=0).fit,
        "forest": getattr(ensemble, f"RandomForest{kind}")(random_state=0).fit,
        "tuned boosting": tuned,
    }


def squared_errors(model, X, y, regression):
    if regression:
        return (model.predict(X) - y) ** 2
    truth = y[:, None] == model.classes_
    return ((model.predict_proba(X) - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)


def measure(name, peers=True):
    """Each contender's loss and time to fit, and for regression the coverage of our 90% intervals."""
    (frame, y), regression = load(name), name in REGRESSION
    codes, categorical = as_codes(frame)
    enough = min(ENOUGH_HELD_OUT, ENOUGH_HELD_OUT_VALUES / frame.shape[1])
    splits = list(KFold(5, shuffle=True, random_state=1).split(y))[: int(np.ceil(5 * enough / len(y)))]
    results = {}
    for contender, fit in fitters(regression, categorical).items():
        if contender != OURS and not peers:
            continue
        X, errors, seconds, covered = frame.iloc if contender == OURS else codes, [], [], []
        for train, test in splits:
            with warnings.catch_warnings(action="ignore", category=nearkin.NearkinWarning):
                took, model = timed(fit, (X[train], y[train]))
                errors += squared_errors(model, X[test], y[test], regression).tolist()
                if contender == OURS and regression:
                    low, high = model.predict_interval(X[test])
                    covered += ((low <= y[test]) & (y[test] <= high)).tolist()
            seconds.append(took)
        results[contender] = {"loss": mean(errors) ** (0.5 if regression else 1), "seconds": median(seconds)}
        if contender == OURS:
            results[OURS] |= {"shape": list(frame.shape), "coverage": mean(covered) if regression else None}
    return results


def _ratio(results, *peers):
    """Our loss over that of the best of `peers`."""
    return results[OURS]["loss"] / min(results[peer]["loss"] for peer in peers)


def _cells(name, results):
    ours = results[OURS]
    return {
        "Table": name,
        "Shape": "{:,} x {}".format(*ours["shape"]),
        "Loss": f"{ours['loss']:.4g}",
        **{f"Over {peer}": f"{_ratio(results, peer):.2f}" for peer in results if peer != OURS},
        "Coverage": f"{ours['coverage']:.1%}" if ours["coverage"] else "",
        "Fit, s": f"{ours['seconds']:.2f}",
        **{
            f"{peer.title()}'s fit, s": f"{results[peer]['seconds']:.2f}" for peer in PEERS if peer in results
        },
    }


def line(name, results):
    return "; ".join(f"{title} {cell}" for title, cell in _cells(name, results).items() if cell)


def _groups(cases):
    for regression, loss in (True, "RMSE"), (False, "Brier score"):
        for unseen, part in (False, "design"), (True, "unseen"):
            group = {
                name: results
                for name, results in cases.items()
                if (name in REGRESSION) == regression and TABLES[name].unseen == unseen and len(results) > 1
            }
            if group:
                yield f"{loss}, {part} tables", group


def overall(cases):
    """Geometric means of the ratios. The better peer is chosen for each table."""
    rows = []
    for title, group in _groups(cases):
        results = list(group.values())
        against = [*([peer] for peer in PEERS), PEERS, ["tuned boosting"]]
        means = [geometric_mean(_ratio(each, *peers) for each in results) for peers in against]
        worst = max(_ratio(each, *PEERS) for each in results)
        coverages = [each[OURS]["coverage"] for each in results if each[OURS]["coverage"]]
        ratios = [f"{ratio:.3f}" for ratio in (*means, worst)]
        rows.append([title, str(len(group)), *ratios, f"{mean(coverages):.1%}" if coverages else ""])
    header = ["", "Tables", "Over boosting", "Over forest", "Over the better", "Over tuned boosting"]
    return table([*header, "Worst over the better", "Coverage"], rows) if rows else ""


def markdown(cases):
    parts = [overall(cases)]
    for title, group in _groups(cases):
        rows = [_cells(name, results) for name, results in group.items()]
        parts += [f"### {title}", table(list(rows[0]), [list(row.values()) for row in rows])]
    return "\n\n".join(parts)
