"""Reads the chainages of a tap test from a table."""

from pathlib import Path

from slabwatch.site.config import Site
from slabwatch.tables.distances import CHAINAGE, read_metres
from slabwatch.tables.reader import read_table
from slabwatch.tables.sheets import Limits


def read_tap_chainages(path: Path, site: Site) -> list[float]:
    """Return the chainages in metres in the table's order, which must be the order of the taps."""
    table = read_table(path, (CHAINAGE,), Limits(), encoding=site.encoding)
    return list(read_metres(table, "chainage_m", posts=site.posts).tolist())
