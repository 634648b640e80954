"""The kd-tree."""
