"""Reads and writes recordings, with one module for each kind of file. No file is held in memory whole."""
