"""Everything other than a train that disturbs the simulated rows.

Times are Unix seconds. A level of 0 dB is midway between a usual train on the near track and one on the far
track.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from slabwatch.arrays import F64

WAVE_REACH_M = 300.0
"""A hammer blow's surface wave has died away by this distance."""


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
    """A machine that hammers in one place, such as a pile driver beside the track."""

    chainage_m: float
    start: float
    seconds: float
    level_db: float = 4.0
    length_m: float = 15.0
    beat_hz: float = 0.7


@dataclass(frozen=True)
class Jolt:
    """A bump against the interrogator, which shakes every channel at once and dies away within `seconds`."""

    start: float
    seconds: float = 0.5
    level_db: float = 0.0


@dataclass(frozen=True)
class Gap:
    """A span of time whose rows never reach the subscriber."""

    start: float
    seconds: float


@dataclass(frozen=True)
class Knocks:
    """The hammer blows at one place of a tap test, `offset_m` from the cable and uneven in time and force."""

    chainage_m: float
    start: float
    count: int = 5
    interval_s: float = 1.0
    level_db: float = 0.0
    offset_m: float = 2.0
    wave_speed_ms: float | None = None
    """If given, each blow sends a surface wave along the fibre at this speed, which carries much further."""
    blow_s: float = 0.2
    """How long one blow takes to die away."""

    @property
    def seconds(self) -> float:
        return (self.count + 1) * self.interval_s + (
            WAVE_REACH_M / self.wave_speed_ms if self.wave_speed_ms else 0
        )


@dataclass(frozen=True)
class Earthquake:
    """Shaking that sweeps along the whole fibre, passing chainage 0 at `start`, and fades in `seconds`."""

    start: float
    seconds: float = 12.0
    level_db: float = 0.0
    speed_ms: float = 3000.0
    """The speed at which it sweeps along the track; negative towards decreasing chainage."""


@dataclass(frozen=True)
class FibreCut:
    """A break in the fibre, which is mended after `seconds`.

    `look` says what the channels beyond the break carry: nothing (`dead`), only the photodetector's `noise`,
    or `loud` random phase.
    """

    chainage_m: float
    start: float
    look: Literal["dead", "noise", "loud"] = "noise"
    seconds: float = inf
    noise_db: float = -8.0
    """The noise beyond the cut relative to an intact fibre's. At 0 dB the noise does not change, so only the
    absence of trains reveals the cut.
    """


@dataclass(frozen=True)
class Downpour:
    """Rain that starts and stops at once, and lifts the noise from `chainage_m` on, as beyond a tunnel."""

    chainage_m: float
    start: float
    seconds: float = inf
    noise_db: float = 15.0


Nuisance = RoadVehicle | Machine | Jolt | Gap | Knocks | Earthquake | FibreCut | Downpour


def random_road_vehicle(rng: np.random.Generator, time: float, chainage_m: float) -> RoadVehicle:
    """Draw a vehicle that passes `chainage_m` at `time`, midway along 150 to 600 m of road."""
    half_m = rng.uniform(75, 300) * float(rng.choice((-1, 1)))
    speed_kmh = rng.uniform(30, 90)
    return RoadVehicle(
        enter_time=time - abs(half_m) / speed_kmh * 3.6,
        from_m=chainage_m - half_m,
        to_m=chainage_m + half_m,
        speed_kmh=speed_kmh,
        length_m=rng.uniform(4, 18),
        level_db=rng.uniform(-8, 3),
    )


def random_gap(rng: np.random.Generator, time: float) -> Gap:
    """Draw a gap of 0.1 to 2 s that starts at `time`."""
    return Gap(time, rng.uniform(0.1, 2.0))
