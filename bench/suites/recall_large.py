"""Approximate search of a million rows

As in the table for approximate search. The rows are synthetic: 1,000 overlapping clusters in 24 dimensions,
mapped into 96 columns, with noise."""

import numpy as np

from bench.approximate import recall_case
from bench.datasets import normal


def mixture(rows, queries):
    rng = np.random.default_rng(0)
    count = rows + queries
    latent = normal(rng, 1000, 24)[rng.integers(1000, size=count)] + 0.8 * normal(rng, count, 24)
    points = normal(rng, count, 96)
    points += np.einsum("ij,jk", latent, normal(rng, 24, 96))  # BLAS would start threads before the fork
    return points[queries:], points[:queries]


CASES = [recall_case("mixture 1000000x96", lambda: mixture(10**6, 5000), ["SymphonyQG", "RaBitQ"])]
