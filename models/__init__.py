"""Turns scans into evidence of defects, with baselines, the change detector and the neural network."""
