"""What a check says."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Report:
    check: str
    status: Literal["ok", "warn", "fail"]
    found: str
    advice: str | None = None
    """What to do about it."""
