"""Works out, from the stored scores, when a case's change began and what it looks like along the track."""

from collections.abc import Sequence
from math import copysign, inf
from statistics import median
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64
from slabwatch.cases.case import Case
from slabwatch.cases.tally import DECAY, NETWORK, SIZE_MEMORY_TRAINS, SIZED_TRAINS, track_index
from slabwatch.observations.scores import Scores
from slabwatch.reporting.daily_condition import condition_at, fragment_middles
from slabwatch.reporting.place_history import TrainAtPlace, days_at, trains_at
from slabwatch.reporting.scored_places import ScoredPlaces
from slabwatch.site.knowledge import Stretch
from slabwatch.site.tracks import share_a_track
from slabwatch.store import scan_index
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.times import DAY_S

TRAINS_BEFORE_S, DAYS_BEFORE_S = 3 * DAY_S, 120 * DAY_S
"""How long before a case its onset is looked for, among single trains and in the daily record."""
LEAST_CHANGED_DB = 0.75
"""A train or a day shows a change only if it lies at least this far from the place's normal level."""
SAME_PASS_S = 600.0
"""A train's scans of neighbouring sections are taken to be no further apart in time than this."""


class Onset(NamedTuple):
    """The first train or day that showed a change, and the last before it that did not."""

    time: float
    normal_at: float | None
    """None if the earliest measurement that was looked at already showed the change."""
    is_day: bool
    """Whether the times are the starts of days, and not the times of trains."""


class Profile(NamedTuple):
    """The mean change along a stretch of one track, on some trains."""

    chainage_m: F64
    change_db: F64
    """By place; NaN where none of the trains was measured."""
    track: int | None
    trains: int
    since: float
    is_day: bool
    """Whether the trains are those of the day that begins at `since`, and not the newest since then."""


def case_size_db(case: Case) -> float | None:
    """Return an open case's present change, or a closed case's when last announced or repaired."""
    if case.tally is None:
        return None
    if case.is_open:
        return case.tally.change_db
    return (case.state == "repaired" and case.repair and case.repair.before_db) or case.tally.announced_db


def onset(store: Store, case: Case) -> Onset | None:
    """Estimate when a case's change began, or return None if the stored scores do not show a change."""
    if not case.tally or case.chainage_m is None or case.tally.detectors == [NETWORK]:
        return None
    sign, is_gradual = copysign(1, case_size_db(case) or 1), case.tally.detectors[0] == DECAY
    trains = _own_trains(store, case, case.raised_at - TRAINS_BEFORE_S, case.raised_at + SAME_PASS_S)
    shown_db = [sign * (train.change_db or 0.0) for train in trains]
    if (
        trains
        and not is_gradual
        and (first := _first_changed(shown_db, median(shown_db[-SIZED_TRAINS:]) / 2))
    ):
        return Onset(trains[first].time, trains[first - 1].time, is_day=False)
    by_day: dict[float, float] = {}
    # The next day counts too, because a change that began late in a day hardly moves that day's mean.
    for day in days_at(store, case.chainage_m, case.raised_at - DAYS_BEFORE_S, case.raised_at + DAY_S):
        if share_a_track(day.track, case.track):
            by_day[day.start] = max(by_day.get(day.start, -inf), sign * day.change_db)
    starts, shown_db = [*by_day], [*by_day.values()]
    if (first := _first_changed(shown_db, 0 if is_gradual else max(shown_db[-2:], default=0) / 2)) is None:
        return None
    if starts[first] > case.raised_at:
        first = max(first - 1, 0)
    return Onset(starts[first], starts[first - 1] if first else None, is_day=True)


def _first_changed(shown_db: Sequence[float], threshold_db: float) -> int | None:
    """Return the index from which values are mostly over a threshold, as CUSUM estimates a change's time."""
    sums_db = np.cumsum(np.array(shown_db[::-1]) - max(threshold_db, LEAST_CHANGED_DB))
    return len(shown_db) - 1 - int(sums_db.argmax()) if sums_db.max(initial=0) > 0 else None


def _own_trains(store: Store, case: Case, since: float, until: float) -> list[TrainAtPlace]:
    """Return the trains that were measured at a case, on its track."""
    assert case.tally and case.chainage_m is not None
    return [
        train
        for train in trains_at(store, case.chainage_m, since, until)
        if train.change_db is not None and share_a_track(train.likely_track, case.track)
    ]


def profile(
    store: Store, case: Case, stretch: Stretch, began: float, is_single_track: bool
) -> Profile | None:
    """Return the mean change around a case, from trains that passed since its change `began`.

    An open case is shown by the newest trains of its worse track, at the hours at which it shows. A closed
    case, or one whose trains have been pruned, is shown by the day on which it was largest.
    """
    assert case.tally and case.chainage_m is not None
    tally, places = case.tally, ScoredPlaces(store, read_maps(store), fragment_middles(stretch))
    track = (
        None
        if is_single_track
        else case.track or max((1, -1), key=lambda each: abs(tally.track_db[track_index(each)]))
    )
    since, until = max(began, case.updated_at - TRAINS_BEFORE_S), case.updated_at + SAME_PASS_S
    trains = [
        train
        for train in (_own_trains(store, case, since, until) if case.is_open else ())
        if share_a_track(train.likely_track, track) and not tally.hides_at(train.time)
    ][-SIZE_MEMORY_TRAINS:]
    if trains:
        return Profile(
            places.chainage_m, _mean_db(store, places, trains), track, len(trains), trains[0].time, False
        )
    record = condition_at(store, places, max(began, case.updated_at - DAYS_BEFORE_S), case.closed_at or until)
    record, row = (record, track_index(track)) if track else (record.of_one_track(), 0)
    at = int(np.abs(places.chainage_m - case.chainage_m).argmin())
    if not record.trains[row, :, at].any():
        return None
    day = int(np.nanargmax(np.abs(record.change_db[row, :, at])))
    start, count = float(record.day_start[day]), int(record.trains[row, day, at])
    return Profile(places.chainage_m, record.change_db[row, day].astype(float), track, count, start, True)


def _mean_db(store: Store, places: ScoredPlaces, trains: list[TrainAtPlace]) -> F64:
    rows = {train.passage_id: row for row, train in enumerate(trains)}
    change_db = np.full((len(trains), len(places.chainage_m)), np.nan)
    span = trains[0].time - SAME_PASS_S, trains[-1].time + SAME_PASS_S
    for scan in scan_index.scored_scans(store, places.sections, *span):
        if scan.passage_id in rows and scan.scores is not None:
            placement = places.placement(scan.time, scan.map_version, scan.by_fibre)
            here, scores = (
                (placement.section == scan.section) & ~placement.shifted,
                Scores.unpack(scan.scores),
            )
            seen_db = np.where(scores.seen, scores.change_db, np.nan)
            change_db[rows[scan.passage_id], here] = seen_db[placement.fragment[here].astype(int)]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(change_db, axis=0) / np.isfinite(change_db).sum(axis=0))
