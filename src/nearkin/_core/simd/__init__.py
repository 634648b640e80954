"""Vector primitives for each instruction set, and which sets this processor runs."""
