"""Labels a site's images: each one shows a listed place, or healthy track, or is left unlabelled."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from math import inf

import numpy as np
from scipy.ndimage import maximum_filter, maximum_filter1d, uniform_filter1d

from models.classifier import images
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, origin_m, points_in
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.cases.case import UNKNOWN, Case
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import GUARD_M, LISTED_M, Knowledge, overlap
from slabwatch.site.ledger import NO_EVENT, Entry
from slabwatch.times import DAY_S
from ssl_training.data.labelled_places import LabelledPlace, find_place
from ssl_training.data.scan_history import ScanHistory

RISEN_DB = 2.5
"""Track whose level has risen by this many dB is not presumed healthy, even if the ledger lists nothing
there.
"""
CHANGED_DB = 1.3
"""A lasting rise of this many dB marks a place that may hold an unlisted defect."""
CHANGED_M = 13
"""The length of track over which a rise is averaged before it is compared with `CHANGED_DB`."""
CHANGED_TRAINS = 12
"""A rise is averaged over this many trains, so that only a lasting one counts."""
MAX_UNLISTED = 60
"""At most this many of the newest unconfirmed cases are used as unlisted defects, to bound the work."""

WritePosition = Callable[[float], str]
"""A function that writes a chainage as the site's people do, such as K41+250."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A site's scan history, with what is known about each of its images. The masks are (scan, fragment)."""

    history: ScanHistory
    places: list[LabelledPlace]
    unused_entries: list[Entry]
    """The ledger entries that too few images show, and which training therefore leaves out."""
    unchanged: list[LabelledPlace]
    """The places that show no change, and are left out because others of their kind were seen to appear.

    Such a defect is older than the monitoring, or the prediction of healthy track has absorbed it. Its images
    would teach the model that healthy track is a defect.
    """
    unlisted: list[tuple[Case, LabelledPlace]]
    """The cases that show a lasting rise whose kind nobody has given, each with its place."""
    usable: Bools
    """The images that all three trains measured, with no repair between those trains."""
    healthy: Bools
    """The images that are presumed healthy, being far from every entry and case until a day after
    its repair.
    """
    zone: tzinfo
    """The site's time zone, in which the network detector divides the day."""
    position: WritePosition

    @cached_property
    def classes(self) -> list[str]:
        return [NO_EVENT, *sorted({place.kind for place in self.places})]

    @cached_property
    def sections(self) -> Ints:
        return np.unique(self.history.section)

    @cached_property
    def chainage_m(self) -> F64:
        """The chainage of every fragment, as (section, fragment)."""
        return np.array([origin_m(section) + FRAGMENT_POINTS for section in self.sections], np.float64)

    def by_scan(self, along: Bools) -> Bools:
        """Expand a mask of track (section, fragment) into a mask of images (scan, fragment)."""
        return along[self.sections.searchsorted(self.history.section)]

    @cached_property
    def changed(self) -> Bools:
        """The images at the peak of a lasting rise, which is where unlisted defects are most likely."""
        changed = np.zeros_like(self.usable)
        for scans, rise_db in _lasting_rises(self.history, CHANGED_M):
            peaks = rise_db == maximum_filter1d(rise_db, 2 * round(LISTED_M / FRAGMENT_M) + 1, axis=1)
            changed[scans] = peaks & (rise_db >= CHANGED_DB)
        return changed & self.usable


def _lasting_rises(history: ScanHistory, metres: int) -> Iterator[tuple[Ints, F32]]:
    """Yield each run of scans with its rise in dB (scan, fragment), averaged over `metres` and several
    trains.
    """
    for scans in history.sequences:
        rise_db = history.planes[scans, images.RELATIVE].mean(axis=1, dtype=np.float32)
        rise_db = np.nan_to_num(local_mean(rise_db, metres)[:, FRAGMENT_POINTS])
        yield scans, uniform_filter1d(rise_db, CHANGED_TRAINS, axis=0)


def label(history: ScanHistory, knowledge: Knowledge, position: WritePosition) -> Labels:
    """Find every listed place in the history, and mark which images are usable and which are healthy."""
    usable = _usable(history, knowledge)
    places: list[LabelledPlace] = []
    unused_entries = []
    for entry in knowledge.labels():
        if (place := find_place(history, usable, entry, knowledge)) is None:
            unused_entries.append(entry)
        elif not any(_same_place(place, other) for other in places):
            places.append(place)
    places.sort(key=lambda place: place.chainage_m)
    appeared = Counter(place.kind for place in places if place.signature is not None)
    unchanged = [place for place in places if place.signature is None and appeared[place.kind] >= 2]
    return Labels(
        history,
        [place for place in places if place not in unchanged],
        unused_entries,
        unchanged,
        _unlisted(history, usable, knowledge),
        usable,
        usable & _presumed_healthy(history, knowledge),
        knowledge.zone,
        position,
    )


def _unlisted(history: ScanHistory, usable: Bools, knowledge: Knowledge) -> list[tuple[Case, LabelledPlace]]:
    """Find the defect of each case that nobody has confirmed or dismissed, and that no label explains."""
    entries = knowledge.labels()
    found: list[tuple[Case, LabelledPlace]] = []
    for case in sorted(knowledge.cases, key=lambda case: -case.raised_at):
        if case.origin != "das" or case.chainage_m is None or case.state == "dismissed":
            continue
        if len(found) == MAX_UNLISTED or any(
            overlap(entry.stretch, case.stretch, LISTED_M) and case.raised_at < (entry.repaired_by or inf)
            for entry in entries
        ):
            continue
        entry = Entry(UNKNOWN, case.chainage_m, case.raised_at, case.closed_at, track=case.track)
        place = find_place(history, usable, entry, knowledge)
        if place and place.signature is not None and not any(_same_place(place, other) for _, other in found):
            found.append((case, place))
    return found


def _same_place(one: LabelledPlace, other: LabelledPlace) -> bool:
    """Whether two places are one defect, as when a confirmed case was also written into the ledger."""
    near = one.kind == other.kind and abs(one.chainage_m - other.chainage_m) < LISTED_M / 2
    return near and bool(np.isin(one.scans, other.scans).any())


def _usable(history: ScanHistory, knowledge: Knowledge) -> Bools:
    """The (scan, fragment) images that all three trains measured, with no repair between those trains."""
    usable: Bools = history.seen[history.merged].all(axis=1) & (history.merged[:, :1] >= 0)
    oldest = history.time[history.merged[:, 0]]
    for section in np.unique(history.section).tolist():
        first_m = origin_m(section)
        for stretch, time in knowledge.context(history.time[-1], (first_m, first_m + POINTS)).repairs:
            spanning = (history.section == section) & (oldest <= time) & (time < history.time)
            usable[np.ix_(spanning, points_in(section, [stretch])[FRAGMENT_POINTS])] = False
    return usable


def _presumed_healthy(history: ScanHistory, knowledge: Knowledge) -> Bools:
    healthy = np.ones((len(history.time), FRAGMENTS), bool)
    suspect_stretches = [(entry.stretch, entry.repaired) for entry in knowledge.ledger]
    # A dismissed case does not prove the track healthy: a defect that shows in the day's heat may have
    # faded by the night on which the crew went out.
    suspect_stretches += [
        (case.stretch, None if case.state == "dismissed" else case.closed_at)
        for case in knowledge.cases
        if case.origin != "system"
    ]
    oldest = history.time[history.merged[:, 0]]
    for (from_m, to_m), ended in suspect_stretches:
        from_m = from_m - GUARD_M
        to_m = to_m + GUARD_M
        for section in range(int(from_m // SECTION_M), int(to_m // SECTION_M) + 1):
            scans = (history.section == section) & (oldest <= (inf if ended is None else ended + DAY_S))
            healthy[np.ix_(scans, points_in(section, [(from_m, to_m)])[FRAGMENT_POINTS])] = False
    for scans, rise_db in _lasting_rises(history, FRAGMENT_M):
        reach = 2 * images.trains_needed(history.interval) + 1, 2 * round(LISTED_M / FRAGMENT_M) + 1
        healthy[scans] &= maximum_filter(rise_db, reach) < RISEN_DB
    return healthy
