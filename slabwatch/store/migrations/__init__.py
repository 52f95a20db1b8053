"""The history of the store's schema: one module for each version, with the steps that lead to it.

A step is an SQL script, or a Python function that is given the connection. A released version's module never
changes, and imports nothing from the rest of Slabwatch, so that it means the same in every later release.
"""

import sqlite3
from collections.abc import Callable, Sequence

from slabwatch.store.migrations import version_1, version_2

Step = str | Callable[[sqlite3.Connection], None]

MIGRATIONS: tuple[Sequence[Step], ...] = (version_1.STEPS, version_2.STEPS)
"""The steps at index k take a store from version k to version k + 1. An empty file has version 0."""
