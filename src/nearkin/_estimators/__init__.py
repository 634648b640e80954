"""Estimators: `tables` encodes, `search` finds and `aggregate` combines."""
