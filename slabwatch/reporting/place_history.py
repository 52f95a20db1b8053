"""One place's story: the trains that passed it, what they scored, and what people did."""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from slabwatch.cases.case import Case
from slabwatch.observations.fragment_coverage import MISSED_TRAINS
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scan import filed_chainage, track_chainage
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.position.track_map import TrackMap
from slabwatch.reporting.coverage import BLINDING
from slabwatch.site.knowledge import LISTED_M, Work
from slabwatch.store import scan_index
from slabwatch.store.cases import Change, cases_on, changes
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps, read_maps
from slabwatch.store.passages import LONGEST_PASSAGE_S, headings
from slabwatch.store.planned_work import works

SEEN, MASKED, NOT_SCORED, NOT_SCANNED = SIGHTS = "seen", "masked", "not scored", "not scanned"
NO_TRAINS_S = 12 * 3600.0
"""Longer than any night's pause."""


class Pass(NamedTuple):
    """One train at the place."""

    passage_id: str
    time: float
    direction: int
    speed_kmh: float | None
    sight: str
    change_db: float | None = None
    """Over the commissioning baseline; None while that warms up."""
    defect: float | None = None


@dataclass(frozen=True)
class Spell:
    """A time for which the place was not monitored."""

    start: float
    end: float
    reason: str


@dataclass(frozen=True)
class History:
    chainage_m: float
    mapped: bool
    trains: list[Pass]
    unmonitored: list[Spell]
    cases: list[tuple[Case, list[Change]]]
    works: list[Work]


def history(store: Store, chainage_m: float, since: float, until: float, now: float) -> History:
    """The story of the fragment at this chainage of today's map."""
    maps = read_maps(store)
    trains = _trains(store, maps, chainage_m, since, until)
    around = chainage_m - LISTED_M, chainage_m + LISTED_M
    near = [(case, changes(store, case.id)) for case in cases_on(store, around, since, until)]
    planned = [
        work
        for work in works(store)
        if work.from_m <= chainage_m <= work.to_m and max(work.start, since) < min(work.end, until)
    ]
    spells = _unmonitored(trains, since, min(until, now))
    spells += [Spell(work.start, work.end, f"planned work {work.id}") for work in planned]
    last = min(until, max([now, *(train.time for train in trains[-1:])]))
    spells += [
        Spell(start := case.detail.get("since", case.raised_at), case.closed_at or max(start, last), reason)
        for case, _ in near
        if (reason := BLINDING.get(case.kind)) and case.origin == "system"
    ]
    spells.sort(key=lambda spell: spell.start)
    return History(chainage_m, maps.current.mapped, trains, spells, near, planned)


def _scored_at(chainage_m: float, today: TrackMap, then: TrackMap, by_fibre: bool) -> float:
    """The chainage that the map of that time gave this piece of track; NaN if it gave none."""
    if today == then or not (by_fibre or today.splices or then.splices):
        return chainage_m
    fibre_m = today.fibre(np.array([chainage_m]))
    if abs(today.chainage(fibre_m)[0] - chainage_m) > FRAGMENT_M:
        return np.nan
    if by_fibre:
        return round(float(track_chainage(then, fibre_m)[0]), 3)
    return round(float(filed_chainage(then, replace(today, splices=()).chainage(fibre_m))[0]), 3)


def _trains(store: Store, maps: Maps, chainage_m: float, since: float, until: float) -> list[Pass]:
    versions = scan_index.every_map(store)
    scored_m = {
        (today.version, version, by_fibre): _scored_at(chainage_m, today, then, by_fibre)
        for today in maps.maps
        for version, (_, then) in versions.items()
        for by_fibre in (False, True)
    }
    sections = {int(at_m // SECTION_M) for at_m in scored_m.values() if isfinite(at_m)}
    # A train's start and its scan here can lie on either side of the dates asked for.
    wider = since - LONGEST_PASSAGE_S, until + LONGEST_PASSAGE_S
    trains = {}
    turns = {version: then.orientation * maps.current.orientation for version, (_, then) in versions.items()}
    for name, start, direction, speed_kmh, version in headings(store, *wider):
        turn = 1 if speed_kmh is None else turns[version]
        trains[name] = Pass(name, start, direction * turn, speed_kmh, NOT_SCANNED)
    era_starts = dict(zip((each.version for each in maps.maps), maps.starts, strict=True))
    for scan in scan_index.scored_scans(store, sections, *wider):
        today = maps.at(scan.time)
        at_m = scored_m[today.version, scan.map_version, bool(scan.by_fibre)]
        if at_m // SECTION_M != scan.section:
            continue
        speed_kmh = trains[scan.passage_id].speed_kmh if scan.passage_id in trains else None
        direction = scan.direction * (today.orientation if scan.by_fibre else 1)
        sight = NOT_SCORED
        values: list[float] = []
        # Between a splice and its acceptance, shifted fibre was compared with another place's baseline.
        shifted = versions[scan.map_version][0] != era_starts[today.version] and abs(at_m - chainage_m) > 1
        if scan.scores is not None and not shifted:
            seen, *values = Scores.unpack_fragment(scan.scores, int(at_m % SECTION_M // FRAGMENT_M))
            sight, values = (SEEN, values) if seen else (MASKED, [])
        shown = (None if isnan(value) else round(value, 2) for value in values)
        trains[scan.passage_id] = Pass(scan.passage_id, scan.time, direction, speed_kmh, sight, *shown)
    return sorted((train for train in trains.values() if since <= train.time < until), key=lambda t: t.time)


def _unmonitored(trains: list[Pass], since: float, until: float) -> list[Spell]:
    times = [time for time in (since, *(train.time for train in trains), until) if isfinite(time)]
    spells = [Spell(a, b, "no trains are recorded") for a, b in pairwise(times) if b - a > NO_TRAINS_S]
    for direction, name in DIRECTIONS.items():
        one_way = (train for train in trains if train.direction == direction)
        for blind, group in groupby(one_way, lambda train: train.change_db is None):
            run = list(group)
            if blind and len(run) >= MISSED_TRAINS:
                reason = f"{len(run)} trains in a row towards {name} chainage gave no score"
                spells.append(Spell(run[0].time, run[-1].time, reason))
    return spells
