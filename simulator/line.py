"""The made-up line: its fibre, the fibre's faults and what lies on the track."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from simulator.features import CLEARANCE_M, DEFECT_KINDS, PLAIN, Feature, random_features, table_1
from simulator.randomness import stream
from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

__all__ = ["Feature", "Line", "make_line", "new_defects", "random_features"]

SLACK_SHARE = 0.06
LOOP_M = (55.0, 235.0)
DEAF_M = (20.0, 50.0)
LOUD_DB = (12.0, 38.0)
FAULT_EVERY_M = 1500.0  # a deaf stretch, a ringing spot, a dead channel and three loud ones
LENGTH_M = (100.0, 50_000.0)
CHANNELS = (10, 600_000)
FOUND_AFTER_DAYS = (1.0, 3.0)
LEDGER_STEP_M = 10


@dataclass(frozen=True)
class Line:
    """Two tracks and one fibre, whose channel 0 lies at chainage 0. The seed fixes the coupling."""

    seed: int
    length_m: float
    channels: int
    features: tuple[Feature, ...] = ()
    loops: tuple[tuple[float, float], ...] = ()  # (chainage_m, metres of slack)
    deaf: tuple[tuple[float, float], ...] = ()  # (from, to) in chainage
    ringing_m: tuple[float, ...] = ()
    loud_channels: tuple[tuple[int, float], ...] = ()  # (channel, dB of extra noise)
    dead_channels: tuple[int, ...] = ()
    near_direction: int = 1  # of the track beside the fibre
    splices: tuple[tuple[float, float], ...] = ()  # (chainage_m, metres added) since the line was surveyed

    @cached_property
    def ties(self) -> tuple[tuple[float, float], ...]:
        """The true (fibre_m, chainage_m) pairs. A slack loop is two ties with one chainage."""
        ties, slack_m = [(0.0, 0.0)], 0.0
        loops_m: defaultdict[float, float] = defaultdict(float)
        for chainage_m, loop_m in (*self.loops, *self.splices):
            loops_m[chainage_m] += loop_m
        for chainage_m, loop_m in sorted(loop for loop in loops_m.items() if loop[1] > 0):
            ties += [(chainage_m + slack_m, chainage_m), (chainage_m + slack_m + loop_m, chainage_m)]
            slack_m += loop_m
        return (*ties, (self.length_m + slack_m, self.length_m))

    @property
    def spacing_m(self) -> float:
        return self.surveyed.ties[-1][0] / self.channels

    @property
    def surveyed(self) -> "Line":
        """The line before its splices."""
        return replace(self, splices=()) if self.splices else self

    @cached_property
    def fibre_m(self) -> F64:
        """Each channel's distance along the fibre."""
        return np.arange(self.channels, dtype=np.float64) * self.spacing_m

    @cached_property
    def chainage_m(self) -> F64:
        """Each channel's chainage; all the channels of a slack loop have the loop's."""
        fibre_m, chainage_m = np.transpose(self.ties)
        return np.asarray(np.interp(self.fibre_m, fibre_m, chainage_m))

    @cached_property
    def in_slack(self) -> Bools:
        """Per channel: whether it lies in a slack loop, or past the track's end."""
        edges_m = np.array([fibre_m for fibre_m, _ in self.ties[1:]])
        return np.asarray(edges_m.searchsorted(self.fibre_m) % 2 == 1)

    @cached_property
    def is_deaf(self) -> Bools:
        """Per channel: whether it lies in a deaf stretch."""
        deaf = np.zeros(self.channels, dtype=bool)
        for from_m, to_m in self.deaf:
            deaf |= (self.chainage_m >= from_m) & (self.chainage_m <= to_m)
        return deaf

    def with_features(self, features: Iterable[Feature]) -> "Line":
        """The same fibre and coupling, with these features in place of its own."""
        return replace(self, features=tuple(features))

    def spliced(self, chainage_m: float, added_m: float) -> "Line":
        """The same track and channels, with fibre coiled in at this place, or taken out of its slack loop."""
        slack_m = sum(metres for at_m, metres in (*self.loops, *self.splices) if at_m == chainage_m)
        if not 0 < chainage_m < self.length_m or slack_m + added_m < 0:
            raise SlabwatchError(
                f"cannot splice {added_m:g} m at {chainage_m:g} m: fibre is added within the line,"
                " and removed only from a slack loop"
            )
        return replace(self, splices=(*self.splices, (chainage_m, added_m)))

    def write_ties(self, path: Path) -> None:
        _write_csv(path, [("fibre_m", "chainage_m"), *np.round(self.ties, 3).tolist()])

    def write_ledger(self, path: Path, until: float = np.inf) -> None:
        """What the maintainers know by `until`: places good to 10 m, found days after their onset."""
        rows: list[tuple[object, ...]] = [("kind", "chainage_m", "found", "repaired")]
        for feature in sorted(self.features, key=lambda feature: feature.chainage_m):
            rng = stream(self.seed, "ledger", feature.chainage_m)
            place_m = LEDGER_STEP_M * round(feature.chainage_m / LEDGER_STEP_M + rng.uniform(-0.5, 0.5))
            found = None if feature.onset is None else feature.onset + rng.uniform(*FOUND_AFTER_DAYS) * DAY_S
            if found is not None and feature.repaired is not None:
                found = min(found, feature.repaired)
            if feature.kind != PLAIN and (found is None or found <= until):
                rows.append((feature.kind, place_m, _date(found, until), _date(feature.repaired, until)))
        _write_csv(path, rows if any(row[3] for row in rows[1:]) else [row[:3] for row in rows])


def make_line(
    seed: int = 0,
    *,
    length_m: float = 1500.0,
    channels: int = 9000,
    features: Iterable[Feature] | None = None,
    slack: bool = True,
    deaf: bool = True,
    bad_channels: bool = True,
    ringing: bool = True,
) -> Line:
    """A line with `channels` spread evenly over its fibre, slack included. Features default to Table 1."""
    for name, value, (least, most) in (("length_m", length_m, LENGTH_M), ("channels", channels, CHANNELS)):
        if not least <= value <= most:
            raise SlabwatchError(f"{name} is {value:g}; the simulator takes {least:g} to {most:g}")
    rng = stream(seed, "line")
    faults = max(1, round(length_m / FAULT_EVERY_M))
    loop_m = _loop_lengths_m(rng, length_m)
    # Each in a slot of its own, so that none hides another.
    slots = len(loop_m) + 2 * faults
    places_m = (0.1 + 0.8 * (rng.permutation(slots) + rng.uniform(0.2, 0.8, slots)) / slots) * length_m
    deaf_at_m, ringing_m, loop_at_m = (part.tolist() for part in np.split(places_m, [faults, 2 * faults]))
    half_m = np.minimum(rng.uniform(*DEAF_M, faults), 0.1 * length_m) / 2
    bad = rng.choice(channels, min(4 * faults, max(2, channels // 50)), replace=False).tolist()
    dead = max(1, len(bad) // 4)
    return Line(
        seed,
        float(length_m),
        channels,
        features=table_1(seed, length_m) if features is None else tuple(features),
        loops=tuple(sorted(zip(loop_at_m, loop_m, strict=True))) if slack else (),
        deaf=tuple((at - h, at + h) for at, h in zip(deaf_at_m, half_m.tolist(), strict=True) if deaf),
        ringing_m=tuple(ringing_m) if ringing else (),
        near_direction=int(rng.choice((-1, 1))),
        loud_channels=tuple((channel, rng.uniform(*LOUD_DB)) for channel in bad[dead:] if bad_channels),
        dead_channels=tuple(bad[:dead]) if bad_channels else (),
    )


def new_defects(
    line: Line,
    seed: int,
    onset: tuple[float, float],
    *,
    kinds: Sequence[str] = DEFECT_KINDS,
    per_kind: int = 1,
    clearance_m: float = CLEARANCE_M,
) -> tuple[Feature, ...]:
    """Defects that start within `onset`, clear of the line's features, loops, ringing and deaf stretches."""
    taken_m = [feature.chainage_m for feature in line.features] + [at_m for at_m, _ in line.loops]
    taken_m += [*line.ringing_m, *(at_m for stretch in line.deaf for at_m in np.linspace(*stretch, 20))]
    return random_features(
        seed, line.length_m, per_kind, onset, kinds=kinds, avoid_m=taken_m, clearance_m=clearance_m
    )


def _loop_lengths_m(rng: np.random.Generator, length_m: float) -> list[float]:
    """Loops that add up to the slack's share of the fibre; a short line gets one of the least length."""
    shortest_m, longest_m = LOOP_M
    left_m, loops_m = length_m * SLACK_SHARE / (1 - SLACK_SHARE), []
    while left_m > longest_m:
        loops_m.append(rng.uniform(shortest_m, min(longest_m, left_m - shortest_m)))
        left_m -= loops_m[-1]
    return [*loops_m, max(left_m, shortest_m)]


def _date(time: float | None, until: float) -> str:
    return "" if time is None or time > until else datetime.fromtimestamp(time, UTC).date().isoformat()


def _write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
