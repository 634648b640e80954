"""Match a table's columns with those seen at fit. The wording is scikit-learn's, whose tests match it."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from nearkin._input.table import Table, frame_table, is_records, named_rows
from nearkin._input.text import folded
from nearkin._warnings import warn


def are_names(labels: list[Any] | None) -> bool:
    return labels is not None and all(isinstance(label, str) for label in labels)


def select_by_name(X: Any, labels: list[Any]) -> Any:
    """A frame or records with just these columns, in this order. Any other X is returned as it is."""
    if isinstance(X, list | tuple):
        rows = named_rows(X, labels)
        return _select_keys(rows, labels) if is_records(rows) else X
    table = frame_table(X)
    if table is None or table.labels is None or table.labels == labels:
        return X
    wanted = set(labels)
    given = [label for label in table.labels if label in wanted]
    if len(set(given)) < len(labels):
        if are_names(labels) and are_names(table.labels):
            raise ValueError(_describe_mismatch(labels, table.labels))
        return X
    # A name that is repeated stays so, and is refused as such.
    rank = {label: place for place, label in enumerate(labels)}
    places = sorted((rank[label], column) for column, label in enumerate(table.labels) if label in wanted)
    return table.select([column for _, column in places])


def _select_keys(records: Sequence[Mapping[Any, Any]], labels: list[Any]) -> Sequence[Mapping[Any, Any]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    absent = [label for label in labels if label not in keys]
    extra = keys.keys() - labels
    if not absent and not extra:
        return records
    # A key that is misspelt must not pass for a missing value.
    if absent and extra and (len(absent) == len(labels) or any(_is_misspelt(key, absent) for key in extra)):
        raise ValueError(_describe_mismatch(labels, list(keys)))
    return [{label: record.get(label) for label in labels} for record in records]


def _is_misspelt(key: object, labels: list[Any]) -> bool:
    """Whether it is one of the labels but for case, spaces and punctuation."""
    spelling, *others = (re.sub(r"[\W_]", "", folded(name)) for name in (key, *labels))
    return spelling in others


def check_columns(table: Table, labels: list[Any] | None, n_features: int, owner: str) -> None:
    if table.labels != labels:
        fitted, given = are_names(labels), are_names(table.labels)
        if labels and table.labels and ((fitted and given) or {*labels} == {*table.labels}):
            raise ValueError(_describe_mismatch(labels, table.labels))
        if fitted != given:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names"
                if fitted
                else f"X has feature names, but {owner} was fitted without feature names",
                UserWarning,
            )
    if table.shape[1] != n_features:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {n_features} features as input."
        )


def _describe_mismatch(fitted: list[Any], given: list[Any]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for title, names in (
        ("Feature names unseen at fit time:", sorted({*given} - {*fitted}, key=str)),
        ("Feature names seen at fit time, yet now missing:", sorted({*fitted} - {*given}, key=str)),
    ):
        if names:
            lines += [title, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    if len(lines) == 1:
        swaps = [f"- {new} where {old} was" for old, new in zip(fitted, given, strict=True) if old != new]
        lines += ["Feature names must be in the same order as they were in fit.", *swaps[:5]]
    return "\n".join(lines) + "\n"
