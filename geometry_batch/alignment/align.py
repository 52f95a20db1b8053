"""Runs the three steps of alignment (correlation, time warping, refinement), and checks the result."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geometry_batch.alignment.correlation import HOP, SEGMENT, chance_correlation, segment_lags, texture
from geometry_batch.alignment.dtw import node_lags
from geometry_batch.alignment.paper_method import segment_places
from geometry_batch.alignment.pieces import NODE
from geometry_batch.alignment.refinement import refined_places
from geometry_batch.runs import GeometryRun
from geometry_batch.signals import STEP_M
from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import format_position

METHODS = {"continuous": refined_places, "paper": segment_places}
"""The choices for the last step of alignment, by the name that `--method` takes."""
LEAST_MATCHED_SHARE = 0.2
"""Two runs are of different track if they match over less than this share of the shorter run, or of the
mileage that both cover."""
GAIN_LIMITS = (0.55, 1.8)
"""The accepted range of the ratio between the sizes of two runs' levels. A ratio outside this range means
that the runs have different units or were filtered to different wavelengths.
"""


class DifferentTrackError(SlabwatchError):
    """The two runs have no track in common."""


@dataclass(frozen=True)
class Alignment:
    """An inspection matched, sample by sample, to its reference run.

    Every array has one value for each sample of the reference's grid.
    """

    reference: GeometryRun
    inspection: GeometryRun
    place: F64
    """For each sample of the reference, the position in the inspection's samples that shows the same piece of
    track; NaN where there is none.
    """
    swapped: bool
    """Whether the car faced the other way, so that the inspection's two rails have been exchanged."""

    @cached_property
    def chainage_m(self) -> F64:
        """The reference's chainage at each sample."""
        return self.reference.chainage_at(np.arange(len(self.place), dtype=np.float64))

    @cached_property
    def recorded_m(self) -> F64:
        """The mileage that the inspection recorded at each sample; NaN where the runs do not match."""
        return self.inspection.chainage_at(self.place)

    @cached_property
    def level_mm(self) -> F32:
        """The inspection's levels (indexed by rail and sample), moved on to the reference's grid."""
        return np.stack([self.inspection.values_at(self.place, level) for level in self.inspection.level_mm])

    def levels_around(self, sample: int, reach: int) -> F32:
        """Cut out the levels (indexed by run, rail and sample) within `reach` samples of one sample."""
        at = sample + np.arange(-reach, reach + 1)
        runs = self.reference.grid_mm, self.level_mm
        levels = np.stack([each.take(at, axis=1, mode="clip") for each in runs])
        levels[..., (at < 0) | (at >= len(self.place))] = np.nan
        return levels

    @cached_property
    def gain(self) -> float:
        """The ratio of the inspection's levels to the reference's. Two geometry cars can measure the same
        track a few per cent larger or smaller.
        """
        reference_rise, inspection_rise = (  # over 5 m, so that a difference in zero does not count
            (level[:, 20::5] - level[:, :-20:5]).ravel() for level in (self.reference.grid_mm, self.level_mm)
        )
        size = np.nan_to_num(np.minimum(np.abs(reference_rise), np.abs(inspection_rise)))
        large = size >= np.quantile(size[size > 0], 0.9)
        return float(np.median(np.abs(inspection_rise[large] / reference_rise[large])))

    @cached_property
    def comparable_mm(self) -> F32:
        """The inspection's levels (indexed by rail and sample), scaled and offset to match the reference's,
        so that the two can be subtracted.
        """
        level_mm = self.level_mm - np.float32(self.gain - 1) * self.reference.grid_mm
        for level, difference in zip(level_mm, (level_mm - self.reference.grid_mm)[:, ::7], strict=True):
            if np.isfinite(difference).any():
                level -= np.nanmedian(difference)
        return level_mm

    def offset_at(self, sample: Ints) -> F64:
        """The inspection's mileage less the reference's, in metres, interpolated across unmatched track."""
        known = np.flatnonzero(np.isfinite(self.place))
        return np.interp(sample, known, (self.recorded_m - self.chainage_m)[known])

    def carried(self, recorded_m: F64) -> F64:
        """Convert mileages that the inspection recorded to the reference's chainage."""
        known = np.flatnonzero(np.isfinite(self.place))[::NODE]
        known = known[np.argsort(self.recorded_m[known])]
        return recorded_m - np.interp(recorded_m, self.recorded_m[known], self.offset_at(known))


def align(reference: GeometryRun, inspection: GeometryRun, method: str = "continuous") -> Alignment:
    """Align an inspection with its reference by the shape of their levels.

    Raises `DifferentTrackError` if their headers name different tracks, or too little of them matches.
    """
    if reference.route.contradicts(inspection.route):
        raise DifferentTrackError(
            f"{reference.name} ({reference.route}) and {inspection.name} ({inspection.route}) are not of the"
            " same track, by the lines above their headers; if those lines are wrong, give --ignore-route"
        )
    reference_texture, inspection_texture = texture(reference.grid_mm), texture(inspection.grid_mm)
    if not (reference_texture.any(axis=1) & inspection_texture.any(axis=1)).any():
        raise SlabwatchError(f"{reference.name} has only one rail, and {inspection.name} only the other")
    mileage_lags = _mileage_lags(reference, inspection)
    chance = chance_correlation(reference_texture, inspection_texture)
    lags = segment_lags(reference_texture, inspection_texture, mileage_lags, chance)
    if swapped := _is_swapped(reference_texture, inspection_texture, lags):
        inspection = replace(inspection, level_mm=inspection.level_mm[::-1])
        inspection_texture = inspection_texture[::-1].copy()
        lags = segment_lags(reference_texture, inspection_texture, mileage_lags, chance)
    levels_mm = reference.grid_mm, inspection.grid_mm
    place = METHODS[method](
        *levels_mm, node_lags(reference_texture, inspection_texture, lags, levels_mm, chance)
    )
    place[(place < -0.5) | (place > inspection.place[-1] + 0.5)] = np.nan
    alignment = Alignment(reference, inspection, place.clip(0, inspection.place[-1]), swapped)
    _refuse_a_mismatch(alignment)
    return alignment


def _mileage_lags(reference: GeometryRun, inspection: GeometryRun) -> Ints:
    """For each 100 m segment, return the offset in samples between the runs if both mileages were exact."""
    middles = np.arange(0, max(reference.grid_mm.shape[1] - HOP, 1), HOP) + SEGMENT / 2
    return (inspection.place_at(reference.chainage_at(middles)) - middles).astype(np.int64)


def _is_swapped(reference: F32, inspection: F32, lags: F64) -> bool:
    """Decide from both runs' roughness (indexed by rail and sample) whether the inspection's left and right
    rails are exchanged.

    The two rails are alike enough to match either way round, so the test uses left minus right, which changes
    its sign when they are exchanged.
    """
    matched = np.flatnonzero(np.isfinite(lags))
    if not (len(matched) and reference.any(axis=1).all() and inspection.any(axis=1).all()):
        return False
    at = matched[:2000, None] * HOP + np.arange(0, SEGMENT, 4)
    there = at + lags[matched[:2000], None].astype(np.int64)
    x = (reference[0] - reference[1]).take(at, mode="clip")
    y = (inspection[0] - inspection[1]).take(there, mode="clip")
    return bool((x * y).sum() < -0.2 * np.sqrt((x * x).sum() * (y * y).sum()))


def _refuse_a_mismatch(alignment: Alignment) -> None:
    """Refuse two runs that match over too little track, or whose levels differ greatly in size."""
    runs = reference, inspection = alignment.reference, alignment.inspection
    matched_m = np.isfinite(alignment.level_mm + reference.grid_mm).any(axis=0).sum() * STEP_M
    (from_m, to_m), (start_m, end_m) = ends = [(run.chainage_m.min(), run.chainage_m.max()) for run in runs]
    shared_m = min(to_m, end_m) - max(from_m, start_m)
    shorter_m = min(np.isfinite(run.grid_mm).any(axis=0).sum() * STEP_M for run in runs)
    needed_m = min(LEAST_MATCHED_SHARE * (min(shared_m, shorter_m) if shared_m > 0 else shorter_m), 2000)
    if matched_m < max(needed_m, 50):
        reference_ends, inspection_ends = (
            " to ".join(format_position(end_m, True, reference.posts) for end_m in pair) for pair in ends
        )
        raise DifferentTrackError(
            f"{reference.name} ({reference_ends}) and {inspection.name} ({inspection_ends})"
            f" are not of the same track: their levels match over only {matched_m:.0f} m;"
            " check the line, the track and the columns"
        )
    if not GAIN_LIMITS[0] < alignment.gain < GAIN_LIMITS[1]:
        raise SlabwatchError(
            f"the levels in {inspection.name} are {alignment.gain:.2g} times those in {reference.name};"
            " check their units and wavebands"
        )
