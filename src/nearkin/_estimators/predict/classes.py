"""What a classifier is told about its classes: further labels, their weights, and the cost of each error."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse

from nearkin._input import as_array
from nearkin._input.targets import Labels, as_floats, as_row_weights, dense_codes, each_output
from nearkin._input.text import respelt
from nearkin._tables.doubts import spelling_doubt


def widened(labels: Labels, further: Any) -> Labels:
    """The same labels, as positions among their own classes and the `further` ones of each output."""
    known = labels.classes
    if len(further) != len(known):
        raise ValueError(f"y has {len(known)} outputs, but the model has {len(further)}.")
    wider = []
    for classes, more in zip(known, map(as_array, further), strict=True):
        if (classes.dtype.kind in "iufb") != (more.dtype.kind in "iufb"):
            raise ValueError(f"The labels {classes} and {more} are of different types. Use one type.")
        wider.append(np.union1d(classes, more))
    if all((old == new[: len(old)]).all() for old, new in zip(known, wider, strict=True)):
        return Labels(wider, labels.codes)
    outputs = zip(known, wider, each_output(labels.codes), strict=True)
    return Labels(
        wider, np.array([np.searchsorted(new, old)[codes] for old, new, codes in outputs], np.int32)
    )


def appended(old: Labels, new: Labels) -> Labels:
    for known, seen in zip(old.classes, new.classes, strict=False):
        unseen = set(seen.tolist()).difference(known.tolist()) if seen.dtype.kind in "OUT" else ()
        if unseen and (pair := respelt(unseen, known.tolist())):
            spelling_doubt("y", *pair).warn()
    new = widened(new, old.classes)
    parts = [widened(old, new.classes).codes, new.codes]
    sparse_parts = all(map(sparse.issparse, parts))
    return Labels(
        new.classes, sparse.hstack(parts, "csc") if sparse_parts else np.hstack([*map(dense_codes, parts)])
    )


def weights_by_class(class_weight: Any, labels: Labels, places: np.ndarray | None) -> np.ndarray:
    """Each row's class weight, multiplied over the outputs. "balanced" counts a row `places` times."""
    known = labels.classes
    choices = class_weight if isinstance(class_weight, list) else [class_weight] * len(known)
    if len(choices) != len(known):
        raise ValueError(f"class_weight has {len(choices)} dicts, but y has {len(known)} outputs.")
    weights = np.ones(labels.codes.shape[1])
    for choice, classes, codes in zip(choices, known, each_output(labels.codes), strict=True):
        if choice == "balanced":
            counts = np.bincount(codes, places)
            weights *= counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1)[codes]
            continue
        if not isinstance(choice, Mapping):
            raise ValueError(f"class_weight needs a dict by label for each output, got {choice!r}.")
        # A fold may lack a class, so an unknown key counts as a slip only beside a class with no weight.
        present = set(classes.tolist())
        if (unknown := choice.keys() - present) and present - choice.keys():
            raise ValueError(f"class_weight names {list(unknown)}, but the classes are {classes}.")
        weights *= as_floats([choice.get(label, 1) for label in classes.tolist()], "class_weight")[codes]
    return as_row_weights(weights, len(weights), "class_weight")


def checked_cost(cost: Any, classes: list[np.ndarray]) -> np.ndarray | None:
    """`cost[true, predicted]` as an array in the order of the classes."""
    if cost is None:
        return None
    if len(classes) > 1:
        raise ValueError("`cost` needs a single output. Fit a model for each column of y.")
    if is_pandas_dataframe(cost) and {*classes[0]} <= {*cost.index} & {*cost.columns}:
        cost = cost.reindex(index=classes[0], columns=classes[0])
    elif is_pandas_dataframe(cost) and not [*cost.index] == [*cost.columns] == [*range(len(cost))]:
        raise ValueError(f"`cost` needs a row and a column labelled with each of {classes[0]}.")
    cost = as_floats(cost, "cost")
    shape = (len(classes[0]),) * 2
    if cost.shape != shape or not np.isfinite(cost).all():
        raise ValueError(
            f"`cost[true, predicted]` must hold finite numbers in shape {shape}, in the order "
            f"of the classes {classes[0]}; got shape {cost.shape}."
        )
    return cost
