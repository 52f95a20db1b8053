"""The simulated year: its season, the fibre's temperature, and slow irregular changes."""

from functools import lru_cache
from math import cos, pi, sin

from simulator.features import HOTTEST_HOUR
from simulator.randomness import stream
from slabwatch.times import DAY_S

YEAR_DAYS = 365.2425
HOTTEST_DAY = 200.0
"""The day of the year, in late July, on which the ground is warmest."""
SEASON_K = 15.0
"""How far the season takes the fibre's temperature above and below its mean."""
DAILY_K = 2.0
"""How far the time of day takes the fibre's temperature up and down."""
IRREGULAR_K = 1.5
"""The standard deviation of the change that warm and cold weather make to the fibre's temperature."""
IRREGULAR_DAYS = 5.0
"""How long warm or cold weather lasts."""


def season(time: float) -> float:
    """Return the season at a Unix time, as a cosine that is 1 in late July and -1 in mid January."""
    return cos(2 * pi * (time / DAY_S - HOTTEST_DAY) / YEAR_DAYS)


@lru_cache(maxsize=64)
def _normal(seed: int, purpose: str, knot: int) -> float:
    return float(stream(seed, purpose, knot).normal())


def slow_noise(seed: int, purpose: str, time: float, days: float) -> float:
    """Return noise of unit variance that moves to an independent value every `days`, without a jump."""
    knot, share = divmod(time / (days * DAY_S), 1)
    before, after = (_normal(seed, purpose, int(knot) + step) for step in (0, 1))
    return before * cos(share * pi / 2) + after * sin(share * pi / 2)


def fibre_warming_k(seed: int, time: float) -> float:
    """Return how much warmer the fibre is at a Unix time than its yearly mean."""
    daily = cos(2 * pi * (time / DAY_S - HOTTEST_HOUR / 24))
    irregular = slow_noise(seed, "temperature", time, IRREGULAR_DAYS)
    return SEASON_K * season(time) + DAILY_K * daily + IRREGULAR_K * irregular
