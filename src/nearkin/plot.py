"""Pictures of fitted models, or of pipelines that end in one.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from nearkin._input import as_array
from nearkin._input.types import TableInput, TargetInput
from nearkin._plotting.candidates import curve_names, mark_blend, mark_choice
from nearkin._plotting.columns import View
from nearkin._plotting.pipelines import feature_names, listed_as_categorical, predict_interval, steps_of
from nearkin._plotting.style import COLORS, MARKERS, add_legend, as_text, axes_or_new

__all__ = [
    "decision_boundary",
    "feature_importances",
    "prediction_intervals",
    "predictions",
    "regression_curve",
    "score_curve",
]

MAX_LEGEND_CLASSES = 20
MAX_MARKERS = 600  # more would hide what lies under them
LOG_AXIS_FROM = 40  # the ratio of the largest k to the least


def score_curve(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """The cross-validated score against k, with one standard error either side and the chosen k.

    Parameters
    ----------
    model : a fitted CV estimator, AutoKNNClassifier or AutoKNNRegressor
        Each combination of its other candidates gets a curve. An Auto estimator chooses no one k: its
        candidates are labelled with their shares in the blend, whose score is drawn across.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifierCV, plot
    >>> plot.score_curve(KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))).get_ylabel()
    'accuracy'
    """
    model = steps_of(model)[-1]
    check_is_fitted(
        model, "cv_results_", msg="score_curve needs a fitted CV or Auto estimator, not this %(name)s."
    )
    params, means = model.cv_results_["params"], model.cv_results_["mean_test_score"]
    n_rows = getattr(model, "best_estimator_", model).n_samples_fit_
    ks = np.array([n_rows if each["n_neighbors"] == "all" else each["n_neighbors"] for each in params])
    shares, names = model.cv_results_.get("share"), np.array(curve_names(params))
    ax = axes_or_new(ax)
    for name, color, marker in zip(dict.fromkeys(names), cycle(COLORS), cycle(MARKERS)):
        rows = np.flatnonzero(names == name)
        rows = rows[ks[rows].argsort()]
        mean, error = means[rows], model.standard_errors_[rows]
        if shares is None and len(rows) > 1:
            ax.fill_between(ks[rows], mean - error, mean + error, color=color, alpha=0.15, linewidth=0)
        else:
            ax.vlines(ks[rows], mean - error, mean + error, color=color, alpha=0.2, linewidth=4)
        size = 3 if shares is None else 6
        ax.plot(ks[rows], mean, color=color, marker=marker, markersize=size, label=name or "mean")
    if shares is None:
        mark_choice(ax, ks[model.best_index_], model.best_score_, model.best_params_["n_neighbors"])
    else:
        mark_blend(ax, ks, means, shares, model.best_score_)
    if ks.max() >= LOG_AXIS_FROM * ks.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    weighted = getattr(model, "class_weight", None) is not None
    scoring = getattr(model, "scoring", None) or "class-weighted " * weighted + model._default_scoring
    ax.set(xlabel="number of neighbours, k", ylabel=as_text(scoring).replace("_", " "))
    add_legend(ax, ["band: ± 1 standard error"], beside=shares is not None)
    return ax


def feature_importances(model: BaseEstimator, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """What a model has learnt that each column counts for, as a share of the whole.

    Parameters
    ----------
    model : a fitted Auto estimator, or one with `feature_weights="learn"`
    most : int, default=20
        How many columns to show, from the most important down.
    """
    last = steps_of(model)[-1]
    check_is_fitted(last)
    learnt = getattr(last, "feature_importances_", getattr(last, "feature_weights_", None))
    if learnt is None:
        raise TypeError('This picture needs an Auto estimator, or one with feature_weights="learn".')
    shares, names = learnt / (np.sum(learnt) or 1), feature_names(model, len(learnt))
    order = np.argsort(-shares, kind="stable")[:most]
    ax = axes_or_new(ax)
    ax.barh(range(len(order)), shares[order], color=COLORS[0])
    ax.set_yticks(range(len(order)), [as_text(names[j]) for j in order])
    ax.yaxis.set_inverted(True)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("importance" + f" (the first {most} of {len(shares)} columns)" * (most < len(shares)))
    return ax


def predictions(
    model: BaseEstimator,
    X: TableInput,
    y: TargetInput,
    *,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows on two features, coloured by their predicted class, with the wrong predictions ringed.

    Parameters
    ----------
    model : fitted classifier
    X, y : the rows to predict, and their true labels
    features : two column names or positions, optional
        By default the first two that hold numbers or dates.
    """
    classes, view = _classes(model), View(X, features, 2, listed_as_categorical(model))
    predicted = _single(model.predict(X))
    wrong = predicted != _single(y)
    ax = axes_or_new(ax)
    drawn = _scatter_classes(ax, view, predicted, classes)
    across, up = (column.positions()[drawn[wrong[drawn]]] for column in view.shown)
    label = f"wrong ({wrong.sum():,} of {len(wrong):,})"
    ax.scatter(across, up, s=110, facecolors="none", edgecolors="black", label=label)
    add_legend(ax, ["predicted", *_sampled(drawn, wrong)])
    return ax


def decision_boundary(
    model: BaseEstimator,
    X: TableInput,
    y: TargetInput | None = None,
    *,
    features: Sequence[str | int] | None = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """The class predicted at each point of a plane. Other columns are held at their median or mode.

    Parameters
    ----------
    model : fitted classifier
    X : rows that set the range
    y : their labels, optional
        Given these, the rows are drawn too, or a sample of many.
    features : two column names or positions, optional
        By default the first two that hold numbers or dates.
    resolution : int, default=200
        The number of points along each axis.
    """
    classes, view = _classes(model), View(X, features, 2, listed_as_categorical(model))
    across, up = (column.sweep(resolution, margin=0.05) for column in view.shown)
    places_up, places_across = np.indices((len(up.positions), len(across.positions))).reshape(2, -1)
    predicted = _single(model.predict(view.rows_at(across.take(places_across), up.take(places_up))))
    # An outlier label is no class, and stays blank.
    codes = np.ma.masked_where(~np.isin(predicted, classes), np.searchsorted(classes, predicted))
    codes = codes.reshape(len(up.positions), -1)
    colors = ListedColormap([COLORS[code % len(COLORS)] for code in range(len(classes))])
    ax = axes_or_new(ax)
    limits: Any = {"vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.pcolormesh(across.positions, up.positions, codes, cmap=colors, alpha=0.25, rasterized=True, **limits)
    labels = np.empty(0) if y is None else _single(y)
    drawn = _scatter_classes(ax, view, labels, classes)
    add_legend(ax, [*_sampled(drawn, labels), *view.describe_held()], beside=bool(view.held))
    return ax


def regression_curve(
    model: BaseEstimator,
    X: TableInput,
    y: TargetInput | None = None,
    *,
    feature: str | int | None = None,
    coverage: float = 0.9,
    adaptive: bool = False,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """The prediction along one feature, with its interval. Other columns are held at their median or mode.

    Parameters
    ----------
    model : fitted regressor
    X : rows that set the range
    y : their targets, optional
        Given these, the rows are drawn too, or a sample of many.
    feature : column name or position, optional
        By default the first that holds numbers or dates.
    coverage, adaptive
        As in `predict_interval`. An Auto model's intervals always adapt.
    resolution : int, default=300
        The number of points on the curve.
    """
    _check_regressor(model)
    view = View(X, None if feature is None else [feature], 1, listed_as_categorical(model))
    (column,) = view.shown
    along = column.sweep(resolution, margin=0)
    rows = view.rows_at(along)
    predicted = _single(model.predict(rows))
    low, high = map(_single, predict_interval(model, rows, coverage, adaptive))
    ax = axes_or_new(ax)
    observed = np.empty(0) if y is None else _single(y)
    drawn = _sample(np.arange(len(observed)), MAX_MARKERS)
    if y is not None:
        ax.scatter(
            column.positions()[drawn], observed[drawn], s=10, color=COLORS[-1], alpha=0.5, label="observed"
        )
    band = f"{100 * coverage:g}% interval"
    if column.has_levels:  # nothing lies between two levels
        ax.plot(along.positions, predicted, "D", color=COLORS[0], label="predicted")
        ax.vlines(along.positions, low, high, color=COLORS[0], alpha=0.3, linewidth=14, label=band)
    else:
        ax.plot(along.positions, predicted, color=COLORS[0], label="predicted")
        ax.fill_between(along.positions, low, high, color=COLORS[0], alpha=0.2, linewidth=0, label=band)
    column.label(ax.xaxis)
    ax.set_ylabel(_target_name(y))
    add_legend(ax, [*_sampled(drawn, observed), *view.describe_held()], beside=bool(view.held))
    return ax


def prediction_intervals(
    model: BaseEstimator,
    X: TableInput,
    y: TargetInput,
    *,
    coverage: float = 0.9,
    adaptive: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Predicted against observed values, each with its interval. One that crosses the diagonal holds.

    Parameters
    ----------
    model : fitted regressor
    X, y : rows that the model has not seen, and their targets
    coverage, adaptive
        As in `predict_interval`. An Auto model's intervals always adapt.
    """
    _check_regressor(model)
    observed, predicted = _single(y).astype(np.float64), _single(model.predict(X))
    low, high = map(_single, predict_interval(model, X, coverage, adaptive))
    holds = (low <= observed) & (observed <= high)
    drawn = _sample(np.arange(len(observed)), MAX_MARKERS // 2)  # each has a bar too
    ax = axes_or_new(ax)
    for chosen, name, color, marker in (holds, "inside", COLORS[0], "o"), (~holds, "outside", COLORS[5], "X"):
        rows, label = drawn[chosen[drawn]], f"{name} ({chosen.mean():.0%})"
        ax.vlines(observed[rows], low[rows], high[rows], color=color, alpha=0.25, linewidth=1)
        ax.scatter(observed[rows], predicted[rows], s=14, color=color, marker=marker, label=label)
    ax.axline((observed[0], observed[0]), slope=1, color=COLORS[-1], linewidth=1)
    ax.set(xlabel=f"observed {_target_name(y)}", ylabel=f"predicted {_target_name(y)}")
    add_legend(ax, [f"{100 * coverage:g}% intervals", *_sampled(drawn, observed)])
    return ax


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _sampled(drawn: np.ndarray, every: np.ndarray) -> list[str]:
    return [f"{len(drawn):,} of {len(every):,} rows drawn"] * (len(drawn) < len(every))


def _scatter_classes(ax: Axes, view: View, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Draw the rows, or a sample in which no class is lost, and return which."""
    across, up = (column.positions() for column in view.shown)
    share, drawn = MAX_MARKERS / max(len(labels), 1), []
    for label, color, marker in zip(classes, cycle(COLORS), cycle(MARKERS)):
        rows = np.flatnonzero(labels == label) if len(labels) else np.empty(0, np.intp)
        drawn.append(
            rows := _sample(rows, max(round(share * len(rows)), MAX_MARKERS // 4 // len(classes), 1))
        )
        name = as_text(label) if len(classes) <= MAX_LEGEND_CLASSES else None
        style: Any = {"color": color, "marker": marker, "edgecolors": "white", "linewidths": 0.4}
        ax.scatter(across[rows], up[rows], s=24, label=name, **style)
    for column, axis in zip(view.shown, (ax.xaxis, ax.yaxis), strict=True):
        column.label(axis)
    return np.concatenate(drawn)


def _classes(model: Any) -> np.ndarray:
    if not is_classifier(model):
        raise TypeError("This picture needs a classifier. For a regressor, use regression_curve.")
    check_is_fitted(model)
    return model.classes_


def _check_regressor(model: Any) -> None:
    if not is_regressor(model):
        raise TypeError("This picture needs a regressor. For a classifier, use decision_boundary.")


def _single(y: Any) -> np.ndarray:
    y = as_array(y)
    if y.size != len(y):
        raise ValueError(
            f"A picture shows one output, but there are {y.shape[1]}. Fit a model on one of them."
        )
    return y.ravel()


def _target_name(y: Any) -> str:
    return as_text(getattr(y, "name", None) or "target")
