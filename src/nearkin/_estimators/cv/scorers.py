"""Any scikit-learn scorer, called on models that answer from a search that is already done."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import product
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import get_routing_for_object

from nearkin._estimators.cv.folds import Fold, Voting
from nearkin._estimators.cv.scores import Scores
from nearkin._holdout.splits import dealt, strata_of
from nearkin._tables.writing import take
from nearkin._votes.neighborhoods import Queries
from nearkin._votes.outcomes import LabelOutcomes, Outcomes

# The named scorers that look for the label 1.
NEED_LABELS = ("f1", "precision", "recall", "jaccard", "average_precision")
# A single score's standard error comes from leaving out each of this many parts of the rows.
JACKKNIFE_PARTS = 5
# Probabilities are rounded to this many bits, so that those equal but for rounding tie in a ranking.
PROBABILITY_BITS = 36


class Scorer:
    """Scores against the `truth` of all rows. `keys` are the `row_fingerprints` of the table `X`."""

    negligible = 0.0
    exponent = 0

    def __init__(self, scoring: Any, X: Any, truth: Outcomes, keys: np.ndarray) -> None:
        self.scorer = get_scorer(scoring)
        self.named = isinstance(scoring, str)
        self.X = X
        self.truth = truth
        self.keys = keys
        self.y = truth.y()
        self.weights = truth.weights.given if _asks_for_weights(self.scorer) else None
        # scikit-learn's scorers sort the labels at every call, which for text would be most of the work.
        text = self.y.ndim == 1 and self.y.dtype.kind in "OUS"
        self.numbered = text and self.named and scoring not in NEED_LABELS
        if self.numbered:
            self.y = strata_of(truth)

    def needs_pooling(self, held_out: list[np.ndarray]) -> bool:
        """Many named scorers are undefined on rows that lack a class, so they get all the folds at once."""
        strata = strata_of(self.truth)
        counts = {np.count_nonzero(np.bincount(strata[rows])) for rows in held_out}
        return self.named and min(counts) < strata.max() + 1

    def scores(self, folds: list[Fold], ks: list[Any], votings: list[Voting], over_rows: bool) -> Scores:
        """Those of all the folds' predictions together. With `over_rows`, also their standard errors."""
        rows = np.concatenate([fold.rows for fold in folds])
        subsets = [np.arange(len(rows)), *(self._jackknife(rows) if over_rows else [])]
        # A named scorer only hands X back to the model.
        tables = [subset if self.named else take(self.X, rows[subset]) for subset in subsets]
        present = np.bincount(strata_of(self.truth)[rows]).nonzero()[0] if self.named else None
        found = []
        for answers in self._answers(folds, ks, votings, present):
            for X, subset in zip(tables, subsets, strict=True):
                found.append(self._call(Replay(answers, X, subset), X, rows[subset]))
        scores = np.reshape(found, (len(ks), len(votings), len(subsets)))
        if not over_rows:
            return Scores.of_splits(scores)
        # The jackknife's standard error, over the subsets that follow the whole.
        freedom = max(len(subsets) - 2, 0)
        errors = scores[..., -1 - freedom :].std(axis=-1, keepdims=True) * np.sqrt(freedom)
        return Scores(scores[..., :1], errors * np.sqrt(freedom), errors)

    def _answers(
        self, folds: list[Fold], ks: list[Any], votings: list[Voting], present: np.ndarray | None
    ) -> Iterator["HeldOutPredictions"]:
        """For each k, and within that for each voting."""
        for searches in zip(*(fold.searches(ks, votings) for fold in folds), strict=True):
            runs, batches = zip(*searches, strict=True)
            asked = [
                fold.queries._replace(found=list(each)) for fold, each in zip(folds, batches, strict=True)
            ]
            for k, voting in product(runs[0], votings):
                yield HeldOutPredictions(
                    [self._relabelled(fold.candidate(k, voting)) for fold in folds], asked, present
                )

    def _jackknife(self, rows: np.ndarray) -> list[np.ndarray]:
        """Positions in `rows` without each part in turn. The only row of its class is never left out."""
        count = min(JACKKNIFE_PARTS, len(rows) // 2)
        if count < 2:
            return []
        parts, strata = dealt(self.keys, self.truth, count)[rows], strata_of(self.truth)[rows]
        subsets = []
        for part in range(count):
            kept = parts != part
            kept |= np.bincount(strata, kept)[strata] == 0
            subsets.append(np.flatnonzero(kept))
        return subsets

    def _relabelled(self, model: Any) -> Any:
        if self.numbered:
            model.classes_ = np.arange(len(model.classes_))
        return model

    def _call(self, model: "Replay", X: Any, rows: np.ndarray) -> float:
        if self.weights is None:
            return self.scorer(model, X, self.y[rows])
        refusals = (TypeError, ValueError) if self.named else (TypeError,)
        try:
            return self.scorer(model, X, self.y[rows], sample_weight=self.weights[rows])
        except refusals:
            # Nothing public says whether a scorer's function takes weights. Any other fault recurs here.
            score = self.scorer(model, X, self.y[rows])
            self.weights = None
            return score


def _asks_for_weights(scorer: Callable[..., float]) -> bool:
    if get_config()["enable_metadata_routing"] and hasattr(scorer, "set_score_request"):
        return get_routing_for_object(scorer).score.requests.get("sample_weight") is not False
    return "sample_weight" in inspect.signature(scorer).parameters


class HeldOutPredictions:
    """What one candidate's models say about their held-out rows, end to end, each worked out once.

    Given the codes of the classes `present`, probabilities are of those classes alone.
    """

    def __init__(self, models: list[Any], queries: list[Queries], present: np.ndarray | None) -> None:
        self.models = models
        self.queries = queries
        outcomes = models[0].voters_.outcomes
        self.present = present if isinstance(outcomes, LabelOutcomes) and len(outcomes.classes) == 1 else None
        self._known: dict[str, Any] = {}

    def of(self, method: str) -> Any:
        if method not in self._known:
            parts = [
                getattr(model, method)(each) for model, each in zip(self.models, self.queries, strict=True)
            ]
            answer = parts[0] if len(parts) == 1 else np.concatenate(parts)
            self._known[method] = self._tidied(answer) if method == "predict_proba" else answer
        return self._known[method]

    def _tidied(self, shares: Any) -> Any:
        if self.present is None:
            return shares
        if len(self.present) < shares.shape[1]:
            shares = shares[:, self.present]
            shares[~shares.any(axis=1)] = 1
            shares /= shares.sum(axis=1, keepdims=True)
        mantissas, exponents = np.frexp(shares)
        return np.ldexp(np.rint(mantissas * 2.0**PROBABILITY_BITS), exponents - PROBABILITY_BITS)


class Replay:
    """Stands in for a model before a scorer. `X` is a `subset` of the held-out rows."""

    def __init__(self, answers: HeldOutPredictions, X: Any, subset: np.ndarray) -> None:
        self._replayed = answers, X, subset

    def __getattr__(self, name: str) -> Any:
        answers, held_out, subset = self._replayed
        model = answers.models[0]
        attribute = getattr(model, name)
        if name == "classes_" and answers.present is not None:
            return attribute[answers.present]
        if name == "score":
            return type(model).score.__get__(self)
        if not name.startswith("predict"):
            return attribute

        @wraps(attribute)
        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            if X is not held_out:
                return attribute(X, *args, **kwargs)
            answer = attribute(answers.queries[0], *args, **kwargs) if args or kwargs else answers.of(name)
            if isinstance(answer, np.ndarray):
                return answer[subset]
            return type(answer)(each[subset] for each in answer)

        return method
