"""From the scores of each candidate on each split to `cv_results_` and a choice."""

from typing import Any

import numpy as np

from nearkin._core.votes.voting import TIE_TOLERANCE
from nearkin._estimators.cv.grid import k_as_number
from nearkin._estimators.cv.scores import Scores
from nearkin._holdout.running import Run

# What is recorded for each candidate and split.
RECORDED = ("means", "deviations", "errors", "fit_time", "score_time")


def records_of(run: Run[Scores]) -> np.ndarray:
    """Shape (candidates..., splits, RECORDED). One fit served all the candidates of a split."""
    scores = run.result
    times = run.fit_time / scores.means.shape[-1], run.score_time / scores.means.size
    return np.stack(np.broadcast_arrays(*scores, *times), axis=-1)


class Results:
    """`records` has shape (candidates, splits, RECORDED). With `over_rows` its single split holds the spread.

    Mean scores that are within rounding of the best, relatively or by `negligible`, tie with it. Scores are
    compared in units of 2 ** `exponent`, in which they cannot overflow or vanish, and reported in plain ones.
    """

    def __init__(
        self,
        params: list[dict[str, Any]],
        records: np.ndarray,
        over_rows: bool,
        negligible: float = 0,
        exponent: int = 0,
    ) -> None:
        self.params = params
        self._exponent = exponent
        self.n_splits = records.shape[1]
        self._fields = {name: np.ascontiguousarray(records[..., i]) for i, name in enumerate(RECORDED)}
        self.means = self._fields["means"].mean(axis=1)
        if np.isnan(self.means).all():
            raise ValueError("Every candidate scored NaN on some split. Use fewer splits or another scorer.")
        if over_rows:
            self.deviations = self._fields["deviations"][:, 0]
            self.errors = self._fields["errors"][:, 0]
        else:
            self.deviations = self._fields["means"].std(axis=1)
            self.errors = self.deviations / np.sqrt(max(self.n_splits - 1, 1))
        best = np.nanmax(self.means)
        self._margin = TIE_TOLERANCE * abs(best) + negligible if np.isfinite(best) else 0
        self._ranked = np.where(
            self.means >= best - self._margin, best, np.nan_to_num(self.means, nan=-np.inf)
        )

    def choose(self, selection: str) -> int:
        """The position of the first best candidate, or of the largest k within a standard error of it."""
        best = int(self._ranked.argmax())
        if selection == "best":
            return best
        close = [
            best,
            *np.flatnonzero(self.means >= self.means[best] - self.errors[best] - self._margin).tolist(),
        ]
        return max(close, key=lambda i: (k_as_number(self.params[i]["n_neighbors"]), self._ranked[i]))

    def score(self, candidate: int) -> float:
        return float(self._reported(self.means[candidate]))

    def attributes(self, chosen: int) -> dict[str, Any]:
        """Those that a fitted estimator has from its search."""
        return {
            "best_index_": chosen,
            "best_params_": self.params[chosen],
            "best_score_": self.score(chosen),
            "cv_results_": self._as_dict(),
            "standard_errors_": self._reported(self.errors),
            "n_splits_": self.n_splits,
        }

    def _reported(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(scores, self._exponent)

    def _as_dict(self) -> dict[str, Any]:
        """Under GridSearchCV's keys."""
        results: dict[str, Any] = {}
        for name in "fit_time", "score_time":
            times = self._fields[name]
            results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
        for name in self.params[0]:
            values = [candidate[name] for candidate in self.params]
            dtype = np.int64 if all(isinstance(value, int) for value in values) else object
            results[f"param_{name}"] = np.ma.MaskedArray(np.fromiter(values, dtype), mask=False)
        results["params"] = self.params
        by_split = self._reported(self._fields["means"].T)
        results |= {f"split{f}_test_score": split for f, split in enumerate(by_split)}
        return results | {
            "mean_test_score": self._reported(self.means),
            "std_test_score": self._reported(self.deviations),
            "rank_test_score": (np.sort(-self._ranked).searchsorted(-self._ranked) + 1).astype(np.int32),
        }
