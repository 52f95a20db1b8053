"""How well two runs agree, by the paper's measures."""

from dataclasses import dataclass

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.runs import RAILS
from geometry_batch.signals import samples
from slabwatch.arrays import F32


@dataclass(frozen=True)
class Agreement:
    """E is the sum of absolute differences in a kilometre. None where no mileage is shared."""

    rail: str
    e_before_mm: float | None
    rho_before: float | None
    e_after_mm: float | None
    rho_after: float | None


def agreement(alignment: Alignment) -> list[Agreement]:
    """Of each rail that both runs have."""
    inspection = alignment.inspection
    by_mileage = inspection.place_at(alignment.chainage_m, np.nan)
    rails = zip(RAILS, alignment.reference.grid_mm, inspection.level_mm, alignment.level_mm, strict=True)
    return [
        Agreement(
            rail, *e_and_rho(ours, inspection.values_at(by_mileage, recorded)), *e_and_rho(ours, aligned)
        )
        for rail, ours, recorded, aligned in rails
        if np.isfinite(ours + aligned).any()
    ]


def e_and_rho(ours: F32, theirs: F32) -> tuple[float | None, float | None]:
    both = np.isfinite(ours + theirs)
    ours, theirs = ours[both], theirs[both]
    if len(ours) < samples(20) or not (np.ptp(ours) and np.ptp(theirs)):
        return None, None
    e_mm = float(np.abs(ours - theirs).mean()) * samples(1000)
    return round(e_mm, 1), round(float(np.corrcoef(ours, theirs)[0, 1]), 4)
