"""A scan is each channel's level while one train was over it. Scans are divided into 1 km sections."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slabwatch.arrays import F32, F64
from slabwatch.position.chainage import SECTION_M
from slabwatch.position.track_map import TrackMap

MARGIN_M = 100
"""A section's scan reaches this many metres into each neighbour, so that its ends can be scored too."""
MAX_BANDS = 16


@dataclass(frozen=True, eq=False)
class Scan:
    """The levels of one section's channels while one train was over them."""

    passage_id: str
    section: int
    time: float
    """Unix time at which the middle of the train was at the middle of the scan."""
    direction: int
    """+1 towards increasing chainage, else −1."""
    level_db: F32
    """(band, channel), in dB of the interrogator's own unit; NaN where masked."""
    axis_m: F64
    """An array by channel: each channel's fibre distance or, from a scans file, the chainage that the file
    gave.
    """
    by_fibre: bool
    """Whether `axis_m` is fibre distance.

    A scan from a scans file has chainages instead of fibre distances.
    """
    track_map: TrackMap
    simulated: bool = False
    speed_kmh: float | None = None
    """The train's speed over this section, or None if it is not known."""
    track: int | None = None
    """The track that the train was on: +1 or −1, after the direction that usually uses it.

    Scoring recognises the track, so this is None for a scan that has not been scored.
    """
    train_pruned: bool = False
    """Whether the train had lost other sections to pruning before it was exported. This is not stored."""

    def suits(self, bands: int, simulated: bool, site_simulated: bool) -> bool:
        """Whether the scan can be used together with scans that have this many bands, and are simulated or
        real as given.

        Several bands can be summed into one, but real and simulated scans are never mixed.
        """
        return bands in (1, len(self.level_db)) and simulated == (self.simulated or site_simulated)

    @cached_property
    def chainage_m(self) -> F64:
        """An array by channel: each channel's chainage, or NaN for a channel that is not beside the track."""
        return (track_chainage if self.by_fibre else scans_file_chainage)(self.track_map, self.axis_m)


def track_chainage(track_map: TrackMap, fibre_m: F64) -> F64:
    """Return each channel's chainage, or NaN for a channel in a slack loop or beyond the map."""
    return np.where(track_map.on_track(fibre_m), track_map.chainage(fibre_m), np.nan)


def section_channels(chainage_m: F64) -> dict[int, slice]:
    """Return the slice of channels in each section, margins included.

    The chainages must rise or fall throughout, apart from NaNs.
    """
    beside = np.flatnonzero(np.isfinite(chainage_m))
    order = beside[np.argsort(chainage_m[beside], kind="stable")]
    rising = chainage_m[order]
    sections = {}
    for section in np.unique(rising // SECTION_M).astype(int).tolist():
        start_m = section * SECTION_M
        first, last = np.searchsorted(rising, [start_m - MARGIN_M, start_m + SECTION_M + MARGIN_M])
        sections[section] = slice(int(order[first:last].min()), int(order[first:last].max()) + 1)
    return sections


def scans_file_chainage(track_map: TrackMap, chainage_m: F64) -> F64:
    """Shift a scans file's chainages by the fibre that the map's splices added or removed, since the file
    does not allow for splices.
    """
    if not track_map.splices:
        return chainage_m
    return track_chainage(track_map, replace(track_map, splices=()).fibre(chainage_m))
