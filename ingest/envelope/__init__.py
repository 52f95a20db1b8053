"""Turns rows into frames: the energy of each channel in each frequency band, ten times a second."""
