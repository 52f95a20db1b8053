"""Simulated trains, timetables of many weeks, and short scenes of trains among nuisances."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from simulator.events import SingleLineWorking, SpeedRestriction
from simulator.line import Line
from simulator.nuisances import (
    FibreCut,
    Gap,
    Jolt,
    Knocks,
    Machine,
    Nuisance,
    RoadVehicle,
    random_gap,
    random_road_vehicle,
)
from simulator.randomness import stream
from slabwatch.arrays import F64
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

__all__ = [
    "FibreCut",
    "Gap",
    "Jolt",
    "Knocks",
    "Machine",
    "RoadVehicle",
    "Scene",
    "Train",
    "as_run",
    "busy_scene",
    "ordinary_scene",
    "timetable",
]

SERVICE_HOURS = (6.0, 23.5)
"""The hours of the day, in UTC, between which trains run."""
SPEED_RANGE_KMH = (20.0, 400.0)
"""The speeds at which a train stops braking and stops accelerating, unless it names its own."""
SPEED_DB_PER_DECADE = 15.0
"""How much a train's level changes when its speed changes tenfold."""
UNDER_LIMIT = (0.9, 1.0)
"""The range of speeds at which trains run under a speed restriction, as shares of its limit."""
CLEAR_S = 15.0
"""The least time between one train's tail and the next one's head, anywhere on their track."""
LIGHT_SHARE = 0.2
"""The share of trains that are of the lighter, shorter and slower type."""
LIGHT_DB = -8.0
"""The level of the light type of train, relative to a usual one."""
LEVEL_SD_DB = 2.0
"""The standard deviation of the level between trains of one type."""
WHEEL_FLAT_SHARE = 0.04
"""The share of trains that have a wheel flat."""
SPEED_CHANGE_SHARE = 0.1
"""The share of trains that brake or accelerate on the line."""
CROSSING_SHARE = 0.04
"""The share of trains that enter within seconds of a train going the other way."""


@dataclass(frozen=True)
class Train:
    """One train, whose head enters the track at `enter_time` and `speed_kmh`.

    The train then changes speed at `acceleration_ms2`, which is negative for braking, until it reaches
    `final_speed_kmh` (by default 20 or 400). `level_db` is relative to a usual train on the same track. Each
    `vehicle` type shakes the line in a different pattern.

    A `track` is named +1 or -1, after the direction of the trains that normally use it. A train with no track
    is only planned: `as_run` gives it one, and slows it for a speed restriction. A train that is given a
    `track` keeps that track and its speed, whatever restrictions or single-line working apply.
    """

    enter_time: float
    direction: int = 1
    speed_kmh: float = 250.0
    length_m: float = 200.0
    level_db: float = 0.0
    acceleration_ms2: float = 0.0
    final_speed_kmh: float | None = None
    vehicle: int = 0
    wheel_flat: bool = False
    track: int | None = None

    def __post_init__(self) -> None:
        if self.direction not in (-1, 1) or min(self.speed_kmh, self.length_m, self._speed_change[0]) <= 0:
            raise SlabwatchError(f"{self}: needs a direction of +1 or -1, and speeds and a length above 0")
        if self.track not in (None, -1, 1):
            raise SlabwatchError(f"{self}: needs a track of +1, -1 or None")

    @property
    def _speed_change(self) -> tuple[float, float]:
        """The train's final speed in m/s, and the seconds that it takes to reach that speed."""
        final_kmh = (
            SPEED_RANGE_KMH[self.acceleration_ms2 > 0]
            if self.final_speed_kmh is None
            else self.final_speed_kmh
        )
        seconds = max(0.0, (final_kmh - self.speed_kmh) / 3.6 / (self.acceleration_ms2 or np.inf))
        return self.speed_kmh / 3.6 + self.acceleration_ms2 * seconds, seconds

    def travelled_m(self, time: ArrayLike) -> F64:
        """Return how far the head is past its point of entry at each time."""
        elapsed_s = np.asarray(time, dtype=np.float64) - self.enter_time
        changing_s = np.clip(elapsed_s, 0, self._speed_change[1])
        gained_m = self.acceleration_ms2 * changing_s * (elapsed_s - changing_s / 2)
        return np.asarray(self.speed_kmh / 3.6 * elapsed_s + gained_m)

    def speed_after_kmh(self, travelled_m: ArrayLike) -> F64:
        """Return the speed when the head is `travelled_m` past its point of entry."""
        first = self.speed_kmh / 3.6
        final = self._speed_change[0]
        squared = first**2 + 2 * self.acceleration_ms2 * np.asarray(travelled_m, dtype=np.float64)
        return np.asarray(3.6 * np.sqrt(np.clip(squared, min(first, final) ** 2, max(first, final) ** 2)))

    def time_after(self, travelled_m: ArrayLike) -> F64:
        """Return the time at which the head is `travelled_m` past its point of entry."""
        first, (final, change_s) = self.speed_kmh / 3.6, self._speed_change
        distance_m = np.asarray(travelled_m, dtype=np.float64)
        changing_m = np.clip(distance_m, 0, (first + final) / 2 * change_s)
        speed = self.speed_after_kmh(distance_m) / 3.6
        return np.asarray(
            self.enter_time + 2 * changing_m / (first + speed) + (distance_m - changing_m) / speed
        )

    def from_entry_m(self, chainage_m: F64, track_m: float) -> F64:
        """Convert chainage to distance from this train's entry, or back, on a track `track_m` long."""
        return chainage_m if self.direction > 0 else track_m - chainage_m

    def head_m(self, time: ArrayLike, track_m: float) -> F64:
        """Return the chainage of the train's head at each time."""
        return self.from_entry_m(self.travelled_m(time), track_m)

    def leave_time(self, track_m: float) -> float:
        """Return the time at which the tail leaves a track that is `track_m` long."""
        return float(self.time_after(track_m + self.length_m))

    def mean_speed_kmh(self, track_m: float) -> float:
        """Return the track's length divided by the time that the middle of the train takes to cover it."""
        enters, leaves = self.time_after(np.array([0, track_m]) + self.length_m / 2)
        return float(3.6 * track_m / (leaves - enters))


@dataclass(frozen=True)
class Scene:
    """The trains and nuisances that pass the fibre during one simulation."""

    trains: tuple[Train, ...] = ()
    nuisances: tuple[Nuisance, ...] = ()


def as_run(line: Line, train: Train) -> Train:
    """Return a planned train as it really runs, given the line's single-line working and restrictions."""
    if train.track is not None:
        return train
    track = train.direction
    limit_kmh = np.inf
    for event in line.events_affecting(train.enter_time):
        age_days = (train.enter_time - event.start) / DAY_S
        if isinstance(event, SingleLineWorking) and 0 <= age_days < event.days * line.effects.single_line:
            track = event.track
        elif isinstance(event, SpeedRestriction) and 0 <= age_days < event.days and line.effects.slow_trains:
            limit_kmh = min(limit_kmh, event.limit_kmh)
    if max(train.speed_kmh, 3.6 * train._speed_change[0]) <= limit_kmh:
        return replace(train, track=track)
    driven_kmh = limit_kmh * stream(line.seed, "driver", train.enter_time).uniform(*UNDER_LIMIT)
    speed_kmh = min(train.speed_kmh, driven_kmh)
    level_db = train.level_db + SPEED_DB_PER_DECADE * float(np.log10(speed_kmh / train.speed_kmh))
    return replace(train, track=track, speed_kmh=speed_kmh, level_db=level_db, acceleration_ms2=0.0)


def random_train(rng: np.random.Generator, enter_time: float, direction: int) -> Train:
    """Draw a single or double high-speed train, or sometimes a lighter, shorter and slower one."""
    light = rng.random() < LIGHT_SHARE
    speed_kmh = rng.uniform(140, 220) if light else rng.uniform(220, 350)
    acceleration_ms2 = rng.uniform(-0.6, 0.3) if rng.random() < SPEED_CHANGE_SHARE else 0.0
    return Train(
        enter_time,
        direction,
        speed_kmh,
        length_m=100.0 if light else float(rng.choice((200, 200, 400))),
        level_db=rng.normal(LIGHT_DB * light, LEVEL_SD_DB),
        acceleration_ms2=acceleration_ms2,
        final_speed_kmh=speed_kmh * (0.5 if acceleration_ms2 < 0 else 1.1),
        vehicle=int(light),
        wheel_flat=rng.random() < WHEEL_FLAT_SHARE,
    )


def timetable(seed: int, start: float, days: float, per_day: int = 54) -> tuple[Train, ...]:
    """Return the trains that run in the `days` after `start`, in time order.

    Each day's trains depend only on the seed and the date, so overlapping spans agree.
    """
    opens_s, closes_s = (hour * 3600 for hour in SERVICE_HOURS)
    end = start + days * DAY_S
    trains = []
    for day in range(int(start // DAY_S), int(end // DAY_S) + 1):
        rng = stream(seed, "timetable", day)
        slots = (np.arange(per_day) + rng.uniform(0.15, 0.85, per_day)) / per_day
        times = (day * DAY_S + opens_s + slots * (closes_s - opens_s)).tolist()
        for first in range(0, per_day, 2):  # one each way, in either order
            direction = int(rng.choice((-1, 1)))
            trains.append(random_train(rng, times[first], direction))
            if first + 1 < per_day:
                meets = rng.random() < 2 * CROSSING_SHARE
                time = times[first] + rng.uniform(1, 15) if meets else times[first + 1]
                trains.append(random_train(rng, time, -direction))
    return tuple(train for train in trains if start <= train.enter_time < end)


def ordinary_scene(line: Line, seed: int, start: float, seconds: float, headway_s: float = 60.0) -> Scene:
    """Return a scene with a train about every `headway_s`, each way in turn, and a little road traffic."""
    rng = stream(seed, "ordinary")
    trains = [
        as_run(line, random_train(rng, start + after_s + rng.uniform(0, 0.2 * headway_s), (-1) ** index))
        for index, after_s in enumerate(np.arange(10, seconds, headway_s).tolist())
    ]
    road = (
        random_road_vehicle(rng, start + rng.uniform(0, seconds), rng.uniform(0, line.length_m))
        for _ in range(round(seconds / 120))
    )
    return Scene(_kept_apart(trains, line.length_m), tuple(road))


def busy_scene(line: Line, seed: int, start: float, seconds: float) -> Scene:
    """Return a scene that is hard to track: two crossing trains and then a braking one, over and over.

    The scene also has road vehicles, machines, jolts, and gaps under trains. Only trains that leave before
    the end are kept, unless the scene is too short for any to do so.
    """
    rng = stream(seed, "busy")
    track_m = line.length_m
    trains: list[Train] = []
    time = start + 10
    while True:
        first = as_run(line, random_train(rng, time, int(rng.choice((-1, 1)))))
        second = as_run(line, random_train(rng, time, -first.direction))
        meet_m = rng.uniform(0.3, 0.7) * track_m
        late_s = float(first.time_after(meet_m) - second.time_after(track_m - meet_m))
        first = replace(first, enter_time=time + max(0.0, -late_s))
        second = replace(second, enter_time=time + max(0.0, late_s))
        time = max(first.leave_time(track_m), second.leave_time(track_m)) + rng.uniform(5, 10)
        third = as_run(line, random_train(rng, time, int(rng.choice((-1, 1)))))
        third = replace(third, acceleration_ms2=-rng.uniform(0.5, 0.9), final_speed_kmh=0.4 * third.speed_kmh)
        trains += [first, second, third]
        time = third.leave_time(track_m) + rng.uniform(5, 15)
        if time > start + seconds:
            break
    trains = [train for train in trains if train.leave_time(track_m) < start + seconds - 3] or trains[:2]
    nuisances: list[Nuisance] = []
    for _ in range(max(1, round(seconds / 90))):
        times = (start + rng.uniform(0, seconds, 5)).tolist()
        places_m = rng.uniform(0, track_m, 4).tolist()
        nuisances += [random_road_vehicle(rng, times[i], places_m[i]) for i in range(3)]
        working_s = rng.uniform(20, 60)
        nuisances.append(Machine(places_m[3], times[3] - working_s / 2, working_s, rng.uniform(-2, 5)))
        nuisances.append(Jolt(times[4], rng.uniform(0.2, 1.0), rng.uniform(-6, 4)))
        interrupted = trains[rng.integers(len(trains))]
        nuisances.append(random_gap(rng, float(interrupted.time_after(rng.uniform(0, track_m)))))
    return Scene(tuple(sorted(trains, key=lambda train: train.enter_time)), tuple(nuisances))


def _kept_apart(trains: list[Train], track_m: float) -> tuple[Train, ...]:
    """Drop each train that would come within `CLEAR_S` of the one ahead on its track."""
    kept: list[Train] = []
    ahead: dict[int, Train] = {}
    along_m = np.linspace(0, track_m, 20)
    for train in trains:
        other = ahead.get(train.direction)
        if (
            not other
            or (train.time_after(along_m) - other.time_after(along_m + other.length_m)).min() > CLEAR_S
        ):
            kept.append(train)
            ahead[train.direction] = train
    return tuple(kept)
