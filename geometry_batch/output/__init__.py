"""The files that the geometry commands write."""
