"""The table that gives each case a priority. It is the site's own policy, and follows no standard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

LOWEST_PRIORITY = 9
"""Priorities run from 1, the most urgent, to this number."""


@dataclass(frozen=True)
class PriorityRule:
    """One row of the table. A case meets the row if it meets every condition that the row gives."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    priority: int
    kind: str | None = None
    origin: str | None = None
    change_db: float | None = None
    """The least size of the rise or drop."""
    db_per_day: float | None = None
    """The least rate at which that rise or drop is growing."""
    growth_mm: float | None = None
    mm_per_month: float | None = None
    confirmed: bool | None = None
    linked: bool | None = None
    """Whether both the fibre and the geometry car have a case at the place."""
    repair_failed: bool | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.priority <= LOWEST_PRIORITY:
            raise ValueError(f"priority runs from 1, the most urgent, to {LOWEST_PRIORITY}")
        if self.origin not in (None, "das", "geometry", "system"):
            raise ValueError("origin is das, geometry or system")

    def is_met_by(self, facts: Mapping[str, Any]) -> bool:
        """Whether a case meets the row. `facts` has the case's value, or None, for each condition."""
        for name, wanted in vars(self).items():
            if wanted is None or name == "priority":
                continue
            if isinstance(wanted, str | bool):
                if facts[name] != wanted:
                    return False
            elif (-inf if facts[name] is None else facts[name]) < wanted:
                return False
        return True


USUAL_PRIORITIES = (
    PriorityRule(1, change_db=10),
    PriorityRule(1, change_db=6, db_per_day=1),
    PriorityRule(1, change_db=6, confirmed=True),
    PriorityRule(1, growth_mm=4),
    PriorityRule(1, linked=True),
    PriorityRule(1, kind="silence"),
    PriorityRule(1, kind="fibre_cut"),
    PriorityRule(1, kind="off_map"),
    PriorityRule(2, change_db=6),
    PriorityRule(2, db_per_day=0.3),
    PriorityRule(2, growth_mm=2),
    PriorityRule(2, mm_per_month=1),
    PriorityRule(2, confirmed=True),
    PriorityRule(2, repair_failed=True),
    PriorityRule(2, origin="system"),
    PriorityRule(3),
)


def priority(table: Sequence[PriorityRule], facts: Mapping[str, Any]) -> int:
    """Return the most urgent priority among the rows that a case meets, or one below the table's lowest."""
    met = [rule.priority for rule in table if rule.is_met_by(facts)]
    return min(met, default=min(max(rule.priority for rule in table) + 1, LOWEST_PRIORITY))
