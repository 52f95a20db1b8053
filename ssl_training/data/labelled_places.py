"""A listed defect or asset as the scans show it: where it truly is, since when, and the change it made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from models.classifier import images
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import LISTED_M, Knowledge, overlap
from slabwatch.site.ledger import Entry
from slabwatch.times import DAY_S
from ssl_training.data.scan_history import History

WIDE = 48
"""Points in a training strip: an image's, with room to shift and stretch."""
OFFSETS = np.arange(WIDE) + 1 - WIDE // 2
MIN_IMAGES = 5
DATED_CHANGE_DB, UNDATED_CHANGE_DB = 1.3, 2.5
"""The rise that shows a place to be newer than the baseline. With no date, weather must not pass for it."""
LATELY_TRAINS, MOST_AVERAGED = 100, 400
STEADY_TRAINS = 5
"""The weight of the presumption that a defect is the same at every hour."""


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


def evenly(values: Ints, most: int) -> Ints:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(np.int64)]


def find_place(history: History, usable: Bools, entry: Entry, knowledge: Knowledge) -> Place | None:
    """None if too few of the `usable` (scan, fragment) images show it."""
    section = int(entry.chainage_m // SECTION_M)
    point = round(entry.chainage_m) - origin_m(section)
    found, repaired = _life(entry)
    present = (history.section == section) & (found <= history.time) & (history.time < repaired)
    scans = np.flatnonzero(present & usable[:, _fragment(point)])
    if len(scans) < MIN_IMAGES:
        return None
    old = Place(entry.kind, entry.chainage_m, point, scans, None)
    # A baseline begun afresh, on a new channel spacing or after work nearby, hides the defect.
    repairs = knowledge.context(history.time[-1], spot := (entry.chainage_m, entry.chainage_m)).repairs
    begun = [history.time[0], *sorted(time for stretch, time in repairs if overlap(stretch, spot))]
    eras = zip(begun, np.split(scans, history.time[scans].searchsorted(begun[1:])), strict=True)
    own = _own_track(entry, knowledge.labels())
    appeared = (
        _appeared(history, usable, replace(old, scans=era), own, dated=found > since)
        for since, era in eras
        if len(era) >= MIN_IMAGES
    )
    return max(filter(None, appeared), key=lambda place: len(place.scans), default=old)


def _appeared(history: History, usable: Bools, listed: Place, own: Bools, dated: bool) -> Place | None:
    """The place as its change against one baseline shows it, if there is such a change."""
    scans, point = listed.scans, listed.point
    change_db = _mean_change(history, scans if dated else scans[-LATELY_TRAINS:], point)
    if (centre := _measured_centre(change_db, own, DATED_CHANGE_DB if dated else UNDATED_CHANGE_DB)) is None:
        return None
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
    return Place(listed.kind, round(listed.chainage_m) + centre, point, scans, signature, (cosine, sine))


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


def _fragment(point: int) -> int:
    return int(np.abs(FRAGMENT_POINTS - point).argmin())
