"""Where things are: chainage, the map from fibre distance to chainage, and slack loops in the fibre."""
