"""The former home of `row_keys`."""

from nearkin._estimators.splits import row_keys

fingerprints = row_keys
