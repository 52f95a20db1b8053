"""Lays an inspection over its reference, so that the same sample is the same piece of track."""
