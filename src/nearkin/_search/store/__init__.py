"""The rows of an index, in memory and in a file."""
