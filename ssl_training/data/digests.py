"""Digests (hashes) of what a training run was based on, which tell the next run whether anything is new.

Sites store these digests, so the text that is hashed is a stored format. If the text that is hashed changed,
every site would retrain, forget that someone chose its live model, and begin its searches again. To keep the
hashed text fixed, the names in it are written out in this module, and do not follow the names of Python
classes or fields.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from slabwatch.site.knowledge import Knowledge
from slabwatch.site.training_recipe import Recipe


@dataclass(frozen=True, repr=False)
class _Record:
    """Named values that are hashed as the text `Name(key=value, ...)`."""

    name: str
    values: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.values.items())})"


def settings_digest(
    knowledge: Knowledge, defect_kinds: Collection[str], maps_version: str, site_name: str, recipe: Recipe
) -> str:
    """A digest that changes when people change the labels, the kinds' roles, the map or the recipe."""
    entries = [
        _Record(
            "Entry",
            {
                "kind": entry.kind,
                "chainage_m": entry.chainage_m,
                "found": entry.found,
                "repaired": entry.repaired,
                "note": entry.note,
            }
            | _given(track=entry.track, length_m=entry.length_m),
        )
        for entry in knowledge.labels()
    ]
    values = entries, sorted(defect_kinds), maps_version, site_name, _Record("Recipe", recipe.as_json())
    return _sha256(repr(values))[:16]


def data_digest(knowledge: Knowledge, scan_count: int, newest_scan_time: float) -> str:
    """A digest that changes when there are new scans, verdicts or planned work."""
    states = [(case.id, case.state) for case in knowledge.cases if case.origin != "system"]
    works = tuple(
        _Record(
            "Work",
            {
                "id": work.id,
                "from_m": work.from_m,
                "to_m": work.to_m,
                "start": work.start,
                "end": work.end,
                "who": work.who,
                "note": work.note,
            },
        )
        for work in knowledge.works
    )
    return _sha256(repr((scan_count, newest_scan_time, states, works)))[:16]


def search_digest(
    settings: str,
    networks: Sequence[str],
    balancers: Sequence[str],
    intervals: Sequence[int],
    optimiser_trials: int,
) -> str:
    """The part of a search's stored name that changes with the `settings_digest` and the search's options."""
    options = {
        "networks": tuple(networks),
        "balancers": tuple(balancers),
        "intervals": list(intervals),
        "optimiser_trials": optimiser_trials,
    }
    return _sha256(f"{settings} {_Record('Space', options)!r}")[:8]


def _given(**values: object) -> dict[str, object]:
    """Keep the optional values that are set, so that a site which sets none keeps its digest."""
    return {key: value for key, value in values.items() if value}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
