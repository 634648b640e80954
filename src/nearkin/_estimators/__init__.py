"""The estimators: `_tables` encodes their rows, `_search` finds neighbours and `_votes` combines them."""
