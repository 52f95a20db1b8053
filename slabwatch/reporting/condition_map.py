"""The condition map: each track's daily condition record, as chainage against date.

A long line has more fragments than a screen has pixels, so each cell of the map shows the worst that it
holds. Neither a short defect nor a short unmonitored stretch is averaged away.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from math import ceil
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F32, Bools, Ints
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.daily_condition import (
    LEAST_TRAINS,
    TRACKS,
    Counts,
    DailyCondition,
    condition_at,
    condition_of_stretch,
    fragment_middles,
    usual_trains,
)
from slabwatch.reporting.scored_places import ScoredPlaces
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Stretch
from slabwatch.site.tracks import Tracks, share_a_track
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.times import DAY_S, midnights

MOST_COLUMNS, MOST_ROWS = 500, 122
RISES_DB = 2.0, 4.0, 6.0
"""A rise changes its colour at each of these. The first is also the least drop that is shown."""
PARTLY_SHARE = 0.5
"""A place was only partly monitored on a day on which it had under this share of its usual trains."""
BLOCK_VALUES = 60_000
"""About this many fragment-days are read at once, which bounds the memory that a long map needs."""


class TrackCondition(NamedTuple):
    """One track's part of the map. Each array is by row and column, with the oldest row first."""

    track: int | None
    measured: Bools
    """Whether any train measured any place of the cell."""
    has_gap: Bools
    """Whether some place of the cell was not monitored, or only partly, on some day of the cell."""
    highest_db: F32
    lowest_db: F32
    """The highest and the lowest daily mean in the cell. Zero is always between them."""


@dataclass(frozen=True)
class ConditionMap:
    """The condition of a stretch over some days. The last column and the last row may be only partly used."""

    stretch: Stretch
    column_m: float
    midnights: list[float]
    """The start of each day, followed by the end of the last."""
    row_days: int
    mapped: bool
    tracks: list[TrackCondition]


def tracks_of(record: DailyCondition, tracks: Tracks) -> DailyCondition:
    """Return a record with one row for each of `tracks.named`."""
    return record.of_one_track() if tracks.is_single else record


def existing_tracks(tracks: Tracks, has_had_trains: Bools) -> list[tuple[int, int | None]]:
    """Return each track's row and number. Only its trains show that an unnamed track exists."""
    return [
        (row, track)
        for row, track in enumerate(tracks.named)
        if tracks.usual or has_had_trains[row] or not has_had_trains.any()
    ]


def day_numbers(record: DailyCondition, starts: list[float]) -> Ints:
    """Return the index among `starts` of each of a record's days. Noon is used, as zones can change."""
    return np.searchsorted(starts, record.day_start + DAY_S / 2, "right") - 1


def condition_map(
    store: Store, site: Site, stretch: Stretch, first: date, last: date, now: float
) -> ConditionMap:
    """Read the map of a stretch for the local days from `first` to `last`."""
    middle_m, starts = fragment_middles(stretch), midnights(first, last, site.timezone)
    per_column, days = ceil(len(middle_m) / MOST_COLUMNS), len(starts) - 1
    columns, row_days = ceil(len(middle_m) / per_column), ceil(days / MOST_ROWS)
    # The places are read as (place within its column, column), because NumPy reduces an outer axis faster.
    order = np.arange(columns * per_column).clip(max=len(middle_m) - 1).reshape(columns, -1).T.ravel()
    maps = read_maps(store)
    places, rows = ScoredPlaces(store, maps, middle_m[order]), ceil(days / row_days)
    shape = len(site.tracks.named), rows * row_days, columns
    most, fewest = np.zeros((2, *shape), np.int16)
    highest_db, lowest_db = np.zeros((2, *shape), np.float32)
    by_column = -1, per_column, columns
    for day, day_trains, day_db in _days(store, places, site.tracks, starts):
        trains, change_db = day_trains.reshape(by_column), day_db.reshape(by_column)
        np.copyto(change_db, 0, where=trains < LEAST_TRAINS)
        # A day has two records if the site's zone changed on it.
        most[:, day] += trains.max(1)
        fewest[:, day] += trains.min(1)
        np.maximum(highest_db[:, day], change_db.max(1), out=highest_db[:, day])
        np.minimum(lowest_db[:, day], change_db.min(1), out=lowest_db[:, day])
    has_gap, ended = fewest < LEAST_TRAINS, bisect_right(starts[1:], now)
    has_gap[:, :ended] |= fewest[:, :ended] < PARTLY_SHARE * usual_trains(most)
    has_gap[:, days:] = False
    by_row = shape[0], rows, row_days, columns
    layers = (
        most.reshape(by_row).max(2) > 0,
        has_gap.reshape(by_row).max(2),
        highest_db.reshape(by_row).max(2),
        lowest_db.reshape(by_row).min(2),
    )
    tracks = [
        TrackCondition(track, *(layer[row] for layer in layers))
        for row, track in existing_tracks(site.tracks, most.max(axis=(1, 2)) > 0)
    ]
    ends_m = float(middle_m[0]) - FRAGMENT_M / 2, float(middle_m[-1]) + FRAGMENT_M / 2
    return ConditionMap(ends_m, per_column * FRAGMENT_M, starts, row_days, maps.current.mapped, tracks)


def _days(
    store: Store, places: ScoredPlaces, tracks: Tracks, starts: list[float]
) -> Iterator[tuple[int, Counts, F32]]:
    """Yield the index of each day that has a record, with its (track, place) numbers of trains and means."""
    days, block_days = len(starts) - 1, max(1, BLOCK_VALUES // len(places.chainage_m))
    for first in range(0, days, block_days):
        since, until = starts[first] + DAY_S / 2, starts[min(first + block_days, days)] - DAY_S / 2
        record = tracks_of(condition_at(store, places, since, until), tracks)
        for index, day in enumerate(day_numbers(record, starts).clip(0, days - 1).tolist()):
            yield day, record.trains[:, index], record.change_db[:, index]


def largest_change(
    store: Store, stretch: Stretch, track: int | None, since: float, until: float
) -> float | None:
    """Return the place in a stretch whose daily mean changed most, or None if the map shows no change."""
    record = condition_of_stretch(store, stretch, since, until)
    own = [share_a_track(each, track) for each in TRACKS]
    size_db = np.where(record.trains >= LEAST_TRAINS, np.abs(record.change_db), 0)[own].max((0, 1), initial=0)
    return float(record.chainage_m[size_db.argmax()]) if size_db.max() >= RISES_DB[0] else None
