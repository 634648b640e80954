"""Estimators that learn their metric and choose their own parameters."""
