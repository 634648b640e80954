"""Many columns

Build plus search, Euclidean and float32 unless the case says otherwise."""

from functools import partial

from bench import peers
from bench.search import INTELEX_TREE, SCANS, TREES, search_case

ALL = {**SCANS, "NumPy": peers.numpy_baseline}
NARROW = {
    "FAISS: BLAS": peers.faiss_flat,
    "FAISS: direct": partial(peers.faiss_flat, blas=False),
    **ALL,
    **INTELEX_TREE,
}
# Trees are real rivals on data with much structure.
WITH_TREE = {**ALL, "pykdtree": TREES["pykdtree"], "nanoflann": TREES["nanoflann"]}

CASES = [
    search_case("letter", 4000, NARROW | WITH_TREE, k=5),
    search_case("glove", 2000, ALL),
    search_case("glove", 2000, SCANS, k=15, metric="cosine", limit=3),
    search_case("fashion", 3000, ALL),
    search_case("normal 100000x16", 5000, NARROW),
    search_case("normal 100000x128", 4000, ALL),
    search_case("normal 30000x1000", 3000, ALL, k=5),
    search_case("heavy 100000x32", 4000, ALL, k=15),
    search_case("clusters 50000x64", 4000, WITH_TREE),
    search_case("dominant 50000x32", 4000, WITH_TREE),
]
