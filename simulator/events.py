"""The events that change a whole simulated line: rain, restarts, speed restrictions and single-line working.

Times are Unix seconds. `simulator.effects.Effects` sets how much each kind of event changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import exp

import numpy as np

from simulator.randomness import stream
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

SOAK_S = 3600.0
"""How long rain takes to wet the ground fully."""
SHOWER_RAMP_S = 600.0
"""How long the noise of rain takes to build up, and to die away."""
DRY_AFTER = 7.0
"""The ground counts as dry after this many of a rain's `drying_days`, with 0.1% of the water left."""
PERIOD_S = 35 * DAY_S
"""Random events are drawn for fixed periods of this length, so that simulations of overlapping dates get the
same events.

No random event lasts longer than `PERIOD_S`.
"""


@dataclass(frozen=True)
class Rain:
    """Rain that falls for `hours`, after which the ground dries exponentially over `drying_days`.

    `intensity`, from 0 to 1, is the share of the greatest rise in the noise floor that this rain causes.
    """

    start: float
    hours: float = 6.0
    drying_days: float = 2.0
    intensity: float = 1.0

    def __post_init__(self) -> None:
        if not (self.hours > 0 and self.drying_days > 0 and 0 <= self.intensity <= 1):
            raise SlabwatchError(f"{self}: needs hours and drying_days above 0, and an intensity of 0 to 1")

    @property
    def end(self) -> float:
        return self.start + 3600 * self.hours

    def wetness(self, time: float) -> float:
        """Return how wet this rain has left the ground at a time, from 0 to 1."""
        drying = max(0.0, time - self.end) / (self.drying_days * DAY_S)
        if time <= self.start or drying > DRY_AFTER:
            return 0.0
        return min(1.0, (min(time, self.end) - self.start) / SOAK_S) * exp(-drying)

    def falling(self, time: float) -> float:
        """Return how hard the rain is falling at a time, from 0 to its `intensity`."""
        inside_s = min(time - self.start, self.end - time)
        return self.intensity * min(1.0, max(0.0, inside_s / SHOWER_RAMP_S))


@dataclass(frozen=True)
class Restart:
    """A restart of the interrogator, which changes the fine pattern of its sensitivity for good."""

    start: float


@dataclass(frozen=True)
class SpeedRestriction:
    """A span of days in which no train on the line may go faster than `limit_kmh`."""

    start: float
    days: float = 7.0
    limit_kmh: float = 120.0


@dataclass(frozen=True)
class SingleLineWorking:
    """A span of days in which the trains of both directions use one `track`.

    A track is named +1 or -1, after the direction of the trains that normally use it.
    """

    start: float
    track: int = 1
    days: float = 2.0

    def __post_init__(self) -> None:
        if self.track not in (-1, 1):
            raise SlabwatchError(f"{self}: needs a track of +1 or -1")


Event = Rain | Restart | SpeedRestriction | SingleLineWorking


def _random_rain(rng: np.random.Generator, start: float) -> Rain:
    return Rain(start, rng.uniform(2, 12), rng.uniform(1.5, 3), rng.uniform(0.3, 1))


_KINDS: dict[str, tuple[float, Callable[[np.random.Generator, float], Event]]] = {
    "rain": (35 / 3, _random_rain),
    "restart": (35 / 3, lambda _, start: Restart(start)),
    "restriction": (45, lambda _, start: SpeedRestriction(start)),
    "single line": (45, lambda rng, start: SingleLineWorking(start, int(rng.choice((-1, 1))))),
}
"""For each kind of seeded event: the mean number of days between two of them, and how one is drawn."""


@lru_cache(maxsize=256)
def _events_in_period(seed: int, period: int) -> tuple[Event, ...]:
    events = []
    for name, (every_days, draw) in _KINDS.items():
        rng = stream(seed, name, period)
        shares = rng.random(rng.poisson(PERIOD_S / (every_days * DAY_S)))
        events += [draw(rng, (period + share) * PERIOD_S) for share in shares.tolist()]
    return tuple(sorted(events, key=lambda event: event.start))


def seeded_events(seed: int, start: float, end: float) -> tuple[Event, ...]:
    """Return the seed's events that start between two times, in time order. The events of each kind fall at
    random times.
    """
    periods = range(int(start // PERIOD_S), int(end // PERIOD_S) + 1)
    return tuple(
        event for period in periods for event in _events_in_period(seed, period) if start <= event.start < end
    )


@lru_cache(maxsize=16)
def recent_events(seed: int, period: int) -> tuple[Event, ...]:
    """Return the random events that can affect a 35-day period: those within it, and earlier ones back to the
    interrogator's last restart.
    """
    earlier = _events_in_period(seed, period - 1)
    back = 2
    while not any(isinstance(event, Restart) for event in earlier):
        earlier = _events_in_period(seed, period - back) + earlier
        back += 1
    return earlier + _events_in_period(seed, period)
