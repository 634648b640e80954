# Approximate search.
