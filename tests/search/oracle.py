"""Distances and neighbours in plain float64 NumPy, sharing nothing with the library."""

import numpy as np


def pairwise(Q, X, metric="euclidean", p=2, metric_params=None, feature_weights=None, categorical=()):
    Q, X = np.asarray(Q, np.float64), np.asarray(X, np.float64)
    params = metric_params or {}
    w = np.asarray(params.get("w", np.ones(X.shape[1]) if feature_weights is None else feature_weights))
    if metric == "inner_product":
        return -np.array([(q * X).sum(1) for q in Q])
    if metric == "expected_euclidean":
        terms = (_expected_terms(Q[:, j], X[:, j], j in list(categorical)) for j in range(X.shape[1]))
        return np.sqrt(sum(weight * term for weight, term in zip(w, terms, strict=True)))
    if metric in ("cosine", "correlation"):
        Q, X = (A - np.average(A, 1, w)[:, None] if metric == "correlation" else A for A in (Q, X))
        lengths = [np.sqrt((w * A * A).sum(1, keepdims=True)) for A in (Q, X)]
        Q, X = (A / np.where(n > 0, n, 1) for A, n in zip((Q, X), lengths, strict=True))
        return np.where(
            lengths[0] * lengths[1].T > 0, pairwise(Q, X, "sqeuclidean", feature_weights=w) / 2, 1
        )
    spans = np.nanmax(X, 0) - np.nanmin(X, 0)
    return np.array([_from_one(q, X, metric, p, params, w, list(categorical), spans) for q in Q])


def _expected_terms(q, x, categorical):
    """One column's terms. A missing value stands for each of the column's known values in turn."""
    known, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    chances = counts / counts.sum()

    def term(a, b):
        return (a[:, None] != b).astype(float) if categorical else (a[:, None] - b) ** 2

    terms = term(q, x)
    if np.isnan(x).any():
        terms[:, np.isnan(x)] = (term(q, known) @ chances)[:, None]
    if np.isnan(q).any():
        against = term(x, known) @ chances
        terms[np.isnan(q)] = np.where(np.isnan(x), against[~np.isnan(x)].mean(), against)
    return terms


def _from_one(q, X, metric, p, params, w, categorical, spans):
    t = np.abs(X - q)
    if metric == "haversine":
        h = np.sin(t[:, 0] / 2) ** 2 + np.cos(q[0]) * np.cos(X[:, 0]) * np.sin(t[:, 1] / 2) ** 2
        return 2 * np.arcsin(np.sqrt(np.clip(h, 0, 1)))
    if metric == "mahalanobis":
        return np.sqrt((((X - q) @ params["VI"]) * (X - q)).sum(1))
    if "boxsize" in params:
        t = np.where(np.asarray(params["boxsize"]) > 0, np.minimum(t, params["boxsize"] - t), t)
    codes = np.minimum(t[:, categorical], 1)
    if metric == "gower":
        t = t / np.where(spans > 0, spans, 1)
    t[:, categorical] = codes
    if metric in ("gower", "nan_euclidean"):
        present = (w * ~np.isnan(t)).sum(1)
        mean = np.nansum(w * t ** (1 if metric == "gower" else 2), 1) / np.where(present > 0, present, 1)
        return np.where(present > 0, mean if metric == "gower" else np.sqrt(mean * w.sum()), np.inf)
    if metric == "hamming":
        return (w * (t > 0)).sum(1) / w.sum()
    if metric == "chebyshev":
        return (w * t).max(1)
    if metric == "seuclidean":
        w = w / params["V"]
    p = {"minkowski": p, "manhattan": 1, "euclidean": 2, "sqeuclidean": 2, "seuclidean": 2}[metric]
    total = (w * t**p).sum(1)
    return total if metric == "sqeuclidean" else total ** (1 / p)


def assert_nearest(found, truth, rtol=1e-11, atol=0.0):
    """`found` holds k distinct rows, in order, at their true distances, and no other row is nearer."""
    distances, indices = found
    k = distances.shape[1]
    assert distances.dtype == np.float64
    assert indices.dtype == np.int64
    assert indices.min() >= 0
    np.testing.assert_allclose(distances, np.take_along_axis(truth, indices, 1), rtol=rtol, atol=atol)
    np.testing.assert_allclose(distances, np.sort(truth, 1)[:, :k], rtol=rtol, atol=atol)
    later, earlier = np.s_[:, 1:], np.s_[:, :-1]
    tied = distances[later] == distances[earlier]
    assert ((distances[later] > distances[earlier]) | tied & (indices[later] > indices[earlier])).all()


def assert_same(a, b):
    for left, right in zip(a, b, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)
