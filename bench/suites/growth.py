"""Millions of rows

Build plus search, float32. Ten times the rows should cost at most ten times the time and memory."""

from functools import partial

from bench import peers
from bench.search import search_case

APPROXIMATE = {"nearkin recall=0.95": partial(peers.nearkin, recall=0.95)}

CASES = [
    *(search_case(f"normal {rows}x3", 100_000, {"pykdtree": peers.pykdtree_tree}) for rows in (10**6, 10**7)),
    *(
        search_case(f"normal {rows}x32", 500, {**APPROXIMATE, "FAISS": peers.faiss_flat})
        for rows in (10**6, 10**7)
    ),
]
