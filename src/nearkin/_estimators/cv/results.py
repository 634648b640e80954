"""From the scores of each candidate on each split to `cv_results_` and a choice."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

# What is recorded for each candidate and split.
SCORE, DEVIATION, ERROR, FIT_TIME, SCORE_TIME = range(5)


def k_as_number(k: Any) -> float:
    return np.inf if k == "all" else k


def summarise(
    params: list[dict[str, Any]], records: np.ndarray, leave_one_out: bool
) -> tuple[dict[str, Any], np.ndarray]:
    """Results under GridSearchCV's keys, and the standard error of each mean score."""
    results: dict[str, Any] = {}
    for name, times in ("fit", records[..., FIT_TIME]), ("score", records[..., SCORE_TIME]):
        results |= {f"mean_{name}_time": times.mean(axis=1), f"std_{name}_time": times.std(axis=1)}
    for name in params[0]:
        values = [candidate[name] for candidate in params]
        dtype = np.int64 if all(isinstance(value, int) for value in values) else object
        results[f"param_{name}"] = np.ma.MaskedArray(np.fromiter(values, dtype), mask=False)
    scores = np.ascontiguousarray(records[..., SCORE])
    means, deviations = scores.mean(axis=1), scores.std(axis=1)
    errors = deviations / np.sqrt(max(scores.shape[1] - 1, 1))
    if leave_one_out:
        deviations, errors = records[:, 0, DEVIATION], records[:, 0, ERROR]
    results["params"] = params
    results |= {f"split{f}_test_score": split for f, split in enumerate(scores.T)}
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
    return results | {
        "mean_test_score": means,
        "std_test_score": deviations,
        "rank_test_score": ranks,
    }, errors


def choose(results: dict[str, Any], errors: np.ndarray, selection: str) -> int:
    """The position of the best candidate, or of the largest k within a standard error of it."""
    means = results["mean_test_score"]
    if np.isnan(means).all():
        raise ValueError("Every candidate scored NaN on some split. Use fewer splits or another scorer.")
    best = int(np.nanargmax(means))
    if selection == "best":
        return best
    close = [best, *np.flatnonzero(means >= means[best] - errors[best]).tolist()]
    return max(close, key=lambda i: (k_as_number(results["params"][i]["n_neighbors"]), means[i]))
