"""Holding rows out: fingerprints, repeated rows, folds and conformal intervals."""
