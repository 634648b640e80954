"""Manhattan and Chebyshev

Build plus search, float32."""

from bench import peers
from bench.search import search_case

RIVALS = {"FAISS": peers.faiss_flat, "intelex": peers.intelex, "scikit-learn": peers.scikit_learn}
SETS = [("glove", 200), ("fashion", 200), ("normal 50000x128", 1000), ("heavy 50000x64", 1000)]

CASES = [
    search_case(name, queries, RIVALS, metric=metric, limit=2.5)
    for metric in ("manhattan", "chebyshev")
    for name, queries in SETS
]
