"""Tell, before fitting, what would keep nearest neighbours from working on a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_consistent_length, column_or_1d

from nearkin._core.distinct import number_objects, number_rows
from nearkin._diagnose.report import Finding, Report
from nearkin._input.table import as_table
from nearkin._input.values import from_array
from nearkin._search.index import Index
from nearkin._search.internals import fitted_metric
from nearkin._tables.doubts import FEWEST_ROWS, repeats_by_chance
from nearkin._tables.encoding import Encoder, find_doubts, fit_encoder
from nearkin._tables.writing import take
from nearkin._warnings import (
    IdentifierWarning,
    NearkinWarning,
    PlaceholderWarning,
    SpellingWarning,
    TotalRowWarning,
)

# The sample sizes that keep a diagnosis to about a second.
MAX_ROWS, MAX_CELLS, MIN_ROWS = 100_000, 4_000_000, 100
QUERIES, PAIRS, NEIGHBORS = 300, 1000, 10

LOW_CONTRAST = 1.5
IMBALANCE = 3
REPEATED_SHARE = 0.05  # of the rows
FINDING_OF_WARNING: dict[type[NearkinWarning], str] = {
    IdentifierWarning: "identifier",
    PlaceholderWarning: "placeholder",
    SpellingWarning: "spelling",
    TotalRowWarning: "totals",
}


def edge_length(fraction: Any, n_features: Any) -> Any:
    """The edge of a cube that holds `fraction` of uniform data, as a share of each column's range.

    It is ``fraction ** (1 / n_features)``: with many columns, even a small neighbourhood is not local.

    Parameters
    ----------
    fraction : float or array-like
        Between 0 and 1.
    n_features : int or array-like
        At least 1.

    Examples
    --------
    >>> from nearkin import edge_length
    >>> round(edge_length(0.01, 10), 2)
    0.63
    """
    share, dimension = np.asarray(fraction, dtype=np.float64), np.asarray(n_features, dtype=np.float64)
    if not ((share >= 0) & (share <= 1)).all():
        raise ValueError(f"fraction must be between 0 and 1, got {fraction!r}. For 1%, pass 0.01.")
    if not (dimension >= 1).all():
        raise ValueError(f"n_features must be at least 1, got {n_features!r}.")
    edge = share ** (1 / dimension)
    return edge if edge.ndim else float(edge)


def diagnose(
    X: Any, y: Any = None, *, scale: str | None = "auto", categorical: Any = None, feature_weights: Any = None
) -> Report:
    """Look for what makes Euclidean neighbours poor on this table, and say which parameter to change.

    A large table is judged from a fixed random sample of its rows.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame
    y : array-like, optional
        Classes or numbers, to check for imbalance and for identical rows that disagree.
    scale, categorical, feature_weights
        As you would give them to the estimator.

    Returns
    -------
    Report

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearkin import diagnose
    >>> X, y = load_wine(return_X_y=True)
    >>> [finding.kind for finding in diagnose(X, y).findings]
    ['dominant_column']
    >>> diagnose(X, y, scale="standard").findings
    []
    """
    table = as_table(X)
    n_rows, n_features = table.shape
    if n_rows < 2:
        raise ValueError("diagnose compares rows with each other, but X has only 1 sample.")
    width = max(1, table.data.nnz // n_rows) if issparse(X) else n_features
    random = np.random.default_rng(0)
    size = min(n_rows, MAX_ROWS, max(MIN_ROWS, MAX_CELLS // width))
    rows = np.sort(random.choice(n_rows, size, replace=False))
    options = {"scale": scale, "categorical": categorical, "feature_weights": feature_weights}
    encoder, matrix = fit_encoder(take(X, rows), "diagnose", quiet=True, **options)
    matrix = matrix.tocsr() if issparse(matrix) else matrix
    encoder.check_finite(matrix, allow_nan=not issparse(matrix), rows=rows)
    incomplete = np.zeros(0, bool) if issparse(matrix) else np.isnan(matrix).any(axis=0)
    scaled = encoder.scaled(matrix)
    metric = "nan_euclidean" if incomplete.any() else "euclidean"
    index = Index(scaled, metric, algorithm="brute", **encoder.index_options())
    columns, shares = _shares(index, scaled, random)
    contrast, dimension = _concentration(index, random)
    doubts = find_doubts(replace(encoder, n_rows=n_rows), matrix, check_units=False)
    copies = _number_copies(matrix)
    findings = [
        *(Finding(FINDING_OF_WARNING[category], problem, advice) for category, problem, advice in doubts),
        *_missing(encoder, incomplete),
        *_dominant(encoder, columns, shares, encoder.scaler.spread is not None),
        *_concentrated(contrast, size),
        *_repeats(matrix, copies),
    ]
    if y is not None:
        check_consistent_length(table, y)
        given = take(y, rows)
        given = column_or_1d(given.toarray() if issparse(given) else np.asarray(given))
        outcomes, labels = from_array(given, "y").coded()
        findings += [*_imbalance(outcomes, labels), *_conflicts(copies, outcomes)]
    names = [j if encoder.matrix_labels is None else encoder.matrix_labels[j] for j in columns.tolist()]
    by_column = dict(zip(names, shares.tolist(), strict=True))
    return Report(findings, n_rows, n_features, size, by_column, contrast, dimension)


def _shares(index: Index, matrix: Any, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Columns and their mean shares. Of sparse columns, only those in which some sampled pair differs."""
    count = PAIRS if issparse(matrix) else min(PAIRS, max(10, MAX_CELLS // matrix.shape[1]))
    first, second = (matrix[rows] for rows in random.integers(len(index), size=(2, count)))
    if issparse(matrix):
        differences, weights = (first.astype(np.float64) - second).tocoo(), index.metric.feature_weights
        pairs, places = differences.coords
        terms = (differences.data / abs(differences.data).max(initial=1e-300)) ** 2
        terms *= 1 if weights is None else weights[places]
        columns, places = np.unique(places, return_inverse=True)
        totals = np.bincount(places, terms / np.bincount(pairs, terms)[pairs].clip(1e-300))
    else:
        columns, totals = (
            np.arange(matrix.shape[1]),
            np.nansum(fitted_metric(index).shares(first, second), axis=0),
        )
    return columns, totals / (totals.sum() or 1)


def _concentration(index: Index, random: np.random.Generator) -> tuple[float, float]:
    """Relative contrast, and the maximum-likelihood dimension from the growth of neighbour distances."""
    size = len(index)
    ids = np.sort(random.choice(size, min(size, QUERIES), replace=False))
    near = index.search(None, min(NEIGHBORS, size - 1), ids=ids).distances
    sampled = np.zeros(size, bool)
    sampled[ids] = True
    typical = np.median(index.search(None, len(ids) - 1, sampled, ids=ids).distances, axis=1)
    # Copies say nothing about how distances spread.
    usable = (near[:, 0] > 0) & np.isfinite(near[:, -1]) & np.isfinite(typical)
    if not usable.any():
        return np.nan, np.nan
    near = near[usable]
    growth = np.log(near[:, -1:] / near[:, :-1]).sum()
    dimension = min(near[:, :-1].size / growth, index.n_features) if growth else np.nan
    return float(typical[usable].mean() / near[:, 0].mean()), float(dimension)


def _missing(encoder: Encoder, incomplete: np.ndarray) -> Iterator[Finding]:
    if incomplete.any():
        names = [encoder.name(j) for j in np.flatnonzero(incomplete).tolist()]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        yield Finding(
            "missing",
            f"There are missing values in {listed}, which the default metric refuses.",
            'Set metric="expected_euclidean", as the CV and Auto classes do, or fill them with KNNImputer.',
        )


def _dominant(encoder: Encoder, columns: np.ndarray, shares: np.ndarray, scaled: bool) -> Iterator[Finding]:
    varying = np.count_nonzero(shares)
    if varying > 1 and shares.max() > np.clip(3 / varying, 0.3, 0.8):
        yield Finding(
            "dominant_column",
            f"Column {encoder.name(int(columns[shares.argmax()]))} dominates the distance, with "
            f"{shares.max():.0%} of it.",
            "Lower its weight in feature_weights, unless it deserves that much."
            if scaled
            else 'Set scale="standard", or scale="robust" if there are outliers.',
        )


def _concentrated(contrast: float, size: int) -> Iterator[Finding]:
    if contrast < LOW_CONTRAST and size > NEIGHBORS:
        yield Finding(
            "concentration",
            f"Distances concentrate: a typical row is only {contrast:.2f} times as far as the nearest.",
            "Put PCA(n_components=...) before the model in a pipeline, or give the columns that carry no "
            "signal a weight of 0 in feature_weights.",
        )


def _imbalance(outcomes: np.ndarray, labels: list[Any]) -> Iterator[Finding]:
    counts = np.bincount(outcomes + 1)[1:]
    fractional = any(isinstance(label, float) and not label.is_integer() for label in labels)
    many_numbers = len(labels) > 20 and not isinstance(labels[0], str)
    if len(labels) > 1 and not (fractional or many_numbers) and counts.max() >= IMBALANCE * counts.min():
        small, large = counts.argmin(), counts.argmax()
        yield Finding(
            "imbalance",
            f"The classes are imbalanced: {labels[large]!r} has {counts[large] / counts[small]:.0f} rows "
            f"for each of {labels[small]!r}, and will outvote it.",
            'Set class_weight="balanced" or resample with SMOTE, and judge by precision and recall.',
        )


def _number_copies(matrix: Any) -> np.ndarray:
    """A number for each row, which identical rows share."""
    if not issparse(matrix):
        return number_rows(np.ascontiguousarray(matrix))[0]
    matrix = matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    entries = np.split(np.column_stack([matrix.indices, matrix.data]), matrix.indptr[1:-1])
    return number_objects([row.tobytes() for row in entries])[0]


def _repeats(matrix: Any, copies: np.ndarray) -> Iterator[Finding]:
    """Rows of few levels repeat by chance, so repeats count only if some column has many values."""
    distinct = int(copies.max()) + 1
    count = len(copies) - distinct
    if count < REPEATED_SHARE * len(copies) or distinct < FEWEST_ROWS:
        return
    if len(np.unique(matrix.data)) >= distinct if issparse(matrix) else not repeats_by_chance(matrix):
        yield Finding(
            "repeated_rows",
            f"Repeated rows: {count:,} of {len(copies):,} rows examined are copies of another, more than "
            "chance explains. A held-out row finds its own copy, which flatters scores and a small k.",
            "Drop the copies, or give them one group and cross-validate with GroupKFold.",
        )


def _conflicts(copies: np.ndarray, outcomes: np.ndarray) -> Iterator[Finding]:
    first = np.unique(copies, return_index=True)[1]
    if count := np.isin(copies, copies[outcomes != outcomes[first[copies]]]).sum():
        yield Finding(
            "duplicates",
            f"Conflicting duplicates: {count:,} of {len(copies):,} rows examined have an identical row with "
            "another outcome. They share one prediction, which cannot be right for all of them.",
            "Add a column that tells them apart, or predict probabilities or intervals.",
        )
