"""Scores each scan, updates the cases and stores the results, for live and replayed data alike."""
