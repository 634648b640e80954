"""The choice of method

nearkin's default, `algorithm="auto"`, beside the two methods it chooses from. Build plus search."""

from functools import partial

from bench import peers
from bench.search import search_case

METHODS = {f"nearkin {method}": partial(peers.nearkin, algorithm=method) for method in ("brute", "kd_tree")}

CASES = [
    search_case(name, queries, METHODS)
    for name, queries in [
        ("normal 2000x3", 2000),
        ("normal 200000x3", 100),
        ("normal 100000x6", 10_000),
        ("normal 100000x8", 10_000),
        ("normal 100000x12", 5000),
        ("heavy 100000x12", 5000),
        ("flights", 10_000),
        ("shuttle", 14_500),
        ("letter", 4000),
        ("clusters 50000x64", 2000),
        ("dominant 50000x32", 4000),
    ]
]
