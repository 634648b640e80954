"""Millions of rows

Build plus search, float32. Ten times the rows should cost at most ten times the time and memory."""

from dataclasses import replace
from functools import partial

from bench import peers
from bench.search import search_case

ROWS = (10**6, 10**7)
APPROXIMATE = [
    search_case(f"normal {rows}x16", 10_000, {}, ours=partial(peers.nearkin, recall=0.95)) for rows in ROWS
]

CASES = [
    *(search_case(f"normal {rows}x3", 100_000, {"pykdtree": peers.pykdtree_tree}) for rows in ROWS),
    *(search_case(f"normal {rows}x32", 500, {"FAISS": peers.faiss_flat}) for rows in ROWS),
    *(replace(case, name=f"{case.name}, recall=0.95") for case in APPROXIMATE),
]
