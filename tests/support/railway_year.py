"""A simulated line with weather, seasons and events, and defects planted on it, for benchmarks and tests."""

from dataclasses import replace

import numpy as np

from simulator.effects import USUAL, Effects
from simulator.features import PLAIN, Feature
from simulator.line import make_line
from simulator.randomness import stream
from simulator.traffic import timetable
from slabwatch.times import DAY_S
from tests.support.simulated_weeks import START, Weeks

CHANNELS_PER_KM = 1000 / 1.5
CLEARANCE_M = 20.0
"""The least distance from a planted defect's edge to a fault of the fibre, or to the line's end."""
LONG_M = 60.0
"""A defect at least this long gets smooth ends, and may span faults of the fibre."""


def railway(
    seed: int,
    days: float = 365,
    bands: int = 3,
    length_m: float = 1500.0,
    effects: Effects | float = 1.0,
    *,
    start: float = START,
    channels: int | None = None,
) -> Weeks:
    """Return a healthy line and its timetable. A number for `effects` multiplies every usual size."""
    line = make_line(
        seed,
        length_m=length_m,
        channels=channels or round(CHANNELS_PER_KM * length_m / 1000),
        features=(),
        effects=effects if isinstance(effects, Effects) else USUAL.scaled(effects),
    )
    return Weeks(line, timetable(seed, start, days), bands)


def plant(
    weeks: Weeks,
    count: int,
    gain_db: float = 6.0,
    length_m: float = 7.0,
    growth_db_per_day: float = 0.0,
    *,
    seed: int = 0,
    after_days: float = 10.0,
    before_end_days: float = 5.0,
    lasts_days: float | None = None,
    apart_m: float = 50.0,
    track: int | None = None,
) -> tuple[Weeks, tuple[Feature, ...]]:
    """Return the same weeks with `count` more defects, and those defects in order of onset.

    One onset falls in each of `count` equal parts of the period, less `after_days` at its start and
    `before_end_days` at its end. The edges of any two features are at least `apart_m` apart. Each defect is
    repaired after `lasts_days`, by default never.
    """
    rng = stream(weeks.line.seed, "planted", seed, len(weeks.line.features))
    first = weeks.trains[0].enter_time + after_days * DAY_S
    last = weeks.trains[-1].enter_time - before_end_days * DAY_S
    if last < first:
        raise ValueError("the period is shorter than after_days and before_end_days together")
    onsets = first + (last - first) * (np.arange(count) + rng.random(count)) / count
    taper_m = length_m / 5 if length_m >= LONG_M else 0.0
    typical = Feature(PLAIN, 0, first, width_m=length_m, gain_db=gain_db, taper_m=taper_m, track=track)
    places_m = _places_m(rng, _free_m(weeks.line, length_m, apart_m), count, length_m + apart_m)
    defects = tuple(
        replace(
            typical,
            chainage_m=place_m,
            onset=onset,
            growth_db_per_day=growth_db_per_day,
            repaired=None if lasts_days is None else onset + lasts_days * DAY_S,
        )
        for place_m, onset in zip(places_m, onsets.tolist(), strict=True)
    )
    return weeks.plus(*defects), defects


def _free_m(line, length_m, apart_m):
    """Return the chainages, in rising order, at which a defect of this length may have its middle."""
    half_m = length_m / 2
    free_m = np.arange(half_m + CLEARANCE_M, line.length_m - half_m - CLEARANCE_M, 0.37)
    bad_channels = [*line.dead_channels, *(channel for channel, _ in line.loud_channels)]
    points_m = [*line.chainage_m[bad_channels], *line.ringing_m, *(at_m for at_m, _ in line.loops)]
    faults_m = [*line.deaf, *((at_m, at_m) for at_m in points_m)]
    margin_m = CLEARANCE_M + (half_m if length_m < LONG_M else 0)
    for from_m, to_m in faults_m:
        free_m = free_m[(free_m < from_m - margin_m) | (free_m > to_m + margin_m)]
    for feature in line.features:
        free_m = free_m[np.abs(free_m - feature.chainage_m) >= half_m + feature.width_m / 2 + apart_m]
    return free_m


def _places_m(rng, free_m, count, spacing_m):
    """Draw `count` of the free chainages, at least `spacing_m` apart, in random order."""
    latest_m = []  # the last place that each defect can take and still leave room for those beyond it
    room_m = free_m
    for _ in range(count):
        if not room_m.size:
            raise ValueError(f"room for only {len(latest_m)} of {count} defects; lower the count or apart_m")
        latest_m.append(room_m[-1])
        room_m = room_m[room_m <= room_m[-1] - spacing_m]
    places_m = []
    for left in range(count, 0, -1):
        choices_m = free_m[free_m <= latest_m[left - 1]]
        # The lowest of `left` draws leaves the remaining defects an even share of the line.
        places_m.append(float(rng.choice(choices_m, left).min()))
        free_m = free_m[free_m - spacing_m >= places_m[-1]]
    return rng.permutation(places_m).tolist()
