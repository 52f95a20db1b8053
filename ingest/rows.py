"""What every source yields: blocks of rows, and the layout that they are in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F64


@dataclass(frozen=True, eq=False)
class Layout:
    """How the interrogator samples the fibre."""

    rate_hz: float
    fibre_m: F64
    """Each channel's distance along the fibre."""
    simulated: bool = False

    @property
    def channels(self) -> int:
        return len(self.fibre_m)

    def matches(self, other: "Layout") -> bool:
        """Whether rows of the other layout can carry on from rows of this one."""
        return self is other or (
            self.channels == other.channels
            and self.simulated == other.simulated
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
