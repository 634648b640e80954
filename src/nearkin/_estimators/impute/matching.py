"""Predictive mean matching (Little, 1988): a donor is drawn from the rows whose estimates are most alike."""

import numpy as np
from numpy.random import RandomState

from nearkin._input import Floats, Ids
from nearkin._search.index import Index
from nearkin._votes.draws import draw_rows
from nearkin._votes.outcomes import ValueOutcomes
from nearkin._votes.row_weights import RowWeights
from nearkin._votes.rules import Nearest
from nearkin._votes.voters import TrainingRows

# The usual number. More would blur the relation to other columns, and fewer repeat the same values.
MATCHES = 5


def draw_matches(
    donors: Floats, masses: Floats, queries: Floats, random: RandomState, n_jobs: int | None
) -> Ids:
    """A donor for each query. Both are given as estimates that were made without seeing their values."""
    # The donors are only a sample. Resampling them makes the draws differ by as much as that leaves unknown.
    counts = np.bincount(random.randint(len(donors), size=len(donors)), minlength=len(donors)).astype(
        np.float64
    )
    outcomes = ValueOutcomes(np.empty((len(donors), 0)), weights=RowWeights.of(counts, True, masses))
    return draw_rows(TrainingRows(Index(donors, n_jobs=n_jobs), outcomes), Nearest(MATCHES), queries, random)
