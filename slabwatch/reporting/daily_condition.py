"""Reads the daily condition record of a stretch of track, at the chainages of the current track map."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from slabwatch.arrays import F64, Ints
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.scored_places import ScoredPlaces
from slabwatch.site.knowledge import Stretch
from slabwatch.store.daily_record import section_days
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps

TRACKS = (1, -1)
"""The tracks in the order of the record's first axis, each named after the direction that usually uses it."""


@dataclass(frozen=True)
class DailyCondition:
    """The mean change in dB of some places from their baselines, on each track and day."""

    chainage_m: F64
    """An array by place: the chainage of each place."""
    day_start: F64
    """An array by day: the Unix time at which each local day began. A day with no record of any place is left
    out.
    """
    change_db: F64
    """An array by track, day and place: the mean of the trains' change over the baseline, or NaN if no train
    gave one.
    """
    trains: Ints
    """An array by track, day and place: the number of trains that each value of `change_db` is the mean of.
    """


def condition_of_stretch(
    store: Store, stretch: Stretch, since: float = -inf, until: float = inf
) -> DailyCondition:
    """Read the record of every fragment that lies at least partly in a stretch of chainage."""
    first = int(stretch[0] // FRAGMENT_M)
    fragments = np.arange(first, max(first + 1, ceil(stretch[1] / FRAGMENT_M)))
    return condition_at(store, (fragments + 0.5) * FRAGMENT_M, since, until)


def condition_at(store: Store, chainage_m: F64, since: float, until: float) -> DailyCondition:
    """Read the record of the fragments at these chainages, for each day at least partly between two times."""
    places = ScoredPlaces(store, read_maps(store), chainage_m)
    records = list(section_days(store, places.sections, since, until))
    days, day_index = np.unique([record.day for record in records], return_inverse=True)
    trains = np.zeros((len(TRACKS), len(days), len(chainage_m)), np.int64)
    total_db = np.zeros(trains.shape)
    # A day on which the map changed has a record under each map, and the two are joined here.
    for record, day in zip(records, day_index, strict=True):
        placement = places.placement(record.time, record.map_version, record.by_fibre)
        here = np.flatnonzero((placement.section == record.section) & ~placement.shifted)
        mean_db, count = (each[placement.fragment[here].astype(int)] for each in record.unpack())
        track = TRACKS.index(record.track * placement.flip)
        total_db[track, day, here] += mean_db * count
        trains[track, day, here] += count
    kept = trains.any(axis=(0, 2))
    with np.errstate(invalid="ignore"):
        total_db /= trains
    return DailyCondition(chainage_m, days[kept].astype(np.float64), total_db[:, kept], trains[:, kept])
