"""Manhattan and Chebyshev

Build plus search, float32."""

from bench import peers
from bench.search import search_case

RIVALS = {"FAISS": peers.faiss_flat, "intelex": peers.intelex, "scikit-learn": peers.scikit_learn}
SYNTHETIC = [("normal 50000x128", 1000), ("heavy 50000x64", 1000)]
SETS = {
    "manhattan": [("glove", 1000), ("fashion", 1000), ("fashion", 200), *SYNTHETIC],
    "chebyshev": [("glove", 200), ("fashion", 200), *SYNTHETIC],  # fewer queries, so that a peer may finish
}

CASES = [
    search_case(name, queries, RIVALS, metric=metric, limit=2.5)
    for metric, sets in SETS.items()
    for name, queries in sets
]
