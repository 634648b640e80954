"""What a vote should be, worked out one query and one row at a time in float64."""

import numpy as np

BANDWIDTH = 0.7
# Of the distance d, its ratio u to the edge, and the rank r.
FORMULAS = {
    "uniform": lambda d, u, r: np.ones_like(d),
    "distance": lambda d, u, r: 1 / d if d.all() else 1.0 * (d == 0),
    "inverse_square": lambda d, u, r: d**-2 if d.all() else 1.0 * (d == 0),
    "exponential": lambda d, u, r: np.exp(-d / BANDWIDTH),
    "gaussian": lambda d, u, r: np.exp(-(d**2) / (2 * BANDWIDTH**2)),
    "triangular": lambda d, u, r: 1 - u,
    "epanechnikov": lambda d, u, r: 1 - u**2,
    "biweight": lambda d, u, r: (1 - u**2) ** 2,
    "triweight": lambda d, u, r: (1 - u**2) ** 3,
    "rank": lambda d, u, r: r,
}


def place_weights(d, k, edge, weights, include_ties):
    """The weights of rows at the sorted distances d, of which the first k would vote if ties were broken."""
    if include_ties is True:
        voting = d[d <= d[k - 1]]
        ranks = k - np.searchsorted(d, voting).astype(float)
    else:
        voting, ranks = d[:k], np.arange(k, 0.0, -1)
    if callable(weights):
        found = weights(voting[None])[0]
    else:
        found = FORMULAS[weights](voting, 0 * voting if d[0] >= edge else voting / edge, ranks)
    found = np.append(found, np.zeros(len(d) - len(found)))
    # Over all the ways to break a tie, each of its rows is in each of its places equally often.
    tie = np.unique(d, return_inverse=True)[1]
    return found if include_ties is False else (np.bincount(tie, found) / np.bincount(tie))[tie]


def oracle_weights(X, Q, weights, row_weights, k=None, radius=None, include_ties="share"):
    """Each training row's share of each query's vote. Q=None leaves each row out."""
    shares = np.zeros((len(X if Q is None else Q), len(X)))
    for i, query in enumerate(X if Q is None else Q):
        d = np.linalg.norm(X - query, axis=1)
        order = [j for j in np.argsort(d, kind="stable") if row_weights[j] > 0 and (Q is not None or j != i)]
        count = np.sum(d[order] <= radius) if k is None else len(order) if k == "all" else k
        edge = radius if k is None else d[order[min(count, len(order) - 1)]]
        shares[i, order] = place_weights(d[order], count, edge, weights, include_ties) * row_weights[order]
    return shares / shares.sum(axis=1, keepdims=True)


def oracle_spreads(shares, y):
    squares = (shares[:, :, None] * (y - (shares @ y)[:, None]) ** 2).sum(axis=1)
    pairs = 1 - (shares**2).sum(axis=1, keepdims=True)
    return np.sqrt(squares / np.where(pairs > 0, pairs, np.nan))


def oracle_quantiles(shares, y, levels):
    """For levels that fall on no step."""
    return np.array([np.quantile(y, levels, axis=0, weights=row, method="inverted_cdf").T for row in shares])
