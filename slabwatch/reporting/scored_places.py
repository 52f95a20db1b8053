"""Finds where a chainage of the current track map lies in scores that were stored under earlier maps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.observations.scan import scans_file_chainage, track_chainage
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.position.track_map import TrackMap
from slabwatch.store import scan_index
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps


class Placement(NamedTuple):
    """Where some places lie in the scores that were made under one track map, between two splices of the
    fibre.

    Each array has one value for each place.
    """

    section: F64
    """The section in which the place was scored, or NaN if that map did not cover the place."""
    fragment: F64
    """The number of the place's fragment within that section."""
    shifted: Bools
    """Whether the place's scores are invalid, because a splice had shifted the fibre and the track map had
    not yet been corrected for it.
    """
    flip: int
    """The factor, +1 or −1, that turns a stored direction or track into one along the current track map's
    chainage.
    """


class ScoredPlaces:
    """Some chainages of the current track map, with the section and fragment in which each was scored under
    every earlier map.
    """

    def __init__(self, store: Store, maps: Maps, chainage_m: F64) -> None:
        self.chainage_m, self.era_starts, self._maps = chainage_m, maps.starts, maps
        self._placements: dict[tuple[str, str, bool], Placement] = {}
        for version, (era_then, then) in scan_index.every_map(store).items():
            for era, today in zip(maps.starts, maps.maps, strict=True):
                for by_fibre in (False, True):
                    scored_m = _chainage_when_scored(chainage_m, today, then, by_fibre)
                    self._placements[today.version, version, by_fibre] = Placement(
                        section=scored_m // SECTION_M,
                        fragment=scored_m % SECTION_M // FRAGMENT_M,
                        shifted=(era_then != era) & (np.abs(scored_m - chainage_m) > 1),
                        flip=today.orientation if by_fibre else 1,
                    )
        sections = np.unique([placement.section for placement in self._placements.values()])
        self.sections: list[int] = sections[np.isfinite(sections)].astype(int).tolist()
        """Every section in which any of the places may have been scored."""

    def placement(self, time: float, map_version: str, by_fibre: int) -> Placement:
        """Return where the places lie in scores that were made at this time and under this map."""
        return self._placements[self._maps.at(time).version, map_version, bool(by_fibre)]


def _chainage_when_scored(chainage_m: F64, today: TrackMap, then: TrackMap, by_fibre: bool) -> F64:
    """Return the chainage that an earlier map gave to each piece of track, or NaN where it gave none."""
    if today == then or not (by_fibre or today.splices or then.splices):
        return chainage_m
    fibre_m = today.fibre(chainage_m)
    if by_fibre:
        scored_m = track_chainage(then, fibre_m)
    else:
        scored_m = scans_file_chainage(then, replace(today, splices=()).chainage(fibre_m))
    return np.where(np.abs(today.chainage(fibre_m) - chainage_m) > FRAGMENT_M, np.nan, scored_m.round(3))
