"""Lays an inspection over its reference."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geometry_batch.alignment.correlation import HOP, SEGMENT, segment_lags, texture
from geometry_batch.alignment.dtw import NODE, node_lags
from geometry_batch.alignment.paper_method import segment_places
from geometry_batch.alignment.refinement import refined_places
from geometry_batch.runs import Run
from geometry_batch.signals import STEP_M
from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import format_position

METHODS = {"continuous": refined_places, "paper": segment_places}
LEAST_SHARE = 0.2
"""Of the shorter run, or of the mileage that both have. With less in common, they are of different track."""
GAINS = (0.55, 1.8)


class DifferentTrackError(SlabwatchError):
    """The two runs have no track in common."""


@dataclass(frozen=True)
class Alignment:
    """Arrays are on the reference's grid."""

    reference: Run
    inspection: Run
    place: F64
    """On the inspection's grid; NaN where it shows no such track."""
    swapped: bool
    """The car faced the other way, so the inspection's rails have been exchanged."""

    @cached_property
    def chainage_m(self) -> F64:
        return self.reference.chainage_at(np.arange(len(self.place), dtype=np.float64))

    @cached_property
    def recorded_m(self) -> F64:
        """What the inspection called each point."""
        return self.inspection.chainage_at(self.place)

    @cached_property
    def level_mm(self) -> F32:
        """The inspection's [rail, sample]."""
        return np.stack([self.inspection.values_at(self.place, level) for level in self.inspection.level_mm])

    @cached_property
    def gain(self) -> float:
        """The size of the inspection's levels over the reference's: cars differ by a few per cent."""
        ours, theirs = (
            (level[:, 20::5] - level[:, :-20:5]).ravel() for level in (self.reference.grid_mm, self.level_mm)
        )
        size = np.nan_to_num(np.minimum(np.abs(ours), np.abs(theirs)))
        large = size >= np.quantile(size[size > 0], 0.9)
        return float(np.median(np.abs(theirs[large] / ours[large])))

    @cached_property
    def comparable_mm(self) -> F32:
        """The inspection's levels, without the difference in gain and zero between the two cars."""
        level_mm = self.level_mm - np.float32(self.gain - 1) * self.reference.grid_mm
        for level, difference in zip(level_mm, (level_mm - self.reference.grid_mm)[:, ::7], strict=True):
            if np.isfinite(difference).any():
                level -= np.nanmedian(difference)
        return level_mm

    def offset_at(self, sample: Ints) -> F64:
        """The inspection's mileage less the reference's. Where they did not match, it is interpolated."""
        known = np.flatnonzero(np.isfinite(self.place))
        return np.interp(sample, known, (self.recorded_m - self.chainage_m)[known])

    def carried(self, recorded_m: F64) -> F64:
        """The reference's chainage for the inspection's mileage."""
        known = np.flatnonzero(np.isfinite(self.place))[::NODE]
        known = known[np.argsort(self.recorded_m[known])]
        return recorded_m - np.interp(recorded_m, self.recorded_m[known], self.offset_at(known))


def align(reference: Run, inspection: Run, method: str = "continuous") -> Alignment:
    ours, theirs = texture(reference.grid_mm), texture(inspection.grid_mm)
    if not (ours.any(axis=1) & theirs.any(axis=1)).any():
        raise SlabwatchError(f"{reference.name} has only one rail, and {inspection.name} only the other")
    labelled = _labelled_lags(reference, inspection)
    lags = segment_lags(ours, theirs, labelled)
    if swapped := _is_swapped(ours, theirs, lags):
        inspection, theirs = replace(inspection, level_mm=inspection.level_mm[::-1]), theirs[::-1].copy()
        lags = segment_lags(ours, theirs, labelled)
    levels_mm = reference.grid_mm, inspection.grid_mm
    place = METHODS[method](*levels_mm, node_lags(ours, theirs, lags, levels_mm))
    place[(place < -0.5) | (place > inspection.place[-1] + 0.5)] = np.nan
    alignment = Alignment(reference, inspection, place.clip(0, inspection.place[-1]), swapped)
    _refuse_a_mismatch(alignment)
    return alignment


def _labelled_lags(reference: Run, inspection: Run) -> Ints:
    """For each segment, the lag at which the inspection's mileage is nearest."""
    middles = np.arange(0, max(reference.grid_mm.shape[1] - HOP, 1), HOP) + SEGMENT / 2
    return (inspection.place_at(reference.chainage_at(middles)) - middles).astype(np.int64)


def _is_swapped(ours: F32, theirs: F32, lags: F64) -> bool:
    """The rails are alike enough to match either way round, but their difference changes its sign."""
    matched = np.flatnonzero(np.isfinite(lags))
    if not (len(matched) and ours.any(axis=1).all() and theirs.any(axis=1).all()):
        return False
    at = matched[:2000, None] * HOP + np.arange(0, SEGMENT, 4)
    there = at + lags[matched[:2000], None].astype(np.int64)
    x, y = ((left - right).take(i, mode="clip") for (left, right), i in ((ours, at), (theirs, there)))
    return bool((x * y).sum() < -0.2 * np.sqrt((x * x).sum() * (y * y).sum()))


def _refuse_a_mismatch(alignment: Alignment) -> None:
    runs = reference, inspection = alignment.reference, alignment.inspection
    matched_m = np.isfinite(alignment.level_mm + reference.grid_mm).any(axis=0).sum() * STEP_M
    (from_m, to_m), (start_m, end_m) = ends = [(run.chainage_m.min(), run.chainage_m.max()) for run in runs]
    shared_m = min(to_m, end_m) - max(from_m, start_m)
    shorter_m = min(np.isfinite(run.grid_mm).any(axis=0).sum() * STEP_M for run in runs)
    needed_m = min(LEAST_SHARE * (min(shared_m, shorter_m) if shared_m > 0 else shorter_m), 2000)
    if matched_m < max(needed_m, 50):
        ours, theirs = (" to ".join(format_position(end_m, True) for end_m in pair) for pair in ends)
        raise DifferentTrackError(
            f"{reference.name} ({ours}) and {inspection.name} ({theirs}) are not of the same track:"
            f" their levels match over only {matched_m:.0f} m; check the line, the track and the columns"
        )
    if not GAINS[0] < alignment.gain < GAINS[1]:
        raise SlabwatchError(
            f"the levels in {inspection.name} are {alignment.gain:.2g} times those in {reference.name};"
            " check their units and wavebands"
        )
