"""Recordings: a module for each kind of file. All are read in pieces."""
