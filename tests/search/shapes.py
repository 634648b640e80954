"""Seeded data that is hard on grids, boxes and tie rules."""

import numpy as np


def _clusters(rng, n, d):
    return rng.normal(size=(7, d))[rng.integers(7, size=n)] * 1e5 + rng.normal(size=(n, d)) * 1e-1


def _outliers(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.random((n, d)) < 0.02 / d] = 1e15
    return X


SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(0, 2, (n, d)),
    "offset": lambda rng, n, d: 1.7e9 + rng.normal(size=(n, d)) * 1000,
    "duplicates": lambda rng, n, d: rng.normal(size=(9, d))[np.minimum(rng.geometric(0.5, n), 8)],
    "bits": lambda rng, n, d: rng.integers(2, size=(n, d)).astype(float),
    "one-hot": lambda rng, n, d: np.eye(d)[rng.integers(d, size=n)],
    "clusters": _clusters,
    "dominant": lambda rng, n, d: rng.normal(size=(n, d)) * np.r_[1e7, np.ones(d - 1)],
    "flat": lambda rng, n, d: rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)),
    "sorted": lambda rng, n, d: np.sort(rng.random((n, d)), 0) * (np.arange(d) % 3 != 1),
    "outliers": _outliers,
}


def sample(shape, n, m, d, dtype=np.float64, seed=0):
    """Rows and queries. Some queries are stored rows, and some lie far outside them all."""
    rng = np.random.default_rng([seed, n, m, d])
    both = SHAPES[shape](rng, n + m, d)
    chosen = rng.permutation(n + m)
    X, Q = both[np.sort(chosen[:n])], both[chosen[n:]]
    Q[1::7] = X[rng.integers(n, size=len(Q[1::7]))]
    Q[2::7] *= 10.0 ** rng.integers(-1, 9, size=(len(Q[2::7]), 1))
    return X.astype(dtype), Q.astype(dtype)
