"""Check that a table has the columns seen at fit. The wording is scikit-learn's, whose tests match it."""

from typing import Any

from nearkin._input.table import Table
from nearkin._warnings import warn


def are_names(labels: list[Any] | None) -> bool:
    return labels is not None and all(isinstance(label, str) for label in labels)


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
        ("Feature names unseen at fit time:", sorted({*given} - {*fitted})),
        ("Feature names seen at fit time, yet now missing:", sorted({*fitted} - {*given})),
    ):
        if names:
            lines += [title, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    if len(lines) == 1:
        swaps = [f"- {new} where {old} was" for old, new in zip(fitted, given, strict=True) if old != new]
        lines += ["Feature names must be in the same order as they were in fit.", *swaps[:5]]
    return "\n".join(lines) + "\n"
