"""Which images show a listed place, which show healthy track, and which are unlabelled."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy.ndimage import maximum_filter, maximum_filter1d, uniform_filter1d

from models.classifier import images
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, origin_m, points_in
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import GUARD_M, LISTED_M, Knowledge
from slabwatch.site.ledger import NO_EVENT, Entry
from slabwatch.times import DAY_S
from ssl_training.data.labelled_places import Place, find_place
from ssl_training.data.scan_history import History

RISEN_DB = 3.5
"""Track that has risen so far is not presumed healthy, even if its row was deleted from the ledger."""
CHANGED_DB, CHANGED_M, CHANGED_TRAINS = 1.3, 13, 12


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


def label(history: History, knowledge: Knowledge) -> Labels:
    usable = _usable(history, knowledge)
    places: list[Place] = []
    unseen = []
    for entry in knowledge.labels():
        if (place := find_place(history, usable, entry, knowledge)) is None:
            unseen.append(entry)
        elif not any(_same(place, other) for other in places):
            places.append(place)
    places.sort(key=lambda place: place.chainage_m)
    return Labels(history, places, unseen, usable, usable & _undoubted(history, knowledge))


def _same(one: Place, other: Place) -> bool:
    """A confirmed case is often written into the ledger as well."""
    near = one.kind == other.kind and abs(one.chainage_m - other.chainage_m) < LISTED_M / 2
    return near and bool(np.isin(one.scans, other.scans).any())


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
