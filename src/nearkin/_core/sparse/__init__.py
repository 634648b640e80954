"""Search over sparse rows."""
