"""What is not a train. Times are Unix seconds; a level of 0 dB is midway between the two tracks' trains."""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from slabwatch.arrays import F64


@dataclass(frozen=True)
class RoadVehicle:
    """A car, bus or lorry on a road that follows the track from `from_m` to `to_m`."""

    enter_time: float
    from_m: float
    to_m: float
    speed_kmh: float = 50.0
    length_m: float = 12.0
    level_db: float = 0.0

    @property
    def leave_time(self) -> float:
        return self.enter_time + abs(self.to_m - self.from_m) / self.speed_kmh * 3.6

    def centre_m(self, time: F64) -> F64:
        return np.asarray(np.interp(time, (self.enter_time, self.leave_time), (self.from_m, self.to_m)))


@dataclass(frozen=True)
class Machine:
    """Something that hammers in one place."""

    chainage_m: float
    start: float
    seconds: float
    level_db: float = 4.0
    length_m: float = 15.0
    beat_hz: float = 0.7


@dataclass(frozen=True)
class Jolt:
    """A knock on the interrogator: every channel at once, dying away within `seconds`."""

    start: float
    seconds: float = 0.5
    level_db: float = 0.0


@dataclass(frozen=True)
class Gap:
    """Rows that never arrive."""

    start: float
    seconds: float


@dataclass(frozen=True)
class Knocks:
    """One place of a tap test: hammer blows `offset_m` from the cable, uneven in time and strength."""

    chainage_m: float
    start: float
    count: int = 5
    interval_s: float = 1.0
    level_db: float = 0.0
    offset_m: float = 2.0

    @property
    def seconds(self) -> float:
        return (self.count + 1) * self.interval_s


@dataclass(frozen=True)
class FibreCut:
    """Beyond it the channels are `dead`, or carry only the detector's `noise`, or `loud` random phase."""

    chainage_m: float
    start: float
    look: Literal["dead", "noise", "loud"] = "noise"
    seconds: float = inf
    noise_db: float = -8.0
    """The detector's noise, against that of a lit fibre. At 0, only trains show the cut."""


Nuisance = RoadVehicle | Machine | Jolt | Gap | Knocks | FibreCut


def random_road_vehicle(rng: np.random.Generator, time: float, chainage_m: float) -> RoadVehicle:
    """One that passes `chainage_m` at `time`, midway along 150 to 600 m of road."""
    half_m, speed_kmh = rng.uniform(75, 300) * float(rng.choice((-1, 1))), rng.uniform(30, 90)
    return RoadVehicle(
        enter_time=time - abs(half_m) / speed_kmh * 3.6,
        from_m=chainage_m - half_m,
        to_m=chainage_m + half_m,
        speed_kmh=speed_kmh,
        length_m=rng.uniform(4, 18),
        level_db=rng.uniform(-8, 3),
    )


def random_gap(rng: np.random.Generator, time: float) -> Gap:
    return Gap(time, rng.uniform(0.1, 2.0))
