"""Exact search that screens every row it cannot skip. docs/exactness.md proves its bounds."""

from nearkin._search.methods.scan.scan import Scan

__all__ = ["Scan"]
