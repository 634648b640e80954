"""Tell, before fitting, what would keep nearest neighbours from working on a table."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_consistent_length, column_or_1d

from nearkin._diagnose.report import Finding, Report
from nearkin._search.index import Index
from nearkin._tables.cells import from_array
from nearkin._tables.encoder import Encoder
from nearkin._tables.reading import as_table
from nearkin._tables.text import is_identifier
from nearkin._tables.writing import take

# The sample sizes that keep a diagnosis to about a second.
MAX_ROWS, MAX_CELLS, MIN_ROWS = 100_000, 4_000_000, 100
QUERIES, PAIRS, NEIGHBORS = 300, 1000, 10

LOW_CONTRAST = 1.5
IMBALANCE = 3
IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id|key|index)$|[a-z](Id|ID)$")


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
        Classes or numbers, to check for imbalance and for conflicting duplicates.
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
    encoder = Encoder(scale, categorical, feature_weights, owner="diagnose")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*like an identifier")
        matrix = encoder.fit_encode(take(X, rows))
    matrix = matrix.tocsr() if issparse(matrix) else matrix
    encoder.check_finite(matrix, allow_nan=not issparse(matrix), rows=rows)
    gaps = np.zeros(0, bool) if issparse(matrix) else np.isnan(matrix).any(axis=0)
    metric = "nan_euclidean" if gaps.any() else "euclidean"
    scaler = encoder.fit_scaler(matrix, scale, metric)
    scaled = scaler.apply(matrix)
    index = Index(scaled, metric, algorithm="brute", **encoder.index_options())
    columns, shares = _shares(index, scaled, random)
    contrast, dimension = _concentration(index, random)
    findings = [
        *_identifiers(encoder, matrix, n_rows),
        *_missing(encoder, gaps),
        *_dominant(encoder, columns, shares, scaler.spread is not None),
        *_concentrated(contrast, size),
    ]
    if y is not None:
        check_consistent_length(table, y)
        outcomes, labels = from_array(column_or_1d(np.asarray(take(y, rows))), "y").coded()
        findings += [*_imbalance(outcomes, labels), *_conflicts(matrix, outcomes)]
    by_column = dict(zip(encoder.labels or columns.tolist(), shares.tolist(), strict=True))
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
        columns, totals = np.arange(matrix.shape[1]), np.nansum(index.metric.shares(first, second), axis=0)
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


def _identifiers(encoder: Encoder, matrix: Any, n_rows: int) -> Iterator[Finding]:
    weights = encoder.index_options()["feature_weights"]
    for j, column in enumerate(encoder.columns):
        if weights is not None and weights[j] == 0:
            continue
        values = matrix[:, j]
        if column.kind in ("number", "integer"):
            # Distinct whole numbers may be prices; an identifier also counts rows, or is named as one.
            named = encoder.labels is not None and IDENTIFIER_NAME.search(str(encoder.labels[j]))
            if (
                values[0] % 1
                or (values % 1).any()
                or not (named or np.ptp(values.astype(float)) < 2 * n_rows)
            ):
                continue
        elif column.kind != "category":
            continue
        if is_identifier(len(np.unique(values)), len(values)):
            yield Finding(
                "identifier",
                f"Column {encoder.name(j)} looks like an identifier: every row has its own value.",
                f"Drop it, or set feature_weights={{{encoder.name(j)}: 0}}.",
            )


def _missing(encoder: Encoder, gaps: np.ndarray) -> Iterator[Finding]:
    if gaps.any():
        names = [encoder.name(j) for j in np.flatnonzero(gaps).tolist()]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        yield Finding(
            "missing",
            f"There are missing values in {listed}, which the default metric refuses.",
            'Set metric="gower" or metric="nan_euclidean", or fill them with KNNImputer.',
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


def _conflicts(matrix: Any, outcomes: np.ndarray) -> Iterator[Finding]:
    if issparse(matrix):
        cells = np.split(np.column_stack([matrix.indices, matrix.data]), matrix.indptr[1:-1])
    else:
        # Adding 0 makes the two zeros one.
        cells = list(np.ascontiguousarray(matrix + 0))
    first: dict[bytes, int] = {}
    groups = np.array([first.setdefault(row.tobytes(), i) for i, row in enumerate(cells)])
    if count := np.isin(groups, groups[outcomes != outcomes[groups]]).sum():
        yield Finding(
            "duplicates",
            f"Conflicting duplicates: {count:,} of {len(groups):,} rows examined have an identical row with "
            "another outcome, so row order can decide a prediction.",
            "Set include_ties=True or raise n_neighbors, or add a column that tells them apart.",
        )
