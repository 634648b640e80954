"""The table of metrics, and a metric fitted to rows."""
