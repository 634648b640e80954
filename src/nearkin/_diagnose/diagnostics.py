"""Tell, before fitting, what would keep nearest neighbours from working on a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import column_or_1d

from nearkin._diagnose.leaks import leaking_columns
from nearkin._diagnose.report import Finding, Report
from nearkin._holdout.forward import date_columns
from nearkin._holdout.repeats import number_cases
from nearkin._holdout.splits import row_fingerprints
from nearkin._holdout.subjects import find_subjects
from nearkin._input import as_array
from nearkin._input.distinct import number_copies
from nearkin._input.table import as_table
from nearkin._input.targets import as_targets, class_doubts, number_doubts
from nearkin._input.types import ArrayInput, ColumnChoice, ColumnWeights, TableInput, TargetInput
from nearkin._input.values import from_array
from nearkin._search.index import Index
from nearkin._search.internals import fitted_metric
from nearkin._tables.doubts import FEWEST_ROWS
from nearkin._tables.encoding import Encoder, find_doubts, fit_encoder
from nearkin._tables.writing import take
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._warnings import (
    Doubt,
    IdentifierWarning,
    NearkinWarning,
    PlaceholderWarning,
    RepeatedRowsWarning,
    SpellingWarning,
    TotalRowWarning,
)

# The sample sizes that keep a diagnosis to about a second.
MAX_ROWS, MAX_CELLS, MIN_ROWS = 100_000, 4_000_000, 100
QUERIES, PAIRS, NEIGHBORS = 300, 1000, 10

LOW_CONTRAST = 1.5
IMBALANCE = 3
MOST_CLASSES = 20  # with more values, whole numbers are taken for amounts
MOST_NAMED = 5  # columns in one finding
REPEATED_SHARE = 0.05  # of the rows
FINDING_OF_WARNING: dict[type[NearkinWarning], str] = {
    IdentifierWarning: "identifier",
    PlaceholderWarning: "placeholder",
    RepeatedRowsWarning: "repeated_rows",
    SpellingWarning: "spelling",
    TotalRowWarning: "totals",
}


def edge_length(fraction: ArrayInput, n_features: ArrayInput) -> float | np.ndarray:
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
    share, dimension = as_array(fraction, np.float64), as_array(n_features, np.float64)
    if not ((share >= 0) & (share <= 1)).all():
        raise ValueError(f"fraction must be between 0 and 1, got {fraction!r}. For 1%, pass 0.01.")
    if not (dimension >= 1).all():
        raise ValueError(f"n_features must be at least 1, got {n_features!r}.")
    edge = share ** (1 / dimension)
    return edge if edge.ndim else float(edge)


def diagnose(
    X: TableInput,
    y: TargetInput | None = None,
    *,
    scale: str | None = "auto",
    categorical: ColumnChoice | None = None,
    feature_weights: ColumnWeights | None = None,
) -> Report:
    """Look for what makes Euclidean neighbours poor on this table, and say which parameter to change.

    A large table is judged from a fixed random sample of its rows.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame
    y : array-like, optional
        Classes or numbers, to check for imbalance, identical rows that disagree, and a column that gives
        the outcome away.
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
    options: dict[str, Any] = {"scale": scale, "categorical": categorical, "feature_weights": feature_weights}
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
    codes, labels = (
        (None, []) if y is None else from_array(column_or_1d(as_targets(y, n_rows)[rows]), "y").coded()
    )
    cases = number_cases(matrix, None if codes is None else codes[:, None], encoder.category_columns)
    originals = np.arange(size) if cases is None else np.unique(cases, return_index=True)[1]
    findings = [
        *map(_finding, doubts),
        *_missing(encoder, incomplete),
        *_dominant(encoder, columns, shares, encoder.scaler.spread is not None),
        *_concentrated(contrast, size),
        *_repeats(size, len(originals)),
    ]
    if codes is not None:
        outcomes = ValueOutcomes(codes[:, None].astype(np.float64))
        keys = row_fingerprints(matrix, outcomes, 0, None)
        if (subjects := find_subjects(matrix, outcomes, keys, encoder.category_columns)) is not None:
            findings.append(_finding(subjects.doubt(encoder.name, kept_together=False)))
            originals = np.unique(subjects.numbers, return_index=True)[1]
        # A copy would give its row's outcome away, whatever the column.
        findings += _of_outcomes(encoder, matrix, originals, codes, labels)
        findings += _conflicts(number_copies(matrix)[0], codes)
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


def _listed(encoder: Encoder, columns: list[int]) -> str:
    more = f" and {len(columns) - MOST_NAMED} more" if len(columns) > MOST_NAMED else ""
    return ", ".join(map(encoder.name, columns[:MOST_NAMED])) + more


def _missing(encoder: Encoder, incomplete: np.ndarray) -> Iterator[Finding]:
    if incomplete.any():
        listed = _listed(encoder, np.flatnonzero(incomplete).tolist())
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


def _finding(doubt: Doubt) -> Finding:
    return Finding(FINDING_OF_WARNING[doubt.category], doubt.problem, doubt.advice)


def _of_outcomes(
    encoder: Encoder, matrix: Any, examined: np.ndarray, codes: np.ndarray, labels: list[Any]
) -> Iterator[Finding]:
    """`codes` are positions among the `labels`, or -1. Leaks are sought among the `examined` rows."""
    if len(labels) < 2:
        return
    numeric = all(isinstance(label, int | float) for label in labels)
    are_classes = not numeric or (len(labels) <= MOST_CLASSES and all(label % 1 == 0 for label in labels))
    values, examined = np.array(labels, np.float64 if numeric else object), examined[codes[examined] >= 0]
    if are_classes:
        yield from map(_finding, class_doubts(np.sort(values) if numeric else values))
        yield from _imbalance(codes, labels)
    else:
        yield from map(_finding, number_doubts(values[:, None]))
    outcomes = codes[examined] if are_classes else values[codes[examined]]
    yield from _leaks(encoder, matrix[examined], outcomes, are_classes)


def _leaks(encoder: Encoder, matrix: Any, outcomes: np.ndarray, are_classes: bool) -> Iterator[Finding]:
    if issparse(matrix):  # only the fullest columns, of which there may be billions
        used, places, counts = np.unique(matrix.indices, return_inverse=True, return_counts=True)
        fullest = np.sort(np.argsort(-counts, kind="stable")[: MAX_CELLS // max(len(outcomes), 1)])
        narrow = csr_array((matrix.data, places, matrix.indptr), (len(outcomes), max(len(used), 1)))
        columns, matrix = used[fullest], narrow[:, fullest].toarray()
    else:
        columns = np.arange(matrix.shape[1])
    leaking = columns[leaking_columns(matrix, set(encoder.category_columns), outcomes, are_classes)]
    leaking = np.setdiff1d(leaking, date_columns(encoder))  # a smooth course in time gives nothing away
    if counted := [j for j in leaking.tolist() if encoder.weights is None or encoder.weights[j]]:
        yield Finding(
            "leak",
            f"The outcome is all but fixed by a single column: {_listed(encoder, counted)}.",
            "If it is worked out from the outcome, or only known afterwards, drop it: the score would not "
            "hold for new rows.",
        )


def _imbalance(codes: np.ndarray, labels: list[Any]) -> Iterator[Finding]:
    counts = np.bincount(codes + 1)[1:]
    if counts.max() >= IMBALANCE * counts.min():
        small, large = counts.argmin(), counts.argmax()
        yield Finding(
            "imbalance",
            f"The classes are imbalanced: {labels[large]!r} has {counts[large] / counts[small]:.0f} rows "
            f"for each of {labels[small]!r}, and will outvote it.",
            'Judge by precision and recall. Set class_weight="balanced", or choose a threshold for '
            "predict_proba. Do not resample ahead of a CV or Auto class: it would validate on the new rows.",
        )


def _repeats(size: int, n_cases: int) -> Iterator[Finding]:
    if (count := size - n_cases) >= REPEATED_SHARE * size and n_cases >= FEWEST_ROWS:
        yield Finding(
            "repeated_rows",
            f"Repeated rows: {count:,} of {size:,} rows examined are copies of another, more than "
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
