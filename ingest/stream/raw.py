"""Decodes the raw protocol, whose messages hold rows and nothing else.

The layout comes from the site's configuration. A row's time is the count of rows since an anchor time, which
is taken from the PC's clock at the first message.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.rows import Layout, RejectedError, Rows
from slabwatch.site.config import Source

MAX_LAG_NS = 500_000_000
"""Rows that arrive this much later than the row rate predicts are held back, until it is clear whether they
were only delayed or earlier rows were lost.
"""
HOLD_NS = 300_000_000
"""Late rows are held back this long, to see whether the stream catches up with the clock."""
CATCHING_UP_NS = 100_000_000
"""If the stream catches up with the PC's clock by this much while late rows are held back, they were only
delayed and none were lost.
"""
MAX_SLEW = 1e-4
"""The rows' times are corrected towards the PC's clock at no more than this rate (100 ppm), which exceeds any
clock crystal's drift.
"""


class RawDecoder:
    """Turns raw messages into rows, and infers gaps from how far the rows fall behind the PC's clock."""

    max_unread_s = 0.04
    """Messages may be left in the socket's queue this long. A longer wait in the queue would make the rows
    seem late, because raw rows are dated by when they are read.
    """

    def __init__(self, source: Source, clock_ns: Callable[[], int] = time.time_ns) -> None:
        assert source.channels and source.spacing_m
        self._layout = Layout.even(source.rate_hz, source.channels, source.spacing_m)
        self._dtype = np.dtype(source.dtype).newbyteorder("<")
        self._row_bytes = self.message_bytes = source.channels * self._dtype.itemsize
        self._row_ns = 1e9 / source.rate_hz
        self.message_s = 1 / source.rate_hz
        self._clock_ns = clock_ns
        self._anchor_ns: int | None = None
        self._received = self._released = 0
        self._waiting: list[NDArray[Any]] = []
        self._lag_ns = self._first_lag_ns = self._waiting_since_ns = 0

    def on_new_connection(self) -> None:
        """Do nothing, because the PC's clock shows how many rows were missed while disconnected."""

    @property
    def holds_rows(self) -> bool:
        """Whether rows are being held back until their time is known."""
        return bool(self._waiting)

    def decode(self, message: memoryview) -> list[Rows]:
        """Return the rows whose time is now known. Late rows are held back, and returned by a later call."""
        count, rest = divmod(len(message), self._row_bytes)
        if rest or not count:
            cause = f"{len(message)} bytes is not a whole number of rows of {self._row_bytes} bytes"
            raise RejectedError("wrong_size", cause)
        self.message_bytes, self.message_s = len(message), count / self._layout.rate_hz
        self._received += count
        now_ns = self._clock_ns()
        by_clock_ns = now_ns - round(self._received * self._row_ns)
        if self._anchor_ns is None:
            self._anchor_ns = by_clock_ns
        self._lag_ns = by_clock_ns - self._anchor_ns
        if not self._waiting:
            self._first_lag_ns, self._waiting_since_ns = self._lag_ns, now_ns
        self._waiting.append(np.ndarray((count, self._layout.channels), self._dtype, message))
        if self._lag_ns <= MAX_LAG_NS:
            max_shift_ns = round(min(MAX_SLEW * count, 0.25) * self._row_ns)
            return self._release(min(max(self._lag_ns, -max_shift_ns), max_shift_ns))
        if self._lag_ns < self._first_lag_ns - CATCHING_UP_NS:
            return self._release(0)
        return self.idle() if abs(now_ns - self._waiting_since_ns) >= HOLD_NS else []

    def idle(self) -> list[Rows]:
        """Return the late rows that were held back, now that no message is coming. The stream can no longer
        catch up with the clock, so the time by which those rows are late is recorded as a gap.
        """
        return self._release(self._lag_ns) if self._waiting else []

    def _release(self, shift_ns: int) -> list[Rows]:
        """Shift the rows' clock by `shift_ns`, and return all the waiting rows with their times."""
        assert self._anchor_ns is not None
        self._anchor_ns += shift_ns
        released = []
        for samples in self._waiting:
            released.append(
                Rows(self._layout, self._anchor_ns + round(self._released * self._row_ns), samples)
            )
            self._released += len(samples)
        self._waiting.clear()
        return released
