"""Finds and ranks the arches in an aligned pair of runs."""
