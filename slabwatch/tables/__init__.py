"""Reads users' tables (CSV, text or Excel) as people really save them.

Every table is read through `reader.read_table`.
"""
