"""Scales for the pages' drawings, in per cent, so that they stretch to any width and their text does not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from slabwatch.times import DAY_S

DAY_STEPS_S = tuple(DAY_S * days for days in (1, 2, 4, 7, 14, 30, 60, 120, 365, 1461))
TIME_STEPS_S = (*(60 * minutes for minutes in (1, 5, 15, 60, 180, 360, 720)), *DAY_STEPS_S)
EDGE_PER_CENT = 2


@dataclass(frozen=True)
class Axis:
    start: float
    end: float
    """At 0% and at 100%."""

    def __call__(self, value: float) -> str:
        return f"{self.per_cent(value):.2f}%"

    def width(self, one: float, other: float) -> str:
        return f"{abs(self.per_cent(other) - self.per_cent(one)):.2f}%"

    def per_cent(self, value: float) -> float:
        return 100 * min(max((value - self.start) / (self.end - self.start), 0), 1)

    def edge(self, value: float) -> str:
        """The end at which a label centred here would overhang, if any."""
        per_cent = self.per_cent(value)
        return "start" if per_cent < EDGE_PER_CENT else "end" if per_cent > 100 - EDGE_PER_CENT else ""

    def holds(self, value: float) -> bool:
        return min(self.start, self.end) <= value <= max(self.start, self.end)

    def ticks(self, most: int, steps: Sequence[float] = ()) -> list[float]:
        """Round values, no more than `most` steps' worth."""
        low, high = sorted((self.start, self.end))
        least = (high - low) / most
        decimal = (each * 10.0 ** floor(log10(least)) for each in (1, 2, 5, 10))
        step = next(each for each in (*steps, *decimal) if each >= least)
        return [step * index for index in range(ceil(low / step), floor(high / step) + 1)]


def dots(x: Axis, y: Axis, points: Iterable[tuple[float, float]]) -> str:
    """An SVG path of lines with no length, in a box of 100 by 100. It is far lighter than as many circles."""
    return "".join(f"M{x.per_cent(across):.2f} {y.per_cent(up):.2f}h0" for across, up in points)
