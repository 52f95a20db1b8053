"""Reads users' tables as people save them. `reader.read_table` is the one way in."""
