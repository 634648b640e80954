"""Few columns

Build plus search, Euclidean and float32 unless the case says otherwise."""

from bench.search import INTELEX_TREE, SKLEARN_TREE, TREES, search_case

ALL = {**TREES, **INTELEX_TREE, **SKLEARN_TREE}

CASES = [
    search_case("building", 50_000, ALL, k=8),
    search_case("building", 50_000, ALL, k=1, dtype="float64"),
    search_case("building", 20_000, TREES, k=30),
    search_case("uniform 100000x1", 50_000, TREES, k=8, dtype="float64"),
    search_case("normal 100000x4", 20_000, ALL, k=8),
    search_case("uniform 20000x2", 20_000, ALL, k=1),
    search_case("uniform 20000x2", 20_000, ALL, dtype="float64"),
    search_case("normal 100000x3", 50_000, ALL, k=1, dtype="float64"),
    search_case("normal 100000x3", 50_000, ALL),
    search_case("cities", 50_000, ALL, k=1),
    search_case("cities", 50_000, ALL, dtype="float64"),
    search_case("uniform 2000000x3", 200_000, {**TREES, **INTELEX_TREE}),
    search_case("heavy 200000x5", 20_000, ALL, k=1, dtype="float64"),
    search_case("normal 200000x8", 10_000, ALL),
    search_case("flights", 30_000, ALL, dtype="float64"),
    search_case("shuttle", 14_500, ALL),
    search_case("uniform 50000x10", 10_000, ALL, k=1),
]
