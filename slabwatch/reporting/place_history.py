"""The history of one place: the trains that passed it, what they scored, and what people did."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import groupby, pairwise
from math import isfinite, isnan, nan
from typing import NamedTuple

import numpy as np

from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import NO_TRAINS
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, REASONS, FragmentState
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scores import Scores
from slabwatch.position.track_map import TrackMap
from slabwatch.reporting.coverage import OVERDUE, UNMONITORED_REASONS
from slabwatch.reporting.daily_condition import TRACKS, condition_at
from slabwatch.reporting.scored_places import ScoredPlaces
from slabwatch.site.knowledge import LISTED_M
from slabwatch.site.planned_work import Work
from slabwatch.site.tracks import share_a_track
from slabwatch.store import scan_index
from slabwatch.store.cases import Change, cases_on, changes
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.passages import LONGEST_PASSAGE_S, passage_summaries
from slabwatch.store.planned_work import works
from slabwatch.times import DAY_S, to_the_day

SEEN, MASKED, NOT_SCORED, NOT_SCANNED = STATUSES = "seen", "masked", "not scored", "not scanned"
UNSCORED_REASONS = {
    SEEN: "the baseline was still warming up",
    MASKED: "the place was masked, as by deaf fibre, a crossing, a gap or planned work",
    NOT_SCORED: "their scans have not been scored",
    NOT_SCANNED: "they were not scanned at this place",
}
"""For each status that a train can have at a place, the reason to show when the train has no score there."""
NO_TRAINS_S = 12 * 3600.0
"""A pause of more than this many seconds between trains counts as not monitored.

The limit is longer than any nightly break in traffic.
"""


class TrainAtPlace(NamedTuple):
    """One train as it passed the place. Its `status` is one of `STATUSES`."""

    passage_id: str
    time: float
    direction: int
    track: int | None
    """The track that the train was on (see `Passage.track`), or None if it is not known."""
    speed_kmh: float | None
    status: str
    change_db: float | None = None
    """The change in dB from the place's healthy level, or None if there is none, as
    while the baseline warms up.
    """
    defect: float | None = None
    """The model's probability of any defect, or None if it made no prediction."""
    is_sparse: bool = False
    """Whether the channels were so far apart here that the place was not monitored, despite any score."""

    @property
    def likely_track(self) -> int:
        """The train's track if that is known, and otherwise the usual track of its direction."""
        return self.track or self.direction


class DayAtPlace(NamedTuple):
    """The place's daily condition record for one track and one local day, which begins at `start`."""

    start: float
    track: int
    trains: int
    change_db: float
    """The place's change in dB from its healthy level, averaged over the day's trains on this track."""

    def date(self, zone: tzinfo) -> str:
        """Write the day's date. Its noon is used, since the site's zone may have changed since."""
        return to_the_day(self.start + DAY_S / 2, zone)


@dataclass(frozen=True)
class UnmonitoredPeriod:
    """A period in which the place was not monitored, and the reason."""

    start: float
    end: float
    reason: str
    track: int | None = None
    """The one track that was not monitored, or None for every track."""


@dataclass(frozen=True)
class History:
    """All that is recorded of one place between two times."""

    chainage_m: float
    track_map: TrackMap
    trains: list[TrainAtPlace]
    days: list[DayAtPlace]
    unmonitored: list[UnmonitoredPeriod]
    cases: list[tuple[Case, list[Change]]]
    works: list[Work]

    @property
    def mapped(self) -> bool:
        return self.track_map.mapped

    def of(self, track: int | None, terms: SiteTerms) -> "History":
        """Return the part of the history that concerns one track, or all of it for None."""
        return replace(
            self,
            trains=[train for train in self.trains if share_a_track(train.likely_track, track)],
            days=[day for day in self.days if share_a_track(day.track, track)],
            unmonitored=[period for period in self.unmonitored if share_a_track(period.track, track)],
            cases=[each for each in self.cases if share_a_track(terms.track(each[0]), track)],
            works=[work for work in self.works if share_a_track(work.track, track)],
        )


def history(store: Store, chainage_m: float, since: float, until: float, now: float) -> History:
    """Collect the history of the fragment that lies at this chainage on the current track map."""
    # The daily record is by whole days, so it is compared with the trains of whole days.
    whole_days = trains_at(store, chainage_m, since - DAY_S, until + DAY_S)
    trains = [train for train in whole_days if since <= train.time < until]
    around = chainage_m - LISTED_M, chainage_m + LISTED_M
    near = [(case, changes(store, case.id)) for case in cases_on(store, around, since, until)]
    planned = [
        work
        for work in works(store)
        if work.from_m <= chainage_m <= work.to_m
        and any(start < min(end, until) for start, end in work.periods(since, until))
    ]
    days = days_at(store, chainage_m, since, until)
    periods = _unmonitored(trains, _pruned_days(days, whole_days), since, min(until, now))
    last = min(until, max([now, *(train.time for train in trains[-1:])]))
    periods += [
        UnmonitoredPeriod(*period, f"planned work {work.id}", work.track)
        for work in planned
        for period in work.periods(since, last if work.window else until)
    ]
    periods += [
        UnmonitoredPeriod(
            start := case.detail.get("since", case.raised_at),
            case.closed_at or max(start, last),
            reason,
            case.track,
        )
        for case, _ in near
        if (reason := OVERDUE if case.kind == NO_TRAINS else UNMONITORED_REASONS.get(case.kind))
        and case.origin == "system"
    ]
    periods.sort(key=lambda period: period.start)
    return History(chainage_m, read_maps(store).current, trains, days, periods, near, planned)


def days_at(store: Store, chainage_m: float, since: float, until: float) -> list[DayAtPlace]:
    """Return the daily condition record of the fragment at this chainage, oldest day first."""
    record = condition_at(store, ScoredPlaces(store, read_maps(store), np.array([chainage_m])), since, until)
    return [
        DayAtPlace(start, track, trains, round(float(record.change_db[row, day, 0]), 2))
        for day, start in enumerate(record.day_start.tolist())
        for row, track in enumerate(TRACKS)
        if (trains := int(record.trains[row, day, 0]))
    ]


def _pruned_days(days: list[DayAtPlace], trains: list[TrainAtPlace]) -> list[float]:
    """Return the start of each day that has lost scans to pruning.

    A day has lost scans if its daily condition record counts more scored trains than the store still holds.
    """
    recorded: Counter[float] = Counter()
    for day in days:
        recorded[day.start] += day.trains
    starts = sorted(recorded)
    stored = Counter(
        _day_of(train.time, starts) for train in trains if train.change_db is not None and not train.is_sparse
    )
    return [start for start in starts if recorded[start] > stored[start]]


def _day_of(time: float, starts: list[float]) -> float | None:
    """Return the start of whichever of these days holds a time, or None if none does."""
    index = bisect_right(starts, time) - 1
    return starts[index] if index >= 0 and time < starts[index] + DAY_S else None


def trains_at(store: Store, chainage_m: float, since: float, until: float) -> list[TrainAtPlace]:
    """Return the stored trains that passed this chainage between two times, oldest first."""
    maps, versions = read_maps(store), scan_index.every_map(store)
    places = ScoredPlaces(store, maps, np.array([chainage_m]))
    # A train's start and its scan here can lie on either side of the dates asked for.
    wider = since - LONGEST_PASSAGE_S, until + LONGEST_PASSAGE_S
    trains = {}
    flips = {version: then.orientation * maps.current.orientation for version, (_, then) in versions.items()}
    for passage in passage_summaries(store, *wider):
        flip = flips[passage.map_version] if passage.tracked else 1
        direction, track = passage.direction * flip, passage.track and passage.track * flip
        trains[passage.id] = TrainAtPlace(
            passage.id, passage.start, direction, track, passage.speed_kmh, NOT_SCANNED
        )
    for scan in scan_index.scored_scans(store, places.sections, *wider):
        placement = places.placement(scan.time, scan.map_version, scan.by_fibre)
        if placement.section[0] != scan.section:
            continue
        # The scan's own speed and track are stored behind its levels, so they would be slow to read.
        known = trains.get(scan.passage_id)
        track, speed_kmh = (known.track, known.speed_kmh) if known else (None, None)
        direction = scan.direction * placement.flip
        status, change_db, defect, is_sparse = NOT_SCORED, nan, nan, False
        if scan.scores is not None and not placement.shifted[0]:
            seen, change_db, defect, is_sparse = Scores.unpack_fragment(
                scan.scores, int(placement.fragment[0])
            )
            status, change_db, defect = (SEEN, change_db, defect) if seen else (MASKED, nan, nan)
        trains[scan.passage_id] = TrainAtPlace(
            scan.passage_id,
            scan.time,
            direction,
            track,
            speed_kmh,
            status,
            _shown(change_db),
            _shown(defect),
            is_sparse,
        )
    return sorted((train for train in trains.values() if since <= train.time < until), key=lambda t: t.time)


def _shown(score: float) -> float | None:
    return None if isnan(score) else round(score, 2)


def _unmonitored(
    trains: list[TrainAtPlace], pruned_days: list[float], since: float, until: float
) -> list[UnmonitoredPeriod]:
    """Find the periods that had no trains, or in which several trains in a row gave no score.

    A day whose scans were pruned counts as monitored, since its record shows that trains were scored.
    """
    watched = [start + hour * 3600 for start in pruned_days for hour in range(25)]
    watched = sorted([time for time in watched if since < time < until] + [train.time for train in trains])
    times = [time for time in (since, *watched, until) if isfinite(time)]

    def is_unscored(train: TrainAtPlace) -> bool:
        return (train.change_db is None or train.is_sparse) and _day_of(train.time, pruned_days) is None

    periods = [
        UnmonitoredPeriod(a, b, "no trains are recorded") for a, b in pairwise(times) if b - a > NO_TRAINS_S
    ]
    for track in DIRECTIONS:
        for unscored, group in groupby(
            (train for train in trains if train.likely_track == track), is_unscored
        ):
            run = list(group)
            if unscored and len(run) >= MISSED_TRAINS:
                reason = f"{len(run)} trains in a row could not be checked here: {_why_unscored(run)}"
                periods.append(UnmonitoredPeriod(run[0].time, run[-1].time, reason, track))
    return periods


def _why_unscored(trains: list[TrainAtPlace]) -> str:
    if any(train.is_sparse for train in trains):
        return REASONS[FragmentState.SPARSE]
    statuses = {train.status for train in trains}
    return ", or ".join(reason for status, reason in UNSCORED_REASONS.items() if status in statuses)
