"""Neighbour search on numeric matrices."""
