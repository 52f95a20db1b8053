"""Axes for the drawings on the status pages and in reports.

Positions are given in per cent, so that a drawing stretches to any width while its text keeps its size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from math import ceil, floor, log10

from slabwatch.position.chainage import Posts
from slabwatch.times import DAY_S, local

MONTH_S = 30 * DAY_S
"""Ticks that are at least this far apart fall on the first day of a month."""
DAY_STEPS_S = tuple(DAY_S * days for days in (1, 2, 4, 7, 14, 30, 61, 91, 183, 365, 1461))
"""The allowed steps between ticks on an axis of dates."""
TIME_STEPS_S = (*(60 * minutes for minutes in (1, 5, 15, 60, 180, 360, 720)), *DAY_STEPS_S)
"""The allowed steps between ticks on an axis of times."""
EDGE_PER_CENT = 2
"""A label this close to the end of an axis is aligned to that end, so that it is not cut off."""


@dataclass(frozen=True)
class Axis:
    """A linear scale that puts `start` at 0% and `end` at 100%. Calling it gives a value's SVG position."""

    start: float
    end: float

    def __call__(self, value: float) -> str:
        return f"{self.per_cent(value):.2f}%"

    def width(self, one: float, other: float) -> str:
        """Return the distance between two values as an SVG length."""
        return f"{abs(self.per_cent(other) - self.per_cent(one)):.2f}%"

    def per_cent(self, value: float) -> float:
        """Return a value's position on the axis, limited to between 0 and 100."""
        return 100 * min(max((value - self.start) / (self.end - self.start), 0), 1)

    def edge(self, value: float, within: float = EDGE_PER_CENT) -> str:
        """Return "start" or "end" if a label centred on the value would overhang that end, or else ""."""
        per_cent = self.per_cent(value)
        return "start" if per_cent < within else "end" if per_cent > 100 - within else ""

    def holds(self, value: float) -> bool:
        return min(self.start, self.end) <= value <= max(self.start, self.end)

    def ticks(self, max_steps: int, steps: Sequence[float] = ()) -> list[float]:
        """Return round values to mark on the axis, using the smallest step that needs at most `max_steps`.

        The step is taken from `steps` if one is large enough, and is otherwise 1, 2 or 5 times a power of
        ten.
        """
        low, high = sorted((self.start, self.end))
        min_step = (high - low) / max_steps
        decimal = (each * 10.0 ** floor(log10(min_step)) for each in (1, 2, 5, 10))
        step = next(each for each in (*steps, *decimal) if each >= min_step)
        return [step * index for index in range(ceil(low / step), floor(high / step) + 1)]

    def times(self, max_steps: int, zone: tzinfo, steps_s: Sequence[float] = TIME_STEPS_S) -> list[float]:
        """Return the ticks of an axis of time, which are round on a zone's clocks even if those change."""
        start, end = sorted(
            local(each, zone).replace(tzinfo=UTC).timestamp() for each in (self.start, self.end)
        )
        shown = Axis(start, max(end, start + 1)).ticks(max_steps, steps_s)
        moments = [local(each, UTC) for each in shown]
        if len(shown) > 1 and shown[1] - shown[0] >= MONTH_S:
            first, last = (local(each, UTC) for each in (start, end))
            months = range(12 * first.year + first.month, 12 * last.year + last.month)
            step = round(12 * (shown[1] - shown[0]) / (365.25 * DAY_S))
            moments = [datetime(each // 12, each % 12 + 1, 1) for each in months if each % step == 0]
        return [moment.replace(tzinfo=zone).timestamp() for moment in moments]

    def places(self, max_steps: int, mapped: bool, posts: Posts) -> list[float]:
        """Return the ticks of an axis of chainage, which are at round positions such as K123+500."""
        if not (mapped and posts.lengths_m):
            return self.ticks(max_steps)
        return posts.round_places(
            self.start, self.end, lambda low, high: Axis(low, max(high, low + 1)).ticks(max_steps)
        )


def dots(x: Axis, y: Axis, points: Iterable[tuple[float, float]]) -> str:
    """Return an SVG path that draws a dot at each point, in a box of 100 by 100.

    Each dot is a line of no length, which takes far fewer bytes than a circle element.
    """
    return "".join(f"M{x.per_cent(across):.2f} {y.per_cent(up):.2f}h0" for across, up in points)
