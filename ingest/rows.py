"""What every source yields: blocks of rows, and the layout that they are in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F64

MAX_MESSAGE_BYTES = 128 << 20
PIECE_BYTES = 32 << 20
MAX_FIBRE_M = 1e7
REJECTIONS = ("bad_header", "malformed", "no_header", "oversized", "wrong_size")


@dataclass(frozen=True, eq=False)
class Layout:
    """How the interrogator samples the fibre."""

    rate_hz: float
    fibre_m: F64
    """Each channel's distance along the fibre."""
    simulated: bool = False
    scale: str = ""
    """Names what one count is worth, where the source says. Levels on two scales cannot be compared."""

    @classmethod
    def even(cls, rate_hz: float, channels: int, spacing_m: float) -> "Layout":
        return cls(rate_hz, np.arange(channels, dtype=np.float64) * spacing_m)

    @property
    def channels(self) -> int:
        return len(self.fibre_m)

    def matches(self, other: "Layout") -> bool:
        """Whether rows of the other layout can carry on from rows of this one."""
        return self is other or (
            self.channels == other.channels
            and (self.simulated, self.scale) == (other.simulated, other.scale)
            and abs(self.rate_hz / other.rate_hz - 1) < 1e-3
            and np.allclose(self.fibre_m, other.fibre_m, rtol=0, atol=0.05)
        )


@dataclass(slots=True)
class Rows:
    """Consecutive rows."""

    layout: Layout
    start_ns: int
    """Unix time of the first row."""
    samples: NDArray[Any]
    """(row, channel), in any real type and unit."""


@dataclass(frozen=True)
class Recording:
    """Rows in a file that has been checked, but not yet read."""

    path: Path
    layout: Layout
    start_ns: int
    rows: int
    pieces: Callable[[], Iterator[Rows]]

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(self.rows * 1e9 / self.layout.rate_hz)


class RejectedError(Exception):
    """A message that is dropped. `reason` is one of REJECTIONS."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason
