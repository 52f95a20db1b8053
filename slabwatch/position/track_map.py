"""Turns distance along the fibre into chainage, piecewise linearly between tie points."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts, format_position

SLACK_BELOW = 0.2
"""Fibre is a slack loop where it runs beside less than this many metres of track per metre of fibre."""
SCALE_TOLERANCE = 0.05
"""The fraction by which track may seem longer than the fibre beside it, since the fibre's scale is inexact.
"""
TIE_TOLERANCE_M = 10.0
"""The track between two ties may seem this many metres longer than its fibre, on top of `SCALE_TOLERANCE`,
since ties are measured inexactly.
"""
MIN_LEG_M = 200.0
"""Each leg of a folded fibre runs beside at least this much track. A shorter turn is a mistaken tie."""


class ImpossibleTieError(SlabwatchError):
    """Two ties, named by their index in the map, cannot both be true."""

    def __init__(self, cause: str, earlier: int, later: int) -> None:
        super().__init__(cause)
        self.earlier, self.later = earlier, later


@dataclass(frozen=True)
class TrackMap:
    """Converts between fibre distance and chainage.

    Its ties are (fibre_m, chainage_m) in order along the fibre. With no ties, positions are fibre distances.
    A fibre that folds back along the track has several *legs*. Only the one beside most track is monitored,
    so that a train gives one passage and a defect one case. The other legs count as beyond the ties.
    """

    ties: tuple[tuple[float, float], ...]
    splices: tuple[tuple[float, float], ...] = ()
    """The splices since the ties were measured, oldest first, as (fibre distance, metres added)."""
    falls_from_m: float | None = None
    """With no ties: the position of a scans file's first point, if its positions fall along the fibre."""
    posts: Posts = EVEN_POSTS
    """The kilometre posts by which the ties were read, and by which the map's chainages are written."""

    def __post_init__(self) -> None:
        if self.mapped:
            _check_ties(*np.array(self.ties, dtype=np.float64).T)

    @property
    def mapped(self) -> bool:
        """Whether positions are true chainage."""
        return bool(self.ties)

    @cached_property
    def monitored_ties(self) -> tuple[tuple[float, float], ...]:
        """The ties of the longest leg, or of the first among legs that are about as long."""
        if not self.mapped:
            return ()
        legs = [self.ties[leg] for leg in _legs(np.array(self.ties)[:, 1])]
        spans_m = [abs(leg[-1][1] - leg[0][1]) for leg in legs]
        return next(
            leg for leg, span_m in zip(legs, spans_m, strict=True) if span_m >= max(spans_m) - TIE_TOLERANCE_M
        )

    @property
    def orientation(self) -> int:
        """+1 if chainage rises along the fibre, else −1."""
        falls = (
            self.monitored_ties[-1][1] < self.monitored_ties[0][1]
            if self.mapped
            else self.falls_from_m is not None
        )
        return -1 if falls else 1

    @cached_property
    def version(self) -> str:
        """A short name that changes whenever a tie moves by a millimetre."""
        pairs = self.ties + self.splices + (() if self.falls_from_m is None else ((self.falls_from_m, 0),))
        if not pairs:
            return "unmapped"
        millimetres = np.rint(np.array(pairs) * 1000).astype("<i8")
        return hashlib.sha256(millimetres.tobytes()).hexdigest()[:8]

    def position(self, chainage_m: float) -> str:
        """Write a place as people read it: K123+456, or a fibre distance if the map has no ties."""
        return format_position(chainage_m, self.mapped, self.posts)

    def chainage(self, fibre_m: F64) -> F64:
        """Return the chainage at each fibre distance, or NaN beyond the ties.

        Fibre in a slack loop gets the chainage of the loop.
        """
        fibre_m, _ = self._before_splices(fibre_m)
        if not self.mapped:
            return self._turned(fibre_m)
        fibre, chainage = self._columns()
        return np.asarray(np.interp(fibre_m, fibre, chainage, left=np.nan, right=np.nan))

    def on_track(self, fibre_m: F64) -> Bools:
        """Whether each fibre distance lies beside the track: within the ties and not inside slack."""
        fibre_m, added = self._before_splices(fibre_m)
        if not self.mapped:
            return np.asarray(np.isfinite(fibre_m) & ~added)
        fibre, chainage = self._columns()
        beside = np.pad(np.abs(np.diff(chainage)) >= SLACK_BELOW * np.diff(fibre), 1)
        # A tie itself belongs to the stretches on both its sides.
        before, after = np.searchsorted(fibre, fibre_m, "left"), np.searchsorted(fibre, fibre_m, "right")
        return np.asarray((beside[before] | beside[after]) & ~added)

    def fibre(self, chainage_m: F64) -> F64:
        """Return the fibre distance beside each chainage.

        A chainage beyond the ties gets the fibre distance of the nearest tie.
        """
        fibre_m = self._turned(np.array(chainage_m, dtype=np.float64))
        if self.mapped:
            fibre, chainage = self._columns()
            fibre_m = np.interp(self.orientation * fibre_m, self.orientation * chainage, fibre)
        for at_m, added_m in self.splices:
            fibre_m = np.where(fibre_m > at_m, np.maximum(fibre_m + added_m, at_m), fibre_m)
        return fibre_m

    def _turned(self, metres: F64) -> F64:
        return metres if self.falls_from_m is None else self.falls_from_m - metres

    def _before_splices(self, fibre_m: F64) -> tuple[F64, Bools]:
        """Where each place was when the ties were measured, and whether it is in fibre added since."""
        fibre_m, added = np.array(fibre_m, dtype=np.float64), np.zeros(np.shape(fibre_m), bool)
        for at_m, added_m in reversed(self.splices):
            added |= (fibre_m > at_m) & (fibre_m < at_m + added_m)
            fibre_m = np.where(fibre_m > at_m, np.maximum(fibre_m - added_m, at_m), fibre_m)
        return fibre_m, added

    def _columns(self) -> F64:
        """Return the monitored ties as two rows: their fibre distances and their chainages."""
        return np.array(self.monitored_ties, dtype=np.float64).T


def _legs(chainage_m: F64) -> list[slice]:
    """Return the ties of each leg. Ties that turn back for less than `MIN_LEG_M` are left as one leg."""
    moving = np.flatnonzero(np.diff(chainage_m))
    turns = moving[1:][np.diff(np.sign(np.diff(chainage_m)[moving])) != 0]
    ends = [0, *turns.tolist(), len(chainage_m) - 1]
    if np.abs(np.diff(chainage_m[ends])).min() < MIN_LEG_M:
        return [slice(0, len(chainage_m))]
    return [slice(first, last + 1) for first, last in pairwise(ends)]


def _check_ties(fibre_m: F64, chainage_m: F64) -> None:
    if len(fibre_m) < 2 or not np.isfinite([fibre_m, chainage_m]).all():
        raise SlabwatchError("a track map needs at least two ties, each a fibre distance and a chainage")
    for leg in _legs(chainage_m):
        try:
            _check_leg(fibre_m[leg], chainage_m[leg])
        except ImpossibleTieError as error:
            raise ImpossibleTieError(str(error), leg.start + error.earlier, leg.start + error.later) from None


def _check_leg(fibre_m: F64, chainage_m: F64) -> None:
    fibre_step, track_step = np.diff(fibre_m), np.diff(chainage_m)
    direction = np.sign(np.sign(track_step).sum()) or np.sign(chainage_m[-1] - chainage_m[0]) or 1
    for cause, wrong in (
        ("fibre distance must rise from tie to tie", fibre_step < 0),
        ("one place on the fibre has two chainages", fibre_step == 0),
        ("chainage turns back along the fibre", direction * track_step < 0),
    ):
        if wrong.any():
            raise ImpossibleTieError(cause, int(wrong.argmax()), int(wrong.argmax()) + 1)
    # Judged between any two ties, so that close ties cannot each use up the tolerance.
    excess_m = direction * chainage_m - (1 + SCALE_TOLERANCE) * fibre_m
    too_long = excess_m - np.minimum.accumulate(excess_m) > TIE_TOLERANCE_M
    if too_long.any():
        later = int(too_long.argmax())
        earlier = int(excess_m[:later].argmin())
        track, fibre = abs(chainage_m[later] - chainage_m[earlier]), fibre_m[later] - fibre_m[earlier]
        raise ImpossibleTieError(
            f"{track:g} m of track lies beside only {fibre:g} m of fibre", earlier, later
        )
    if not (np.abs(track_step) >= SLACK_BELOW * fibre_step).any():
        raise ImpossibleTieError("chainage hardly moves, as if all were slack or in km", 0, len(fibre_m) - 1)


UNMAPPED = TrackMap(())
