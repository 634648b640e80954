"""One training row for each query, drawn by the weight of its vote."""

import numpy as np
from numpy.random import RandomState

from nearkin._input import Floats, Ids
from nearkin._votes.batches import in_small_chunks
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.outcomes import Outcomes
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows


def draw_rows(rows: TrainingRows[Outcomes], rule: Nearest, Q: np.ndarray, random: RandomState) -> Ids:
    """For dense queries. One that can be compared with no row draws from all of them."""
    queries = Queries(Q)
    voters = rule.voters_for(rows, queries)
    assert isinstance(voters, TrainingRows)
    drawn, uniforms = np.full(len(Q), -1), random.random_sample(len(Q))

    def draw(found: Neighborhoods) -> None:
        votes = rule.votes(voters, found)
        heard, lists = (
            np.flatnonzero(~votes.silent()),
            np.arange(votes.n_queries).repeat(np.diff(votes.offsets)),
        )
        positions = votes.positions[heard]
        drawn[positions] = votes.voters[_pick(votes.weights, lists, heard, uniforms[positions])]

    for found in rule.find(voters, queries):
        in_small_chunks(voters, found, draw, 1, threaded=rule.function is None)
    silent = drawn < 0
    if (pools := voters.outcomes.pools) is not None:
        order = pools.of_row.argsort(kind="stable")
        uniforms = random.random_sample(len(Q))[~silent]
        drawn[~silent] = order[
            _pick(rows.outcomes.row_masses[order], pools.of_row[order], drawn[~silent], uniforms)
        ]
    drawn[silent] = draw_any(rows.outcomes.row_masses, int(silent.sum()), random)
    return drawn


def draw_any(masses: Floats, count: int, random: RandomState) -> Ids:
    """Rows drawn by their masses alone."""
    return random.choice(len(masses), count, p=masses / masses.sum())


def draw_columns(chances: Floats, random: RandomState) -> Ids:
    """For each row of `chances`, a column drawn by them."""
    count, width = chances.shape
    rows = np.arange(count)
    return _pick(chances.ravel(), rows.repeat(width), rows, random.random_sample((count,))) % width


def _pick(weights: Floats, sets: np.ndarray, wanted: Ids, uniforms: Floats) -> Ids:
    """An item of each `wanted` set, by its weight. `sets` has each item's set, in ascending order."""
    items = np.flatnonzero(weights > 0)
    weights, sets = weights[items], sets[items]
    before = np.append(0, (weights / np.bincount(sets, weights)[sets]).cumsum())
    starts, ends = sets.searchsorted(wanted), sets.searchsorted(wanted, "right")
    return items[(before.searchsorted(before[starts] + uniforms, "right") - 1).clip(starts, ends - 1)]
