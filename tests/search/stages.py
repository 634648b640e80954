"""Makes the scan take one of its stages at once, whatever the rows and however few the queries."""

from math import inf

import numpy as np

from nearkin import Index
from nearkin._search.internals import sole_method
from nearkin._search.methods import tuning

_NEVER_CELLS = {"POOR_CODES_FROM": inf, "CELL_PAIR_FACTOR": inf, "WIDE_FROM_COLUMNS": 0}
_CODES = _NEVER_CELLS | {"CODES_FROM_QUERIES": 0, "PLAN_FROM_QUERIES": 0, "SELF_JOIN_FROM_COLUMNS": 0}
_NO_CODES = {"WIDE_UP_TO_K": 0}
_HEADS = {"HEAD_FROM_QUERIES": 0, "HEAD_FROM_PAIRS": 0, "HEAD_BELOW_SHARE": inf, "LEADING_SHARE": 0}
STAGES = {
    "plain": _NO_CODES | {"CELLS_FROM_QUERIES": inf},
    "cells": _NO_CODES | {"CELLS_FROM_QUERIES": 0},
    "codes": _CODES | {"HEAD_FROM_QUERIES": inf},
    "heads": _CODES | _HEADS | {"CELL_ROWS": 300},
}


_USUAL = {name: getattr(tuning, name) for settings in STAGES.values() for name in settings}


def force(stage, monkeypatch):
    for name, value in (_USUAL | STAGES[stage]).items():
        monkeypatch.setattr(tuning, name, value)


def scanned(X, metric="euclidean", **options):
    return Index(X, metric, algorithm="brute", **options)


def stage_of(index):
    """The most advanced stage that the index holds."""
    return max(sole_method(index).stages, key=lambda form: form.value).name.lower()


def embeddings(rng, rows, columns):
    """Rows whose variance falls from one direction to the next, as that of embeddings does."""
    rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    spreads = np.exp(-np.arange(columns) / (columns / 10))
    return ((rng.normal(size=(rows, columns)) * spreads) @ rotation + 0.1).astype(np.float32)
