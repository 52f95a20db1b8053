"""Reports whether a pass-or-fail benchmark met its requirements."""

import sys
from typing import NoReturn


def report_and_exit(requirements: dict[str, bool]) -> NoReturn:
    """Print whether each requirement was met, and exit with status 1 unless all of them were."""
    for requirement, met in requirements.items():
        print(f"{'ok' if met else 'FAILED':7}{requirement}")
    sys.exit(0 if all(requirements.values()) else 1)
