"""Trains the network that recognises arches."""
