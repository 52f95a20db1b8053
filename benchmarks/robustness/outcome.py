"""The verdict of a benchmark that tries to break something."""

import sys
from typing import NoReturn


def judge(promises: dict[str, bool]) -> NoReturn:
    """Print each, and exit with status 1 unless all were kept."""
    for promise, kept in promises.items():
        print(f"{'ok' if kept else 'BROKEN':7}{promise}")
    sys.exit(0 if all(promises.values()) else 1)
