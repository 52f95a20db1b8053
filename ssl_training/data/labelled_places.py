"""Finds a listed defect or asset in the scans: exactly where it is, since when, and what change it made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from models.classifier import images
from models.classifier.mean_image import middle_of_rise
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import LISTED_M, Knowledge, overlap
from slabwatch.site.ledger import Entry
from slabwatch.times import DAY_S
from ssl_training.data.scan_history import ScanHistory

TRAINING_WIDTH = 48
"""The length of a training strip in points.

A training strip is wider than an image, so that augmentation has room to shift and stretch it.
"""
OFFSETS = np.arange(TRAINING_WIDTH) + 1 - TRAINING_WIDTH // 2
"""The distance in metres of each point of a training strip from the strip's middle."""
MIN_IMAGES = 5
"""A listed place is used for training only if at least this many images show it."""
DATED_CHANGE_DB = 1.3
"""A defect with a `found` date counts as seen to appear if it rose this far over the healthy level."""
UNDATED_CHANGE_DB = 2.5
"""A defect with no date, or an asset, needs a larger rise, because it was most likely always there."""
PLAINEST_TRAINS = 100
"""A place's change is first measured over this many trains in a row, when it was at its largest."""
SHOWING_TRAINS, SHOWING_SHARE = 24, 0.4
"""An image is labelled if this many of its track's trains around it show this share of the change.

The other images come before an undated defect appeared, or after its change became part of the usual level.
"""
MAX_AVERAGED_SCANS = 400
"""A place's mean change is taken over at most this many scans, to bound the work."""
STEADY_TRAINS = 5
"""The fit of a defect's daily cycle is pulled towards no cycle at all, with the weight of this many
trains.
"""


@dataclass(frozen=True, eq=False)
class LabelledPlace:
    """A defect or asset from the ledger or a confirmed case, with the scans that show it."""

    kind: str
    chainage_m: float
    """The middle of the place's measured change, or the listed chainage if no change was measured."""
    point: int
    """The index of the place on its section's grid of one point a metre."""
    scans: Ints
    """The indices of the scans whose image of the place is usable and shows the defect or asset."""
    signature: F32 | None
    """The change in dB that the place made, as (band, point), or None if it was not seen to appear."""
    daily: tuple[float, float] = (0.0, 0.0)
    """The daily cycle of the change's strength, as coefficients of the cosine and sine of the time of day."""

    def gain(self, time: F64) -> F64:
        """The factor by which the daily cycle multiplies the defect's mean change at each of the
        given times.
        """
        return np.asarray(np.maximum(1 + _time_of_day(time) @ self.daily, 0))

    @property
    def fragment(self) -> int:
        return _fragment(self.point)

    def cells(self, most: int) -> Ints:
        """Up to `most` of the place's images, spread evenly over its lifetime, as cell numbers (a cell is one
        fragment of one scan).
        """
        return evenly_spaced(self.scans, most) * FRAGMENTS + self.fragment


def evenly_spaced(values: Ints, most: int) -> Ints:
    """Up to `most` of the values, taken at even steps from the first to the last."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(np.int64)]


def find_place(
    history: ScanHistory, usable: Bools, entry: Entry, knowledge: Knowledge
) -> LabelledPlace | None:
    """Locate a ledger entry in the scans, or return None if too few `usable` (scan, fragment)
    images show it.
    """
    section = int(entry.chainage_m // SECTION_M)
    point = round(entry.chainage_m) - origin_m(section)
    found, repaired = _lifetime(entry)
    present = (history.section == section) & (found <= history.time) & (history.time < repaired)
    if entry.track is not None:  # the other track's trains do not show the defect
        present &= history.track == entry.track
    scans = np.flatnonzero(present & usable[:, _fragment(point)])
    if len(scans) < MIN_IMAGES:
        return None
    old = LabelledPlace(entry.kind, entry.chainage_m, point, scans, None)
    own = _own_points(entry, knowledge.labels())
    least_db = DATED_CHANGE_DB if found > history.time[0] else UNDATED_CHANGE_DB
    # A defect of one track shows at only half of its size in the mean of both, so each is tried alone too.
    by_track = (scans[history.track[scans] == track] for track in (1, -1) if entry.track is None)
    tries = (replace(old, scans=each) for each in (scans, *by_track) if len(each) >= MIN_IMAGES)
    return next(filter(None, (_appeared(history, usable, each, own, least_db) for each in tries)), old)


def _appeared(
    history: ScanHistory, usable: Bools, listed: LabelledPlace, own: Bools, least_db: float
) -> LabelledPlace | None:
    """The listed place, moved to the middle of its rise and kept to the scans that show it, or None if it
    never rose by `least_db`.
    """
    scans = listed.scans
    point = listed.point
    rises_db = np.nan_to_num(_changes(history, scans, point).mean(axis=1))
    lasting_db = uniform_filter1d(rises_db * own * (np.abs(OFFSETS) <= LISTED_M), PLAINEST_TRAINS, axis=0)
    first = np.clip(lasting_db.max(axis=1).argmax() - PLAINEST_TRAINS // 2, 0, None)
    change_db = _mean_change(history, scans[: first + PLAINEST_TRAINS][-PLAINEST_TRAINS:], point)
    if (centre := _measured_centre(change_db, own, least_db)) is None:
        return None
    shown = _change_strength(history, scans, point, change_db * own)
    for track in (np.flatnonzero(history.track[scans] == each) for each in (1, -1)):
        for run in np.split(track, 1 + np.flatnonzero(np.diff(history.time[scans[track]]) > DAY_S)):
            shown[run] = uniform_filter1d(shown[run], SHOWING_TRAINS)
    point += centre
    scans = scans[(shown >= SHOWING_SHARE) & usable[scans, _fragment(point)]]
    if len(scans) < MIN_IMAGES:
        return None
    fading = np.interp(OFFSETS + centre, OFFSETS, uniform_filter1d(own.astype(np.float32), FRAGMENT_M))
    signature = _mean_change(history, scans, point) * fading.astype(np.float32)
    time_of_day = _time_of_day(history.time[scans])
    strength = _change_strength(history, scans, point, signature)
    cosine, sine = np.linalg.solve(
        time_of_day.T @ time_of_day + STEADY_TRAINS * np.eye(2), time_of_day.T @ (strength - 1)
    )
    return LabelledPlace(
        listed.kind, round(listed.chainage_m) + centre, point, scans, signature, (cosine, sine)
    )


def _time_of_day(time: F64) -> F64:
    return np.stack([np.cos(2 * np.pi * time / DAY_S), np.sin(2 * np.pi * time / DAY_S)], axis=-1)


def _changes(history: ScanHistory, scans: Ints, point: int) -> F32:
    """Each scan's change from healthy track around a point, in dB, as (scan, band, point)."""
    strips = images.cut(history.planes, scans[:, None], np.full(len(scans), point), TRAINING_WIDTH)
    return strips[:, 0, images.RELATIVE].astype(np.float32)


def _mean_change(history: ScanHistory, scans: Ints, point: int) -> F32:
    changes = _changes(history, evenly_spaced(scans, MAX_AVERAGED_SCANS), point)
    counts = np.maximum((~np.isnan(changes)).sum(axis=0), MIN_IMAGES)
    return np.asarray(np.nansum(changes, axis=0) / counts, np.float32)


def _change_strength(history: ScanHistory, scans: Ints, point: int, change_db: F32) -> F32:
    """How strongly each scan shows `change_db`, where 0 is not at all and 1 is in full."""
    return np.asarray(
        np.nansum(_changes(history, scans, point) * change_db, axis=(1, 2)) / (change_db**2).sum()
    )


def _measured_centre(change_db: F32, own: Bools, least_db: float) -> int | None:
    """The metres from the listed chainage to the middle of the rise, or None if the rise is under `least_db`.

    The middle is measured because a listed chainage is accurate only to about 10 m.
    """
    [rise_db] = local_mean(change_db.mean(axis=0, keepdims=True), 3)
    peaks = own & (np.abs(OFFSETS) <= LISTED_M) & (rise_db == maximum_filter1d(rise_db, 3))
    peak = int(np.where(peaks, rise_db, -np.inf).argmax())
    if not peaks.any() or rise_db[peak] < least_db:
        return None
    return int(OFFSETS[middle_of_rise(rise_db, peak, own)])


def _own_points(entry: Entry, entries: Sequence[Entry]) -> Bools:
    """For each point around an entry, whether a change there belongs to that entry and not to a neighbour.

    Where an entry with no `found` date is near one that has a date, the points that could belong to either go
    to the dated entry.
    """
    own = np.ones(TRAINING_WIDTH, bool)
    for other in entries:
        gap_m = other.chainage_m - entry.chainage_m
        twin = gap_m == 0 or (other.kind == entry.kind and abs(gap_m) <= LISTED_M)
        if abs(gap_m) < TRAINING_WIDTH and not twin and overlap(_lifetime(entry), _lifetime(other)):
            yields = entry.found is None and other.found is not None
            own &= np.abs(OFFSETS - gap_m) >= np.maximum(np.abs(OFFSETS), LISTED_M * yields)
    return own


def _lifetime(entry: Entry) -> tuple[float, float]:
    return -inf if entry.found is None else entry.found, inf if entry.repaired is None else entry.repaired


def _fragment(point: int) -> int:
    return int(np.abs(FRAGMENT_POINTS - point).argmin())
