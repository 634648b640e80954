"""One file per table of results. Each has a list `CASES` of `bench.harness.Case`, and a title as its
docstring. `DEFAULT = False` leaves a suite out unless it is asked for by name."""
