"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the axes."""

from collections import Counter
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator
from narwhals.dependencies import is_into_dataframe
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

__all__ = ["decision_boundary", "predictions", "regression_curve", "score_curve"]

# Okabe and Ito's palette. Markers repeat the distinction, for those who cannot rely on colour.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
MARKERS = "os^DvP*"
MAX_LEGEND_CLASSES = 20


def score_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated score against k, with one standard error either side and the chosen k.

    Parameters
    ----------
    model : fitted KNeighborsClassifierCV or KNeighborsRegressorCV
        Each combination of its other candidates gets a curve.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifierCV, plot
    >>> plot.score_curve(KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))).get_ylabel()
    'accuracy'
    """
    check_is_fitted(model, "cv_results_", msg="score_curve needs a fitted CV estimator, not this %(name)s.")
    params, means = model.cv_results_["params"], model.cv_results_["mean_test_score"]
    n_rows = model.best_estimator_.n_samples_fit_
    ks = np.array([n_rows if each["n_neighbors"] == "all" else each["n_neighbors"] for each in params])
    varied = [key for key in ("weights", "metric", "scale") if any(p[key] != params[0][key] for p in params)]
    names = np.array([", ".join(_name(each[key]) for key in varied) for each in params])
    ax = _axes(ax)
    for name, color, marker in zip(dict.fromkeys(names), cycle(COLORS), cycle(MARKERS)):
        rows = np.flatnonzero(names == name)
        rows = rows[ks[rows].argsort()]
        mean, error = means[rows], model.standard_errors_[rows]
        ax.plot(ks[rows], mean, color=color, marker=marker, markersize=3, label=name or "mean")
        ax.fill_between(ks[rows], mean - error, mean + error, color=color, alpha=0.15, linewidth=0)
    chosen = ks[model.best_index_]
    ax.axvline(chosen, color="black", linestyle=":", label=f"chosen: k = {model.best_params_['n_neighbors']}")
    ax.scatter([chosen], [model.best_score_], s=90, facecolors="none", edgecolors="black", zorder=3)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    weighted = getattr(model, "class_weight", None) is not None
    scoring = model.scoring or "class-weighted " * weighted + model._default_scoring
    ax.set(xlabel="number of neighbours, k", ylabel=_name(scoring).replace("_", " "))
    _legend(ax, title="band: ± 1 standard error")
    return ax


def predictions(model: Any, X: Any, y: Any, *, features: Any = None, ax: Axes | None = None) -> Axes:
    """Rows on two features, coloured by their predicted class, with the wrong predictions ringed.

    Parameters
    ----------
    model : fitted classifier
    X, y : the rows to predict, and their true labels
    features : two column names or positions, optional
        By default the first two numeric columns.
    """
    classes, table = _classes(model), _Columns(X, features, 2)
    predicted = _single(model.predict(X))
    wrong = predicted != _single(y)
    ax = _axes(ax)
    _scatter_classes(ax, table, predicted, classes)
    label = f"wrong ({wrong.sum()} of {len(wrong)})"
    across, up = table.values
    ax.scatter(across[wrong], up[wrong], s=110, facecolors="none", edgecolors="black", label=label)
    _legend(ax, title="predicted")
    return ax


def decision_boundary(
    model: Any, X: Any, y: Any = None, *, features: Any = None, resolution: int = 200, ax: Axes | None = None
) -> Axes:
    """The class predicted at each point of a plane. Other columns are held at their median or mode.

    Parameters
    ----------
    model : fitted classifier
    X : rows that set the range
    y : their labels, optional
        Given these, the rows are drawn too.
    features : two column names or positions, optional
        By default the first two numeric columns.
    resolution : int, default=200
        The number of points along each axis.
    """
    classes, table = _classes(model), _Columns(X, features, 2)
    across, up = np.meshgrid(*(_span(values, resolution, margin=0.05) for values in table.values))
    predicted = _single(model.predict(table.typical_rows(across.ravel(), up.ravel())))
    # An outlier label is no class, and stays blank.
    codes = np.ma.masked_where(~np.isin(predicted, classes), np.searchsorted(classes, predicted))
    colors = ListedColormap([COLORS[code % len(COLORS)] for code in range(len(classes))])
    ax = _axes(ax)
    limits: Any = {"vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.pcolormesh(across, up, codes.reshape(up.shape), cmap=colors, alpha=0.25, rasterized=True, **limits)
    _scatter_classes(ax, table, None if y is None else _single(y), classes)
    _legend(ax, table.caveat)
    return ax


def regression_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    feature: Any = None,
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
        Given these, the rows are drawn too.
    feature : column name or position, optional
        By default the first numeric column.
    coverage, adaptive
        As in `predict_interval`.
    resolution : int, default=300
        The number of points on the curve.
    """
    if not is_regressor(model):
        raise TypeError("This picture needs a regressor. For a classifier, use decision_boundary.")
    table = _Columns(X, None if feature is None else [feature], 1)
    along = _span(table.values[0], resolution, margin=0)
    rows = table.typical_rows(along)
    predicted = _single(model.predict(rows))
    low, high = map(_single, model.predict_interval(rows, coverage, adaptive=adaptive))
    ax = _axes(ax)
    if y is not None:
        ax.scatter(table.values[0], _single(y), s=10, color=COLORS[-1], alpha=0.5, label="observed")
    ax.plot(along, predicted, color=COLORS[0], label="predicted")
    band = f"{100 * coverage:g}% interval"
    ax.fill_between(along, low, high, color=COLORS[0], alpha=0.2, linewidth=0, label=band)
    ax.set(xlabel=table.titles[0], ylabel=_name(getattr(y, "name", None) or "target"))
    _legend(ax, table.caveat)
    return ax


class _Columns:
    """The numeric columns of a frame or an array that a picture has on its axes."""

    def __init__(self, X: Any, features: Any, count: int) -> None:
        self.frame: Any = nw.from_native(X) if is_into_dataframe(X) else None
        if self.frame is None:
            self.array = np.asarray(X)
            if self.array.ndim != 2:
                raise ValueError("X must be a frame or a dense array of shape (rows, features).")
            names = numeric = list(range(self.array.shape[1]))
        else:
            names = self.frame.columns
            numeric = [name for name, dtype in self.frame.schema.items() if dtype.is_numeric()]
        if features is None:
            features = numeric[:count]
        by_position = dict(enumerate(names))
        self.names = [each if each in names else by_position.get(each) for each in features]
        if len(set(self.names) & set(numeric)) != count or len(self.names) != count:
            raise ValueError(
                f"This picture needs {count} of the numeric columns {numeric}, got {features!r}."
            )
        self.titles = [f"feature {name}" if self.frame is None else _name(name) for name in self.names]
        self.caveat = "other columns held fixed" if len(names) > count else None
        self.values = [self._numbers(name) for name in self.names]

    def _numbers(self, name: Any) -> np.ndarray:
        if self.frame is None:
            return self.array[:, name].astype(np.float64)
        return self.frame.get_column(name).cast(nw.Float64).to_numpy()

    def typical_rows(self, *values: np.ndarray) -> Any:
        """Rows like those of X that hold `values` in the chosen columns, and what is typical in the rest."""
        count, chosen = len(values[0]), dict(zip(self.names, values, strict=True))
        if self.frame is None:
            rows = np.empty((count, self.array.shape[1]), np.result_type(self.array.dtype, np.float64))
            for j, column in enumerate(self.array.T):
                rows[:, j] = chosen[j] if j in chosen else _middle(column)
            return rows
        backend, columns = self.frame.implementation, {}
        for series in self.frame.iter_columns():
            if series.name in chosen:
                columns[series.name] = nw.new_series(series.name, chosen[series.name], backend=backend)
                continue
            known = series.drop_nulls() if series.null_count() < len(series) else series
            cells = known.to_numpy()
            row = np.argmax(cells == _middle(cells))
            columns[series.name] = nw.maybe_reset_index(known[np.full(count, row)])
        return nw.from_dict(columns, backend=backend).to_native()


def _middle(cells: np.ndarray) -> Any:
    """One of the cells: the median of numbers, or else the most frequent."""
    if cells.dtype.kind in "fiu":
        return np.nanquantile(cells, 0.5, method="lower")
    known = [cell for cell in cells if cell is not None and cell == cell]
    return Counter(known).most_common(1)[0][0] if known else None


def _span(values: np.ndarray, count: int, margin: float) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    pad = margin * (high - low) if high > low else 0.5
    return np.linspace(low - pad, high + pad, count)


def _scatter_classes(ax: Axes, table: _Columns, labels: np.ndarray | None, classes: np.ndarray) -> None:
    for label, color, marker in zip(classes, cycle(COLORS), cycle(MARKERS)):
        rows = slice(0) if labels is None else labels == label
        name = _name(label) if len(classes) <= MAX_LEGEND_CLASSES else None
        across, up = (values[rows] for values in table.values)
        ax.scatter(
            across, up, s=24, color=color, marker=marker, edgecolors="white", linewidths=0.4, label=name
        )
    ax.set(xlabel=table.titles[0], ylabel=table.titles[1])


def _classes(model: Any) -> np.ndarray:
    if not is_classifier(model):
        raise TypeError("This picture needs a classifier. For a regressor, use regression_curve.")
    check_is_fitted(model)
    return model.classes_


def _single(y: Any) -> np.ndarray:
    y = np.asarray(y)
    if y.size != len(y):
        raise ValueError(
            f"A picture shows one output, but there are {y.shape[1]}. Fit a model on one of them."
        )
    return y.ravel()


def _name(thing: Any) -> str:
    """Text that matplotlib shows as it is: not as a formula, and not hidden for its leading underscore."""
    text = str(getattr(thing, "__name__", thing)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes, title: str | None = None) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title=title, fontsize="small", title_fontsize="small")
