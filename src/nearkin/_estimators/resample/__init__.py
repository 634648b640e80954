"""Rebalancing or shrinking a training set."""
