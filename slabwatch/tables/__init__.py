"""Reads users' tables (CSV, text or Excel) as people really save them. All go through `reader.read_table`."""
