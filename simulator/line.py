"""The simulated line: its fibre, the fibre's faults, and the defects and assets on its track."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from simulator.climate import fibre_warming_k
from simulator.effects import USUAL, Effects
from simulator.events import PERIOD_S, Event, recent_events, seeded_events
from simulator.features import CLEARANCE_M, DEFECT_KINDS, PLAIN, Feature, random_features, table_1
from simulator.randomness import stream
from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

__all__ = ["Feature", "Line", "make_line", "new_defects", "random_features"]

SLACK_SHARE = 0.06
"""The share of the fibre that is coiled in slack loops, as measured on real recordings."""
LOOP_RANGE_M = (55.0, 235.0)
"""The shortest and the longest slack loop."""
DEAF_RANGE_M = (20.0, 50.0)
"""The shortest and the longest deaf stretch, where the fibre picks up almost no vibration."""
LOUD_RANGE_DB = (12.0, 38.0)
"""The least and the most extra noise on a loud channel."""
FAULT_EVERY_M = 1500.0
"""Each stretch of track of this length has a deaf stretch, a ringing spot, a dead channel and three loud
ones.
"""
STRUCTURE_EVERY_M = 1500.0
"""Each stretch of track of this length has one tunnel and one viaduct."""
STRUCTURE_SHARE = (0.07, 0.2)
"""The least and the greatest share of `STRUCTURE_EVERY_M` that one tunnel or viaduct takes."""
LEAD_IN_M = 30_000.0
"""The default length of fibre between the interrogator and channel 0."""
LEAD_IN_RANGE_M = (0.0, 200_000.0)
"""The shortest and the longest fibre between the interrogator and channel 0 that the simulator makes."""
DRIFT_PER_K = 7.5e-6
"""The share by which a kelvin of warming lengthens the light's delay in silica, and so every distance."""
DRIFT_STEP_K = 0.25
"""The thermal drift of positions is updated in temperature steps of this size (6 cm of drift at 30 km), so
that successive trains can reuse the computed positions.
"""
LENGTH_RANGE_M = (100.0, 50_000.0)
"""The shortest and the longest track that the simulator makes."""
CHANNEL_RANGE = (10, 600_000)
"""The fewest and the most channels that the simulator makes."""
FOUND_AFTER_DAYS = (1.0, 3.0)
"""The maintainers enter a new defect in the ledger between these numbers of days after its onset."""
LEDGER_STEP_M = 10
"""The ledger gives chainages in multiples of this distance, as a walking inspector would."""


@dataclass(frozen=True)
class Line:
    """Two tracks and one fibre, whose channel 0 lies at chainage 0.

    The seed fixes the coupling, which is how strongly each place passes the track's vibration to the fibre.
    """

    seed: int
    length_m: float
    channels: int
    features: tuple[Feature, ...] = ()
    loops: tuple[tuple[float, float], ...] = ()
    """Each slack loop as (chainage_m, metres of slack)."""
    deaf: tuple[tuple[float, float], ...] = ()
    """Each deaf stretch as its first and last chainage."""
    ringing_m: tuple[float, ...] = ()
    """The chainages of the spots that ring at 70 to 210 Hz under every train."""
    loud_channels: tuple[tuple[int, float], ...] = ()
    """Each noisy channel as (channel, dB of extra noise)."""
    dead_channels: tuple[int, ...] = ()
    near_direction: int = 1
    """The direction of travel, +1 or -1, on the track that is nearer to the fibre."""
    splices: tuple[tuple[float, float], ...] = ()
    """Each splice made since the line was surveyed, as (chainage_m, metres of fibre added)."""
    effects: Effects = USUAL
    """How much weather, seasons, restarts and traffic change the line."""
    tunnels: tuple[tuple[float, float], ...] = ()
    """Each tunnel as its first and last chainage."""
    viaducts: tuple[tuple[float, float], ...] = ()
    """Each viaduct as its first and last chainage."""
    lead_in_m: float = LEAD_IN_M
    """The length of fibre between the interrogator and channel 0, which warms with the rest."""
    expansion: float = 0.0
    """The share by which warmth has lengthened every distance from the interrogator; `at` sets it."""

    @cached_property
    def ties(self) -> tuple[tuple[float, float], ...]:
        """The true (fibre_m, chainage_m) pairs. A slack loop is two ties with one chainage."""
        ties = [(0.0, 0.0)]
        slack_m = 0.0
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
        """The line as it was surveyed, before any of its splices were made."""
        return replace(self, splices=()) if self.splices else self

    @cached_property
    def fibre_m(self) -> F64:
        """Each channel's distance along the fibre."""
        return np.arange(self.channels, dtype=np.float64) * self.spacing_m

    @cached_property
    def heard_fibre_m(self) -> F64:
        """The place that each channel hears, as its distance along the fibre at the mean temperature."""
        moved_m = (self.lead_in_m + self.fibre_m) * (self.expansion / (1 + self.expansion))
        return np.asarray(np.clip(self.fibre_m - moved_m, 0, self.fibre_m[-1]))

    @cached_property
    def chainage_m(self) -> F64:
        """Each channel's chainage; all the channels of a slack loop have the chainage at which the loop is
        coiled.
        """
        fibre_m, chainage_m = np.transpose(self.ties)
        return np.asarray(np.interp(self.heard_fibre_m, fibre_m, chainage_m))

    @cached_property
    def in_slack(self) -> Bools:
        """Whether each channel lies in a slack loop or past the end of the track."""
        edges_m = np.array([fibre_m for fibre_m, _ in self.ties[1:]])
        return np.asarray(edges_m.searchsorted(self.heard_fibre_m) % 2 == 1)

    @cached_property
    def is_deaf(self) -> Bools:
        """Whether each channel lies in a deaf stretch."""
        deaf = np.zeros(self.channels, dtype=bool)
        for from_m, to_m in self.deaf:
            deaf[self.chainage_m.searchsorted(from_m) : self.chainage_m.searchsorted(to_m, "right")] = True
        return deaf

    def expansion_at(self, time: float) -> float:
        """Return the share by which the fibre's temperature lengthens every distance at a time."""
        warming_k = DRIFT_STEP_K * round(fibre_warming_k(self.seed, time) / DRIFT_STEP_K)
        return self.effects.drift * DRIFT_PER_K * warming_k

    def drift_m(self, time: float, fibre_m: float = 0.0) -> float:
        """Return how much further along the fibre than surveyed the place at `fibre_m` shows at a time."""
        return self.expansion_at(time) * (self.lead_in_m + fibre_m)

    def at(self, time: float) -> "Line":
        """Return the line with each channel's chainage, slack and deafness as they have drifted at a time."""
        return replace(self, expansion=self.expansion_at(time))

    def events(self, start: float, end: float) -> tuple[Event, ...]:
        """Return the events that start between two times, in time order, whatever the effects' sizes."""
        if self.effects.events is None:
            return seeded_events(self.seed, start, end)
        within = (event for event in self.effects.events if start <= event.start < end)
        return tuple(sorted(within, key=lambda event: event.start))

    def events_affecting(self, time: float) -> tuple[Event, ...]:
        """Return a short list of events that includes every one that still has an effect at a time."""
        given = self.effects.events
        return recent_events(self.seed, int(time // PERIOD_S)) if given is None else given

    def with_effects(self, effects: Effects) -> "Line":
        """Return the same line with these effects in place of its own."""
        return replace(self, effects=effects)

    def with_features(self, features: Iterable[Feature]) -> "Line":
        """Return the same line with these features in place of its own."""
        return replace(self, features=tuple(features))

    def spliced(self, chainage_m: float, added_m: float) -> "Line":
        """Return the same line after a splice has coiled in `added_m` of fibre at a chainage.

        A negative `added_m` removes fibre from the slack loop at the splice's chainage. A splice leaves the
        number of channels unchanged.
        """
        slack_m = sum(metres for at_m, metres in (*self.loops, *self.splices) if at_m == chainage_m)
        if not 0 < chainage_m < self.length_m or slack_m + added_m < 0:
            raise SlabwatchError(
                f"cannot splice {added_m:g} m at {chainage_m:g} m: fibre is added within the line,"
                " and removed only from a slack loop"
            )
        return replace(self, splices=(*self.splices, (chainage_m, added_m)))

    def write_ties(self, path: Path) -> None:
        """Write the true track map as a CSV table of fibre distance against chainage."""
        _write_csv(path, [("fibre_m", "chainage_m"), *np.round(self.ties, 3).tolist()])

    def write_ledger(self, path: Path, until: float = np.inf) -> None:
        """Write the ledger as the maintainers would have it at the time `until`.

        As in a real ledger, places are up to 10 m out, and each defect is entered days after its onset.
        """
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
    effects: Effects = USUAL,
    lead_in_m: float = LEAD_IN_M,
) -> Line:
    """Make a line whose channels are spread evenly over its fibre, slack loops included.

    The line's defects and assets default to those of the DAS paper. Each of the four flags switches one kind
    of fibre fault on or off. Every effect of weather, seasons, restarts and traffic is on, unless `effects`
    says otherwise.
    """
    for name, value, (lowest, highest) in (
        ("length_m", length_m, LENGTH_RANGE_M),
        ("channels", channels, CHANNEL_RANGE),
        ("lead_in_m", lead_in_m, LEAD_IN_RANGE_M),
    ):
        if not lowest <= value <= highest:
            raise SlabwatchError(f"{name} is {value:g}; the simulator takes {lowest:g} to {highest:g}")
    rng = stream(seed, "line")
    faults = max(1, round(length_m / FAULT_EVERY_M))
    loop_m = _loop_lengths_m(rng, length_m)
    # Each loop, deaf stretch and ringing spot gets its own slot of track, so that none hides another.
    slots = len(loop_m) + 2 * faults
    places_m = (0.1 + 0.8 * (rng.permutation(slots) + rng.uniform(0.2, 0.8, slots)) / slots) * length_m
    deaf_at_m, ringing_m, loop_at_m = (part.tolist() for part in np.split(places_m, [faults, 2 * faults]))
    half_m = np.minimum(rng.uniform(*DEAF_RANGE_M, faults), 0.1 * length_m) / 2
    bad = rng.choice(channels, min(4 * faults, max(2, channels // 50)), replace=False).tolist()
    dead = max(1, len(bad) // 4)
    tunnels, viaducts = _tunnels_and_viaducts(seed, length_m)
    return Line(
        seed,
        float(length_m),
        channels,
        features=table_1(seed, length_m) if features is None else tuple(features),
        loops=tuple(sorted(zip(loop_at_m, loop_m, strict=True))) if slack else (),
        deaf=tuple(
            (at - half, at + half) for at, half in zip(deaf_at_m, half_m.tolist(), strict=True) if deaf
        ),
        ringing_m=tuple(ringing_m) if ringing else (),
        near_direction=int(rng.choice((-1, 1))),
        loud_channels=tuple((channel, rng.uniform(*LOUD_RANGE_DB)) for channel in bad[dead:] if bad_channels),
        dead_channels=tuple(bad[:dead]) if bad_channels else (),
        effects=effects,
        tunnels=tunnels,
        viaducts=viaducts,
        lead_in_m=lead_in_m,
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
    """Return defects that appear within the span `onset`, at places where nothing else would hide them.

    The new defects keep clear of the line's existing defects, assets, slack loops, ringing spots and deaf
    stretches.
    """
    taken_m = [feature.chainage_m for feature in line.features] + [at_m for at_m, _ in line.loops]
    taken_m += [*line.ringing_m, *(at_m for stretch in line.deaf for at_m in np.linspace(*stretch, 20))]
    return random_features(
        seed, line.length_m, per_kind, onset, kinds=kinds, avoid_m=taken_m, clearance_m=clearance_m
    )


def _tunnels_and_viaducts(seed: int, length_m: float) -> list[tuple[tuple[float, float], ...]]:
    """Draw the tunnels and the viaducts, each within its own slot of track so that none overlap."""
    rng = stream(seed, "structures")
    count = max(1, round(length_m / STRUCTURE_EVERY_M))
    slot_m = length_m / (2 * count)
    long_m = rng.uniform(*STRUCTURE_SHARE, 2 * count) * length_m / count
    from_m = rng.permutation(2 * count) * slot_m + rng.uniform(0, slot_m - long_m)
    stretches = list(zip(from_m.tolist(), (from_m + long_m).tolist(), strict=True))
    return [tuple(sorted(stretches[:count])), tuple(sorted(stretches[count:]))]


def _loop_lengths_m(rng: np.random.Generator, length_m: float) -> list[float]:
    """Draw loop lengths that add up to `SLACK_SHARE` of the fibre; a short line gets a single loop of the
    least length.
    """
    shortest_m, longest_m = LOOP_RANGE_M
    left_m = length_m * SLACK_SHARE / (1 - SLACK_SHARE)
    loops_m = []
    while left_m > longest_m:
        loops_m.append(rng.uniform(shortest_m, min(longest_m, left_m - shortest_m)))
        left_m -= loops_m[-1]
    return [*loops_m, max(left_m, shortest_m)]


def _date(time: float | None, until: float) -> str:
    return "" if time is None or time > until else datetime.fromtimestamp(time, UTC).date().isoformat()


def _write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
