"""Each channel's level while one train was over it, and the sections by which such scans go."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slabwatch.arrays import F32, F64
from slabwatch.position.chainage import SECTION_M
from slabwatch.position.track_map import TrackMap

MARGIN_M = 100
"""A section's scan reaches this far into its neighbours, so that its ends have their context."""
MAX_BANDS = 16


@dataclass(frozen=True, eq=False)
class Scan:
    """One train over one section."""

    passage_id: str
    section: int
    time: float
    """Unix time at which the middle of the train was at the middle of the scan."""
    direction: int
    """+1 towards increasing chainage, else −1."""
    level_db: F32
    """(band, channel), in dB of the interrogator's own unit; NaN where masked."""
    axis_m: F64
    """(channel): its distance along the fibre or, from a scans file, the chainage that the file gave."""
    by_fibre: bool
    track_map: TrackMap
    simulated: bool = False

    def suits(self, bands: int, simulated: bool, site_simulated: bool) -> bool:
        """Whether it can join a history of that kind. Bands add up to one; real and simulated never mix."""
        return bands in (1, len(self.level_db)) and simulated == (self.simulated or site_simulated)

    @cached_property
    def chainage_m(self) -> F64:
        """(channel); NaN for a channel that is not beside the track."""
        return (track_chainage if self.by_fibre else filed_chainage)(self.track_map, self.axis_m)


def track_chainage(track_map: TrackMap, fibre_m: F64) -> F64:
    """Each channel's chainage; NaN in slack and beyond the map."""
    return np.where(track_map.on_track(fibre_m), track_map.chainage(fibre_m), np.nan)


def section_channels(chainage_m: F64) -> dict[int, slice]:
    """The channels of each section that these (monotonic, or NaN) chainages enter, margins included."""
    beside = np.flatnonzero(np.isfinite(chainage_m))
    order = beside[np.argsort(chainage_m[beside], kind="stable")]
    rising = chainage_m[order]
    sections = {}
    for section in np.unique(rising // SECTION_M).astype(int).tolist():
        start_m = section * SECTION_M
        first, last = np.searchsorted(rising, [start_m - MARGIN_M, start_m + SECTION_M + MARGIN_M])
        sections[section] = slice(int(order[first:last].min()), int(order[first:last].max()) + 1)
    return sections


def filed_chainage(track_map: TrackMap, chainage_m: F64) -> F64:
    """Where a scans file's points truly lie: they are in chainage already, but know of no splice."""
    if not track_map.splices:
        return chainage_m
    return track_chainage(track_map, replace(track_map, splices=()).fibre(chainage_m))
