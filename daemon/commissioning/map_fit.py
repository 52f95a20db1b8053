"""A track map from taps and slack loops, and how well each tap agrees with the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import format_position
from slabwatch.position.slack_loops import Loop
from slabwatch.position.track_map import SCALE_TOLERANCE, TIE_TOLERANCE_M, ImpossibleTieError, TrackMap

Tie = tuple[float, float]
"""(fibre_m, chainage_m)."""

USUAL_EXCESS = 0.02
"""A cable's fibre is laid up longer than its sheath, and the cable snakes."""
LOOP_TOLERANCE = 0.15
"""How far out, as a share of it and beyond the taps' own tolerance, trains may put a loop's length."""
TAPS_DIFFER_M = 6.0
LEAST_LOOP_M = 10.0
CLEAR_OF_TAP_M = 0.5


@dataclass(frozen=True)
class Excess:
    """Fibre between two taps that neither the track nor a loop accounts for."""

    from_m: float
    to_m: float
    excess_m: float


@dataclass(frozen=True)
class Calibration:
    track_map: TrackMap
    taps: list[Tie]
    """In fibre order."""
    errors_m: list[float | None]
    """Where a map made without each tap puts it, less its chainage. None for the outermost two."""
    loops: list[Loop]
    unexplained: list[Excess]
    unplaced: list[Loop]
    """Loops beyond the outermost taps, or for which the taps leave no fibre."""


def calibrate(pairs: Sequence[Tie], loops: Sequence[Loop]) -> Calibration:
    """The map through the taps, with the excess fibre between each two put into the loops there."""
    taps = _distinct(pairs)
    ties, placed, unexplained = _fit(taps, loops)
    errors_m: list[float | None] = [None] * len(taps)
    for index in range(1, len(taps) - 1):
        without, _, _ = _fit([*taps[:index], *taps[index + 1 :]], loops)
        errors_m[index] = round(float(np.interp(taps[index][0], *np.transpose(without))) - taps[index][1], 1)
    unplaced = [loop for loop in loops if loop not in placed]
    return Calibration(TrackMap(tuple(ties)), taps, errors_m, list(placed.values()), unexplained, unplaced)


def _distinct(pairs: Sequence[Tie]) -> list[Tie]:
    """One tie for each chainage, in fibre order; refused if no fibre could lie so."""
    heard_m = defaultdict(list)
    for fibre_m, chainage_m in pairs:
        heard_m[chainage_m].append(fibre_m)
    if len(heard_m) < 2:
        raise SlabwatchError("a track map needs taps at two or more chainages")
    taps = []
    for chainage_m, places_m in heard_m.items():
        # The two ends of a coil, or a slip in the list: only the second is likely.
        if np.ptp(places_m) > TIE_TOLERANCE_M:
            raise SlabwatchError(
                f"{format_position(chainage_m, True)} is given for taps at fibre {min(places_m):.0f}"
                f" and {max(places_m):.0f} m; check the chainages and their order"
            )
        taps.append((float(np.mean(places_m)), chainage_m))
    taps.sort()
    try:
        TrackMap(tuple(taps))
    except ImpossibleTieError as error:
        one, other = (
            f"{format_position(taps[at][1], True)} (fibre distance {taps[at][0]:.0f} m)"
            for at in (error.earlier, error.later)
        )
        raise SlabwatchError(
            f"taps {one} and {other}: {error}; check the chainages and their order"
        ) from None
    return taps


def _fit(taps: Sequence[Tie], loops: Sequence[Loop]) -> tuple[list[Tie], dict[Loop, Loop], list[Excess]]:
    """The ties, each loop as it was placed, and the excess left over."""
    spans = [(a, b, [loop for loop in loops if a[0] < loop.fibre_m <= b[0]]) for a, b in pairwise(taps)]
    scale = _fibre_per_track([(b[0] - a[0], abs(b[1] - a[1])) for a, b, inside in spans if not inside])
    ties, placed, unexplained = [taps[0]], {}, []
    for (near_m, from_m), (far_m, to_m), inside in spans:
        track_m = abs(to_m - from_m)
        excess_m, shown_m = far_m - near_m - scale * track_m, sum(loop.length_m for loop in inside)
        allowed_m = TIE_TOLERANCE_M + USUAL_EXCESS * track_m + LOOP_TOLERANCE * shown_m
        # Trains measure a loop better than two taps do, unless they plainly missed some of it.
        slack_m = shown_m if abs(excess_m - shown_m) <= TAPS_DIFFER_M else excess_m
        if excess_m - shown_m > allowed_m:
            slack_m = shown_m
            unexplained.append(Excess(from_m, to_m, round(excess_m - shown_m, 1)))
        inside = inside if slack_m >= LEAST_LOOP_M else []
        beside_m, passed_m = far_m - near_m - slack_m, 0.0
        along_m = 0.0  # of the fibre that is beside the track
        for index, loop in enumerate(inside):
            length_m = loop.length_m * slack_m / shown_m
            room_m = min(CLEAR_OF_TAP_M, beside_m / (len(inside) + 1))
            wanted_m = loop.fibre_m - length_m / 2 - near_m - passed_m
            along_m = min(max(wanted_m, along_m + room_m), beside_m - room_m * (len(inside) - index))
            start_m, at_m = near_m + passed_m + along_m, from_m + (to_m - from_m) * along_m / beside_m
            ties += [(start_m, at_m), (start_m + length_m, at_m)]
            placed[loop] = Loop(round(start_m + length_m / 2, 1), round(length_m, 1))
            passed_m += length_m
        ties.append((far_m, to_m))
    return ties, placed, unexplained


def _fibre_per_track(spans: list[tuple[float, float]]) -> float:
    """From the (fibre_m, track_m) of the spans that hide no slack."""
    plain = [(f, t) for f, t in spans if f - t <= TIE_TOLERANCE_M + USUAL_EXCESS * t]
    ratio = sum(f for f, _ in plain) / sum(t for _, t in plain) if plain else 1.0
    return min(max(ratio, 1 / (1 + SCALE_TOLERANCE)), 1 + SCALE_TOLERANCE)
