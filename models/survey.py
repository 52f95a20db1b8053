"""Ranks the places that ring unlike the rest of the line, from a few trains and with no baseline or labels.

How well the fibre is coupled to the track changes a place's level in all frequency bands together. A ringing
place is loud in the upper bands alone. A place is therefore scored by how far its upper bands exceed what its
lowest band predicts, in standard deviations of that excess along the line.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.observations.scan import MARGIN_M, Scan
from slabwatch.position.chainage import SECTION_M

STEP_M = 2
"""Levels are compared at points this many metres apart, which is finer than an interrogator resolves."""
NEIGHBOUR_M = 1.5
"""A point's level is the median of its own channel and the two about this many metres to either side.

A bad channel is loud or dead alone, while the ground and the optics spread a real source over several metres.
"""
COUPLING_SHARE = 0.7
"""This share of a place's level in the lowest band is expected to show in its upper bands too.

The share is less than 1 because the fibre's coupling to the track differs somewhat between bands.
"""
MIN_SPREAD_DB = 1.0
"""The spread along the line counts as at least this many dB, so tiny bumps on an even line score low."""
ENOUGH_TRAINS = 3
"""A point needs this many trains, or a quarter of all the trains if that is fewer, to be scored."""
MIN_SCORE = 1.0
"""A place is listed only if it stands out from the line by more than this many standard deviations."""
CREST_SHARE = 0.8
"""A place's chainage is the centre of the points that reach this share of its score."""
SAME_PLACE_M = 10
"""A weaker peak that comes within this many metres of a listed place is taken to be part of that place."""
POLISH_PASSES = 3
"""Median polish takes out each train's loudness and each point's level in turn, this many times."""
TRACKS = (1, -1)
BOTH_TRACKS_GAIN = (2 / 1.5) ** 0.5
"""The mean of two tracks spreads less than either by this factor, as their couplings correlate by 0.5."""
MAD_TO_SD = 1.4826
"""The standard deviation of a normal distribution, in median absolute deviations."""

_OFFSET_M = np.arange(-MARGIN_M, SECTION_M + MARGIN_M, STEP_M) + STEP_M / 2
_OWN = slice(MARGIN_M // STEP_M, (MARGIN_M + SECTION_M) // STEP_M)
"""This slice picks the points of a section without its margins."""


@dataclass(frozen=True)
class RingingPlace:
    """One place whose upper frequency bands are louder than is usual along the line."""

    chainage_m: float
    from_m: float
    to_m: float
    score: float
    """How far the place stands out, in standard deviations of the line's own places."""
    track: int | None
    """The track whose trains show the place best, or None if both tracks together show it better."""
    level_db: tuple[float, ...]
    """The place's level in each band over the median of its section, lowest band first."""
    trains: int
    """The number of trains on which the score rests."""


def ringing_places(scans: Iterable[Scan]) -> list[RingingPlace]:
    """Rank the places in these scans, worst first. All the scans must have the same bands, lowest first."""
    by_section: defaultdict[int, list[tuple[int, F32]]] = defaultdict(list)
    passages = set()
    for scan in scans:
        by_section[scan.section].append((scan.track or scan.direction, _at_points(scan)))
        passages.add(scan.passage_id)
    if not by_section:
        return []
    sections = sorted(by_section)
    chainage_m = np.concatenate([section * SECTION_M + _OFFSET_M[_OWN] for section in sections])
    usual = [_usual_levels(by_section[section]) for section in sections]
    level_db, trains = (np.concatenate(each, axis=-1) for each in zip(*usual, strict=True))
    # The two tracks' mean is scored as a third track, because their separate couplings partly cancel in it.
    level_db = np.concatenate([level_db, level_db.mean(axis=1, keepdims=True)], axis=1)
    trains = np.vstack([trains, trains.sum(axis=0)])
    level_db[:, trains < min(ENOUGH_TRAINS, ceil(len(passages) / 4))] = np.nan
    scores = _scores(level_db)
    scores[-1] *= BOTH_TRACKS_GAIN
    best, score = scores.argmax(axis=0), scores.max(axis=0)
    places = []
    for peak, points in _peaks(score, chainage_m):
        at_m = chainage_m[points]
        place = RingingPlace(
            chainage_m=float(np.average(at_m, weights=(score[points] - CREST_SHARE * score[peak]).clip(0))),
            from_m=float(at_m[0] - STEP_M / 2),
            to_m=float(at_m[-1] + STEP_M / 2),
            score=float(score[peak]),
            track=(*TRACKS, None)[best[peak]],
            level_db=tuple(level_db[:, best[peak], peak].tolist()),
            trains=int(trains[best[peak], peak]),
        )
        places.append(place)
    return places


def _at_points(scan: Scan) -> F32:
    """Return a scan's levels (indexed by band and point), without its bad channels, and NaN where it has no
    measurement.
    """
    chainage_m, channels = np.unique(scan.chainage_m, return_index=True)
    offset_m = chainage_m[np.isfinite(chainage_m)] - scan.section * SECTION_M
    if len(offset_m) < 3:
        return np.full((len(scan.level_db), len(_OFFSET_M)), np.nan, np.float32)
    spacing_m = float(np.median(np.diff(offset_m)))
    nearest = np.searchsorted((offset_m[1:] + offset_m[:-1]) / 2, _OFFSET_M)
    apart = min(max(1, round(NEIGHBOUR_M / spacing_m)), (len(offset_m) - 1) // 2)
    middle = nearest.clip(apart, len(offset_m) - 1 - apart)
    before, own, after = (scan.level_db[:, channels[middle + step]] for step in (-apart, 0, apart))
    # The level is a median of three channels, in which a masked neighbour counts as the quietest.
    level_db: F32 = np.fmax(np.minimum(before, after), np.minimum(own, np.fmax(before, after)))
    near = np.abs(offset_m[nearest] - _OFFSET_M) <= max(spacing_m, STEP_M / 2)
    level_db[:, ~(near & np.isfinite(own + level_db).all(axis=0))] = np.nan
    return level_db


def _usual_levels(trains: list[tuple[int, F32]]) -> tuple[F32, Ints]:
    """Turn one section's trains, each a track and its levels (indexed by band and point), into each track's
    usual level.

    Returns the medians (indexed by band, track and point) over the section's own median, and their counts
    (indexed by track and point). Each train's loudness in each band is taken out by median polish, which is
    fair to a train that was measured on only a loud or a quiet part of the section.
    """
    level_db = np.array([own_db for _, own_db in trains])
    shared_db = np.zeros(level_db.shape[1:], np.float32)
    for _ in range(POLISH_PASSES):
        level_db -= _median(level_db - shared_db)[..., None]
        shared_db = _median(np.moveaxis(level_db, 0, -1))
    level_db = np.moveaxis(level_db[..., _OWN] - _median(shared_db)[:, None], 0, -1)
    tracks = np.array([track for track, _ in trains])
    by_track = np.stack([np.where(tracks == track, level_db, np.nan) for track in TRACKS], axis=1)
    return _median(by_track), np.isfinite(by_track[0]).sum(axis=-1)


def _scores(level_db: F32) -> F32:
    """Turn usual levels (indexed by band, track and point) into scores (indexed by track and point), in the
    line's standard deviations.

    With one band, a point is scored by its level. A point scores 0 unless its upper bands are louder than
    usual, because deaf and slack fibre hear mostly noise, which has the balance of ringing but is quiet.
    """
    points_db = level_db.reshape(len(level_db), -1)
    if len(points_db) > 1:
        upper_db = points_db[1:]
        excess_db = upper_db - COUPLING_SHARE * points_db[0]
    else:
        upper_db = excess_db = points_db
    # A band that varies less along the line says more, so each is weighted by its inverse variance.
    weights = _spread(excess_db) ** -2
    joined_db = np.average(excess_db, axis=0, weights=weights)
    score = (joined_db - _median(joined_db)) / _spread(joined_db)
    is_loud = np.average(upper_db, axis=0, weights=weights) > 0
    return np.where(is_loud, score, 0).reshape(level_db.shape[1:])


def _peaks(score: F32, chainage_m: F64) -> Iterator[tuple[int, slice]]:
    """Yield each peak's point, highest first, with the points around it that score over half as much."""
    taken: Bools = np.zeros(len(score), bool)
    follows = np.diff(chainage_m, prepend=-np.inf, append=np.inf) <= STEP_M
    margin = SAME_PLACE_M // STEP_M
    for peak in np.argsort(-score, kind="stable")[: np.count_nonzero(score > MIN_SCORE)].tolist():
        if taken[peak]:
            continue
        first, end = peak, peak + 1
        while follows[first] and score[first - 1] > score[peak] / 2:
            first -= 1
        while follows[end] and score[end] > score[peak] / 2:
            end += 1
        if not taken[first:end].any():
            yield peak, slice(first, end)
        taken[max(0, first - margin) : end + margin] = True


def _spread(values: F32) -> F32:
    """Return the standard deviation along the last axis, estimated so that outliers do not raise it."""
    deviation = _median(np.abs(values - _median(values)[..., None]))
    return np.asarray(np.fmax(MAD_TO_SD * deviation, MIN_SPREAD_DB))


def _median(values: F32) -> F32:
    """Return the median along the last axis as `np.nanmedian` would, but faster and with no warning."""
    count = np.isfinite(values).sum(axis=-1, keepdims=True)
    middle = np.concatenate([(count - 1) // 2, count // 2], axis=-1)
    return np.asarray(np.take_along_axis(np.sort(values), middle, axis=-1).mean(axis=-1))
