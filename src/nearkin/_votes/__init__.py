"""From the neighbours that a search finds to a prediction."""
