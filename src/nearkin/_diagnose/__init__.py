"""What would keep nearest neighbours from working on a table."""
