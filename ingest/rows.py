"""The types that every live source and file reader returns: blocks of rows, and their layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F64

MAX_MESSAGE_BYTES = 128 << 20
"""A message from the interrogator that is longer than this is dropped, so that it cannot exhaust memory."""
PIECE_BYTES = 32 << 20
"""A file is read in pieces of about this size, so that memory use does not grow with the file's length."""
MAX_FIBRE_M = 1e7
"""A channel further along the fibre than this many metres is refused, because its spacing must be wrong."""
REJECTIONS = ("bad_header", "malformed", "no_header", "oversized", "wrong_size")
"""The reasons for which a message can be dropped, as they are labelled in the metrics."""


@dataclass(frozen=True, eq=False)
class Layout:
    """How the interrogator samples the fibre."""

    rate_hz: float
    fibre_m: F64
    """Each channel's distance along the fibre."""
    simulated: bool = False
    scale: str = ""
    """The source's own description of its amplitude unit, if any. Levels measured before and after a change
    of amplitude unit cannot be compared.
    """
    gauge_m: float | None = None
    """The length of fibre over which each channel measures, if the source says."""

    @classmethod
    def even(cls, rate_hz: float, channels: int, spacing_m: float) -> "Layout":
        """Return a layout of evenly spaced channels, the first of which is at fibre distance 0."""
        return cls(rate_hz, np.arange(channels, dtype=np.float64) * spacing_m)

    @property
    def channels(self) -> int:
        return len(self.fibre_m)

    def matches(self, other: "Layout") -> bool:
        """Return whether rows in the other layout can continue a stream of rows in this one."""
        return self is other or (
            self.channels == other.channels
            and (self.simulated, self.scale, self.gauge_m) == (other.simulated, other.scale, other.gauge_m)
            and abs(self.rate_hz / other.rate_hz - 1) < 1e-3
            and np.allclose(self.fibre_m, other.fibre_m, rtol=0, atol=0.05)
        )


def respaced(fibre_m: F64, spacing_m: float | None) -> F64:
    """Return a file's fibre distances with `spacing_m`, if given, between its first two channels.

    Distances are scaled about the interrogator, as a stream's are, so that one track map fits both.
    """
    if spacing_m is None or len(fibre_m) < 2 or not (step_m := abs(fibre_m[1] - fibre_m[0])) > 0:
        return fibre_m if spacing_m is None else np.arange(len(fibre_m), dtype=np.float64) * spacing_m
    return np.asarray(fibre_m * (spacing_m / step_m))


def gauge_length(stated: Any) -> float | None:
    """Return a header's gauge length to the centimetre, or None if it is not a positive number."""
    try:
        return round(float(stated), 2) if 0 < float(stated) < MAX_FIBRE_M else None
    except (TypeError, ValueError, OverflowError):
        return None


@dataclass(slots=True)
class Rows:
    """A block of consecutive rows. A row is the samples of all channels at one instant."""

    layout: Layout
    start_ns: int
    """The Unix time of the first row, in nanoseconds."""
    samples: NDArray[Any]
    """The samples by (row, channel), in any real number type and any unit."""


@dataclass(frozen=True)
class Recording:
    """The rows of a file whose header has been checked, but whose samples have not yet been read."""

    path: Path
    layout: Layout
    start_ns: int
    rows: int
    pieces: Callable[[], Iterator[Rows]]
    """Call this to read the rows in order, a limited number at a time."""

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(self.rows * 1e9 / self.layout.rate_hz)


class RejectedError(Exception):
    """A message from the interrogator is unusable and is dropped. `reason` is one of REJECTIONS."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason
