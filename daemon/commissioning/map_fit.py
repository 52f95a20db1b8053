"""Fits a track map to taps and slack loops, and checks how well each tap agrees with the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts, format_position
from slabwatch.position.slack_loops import Loop
from slabwatch.position.track_map import SCALE_TOLERANCE, TIE_TOLERANCE_M, ImpossibleTieError, TrackMap

Tie = tuple[float, float]
"""A fibre distance and the chainage at which it lies, both in metres."""

USUAL_EXCESS_SHARE = 0.02
"""Fibre may be this share longer than its track, since it is wound inside a cable that itself snakes."""
LOOP_TOLERANCE_SHARE = 0.15
"""A loop's length, as measured from trains, may be wrong by this share before the excess is flagged."""
TAP_SPACING_ERROR_M = 6.0
"""The length of fibre between two taps may be measured wrong by this many metres, so a loop keeps the length
that trains gave it if the taps agree this closely.
"""
MIN_LOOP_M = 10.0
"""A slack loop is left out of the map if the taps on each side leave less spare fibre than this, since so
little may be only an error of measurement.
"""
CLEAR_OF_TAP_M = 0.5
"""A loop is placed at least this many metres from a tap or another loop, so that the ties stay distinct."""


@dataclass(frozen=True)
class ExcessFibre:
    """Fibre between the taps at two chainages that neither the track nor a known loop accounts for."""

    from_m: float
    to_m: float
    excess_m: float


@dataclass(frozen=True)
class MapFit:
    """A track map made from a tap test, with the evidence that the user needs to judge it."""

    track_map: TrackMap
    taps: list[Tie]
    """The taps, in order of fibre distance."""
    errors_m: list[float | None]
    """For each tap, the error in its chainage when the map is fitted to the other taps alone.

    The error is None for the two outermost taps.
    """
    loops: list[Loop]
    """The slack loops as they were placed in the map."""
    unexplained: list[ExcessFibre]
    unplaced: list[Loop]
    """The loops left out, because they lie beyond the outermost taps or the taps leave no fibre for them."""


def calibrate(pairs: Sequence[Tie], loops: Sequence[Loop], posts: Posts = EVEN_POSTS) -> MapFit:
    """Fit a map through the taps, putting the spare fibre between each two taps into the loops there."""
    taps = _one_tie_per_chainage(pairs, posts)
    ties, placed, unexplained = _fit(taps, loops)
    errors_m: list[float | None] = [None] * len(taps)
    for index in range(1, len(taps) - 1):
        without, _, _ = _fit([*taps[:index], *taps[index + 1 :]], loops)
        errors_m[index] = round(float(np.interp(taps[index][0], *np.transpose(without))) - taps[index][1], 1)
    unplaced = [loop for loop in loops if loop not in placed]
    return MapFit(
        TrackMap(tuple(ties), posts=posts), taps, errors_m, list(placed.values()), unexplained, unplaced
    )


def _one_tie_per_chainage(pairs: Sequence[Tie], posts: Posts) -> list[Tie]:
    """Return one tie for each chainage, in fibre order. Taps that no real fibre could give are refused."""
    heard_m = defaultdict(list)
    for fibre_m, chainage_m in pairs:
        heard_m[chainage_m].append(fibre_m)
    if len(heard_m) < 2:
        raise SlabwatchError("a track map needs taps at two or more chainages")
    taps = []
    for chainage_m, places_m in heard_m.items():
        # Two places for one chainage could be the ends of a coil, but a mistake in the list is likelier.
        if np.ptp(places_m) > TIE_TOLERANCE_M:
            raise SlabwatchError(
                f"{format_position(chainage_m, True, posts)} is given for taps at fibre {min(places_m):.0f}"
                f" and {max(places_m):.0f} m; check the chainages and their order"
            )
        taps.append((float(np.mean(places_m)), chainage_m))
    taps.sort()
    try:
        if (leg := TrackMap(tuple(taps)).monitored_ties) != tuple(taps):
            turn = taps.index(leg[0]) or taps.index(leg[-1])
            raise ImpossibleTieError("chainage turns back along the fibre", turn, turn + 1)
    except ImpossibleTieError as error:
        one, other = (
            f"{format_position(taps[at][1], True, posts)} (fibre distance {taps[at][0]:.0f} m)"
            for at in (error.earlier, error.later)
        )
        raise SlabwatchError(
            f"taps {one} and {other}: {error}; check the chainages and their order"
        ) from None
    return taps


def _fit(taps: Sequence[Tie], loops: Sequence[Loop]) -> tuple[list[Tie], dict[Loop, Loop], list[ExcessFibre]]:
    """Return the map's ties, each given loop as it was placed, and the excess fibre that is left over."""
    spans = [
        (near, far, [loop for loop in loops if near[0] < loop.fibre_m <= far[0]])
        for near, far in pairwise(taps)
    ]
    scale = _fibre_per_track([(b[0] - a[0], abs(b[1] - a[1])) for a, b, inside in spans if not inside])
    ties, placed, unexplained = [taps[0]], {}, []
    for (near_m, from_m), (far_m, to_m), inside in spans:
        track_m = abs(to_m - from_m)
        excess_m = far_m - near_m - scale * track_m
        loops_m = sum(loop.length_m for loop in inside)
        allowed_m = TIE_TOLERANCE_M + USUAL_EXCESS_SHARE * track_m + LOOP_TOLERANCE_SHARE * loops_m
        # Trains measure a loop better than two taps do, unless they plainly missed some of it.
        slack_m = loops_m if abs(excess_m - loops_m) <= TAP_SPACING_ERROR_M else excess_m
        if excess_m - loops_m > allowed_m:
            slack_m = loops_m
            unexplained.append(ExcessFibre(from_m, to_m, round(excess_m - loops_m, 1)))
        inside = inside if slack_m >= MIN_LOOP_M else []
        beside_m = far_m - near_m - slack_m  # the span's fibre that runs beside the track
        along_m = 0.0  # how much of that fibre lies before the current loop
        passed_m = 0.0  # the total length of the loops placed so far
        for index, loop in enumerate(inside):
            length_m = loop.length_m * slack_m / loops_m
            room_m = min(CLEAR_OF_TAP_M, beside_m / (len(inside) + 1))
            wanted_m = loop.fibre_m - length_m / 2 - near_m - passed_m
            along_m = min(max(wanted_m, along_m + room_m), beside_m - room_m * (len(inside) - index))
            start_m = near_m + passed_m + along_m
            at_m = from_m + (to_m - from_m) * along_m / beside_m
            ties += [(start_m, at_m), (start_m + length_m, at_m)]
            placed[loop] = Loop(round(start_m + length_m / 2, 1), round(length_m, 1))
            passed_m += length_m
        ties.append((far_m, to_m))
    return ties, placed, unexplained


def _fibre_per_track(spans: list[tuple[float, float]]) -> float:
    """Return the metres of fibre per metre of track, from those (fibre_m, track_m) spans with no slack."""
    plain = [(f, t) for f, t in spans if f - t <= TIE_TOLERANCE_M + USUAL_EXCESS_SHARE * t]
    ratio = sum(f for f, _ in plain) / sum(t for _, t in plain) if plain else 1.0
    return min(max(ratio, 1 / (1 + SCALE_TOLERANCE)), 1 + SCALE_TOLERANCE)
