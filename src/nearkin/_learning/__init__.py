"""Learning a metric, and how to combine neighbours, from the outcomes of training rows."""
