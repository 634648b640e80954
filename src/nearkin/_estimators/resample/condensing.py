"""Hart's rule: keep each row that the rows kept so far mislabel, until they mislabel none."""

from typing import Any

import numpy as np

from nearkin._core.merging import merge_nearest
from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._estimators.resample.finder import Finder, ForeignIndex, voters_of
from nearkin._input import rows_at
from nearkin._search.index import Index
from nearkin._search.internals import search_with_ties
from nearkin._search.methods.method import TieRule, tie_limits
from nearkin._search.searchable import Neighbors
from nearkin._votes.neighborhoods import Neighborhoods, Queries
from nearkin._votes.outcomes import LabelOutcomes
from nearkin._votes.voters import ANGULAR_ROUNDING

# How many of a candidate's nearest fellow candidates are looked at before it is kept.
RIVALS = 8


def condense(rows: Any, finder: Finder, labels: LabelOutcomes, kept: np.ndarray, visits: np.ndarray) -> None:
    """Add rows to the mask `kept`, in the order of `visits`, until a classifier needs no more.

    That holds whether it gives ties to the earliest row or shares them.
    """
    while True:
        tied = _condense_by_earliest(rows, finder, labels, kept, visits[~kept[visits]])
        wrong = _wrong_if_shared(rows, finder, labels, kept, tied)
        if not len(wrong):
            return
        kept[wrong] = True


def _condense_by_earliest(
    rows: Any, finder: Finder, labels: LabelOutcomes, kept: np.ndarray, waiting: np.ndarray
) -> np.ndarray:
    """Each round keeps a batch of rows too far apart to correct one another.

    That is what visiting them one at a time would do. Waiting rows are then compared with that batch alone.
    Returns those still waiting whose k-th neighbour ties with the next.
    """
    k, rule = finder.k, finder.rule(include_ties=False)
    ties = TieRule(k, TIE_TOLERANCE, ANGULAR_ROUNDING)
    distances, neighbors = np.empty((len(waiting), 0)), np.empty((len(waiting), 0), np.int64)
    added, batch, limits = np.flatnonzero(kept), RIVALS, None
    while len(waiting):
        index = finder.index(rows[added])
        new_distances, new = _nearest(index, rows_at(rows, waiting), ties, limits)
        new = np.where(new < 0, -1, added[new])
        distances, neighbors = merge_nearest([(distances, neighbors), (new_distances, new)], len(new), k + 1)
        limits = tie_limits(distances[:, k - 1], ties.tolerance, ties.floor)
        votes = rule.votes(voters_of(index, labels), Neighborhoods.of_search(distances, neighbors))
        wrong = labels.winners(votes)[:, 0] != labels.codes[0, waiting]
        # A row whose voters are all copies of it cannot be helped.
        candidates = np.flatnonzero(wrong & (distances[:, k - 1] != 0))[:batch]
        if not len(candidates):
            return waiting[distances[:, k] <= limits]
        chosen = candidates[_independent(rows[waiting[candidates]], finder, distances[candidates, k - 1])]
        added, batch = np.sort(waiting[chosen]), max(RIVALS, 4 * len(chosen))
        kept[added] = True
        still = np.flatnonzero(~kept[waiting])
        waiting, limits = waiting[still], limits[still]
        distances, neighbors = rows_at(distances, still), rows_at(neighbors, still)
    return waiting


def _wrong_if_shared(
    rows: Any, finder: Finder, labels: LabelOutcomes, kept: np.ndarray, waiting: np.ndarray
) -> np.ndarray:
    """Waiting rows that are mislabelled when ties share, and too far apart to correct one another."""
    if not len(waiting):
        return waiting
    index = finder.index(rows[kept])
    voters = voters_of(index, labels.take(np.flatnonzero(kept)))
    winners = finder.rule().answer(voters, Queries(rows[waiting]), LabelOutcomes.winners)
    wrong = waiting[winners[:, 0] != labels.codes[0, waiting]]
    if not len(wrong):
        return wrong
    radii = index.search(rows[wrong], min(finder.k, len(index))).distances[:, -1]
    wrong, radii = wrong[radii != 0], radii[radii != 0]
    return wrong[_independent(rows[wrong], finder, radii)]


def _nearest(index: Index | ForeignIndex, Q: Any, ties: TieRule, limits: np.ndarray | None) -> Neighbors:
    """The k nearest, and one more if it ties with the last. Rows beyond `limits` may be left out."""
    if isinstance(index, ForeignIndex):  # which breaks ties itself
        return index.search(Q, min(ties.k, len(index)))
    if limits is None and len(index) > ties.k:
        return search_with_ties(index, Q, ties, ties.k + 1)
    return index.search(Q, min(ties.k + 1, len(index)), radius=limits)


def _independent(candidates: Any, finder: Finder, radii: np.ndarray) -> np.ndarray:
    """Mask of the candidates known to have no earlier one within their radius.

    A wide tie at the radius itself, as of the texts that share no word with one, corrects it only by luck.
    """
    safe = np.ones(len(radii), bool)
    if len(radii) > 1:
        distances, rivals = finder.index(candidates).search(None, min(RIVALS, len(radii) - 1))
        close = (distances <= radii[:, None]) & np.isfinite(distances)
        wide = (distances <= tie_limits(radii, TIE_TOLERANCE)[:, None]).sum(axis=1) >= RIVALS - 1
        close[wide] = tie_limits(distances[wide], TIE_TOLERANCE) < radii[wide, None]
        doubtful: Any = (close & (rivals < np.arange(len(radii))[:, None])).any(axis=1)
        if len(radii) - 1 > RIVALS:
            doubtful |= close[:, -1]
        safe[1:] = ~doubtful[1:]
    return safe
