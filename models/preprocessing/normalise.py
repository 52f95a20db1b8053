"""A scan as the detectors see it: on the section's points, with the train's own level taken out."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from models.baseline import Baseline, side
from models.preprocessing import splice_finder
from models.preprocessing.grid import POINTS, newly_marked, points_in, profile, runs, widened
from models.preprocessing.rolling import bridged, local_quantile, train_level
from models.preprocessing.splice_finder import Shift
from slabwatch.arrays import F32, F64, Bools
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Context

SHIFT_GUARD_M = 30
MIN_POINTS = 40
MIN_TRAINS = 4
"""Per direction, before a baseline is worth comparing with."""
DROPPED_DB = 15.0
"""This far below the rest of the scan, or of the baseline around it, the fibre does not hear the train."""
FEW_LOW = 0.2
DEAF_AMONG_M = 101
DARK_DB = 20.0
"""A long stretch this far below the section's better parts has never heard a train."""
BRIDGED_M = 3
"""A dead channel leaves no hole in an image: the optics spread that track over its neighbours too."""
DOUBTFUL, UNLIKE = 0.75, 0.55


@dataclass(eq=False)
class NormalisedScan:
    """Arrays are (band, point) or (point)."""

    time: float
    direction: int
    aligned: F32
    """In dB, less the train's level; NaN where the scan cannot be used."""
    relative: F32
    """That, less the frozen baseline; NaN too where there is no baseline yet."""
    train_db: F32
    """The train's level, which was taken out."""
    level_db: float
    """The train's level against the first train's."""
    heard: Bools
    unlike: Bools
    held: Bools
    shift: Shift | None

    def planes(self, raw: bool) -> F32:
        """(view, band, point) for images: raw or against the track around; and against the baseline."""
        coupled = self.aligned + self.train_db if raw else self._levelled
        return np.array([bridged(coupled, BRIDGED_M), bridged(self.relative, BRIDGED_M)])

    @cached_property
    def _levelled(self) -> F32:
        return self.aligned - train_level(self.aligned)

    def blank(self, points: Bools) -> None:
        self.aligned[:, points] = self.relative[:, points] = np.nan
        self.__dict__.pop("_levelled", None)


def _heard(present: Bools, over_baseline_db: F32, level_db: F32) -> tuple[Bools, Bools]:
    """The points outside any long stretch that has dropped away; and those that have not themselves."""
    least_db, dark = level_db.max() - DROPPED_DB, np.zeros(POINTS, bool)
    for start, stop in runs(level_db < least_db, splice_finder.LIKENESS_M // 2):
        dark[start:stop] = True
    low = over_baseline_db < least_db
    # Where many are low, leaving them out would leave just those that resemble the pattern by chance.
    few = np.count_nonzero(low) < FEW_LOW * np.count_nonzero(present)
    lit = present & ~dark & ~(low & (few | widened(dark, SHIFT_GUARD_M)))
    return lit, lit & ~low


@dataclass
class Normaliser:
    """Turns a section's scans into views. Daemon and training both see the track through one of these."""

    section: int
    baseline: Baseline
    since: F64 = field(default_factory=lambda: np.full(POINTS, -np.inf))
    """(point): when it was last repaired."""

    def restart(self, context: Context) -> Bools:
        """Forget the places that have been repaired since the last scan, and say which they are."""
        # A neighbour's repair must not take away the baseline against which an open case is judged.
        repaired = newly_marked(self.section, self.since, context.repairs) & ~points_in(
            self.section, context.cased
        )
        if repaired.any():
            self.baseline.forget(repaired)
        return repaired

    def view(self, scan: Scan, context: Context) -> NormalisedScan:
        frozen, count = self.baseline.frozen[side(scan.direction)], self.baseline.count[side(scan.direction)]
        level_db = profile(scan, len(frozen))
        level_db[:, scan.time < self.since] = np.nan
        if np.count_nonzero(~np.isnan(level_db[0] + frozen[0])) >= MIN_POINTS:
            level = train_level(level_db - frozen)
        else:
            level = np.full_like(level_db, np.nanmedian(level_db) if np.isfinite(level_db).any() else 0)
        trusted, coupling, broad = count >= MIN_TRAINS, frozen.mean(axis=0), level.mean(axis=0)
        near_db, best_db = (
            local_quantile(coupling, DEAF_AMONG_M, 0.5),
            local_quantile(coupling, 2 * POINTS, 0.85),
        )
        dark = widened(near_db < best_db - DARK_DB, DEAF_AMONG_M // 2) & (coupling < best_db - DROPPED_DB)
        deaf = trusted & (dark | (coupling < near_db - DROPPED_DB))
        lit, heard = _heard(~(np.isnan(level_db[0]) | deaf), (level_db - frozen).mean(axis=0), broad)
        aligned = np.where(heard, level_db - level, np.float32(np.nan))

        seen, orientation = splice_finder.pattern(level_db, lit), scan.track_map.orientation
        usual = splice_finder.pattern(frozen, trusted & ~deaf)
        likeness = splice_finder.likeness(seen, usual)
        unlike = widened(likeness < UNLIKE, splice_finder.LIKENESS_M // 2)
        moved = None
        if (doubtful := likeness < DOUBTFUL).any():
            moved = splice_finder.find_shift(seen, usual, doubtful, orientation)
        if (
            moved is None
            and doubtful.any()
            and (splice_finder.likeness(seen, usual, 2 * POINTS) < UNLIKE).any()
        ):
            unlike[:] = True  # here and there, noise can pass for a faint stretch of the pattern
        if moved:
            unlike = (np.arange(POINTS) - moved.point) * orientation > -SHIFT_GUARD_M - moved.uncertainty_m
        held = points_in(self.section, [stretch for stretch, _ in context.held])
        aligned[:, unlike | held] = np.nan
        relative = np.where(trusted, aligned - frozen, np.float32(np.nan))
        typical = float(broad[heard].sum() / max(1, np.count_nonzero(heard)))
        unlike &= heard
        return NormalisedScan(
            scan.time, scan.direction, aligned, relative, level, typical, heard, unlike, held, moved
        )

    def learn(self, view: NormalisedScan, context: Context) -> None:
        self.baseline.learn(view.direction, view.aligned, ~points_in(self.section, context.suspect))
