"""Lists the stretches that could not be compared, and so are not known to be free of arching."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.crests import NOISIEST_MM, LevelChange
from geometry_batch.detection.shape_fit import THIN
from geometry_batch.runs import RAILS
from geometry_batch.signals import STEP_M, runs_of, samples
from slabwatch.arrays import Bools, Ints
from slabwatch.position.chainage import Posts, format_position

NO_REFERENCE, NO_INSPECTION = "no levels in the reference", "no levels in the inspection"
NO_MATCH, NOISY = "the runs do not match", "too noisy to show an arch of 1.5 mm"
REPEATING, BEYOND = "risen slab after slab, by too much for curl", "beyond the reference"
SWITCH, CRAWL = "the rails' errors are too large, as at a switch", "the car crawled or stood"
DOUBTFUL = "a rise that may be the car's error or a dip that has gone"
SHORTEST_M = 1.5
"""An uncompared stretch shorter than this is not listed, because no arch could hide in it."""
CREST_POINTS = 10
"""The number of half-metre points on each side of a crest that count as its place."""


@dataclass(frozen=True)
class UnassessedStretch:
    """A stretch of one rail or both that could not be compared, with the reason that the user is given."""

    from_m: float
    to_m: float
    rail: str
    reason: str

    def as_json(self, posts: Posts) -> dict[str, Any]:
        """Return the stretch as a row of the `--unassessed` file."""
        return {
            "from_m": round(self.from_m, 2),
            "to_m": round(self.to_m, 2),
            "from": format_position(self.from_m, True, posts),
            "to": format_position(self.to_m, True, posts),
            "rail": self.rail,
            "reason": self.reason,
        }


def unjudged(change: LevelChange, doubtful: Ints, arches: Ints) -> dict[str, Bools]:
    """Mark, by reason, the points at which both runs have levels but an arch could still be missed.

    `doubtful` and `arches` are the samples of the crests that were set aside and reported. An arch that
    stands far enough above the errors to be reported makes its own place assessed.
    """

    def around(crests: Ints) -> Bools:
        mask = np.zeros(len(change.noise_mm), bool)
        mask[
            (crests[:, None] // THIN + np.arange(-CREST_POINTS, CREST_POINTS + 1)).clip(0, len(mask) - 1)
        ] = True
        return mask

    noisy, errors, unreported = change.noise_mm > NOISIEST_MM, change.errors, ~around(arches)
    masks = {
        CRAWL: noisy & (errors.crawl_mm > 0),
        SWITCH: noisy & (errors.switch_mm > change.noise_mm / 2),
        NOISY: noisy,
        REPEATING: change.repeating,
        DOUBTFUL: around(doubtful),
    }
    return {reason: mask & unreported for reason, mask in masks.items() if mask.any()}


def unassessed(alignment: Alignment, left_out: Mapping[str, Bools] | None = None) -> list[UnassessedStretch]:
    """List the stretches that were not compared, in order of the reference's chainage.

    The list also has the points in `left_out`, which is the result of `unjudged`.
    """
    reference, count = alignment.reference, len(alignment.place)
    left_out = left_out or {}
    reasons = (NO_REFERENCE, NO_INSPECTION, NO_MATCH, *left_out)
    lacks_reference, lacks_inspection = np.isnan(reference.grid_mm), np.isnan(alignment.level_mm)
    unmatched = np.isnan(alignment.place)
    unmatched_at = np.flatnonzero(unmatched)
    there = alignment.inspection.place_at(
        alignment.chainage_m[unmatched_at] + alignment.offset_at(unmatched_at), np.nan
    )
    for index, level in enumerate(alignment.inspection.level_mm if len(unmatched_at) else ()):
        lacks_inspection[index, unmatched_at] = np.isnan(alignment.inspection.values_at(there, level))
    judged_badly = (np.repeat(mask, THIN)[:count] for mask in left_out.values())
    faults = np.broadcast_arrays(lacks_reference, lacks_inspection, unmatched, *judged_badly)
    reason_codes = np.select(faults, np.arange(1, len(reasons) + 1, dtype=np.int8))
    both = reason_codes.all(axis=0)
    found = _beyond(alignment)
    for rail, codes in (
        ("both", reason_codes.max(axis=0) * both),
        *zip(RAILS, reason_codes * ~both, strict=True),
    ):
        for code, reason in enumerate(reasons, 1):
            for start, end in runs_of(codes == code):
                ends_m = alignment.chainage_m[[max(start - 1, 0), min(end, count - 1)]]
                if end - start >= samples(SHORTEST_M):
                    found.append(UnassessedStretch(float(ends_m.min()), float(ends_m.max()), rail, reason))
    return sorted(found, key=lambda stretch: stretch.from_m)


def _beyond(alignment: Alignment) -> list[UnassessedStretch]:
    """Return the stretches that the inspection covers before the reference begins and after it ends."""
    known = np.flatnonzero(np.isfinite(alignment.place))
    first, last = known[0], known[-1]
    before_m = (alignment.place[first] - first) * STEP_M
    after_m = (
        alignment.inspection.place[-1] - alignment.place[last] - (len(alignment.place) - 1 - last)
    ) * STEP_M
    start_m, end_m = alignment.chainage_m[[0, -1]].tolist()
    ends = ((start_m - float(before_m), start_m), (end_m, end_m + float(after_m)))
    return [
        UnassessedStretch(from_m, to_m, "both", BEYOND)
        for from_m, to_m in ends
        if to_m - from_m >= SHORTEST_M
    ]
