"""What `diagnose` found, as data, as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from nearkin._runtime.public import public


@public("nearkin")
class Finding(NamedTuple):
    """One problem and its remedy.

    `kind` is "dominant_column", "concentration", "imbalance", "repeated_rows", "duplicates", "identifier",
    "leak", "placeholder", "spelling", "totals" or "missing".
    """

    kind: str
    problem: str
    advice: str


@public("nearkin")
@dataclass(frozen=True, repr=False)
class Report:
    """The result of `diagnose`. Print it, or leave it as the last value of a notebook cell.

    Attributes
    ----------
    findings : list of Finding
        Each has a `kind`, the `problem` and the `advice`. Empty if nothing was found.
    n_rows, n_features, n_sampled : int
        The table's shape, and how many rows were examined.
    shares : dict
        Each column's mean share of the squared distance between two rows. Sparse columns without a
        share are left out.
    relative_contrast : float
        The distance to a typical row over that to the nearest. Near 1, "nearest" means little.
    intrinsic_dimension : float
        How many directions the rows really vary in, around one of them.
    """

    findings: list[Finding]
    n_rows: int
    n_features: int
    n_sampled: int
    shares: dict[object, float]
    relative_contrast: float
    intrinsic_dimension: float

    def _summary(self) -> str:
        sampled = f" ({self.n_sampled:,} sampled)" if self.n_sampled < self.n_rows else ""
        summary = f"{self.n_rows:,} rows{sampled}, {self.n_features:,} columns."
        if self.relative_contrast > 0:
            summary += f" Relative contrast {self.relative_contrast:.2f}."
        if self.intrinsic_dimension > 0:
            summary += f" Intrinsic dimension about {self.intrinsic_dimension:.0f}."
        return summary if self.findings else f"{summary} No problems found."

    def __repr__(self) -> str:
        lines = [self._summary()]
        for _, problem, advice in self.findings:
            for lead, text in (("- ", problem), ("  ", advice)):
                lines += textwrap.wrap(
                    text,
                    110,
                    initial_indent=lead,
                    subsequent_indent="  ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        items = "".join(
            f"<li><b>{escape(item.problem)}</b> {escape(item.advice)}</li>" for item in self.findings
        )
        # The classes stop a notebook from reading dollar signs in column names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{self._summary()}</p><ul>{items}</ul></div>'
