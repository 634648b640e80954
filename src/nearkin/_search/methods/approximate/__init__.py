"""Approximate search: lists or a graph, and the measurements that hold them to the recall that was asked for.

No decision rests on timing or on rounding that varies, so the same call gives the same answer everywhere.
"""

from nearkin._search.methods.approximate.method import Approximate, suits

__all__ = ["Approximate", "suits"]
