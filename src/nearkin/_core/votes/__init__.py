"""Combining the outcomes of neighbours."""
