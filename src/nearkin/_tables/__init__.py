"""From the tables that people have to numeric matrices, and back."""
