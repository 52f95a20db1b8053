"""The condition map: each track's daily condition record, as chainage against date.

A long line has more fragments than a screen has pixels, so each cell of the map shows the worst that it
holds. Neither a short defect nor a short unmonitored stretch is averaged away.
"""

from dataclasses import dataclass
from datetime import date
from math import ceil
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64, Bools, Ints
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.daily_condition import (
    LEAST_TRAINS,
    TRACKS,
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
BLOCK_VALUES = 100_000
"""About this many fragment-days are read at once, which bounds the memory that a long map needs."""


class TrackCondition(NamedTuple):
    """One track's part of the map. Each array is by row and column, with the oldest row first."""

    track: int | None
    measured: Bools
    """Whether any train measured any place of the cell."""
    has_gap: Bools
    """Whether some place of the cell was not monitored, or only partly, on some day of the cell."""
    highest_db: F64
    lowest_db: F64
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
    places, shape = ScoredPlaces(store, maps, middle_m[order]), (len(site.tracks.named), days, columns)
    most, fewest = np.zeros((2, *shape), np.int16)
    highest_db, lowest_db = np.zeros((2, *shape))
    block_days = max(1, BLOCK_VALUES // len(middle_m))
    for block in range(0, days, block_days):
        since, until = starts[block] + DAY_S / 2, starts[min(block + block_days, days)] - DAY_S / 2
        record = tracks_of(condition_at(store, places, since - 1, until), site.tracks)
        by_column = len(record.trains), len(record.day_start), per_column, columns
        trains, change_db = record.trains.reshape(by_column), record.change_db.reshape(by_column)
        np.copyto(change_db, 0, where=trains < LEAST_TRAINS)
        at = np.ix_(np.arange(shape[0]), day_numbers(record, starts).clip(0, days - 1))
        for whole, part in ((most, trains.max(2)), (fewest, trains.min(2)), (highest_db, change_db.max(2))):
            np.maximum.at(whole, at, part.astype(whole.dtype))
        np.minimum.at(lowest_db, at, change_db.min(2).astype(float))
    needed = np.maximum(PARTLY_SHARE * usual_trains(most), LEAST_TRAINS)
    is_over = np.array(starts[1:])[:, None] <= now
    has_gap = fewest < np.where(is_over, needed, LEAST_TRAINS)
    rows = np.arange(0, days, row_days)
    layers = (
        np.logical_or.reduceat(most > 0, rows, axis=1),
        np.logical_or.reduceat(has_gap, rows, axis=1),
        np.maximum.reduceat(highest_db, rows, axis=1),
        np.minimum.reduceat(lowest_db, rows, axis=1),
    )
    tracks = [
        TrackCondition(track, *(layer[row] for layer in layers))
        for row, track in existing_tracks(site.tracks, most.max(axis=(1, 2)) > 0)
    ]
    ends_m = float(middle_m[0]) - FRAGMENT_M / 2, float(middle_m[-1]) + FRAGMENT_M / 2
    return ConditionMap(ends_m, per_column * FRAGMENT_M, starts, row_days, maps.current.mapped, tracks)


def largest_change(
    store: Store, stretch: Stretch, track: int | None, since: float, until: float
) -> float | None:
    """Return the place in a stretch whose daily mean changed most, or None if the map shows no change."""
    record = condition_of_stretch(store, stretch, since, until)
    own = [share_a_track(each, track) for each in TRACKS]
    size_db = np.where(record.trains >= LEAST_TRAINS, np.abs(record.change_db), 0)[own].max((0, 1), initial=0)
    return float(record.chainage_m[size_db.argmax()]) if size_db.max() >= RISES_DB[0] else None
