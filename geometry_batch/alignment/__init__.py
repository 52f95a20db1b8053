"""Aligns an inspection with its reference, so that the same sample of each is the same piece of track."""
