"""The history of one place: the trains that passed it, what they scored, and what people did."""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from slabwatch.cases.case import Case
from slabwatch.observations.fragment_coverage import MISSED_TRAINS
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scan import scans_file_chainage, track_chainage
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.position.track_map import TrackMap
from slabwatch.reporting.coverage import UNMONITORED_REASONS
from slabwatch.site.knowledge import LISTED_M, Work
from slabwatch.store import scan_index
from slabwatch.store.cases import Change, cases_on, changes
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps, read_maps
from slabwatch.store.passages import LONGEST_PASSAGE_S, passage_summaries
from slabwatch.store.planned_work import works

SEEN, MASKED, NOT_SCORED, NOT_SCANNED = STATUSES = "seen", "masked", "not scored", "not scanned"
UNSCORED_REASONS = {
    SEEN: "the baseline was still warming up",
    MASKED: "the place was masked, as by deaf fibre, a crossing, a gap or planned work",
    NOT_SCORED: "their scans have not been scored",
    NOT_SCANNED: "they were not scanned at this place",
}
"""Why a train with each status has no rise over the baseline."""
NO_TRAINS_S = 12 * 3600.0
"""A pause of more than this many seconds between trains counts as not monitored. No night is as long."""


class TrainAtPlace(NamedTuple):
    """One train as it passed the place. Its `status` is one of `STATUSES`."""

    passage_id: str
    time: float
    direction: int
    speed_kmh: float | None
    status: str
    change_db: float | None = None
    """The rise over the frozen baseline, or None if there is none, as while the baseline warms up."""
    defect: float | None = None
    """The model's probability of any defect, or None if it made no prediction."""


@dataclass(frozen=True)
class UnmonitoredPeriod:
    """A period in which the place was not monitored, and the reason."""

    start: float
    end: float
    reason: str


@dataclass(frozen=True)
class History:
    """All that is recorded of one place between two times."""

    chainage_m: float
    mapped: bool
    trains: list[TrainAtPlace]
    unmonitored: list[UnmonitoredPeriod]
    cases: list[tuple[Case, list[Change]]]
    works: list[Work]


def history(store: Store, chainage_m: float, since: float, until: float, now: float) -> History:
    """Collect the history of the fragment that lies at this chainage on today's map."""
    maps = read_maps(store)
    trains = _trains(store, maps, chainage_m, since, until)
    around = chainage_m - LISTED_M, chainage_m + LISTED_M
    near = [(case, changes(store, case.id)) for case in cases_on(store, around, since, until)]
    planned = [
        work
        for work in works(store)
        if work.from_m <= chainage_m <= work.to_m and max(work.start, since) < min(work.end, until)
    ]
    periods = _unmonitored(trains, since, min(until, now))
    periods += [UnmonitoredPeriod(work.start, work.end, f"planned work {work.id}") for work in planned]
    last = min(until, max([now, *(train.time for train in trains[-1:])]))
    periods += [
        UnmonitoredPeriod(
            start := case.detail.get("since", case.raised_at), case.closed_at or max(start, last), reason
        )
        for case, _ in near
        if (reason := UNMONITORED_REASONS.get(case.kind)) and case.origin == "system"
    ]
    periods.sort(key=lambda period: period.start)
    return History(chainage_m, maps.current.mapped, trains, periods, near, planned)


def _chainage_when_scored(chainage_m: float, today: TrackMap, then: TrackMap, by_fibre: bool) -> float:
    """Return the chainage that an earlier map gave to this piece of track, or NaN if it gave none."""
    if today == then or not (by_fibre or today.splices or then.splices):
        return chainage_m
    fibre_m = today.fibre(np.array([chainage_m]))
    if abs(today.chainage(fibre_m)[0] - chainage_m) > FRAGMENT_M:
        return np.nan
    if by_fibre:
        return round(float(track_chainage(then, fibre_m)[0]), 3)
    return round(float(scans_file_chainage(then, replace(today, splices=()).chainage(fibre_m))[0]), 3)


def _trains(store: Store, maps: Maps, chainage_m: float, since: float, until: float) -> list[TrainAtPlace]:
    versions = scan_index.every_map(store)
    scored_m = {
        (today.version, version, by_fibre): _chainage_when_scored(chainage_m, today, then, by_fibre)
        for today in maps.maps
        for version, (_, then) in versions.items()
        for by_fibre in (False, True)
    }
    sections = {int(at_m // SECTION_M) for at_m in scored_m.values() if isfinite(at_m)}
    # A train's start and its scan here can lie on either side of the dates asked for.
    wider = since - LONGEST_PASSAGE_S, until + LONGEST_PASSAGE_S
    trains = {}
    flips = {version: then.orientation * maps.current.orientation for version, (_, then) in versions.items()}
    for name, start, direction, speed_kmh, version in passage_summaries(store, *wider):
        flip = 1 if speed_kmh is None else flips[version]
        trains[name] = TrainAtPlace(name, start, direction * flip, speed_kmh, NOT_SCANNED)
    era_starts = dict(zip((each.version for each in maps.maps), maps.starts, strict=True))
    for scan in scan_index.scored_scans(store, sections, *wider):
        today = maps.at(scan.time)
        at_m = scored_m[today.version, scan.map_version, bool(scan.by_fibre)]
        if at_m // SECTION_M != scan.section:
            continue
        speed_kmh = trains[scan.passage_id].speed_kmh if scan.passage_id in trains else None
        direction = scan.direction * (today.orientation if scan.by_fibre else 1)
        status = NOT_SCORED
        values: list[float] = []
        # Between a splice and its acceptance, shifted fibre was compared with another place's baseline.
        shifted = versions[scan.map_version][0] != era_starts[today.version] and abs(at_m - chainage_m) > 1
        if scan.scores is not None and not shifted:
            seen, *values = Scores.unpack_fragment(scan.scores, int(at_m % SECTION_M // FRAGMENT_M))
            status, values = (SEEN, values) if seen else (MASKED, [])
        shown = (None if isnan(value) else round(value, 2) for value in values)
        trains[scan.passage_id] = TrainAtPlace(
            scan.passage_id, scan.time, direction, speed_kmh, status, *shown
        )
    return sorted((train for train in trains.values() if since <= train.time < until), key=lambda t: t.time)


def _unmonitored(trains: list[TrainAtPlace], since: float, until: float) -> list[UnmonitoredPeriod]:
    """Find the periods that had no trains, or in which several trains in a row gave no score."""
    times = [time for time in (since, *(train.time for train in trains), until) if isfinite(time)]
    periods = [
        UnmonitoredPeriod(a, b, "no trains are recorded") for a, b in pairwise(times) if b - a > NO_TRAINS_S
    ]
    for direction, name in DIRECTIONS.items():
        one_way = (train for train in trains if train.direction == direction)
        for unscored, group in groupby(one_way, lambda train: train.change_db is None):
            run = list(group)
            if unscored and len(run) >= MISSED_TRAINS:
                reason = (
                    f"{len(run)} trains in a row, running towards {name} chainage, could not be checked here:"
                    f" {_why_unscored(run)}"
                )
                periods.append(UnmonitoredPeriod(run[0].time, run[-1].time, reason))
    return periods


def _why_unscored(trains: list[TrainAtPlace]) -> str:
    statuses = {train.status for train in trains}
    return ", or ".join(reason for status, reason in UNSCORED_REASONS.items() if status in statuses)
