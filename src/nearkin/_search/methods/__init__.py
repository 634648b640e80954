"""The ways to search a block of rows, and the choice among them."""
