"""Reads the daily condition record of a stretch of track, at the chainages of the current track map."""

from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, F64
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.reporting.coverage import line_extent
from slabwatch.reporting.scored_places import Placement, ScoredPlaces
from slabwatch.site.knowledge import Stretch
from slabwatch.store.daily_record import STEP_DB, section_days
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps

TRACKS = (1, -1)
"""The tracks in the order of the record's first axis, each named after the direction that usually uses it."""
LEAST_TRAINS = 3
"""A day's mean says something of a place only if at least this many trains measured it."""

Counts = NDArray[np.int16]


@dataclass(frozen=True)
class DailyCondition:
    """The mean change in dB of some places from their healthy levels, on each track and day."""

    chainage_m: F64
    """An array by place: the chainage of each place."""
    day_start: F64
    """An array by day: the Unix time at which each local day began. A day with no record of any place is left
    out.
    """
    change_db: F32
    """An array by track, day and place: the trains' mean change from the healthy level, or NaN if no train
    gave one.
    """
    trains: Counts
    """An array by track, day and place: the number of trains that each value of `change_db` is the mean of.
    """

    def of_one_track(self) -> Self:
        """Return the record of a single track, whose one row holds the trains of both directions."""
        trains = self.trains.sum(axis=0, keepdims=True, dtype=np.int16)
        with np.errstate(invalid="ignore"):
            change_db = np.nansum(self.change_db * self.trains, axis=0, keepdims=True) / trains
        return replace(self, change_db=change_db, trains=trains)


def usual_trains(trains: Counts) -> Counts:
    """Return the median of (track, day, place) numbers of trains over the days that had any, or else 0."""
    days, with_trains = trains.shape[1], np.count_nonzero(trains, axis=1, keepdims=True)
    if not days:
        return with_trains.astype(np.int16)
    return np.take_along_axis(np.sort(trains, axis=1), days - 1 - np.maximum(with_trains - 1, 0) // 2, axis=1)


def fragment_middles(stretch: Stretch) -> F64:
    """Return the chainage of the middle of every fragment that lies at least partly in a stretch."""
    first = int(stretch[0] // FRAGMENT_M)
    return (np.arange(first, max(first + 1, ceil(stretch[1] / FRAGMENT_M))) + 0.5) * FRAGMENT_M


def line_stretch(store: Store) -> Stretch | None:
    """Return the stretch of the fragments whose middles are on the line, or None if no line is known yet."""
    if (extent := line_extent(store, read_maps(store).current)) is None:
        return None
    first, last = extent.end_fragments
    return first * FRAGMENT_M, (max(first, last) + 1) * FRAGMENT_M


def condition_of_stretch(
    store: Store, stretch: Stretch, since: float = -inf, until: float = inf
) -> DailyCondition:
    """Read the record of every fragment that lies at least partly in a stretch of chainage."""
    return condition_at(store, ScoredPlaces(store, read_maps(store), fragment_middles(stretch)), since, until)


def condition_at(store: Store, places: ScoredPlaces, since: float, until: float) -> DailyCondition:
    """Read the record of the fragments at some places, for each day at least partly between two times."""
    stored = list(section_days(store, places.sections, since, until))
    days = np.unique(np.concatenate([np.empty(0), *(records.day for records in stored)]))
    trains = np.zeros((len(TRACKS), len(days), len(places.chainage_m)), np.int16)
    total_db = np.zeros(trains.shape, np.float32)
    # A day on which the map changed has a record under each map, and the two are joined here.
    for records in stored:
        eras = np.searchsorted(places.era_starts, records.time, "right")
        for own in (eras == era for era in np.unique(eras)):
            placement = places.placement(records.time[own][0], records.map_version, records.by_fibre)
            # The extra section stays empty, and stands for every place that has no valid score.
            shape = len(TRACKS), len(days), 2, len(places.sections) + 1, SECTION_M // FRAGMENT_M
            as_scored = np.zeros(shape, np.int16)
            track, day = (1 - records.track * placement.flip) // 2, np.searchsorted(days, records.day)
            section = np.searchsorted(places.sections, records.section)
            as_scored[track[own], day[own], :, section[own]] = records.fragments[own]
            placed = as_scored.reshape(*shape[:3], -1).take(_columns(placement, places.sections), axis=-1)
            total_db += np.multiply(placed[:, :, 0], placed[:, :, 1], dtype=np.float32)
            trains += placed[:, :, 1]
    if not (kept := trains.any(axis=(0, 2))).all():
        days, total_db, trains = days[kept], total_db[:, kept], trains[:, kept]
    with np.errstate(invalid="ignore"):
        total_db /= trains
    total_db *= STEP_DB
    return DailyCondition(places.chainage_m, days.astype(np.float64), total_db, trains)


def _columns(placement: Placement, sections: list[int]) -> NDArray[np.intp]:
    """Return each place's index among these sections' fragments, or −1 if it has no valid score."""
    first = np.searchsorted(sections, placement.section) * (SECTION_M // FRAGMENT_M)
    is_valid = np.isfinite(placement.section) & ~placement.shifted
    return np.where(is_valid, first + placement.fragment, -1).astype(np.intp)
