"""The result that every check of `slabwatch check` returns."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """One line of `slabwatch check`: what was checked, whether it passed, and what was found.

    The field names are the keys of `--json`, so they must not change.
    """

    check: str
    status: Literal["ok", "warn", "fail"]
    found: str
    advice: str | None = None
    """What the user should do about a warning or a failure."""
