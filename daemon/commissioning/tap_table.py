"""Reads the chainages of a tap test from a table."""

from pathlib import Path

from slabwatch.tables.distances import CHAINAGE, read_metres
from slabwatch.tables.reader import read_table
from slabwatch.tables.sheets import Limits


def read_tap_chainages(path: Path) -> list[float]:
    """Return the chainages in metres in the table's order, which must be the order of the taps."""
    return list(read_metres(read_table(path, (CHAINAGE,), Limits()), "chainage_m").tolist())
