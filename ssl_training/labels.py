"""Which images show a listed place, which show healthy track, and which are unlabelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy.ndimage import maximum_filter, maximum_filter1d, uniform_filter1d

from models import images
from models.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, origin_m, points_in
from models.running import local_mean
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.chainage import FRAGMENT_M, SECTION_M
from slabwatch.knowledge import GUARD_M, LISTED_M, Knowledge, overlap
from slabwatch.ledger import NO_EVENT, Entry
from slabwatch.times import DAY_S
from ssl_training.history import History

WIDE = 48
"""Points in a training strip: an image's, with room to shift and stretch."""
OFFSETS = np.arange(WIDE) + 1 - WIDE // 2
MIN_IMAGES = 5
DATED_CHANGE_DB, UNDATED_CHANGE_DB = 1.3, 2.5
"""The rise that shows a place to be newer than the baseline. With no date, weather must not pass for it."""
LATELY_TRAINS, MOST_AVERAGED = 100, 400
STEADY_TRAINS = 5
"""The weight of the presumption that a defect is the same at every hour."""
RISEN_DB = 3.5
"""Track that has risen so far is not presumed healthy, even if its row was deleted from the ledger."""
CHANGED_DB, CHANGED_M, CHANGED_TRAINS = 1.3, 13, 12


@dataclass(frozen=True, eq=False)
class Place:
    kind: str
    chainage_m: float
    """The middle of its measured change, or else as listed."""
    point: int
    scans: Ints
    """Those whose image of the point is usable, and shows the defect or asset."""
    signature: F32 | None
    """(band, point): the change that it made, if it came after the baseline."""
    daily: tuple[float, float] = (0.0, 0.0)
    """How that change swells and fades over a day, as the cosine and sine of the hour."""

    def gain(self, time: F64) -> F64:
        return np.asarray(np.maximum(1 + _hour(time) @ self.daily, 0))

    @property
    def fragment(self) -> int:
        return _fragment(self.point)

    def cells(self, most: int) -> Ints:
        """Up to that many, spread over its life."""
        return evenly(self.scans, most) * FRAGMENTS + self.fragment


@dataclass(frozen=True, eq=False)
class Labels:
    """Masks are (scan, fragment)."""

    history: History
    places: list[Place]
    unseen: list[Entry]
    """Those that gave no place."""
    usable: Bools
    healthy: Bools
    """Presumed so, being clear of every entry and case until well after its repair."""

    @cached_property
    def classes(self) -> list[str]:
        return [NO_EVENT, *sorted({place.kind for place in self.places})]

    @cached_property
    def sections(self) -> Ints:
        return np.unique(self.history.section)

    @cached_property
    def chainage_m(self) -> F64:
        """(section, fragment)."""
        return np.array([origin_m(section) + FRAGMENT_POINTS for section in self.sections], np.float64)

    def by_scan(self, along: Bools) -> Bools:
        """A mask of (section, fragment) as one of (scan, fragment)."""
        return along[self.sections.searchsorted(self.history.section)]

    @cached_property
    def changed(self) -> Bools:
        """The peaks of lasting rises, among which unlisted defects are to be found."""
        changed = np.zeros_like(self.usable)
        for scans, rise_db in _lasting_rises(self.history, CHANGED_M):
            peaks = rise_db == maximum_filter1d(rise_db, 2 * round(LISTED_M / FRAGMENT_M) + 1, axis=1)
            changed[scans] = peaks & (rise_db >= CHANGED_DB)
        return changed & self.usable


def _lasting_rises(history: History, metres: int) -> Iterator[tuple[Ints, F32]]:
    """Each run of scans, and its (scan, fragment) change over that length of track and a dozen trains."""
    for scans in history.sequences:
        rise_db = history.planes[scans, images.RELATIVE].mean(axis=1, dtype=np.float32)
        rise_db = np.nan_to_num(local_mean(rise_db, metres)[:, FRAGMENT_POINTS])
        yield scans, uniform_filter1d(rise_db, CHANGED_TRAINS, axis=0)


def evenly(values: Ints, most: int) -> Ints:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(np.int64)]


def label(history: History, knowledge: Knowledge) -> Labels:
    usable = _usable(history, knowledge)
    places: list[Place] = []
    unseen = []
    entries = knowledge.labels()
    for entry in entries:
        if (place := _place(history, usable, entry, _own_track(entry, entries))) is None:
            unseen.append(entry)
        elif not any(_same(place, other) for other in places):
            places.append(place)
    places.sort(key=lambda place: place.chainage_m)
    return Labels(history, places, unseen, usable, usable & _undoubted(history, knowledge))


def _same(one: Place, other: Place) -> bool:
    """A confirmed case is often written into the ledger as well."""
    near = one.kind == other.kind and abs(one.chainage_m - other.chainage_m) < LISTED_M / 2
    return near and bool(np.isin(one.scans, other.scans).any())


def _fragment(point: int) -> int:
    return int(np.abs(FRAGMENT_POINTS - point).argmin())


def _usable(history: History, knowledge: Knowledge) -> Bools:
    """All three trains saw it, and no repair came between them."""
    usable: Bools = history.seen[history.merged].all(axis=1) & (history.merged[:, :1] >= 0)
    oldest = history.time[history.merged[:, 0]]
    for section in np.unique(history.section).tolist():
        first_m = origin_m(section)
        for stretch, time in knowledge.context(history.time[-1], (first_m, first_m + POINTS)).repairs:
            spanning = (history.section == section) & (oldest <= time) & (time < history.time)
            usable[np.ix_(spanning, points_in(section, [stretch])[FRAGMENT_POINTS])] = False
    return usable


def _own_track(entry: Entry, entries: Sequence[Entry]) -> Bools:
    """(point) around the entry, where a change is its own, not a neighbour's. A dated one has first claim."""
    own = np.ones(WIDE, bool)
    for other in entries:
        gap_m = other.chainage_m - entry.chainage_m
        twin = gap_m == 0 or (other.kind == entry.kind and abs(gap_m) <= LISTED_M)
        if abs(gap_m) < WIDE and not twin and overlap(_life(entry), _life(other)):
            yields = entry.found is None and other.found is not None
            own &= np.abs(OFFSETS - gap_m) >= np.maximum(np.abs(OFFSETS), LISTED_M * yields)
    return own


def _life(entry: Entry) -> tuple[float, float]:
    return -inf if entry.found is None else entry.found, inf if entry.repaired is None else entry.repaired


def _place(history: History, usable: Bools, entry: Entry, own: Bools) -> Place | None:
    section = int(entry.chainage_m // SECTION_M)
    point = round(entry.chainage_m) - origin_m(section)
    found, repaired = _life(entry)
    present = (history.section == section) & (found <= history.time) & (history.time < repaired)
    scans = np.flatnonzero(present & usable[:, _fragment(point)])
    if len(scans) < MIN_IMAGES:
        return None
    dated = found > history.time[0]
    change_db = _mean_change(history, scans if dated else scans[-LATELY_TRAINS:], point)
    if (centre := _measured_centre(change_db, own, DATED_CHANGE_DB if dated else UNDATED_CHANGE_DB)) is None:
        return Place(entry.kind, entry.chainage_m, point, scans, None)
    if not dated:
        since = np.cumsum(_shown(history, scans, point, change_db * own)[::-1] - 0.5).argmax()
        scans = scans[-1 - since :]
    point += centre
    scans = scans[usable[scans, _fragment(point)]]
    if len(scans) < MIN_IMAGES:
        return None
    fading = np.interp(OFFSETS + centre, OFFSETS, uniform_filter1d(own.astype(np.float32), FRAGMENT_M))
    signature = _mean_change(history, scans, point) * fading.astype(np.float32)
    hour, shown = _hour(history.time[scans]), _shown(history, scans, point, signature)
    cosine, sine = np.linalg.solve(hour.T @ hour + STEADY_TRAINS * np.eye(2), hour.T @ (shown - 1))
    return Place(entry.kind, origin_m(section) + point, point, scans, signature, (cosine, sine))


def _hour(time: F64) -> F64:
    return np.stack([np.cos(2 * np.pi * time / DAY_S), np.sin(2 * np.pi * time / DAY_S)], axis=-1)


def _changes(history: History, scans: Ints, point: int) -> F32:
    """(scan, band, point)."""
    strips = images.cut(history.planes, scans[:, None], np.full(len(scans), point), WIDE)
    return strips[:, 0, images.RELATIVE].astype(np.float32)


def _mean_change(history: History, scans: Ints, point: int) -> F32:
    changes = _changes(history, evenly(scans, MOST_AVERAGED), point)
    counts = np.maximum((~np.isnan(changes)).sum(axis=0), MIN_IMAGES)
    return np.asarray(np.nansum(changes, axis=0) / counts, np.float32)


def _shown(history: History, scans: Ints, point: int, change_db: F32) -> F32:
    """How much of this change each scan shows."""
    return np.asarray(
        np.nansum(_changes(history, scans, point) * change_db, axis=(1, 2)) / (change_db**2).sum()
    )


def _measured_centre(change_db: F32, own: Bools, least_db: float) -> int | None:
    """Metres from the listed place, which is good only to 10 m, to the middle of its change."""
    [rise_db] = local_mean(change_db.mean(axis=0, keepdims=True), 3)
    peaks = own & (np.abs(OFFSETS) <= LISTED_M) & (rise_db == maximum_filter1d(rise_db, 3))
    peak = int(np.where(peaks, rise_db, -np.inf).argmax())
    if not peaks.any() or rise_db[peak] < least_db:
        return None
    weights = np.maximum(rise_db - rise_db[peak] / 3, 0) * own * (np.abs(OFFSETS - OFFSETS[peak]) <= LISTED_M)
    return round(float(np.average(OFFSETS, weights=weights)))


def _undoubted(history: History, knowledge: Knowledge) -> Bools:
    undoubted = np.ones((len(history.time), FRAGMENTS), bool)
    doubts = [((entry.chainage_m, entry.chainage_m), entry.repaired) for entry in knowledge.ledger]
    # A dismissal proves nothing: a defect of the day's heat has faded by the night on which a crew goes out.
    doubts += [
        (case.stretch, None if case.state == "dismissed" else case.closed_at)
        for case in knowledge.cases
        if case.origin != "system"
    ]
    oldest = history.time[history.merged[:, 0]]
    for (from_m, to_m), ended in doubts:
        from_m, to_m = from_m - GUARD_M, to_m + GUARD_M
        for section in range(int(from_m // SECTION_M), int(to_m // SECTION_M) + 1):
            scans = (history.section == section) & (oldest <= (inf if ended is None else ended + DAY_S))
            undoubted[np.ix_(scans, points_in(section, [(from_m, to_m)])[FRAGMENT_POINTS])] = False
    for scans, rise_db in _lasting_rises(history, FRAGMENT_M):
        reach = 2 * images.trains_needed(history.interval) + 1, 2 * round(LISTED_M / FRAGMENT_M) + 1
        undoubted[scans] &= maximum_filter(rise_db, reach) < RISEN_DB
    return undoubted
