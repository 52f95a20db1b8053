"""Which images show a listed place, and which show healthy track."""

from dataclasses import dataclass
from math import inf

import numpy as np

from models import images
from models.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m, points_in
from models.running import local_mean
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.chainage import SECTION_M
from slabwatch.knowledge import GUARD_M, LISTED_M, Knowledge
from slabwatch.ledger import Entry
from slabwatch.times import DAY_S
from ssl_training.history import History

MIN_IMAGES = 5
MIN_CHANGE_DB = 1.5
SIGNATURE_M = 30
"""Either side of a place: an image's width, with room to shift and stretch."""
MOST_AVERAGED = 400


@dataclass(frozen=True)
class Place:
    kind: str
    point: int
    scans: Ints
    """Those whose image of the point is usable, and shows the defect or asset."""
    signature: F32 | None
    """(band, point): the change that it made, if it came after the baseline."""


def places(history: History, knowledge: Knowledge) -> list[Place]:
    found = (_place(history, entry, knowledge) for entry in knowledge.labels())
    return [place for place in found if place is not None]


def _place(history: History, entry: Entry, knowledge: Knowledge) -> Place | None:
    section = int(entry.chainage_m // SECTION_M)
    point = round(entry.chainage_m) - origin_m(section)
    found = -inf if entry.found is None else entry.found
    repaired = inf if entry.repaired is None else entry.repaired
    scans = np.flatnonzero(
        (history.section == section)
        & (history.merged[:, 0] >= 0)
        & (found <= history.time)
        & (history.time < repaired)
    )
    for (from_m, to_m), time in knowledge.context(inf, (entry.chainage_m, entry.chainage_m)).repairs:
        if from_m <= entry.chainage_m <= to_m:
            scans = scans[~_spans(history, scans, time)]
    if len(scans) < MIN_IMAGES:
        return None
    centre = _measured_centre(_mean_change(history, scans, point))
    signature = None
    if centre is not None:
        point += centre
        signature = _mean_change(history, scans, point)
    scans = scans[images.usable(history.cut(scans, np.full(len(scans), point)))]
    return Place(entry.kind, point, scans, signature) if len(scans) >= MIN_IMAGES else None


def _spans(history: History, scans: Ints, time: float) -> Bools:
    return np.asarray((history.time[history.merged[scans, 0]] <= time) & (time < history.time[scans]))


def _mean_change(history: History, scans: Ints, point: int) -> F32:
    some = scans[:: 1 + len(scans) // MOST_AVERAGED]
    relative = history.planes[some, history.bands :, point - SIGNATURE_M : point + SIGNATURE_M + 1].astype(
        np.float32
    )
    return np.asarray(
        np.nansum(relative, axis=0) / np.maximum((~np.isnan(relative)).sum(axis=0), MIN_IMAGES), np.float32
    )


def _measured_centre(change_db: F32) -> int | None:
    """Metres from the listed place, which is good only to 10 m, to the middle of its change."""
    offsets = np.arange(-SIGNATURE_M, SIGNATURE_M + 1)
    [rise_db] = local_mean(change_db.mean(axis=0, keepdims=True), 3)
    peak = int(np.where(np.abs(offsets) <= LISTED_M, rise_db, -np.inf).argmax())
    if rise_db[peak] < MIN_CHANGE_DB:
        return None
    weights = np.maximum(rise_db - rise_db[peak] / 3, 0) * (np.abs(offsets - offsets[peak]) <= LISTED_M)
    return round(float(np.average(offsets, weights=weights)))


def healthy(history: History, knowledge: Knowledge) -> Bools:
    """(scan, fragment): presumed healthy, being clear of every entry and case until well after its repair."""
    presumed = np.repeat(history.merged[:, :1] >= 0, FRAGMENTS, axis=1)
    doubts = [((entry.chainage_m, entry.chainage_m), entry.repaired) for entry in knowledge.ledger]
    # A dismissal proves nothing: a defect of the day's heat has faded by the night on which a crew goes out.
    doubts += [
        (case.stretch, case.closed_at if case.state == "repaired" else None)
        for case in knowledge.cases
        if case.origin == "das"
    ]
    oldest = history.time[history.merged[:, 0]]
    for (from_m, to_m), repaired in doubts:
        from_m, to_m = from_m - GUARD_M, to_m + GUARD_M
        for section in range(int(from_m // SECTION_M), int(to_m // SECTION_M) + 1):
            scans = (history.section == section) & (oldest <= (inf if repaired is None else repaired + DAY_S))
            presumed[np.ix_(scans, points_in(section, [(from_m, to_m)])[FRAGMENT_POINTS])] = False
    seen = np.array([~np.isnan(planes[-1, FRAGMENT_POINTS]) for planes in history.planes])
    return np.asarray(presumed & seen)
