"""Imputing half a million rows

A tenth of the cells are missing. scikit-learn is too slow to run at this size."""

from bench.suites.tables import imputing

CASES = [imputing(500_000, 10, peer=False)]
