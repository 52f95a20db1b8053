"""Frames to passages and scans: finds each train, follows it along the fibre and measures it."""
