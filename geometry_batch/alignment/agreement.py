"""Measures how well two runs agree before and after alignment, as the arching paper does."""

from dataclasses import dataclass

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.runs import RAILS
from geometry_batch.signals import samples
from slabwatch.arrays import F32


@dataclass(frozen=True)
class Agreement:
    """How well one rail's levels agree between two runs, before and after alignment.

    E is the sum of absolute differences per kilometre, and rho is the correlation. E and rho are None where
    the runs share too little mileage. The field names are the keys that `geometry align --json` prints.
    """

    rail: str
    e_before_mm: float | None
    rho_before: float | None
    e_after_mm: float | None
    rho_after: float | None


def agreement(alignment: Alignment) -> list[Agreement]:
    """Measure the agreement of each rail that both runs have."""
    inspection = alignment.inspection
    by_mileage = inspection.place_at(alignment.chainage_m, np.nan)
    rails = zip(RAILS, alignment.reference.grid_mm, inspection.level_mm, alignment.level_mm, strict=True)
    return [
        Agreement(
            rail,
            *e_and_rho(reference_mm, inspection.values_at(by_mileage, recorded)),
            *e_and_rho(reference_mm, aligned),
        )
        for rail, reference_mm, recorded, aligned in rails
        if np.isfinite(reference_mm + aligned).any()
    ]


def e_and_rho(reference_mm: F32, inspection_mm: F32) -> tuple[float | None, float | None]:
    """Return the sum of absolute differences per kilometre (E), and the correlation, of two levels (indexed
    by sample).

    E and the correlation are None if less than 20 m is shared, or if a level is constant.
    """
    both = np.isfinite(reference_mm + inspection_mm)
    reference_mm, inspection_mm = reference_mm[both], inspection_mm[both]
    if len(reference_mm) < samples(20) or not (np.ptp(reference_mm) and np.ptp(inspection_mm)):
        return None, None
    e_mm = float(np.abs(reference_mm - inspection_mm).mean()) * samples(1000)
    return round(e_mm, 1), round(float(np.corrcoef(reference_mm, inspection_mm)[0, 1]), 4)
