"""Bare rows over ZeroMQ. The site gives their layout, and their time is a row count anchored to the clock."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.rows import Layout, RejectedError, Rows
from slabwatch.site.config import Source

BEHIND_NS = 500_000_000
"""Rows that come this much later than their count says were either held up or follow a gap."""
PATIENCE_NS, CATCHING_UP_NS = 300_000_000, 100_000_000
"""Such rows wait this long. If by then the stream has gained this much on the clock, it was only held up."""
SLEW = 1e-4
"""The anchor follows the clock this fast at most, which outruns any crystal's drift."""


class RawDecoder:
    may_wait_s = 0.04
    """How long a message may be left unread. Any longer could pass for catching up."""

    def __init__(self, source: Source, clock_ns: Callable[[], int] = time.time_ns) -> None:
        assert source.channels and source.spacing_m
        self._layout = Layout.even(source.rate_hz, source.channels, source.spacing_m)
        self._dtype = np.dtype(source.dtype).newbyteorder("<")
        self._row_bytes = self.message_bytes = source.channels * self._dtype.itemsize
        self._row_ns, self.message_s = 1e9 / source.rate_hz, 1 / source.rate_hz
        self._clock_ns = clock_ns
        self._anchor_ns: int | None = None
        self._received = self._released = 0
        self._waiting: list[NDArray[Any]] = []
        self._lag_ns = self._first_lag_ns = self._waiting_since_ns = 0

    def forget(self) -> None:
        """A new connection changes nothing: the clock tells what was missed."""

    def decode(self, message: memoryview) -> list[Rows]:
        count, rest = divmod(len(message), self._row_bytes)
        if rest or not count:
            cause = f"{len(message)} bytes is not a whole number of rows of {self._row_bytes}"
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
        if self._lag_ns <= BEHIND_NS:
            most_ns = round(min(SLEW * count, 0.25) * self._row_ns)
            return self._release(min(max(self._lag_ns, -most_ns), most_ns))
        if self._lag_ns < self._first_lag_ns - CATCHING_UP_NS:
            return self._release(0)
        return self.idle() if abs(now_ns - self._waiting_since_ns) >= PATIENCE_NS else []

    def idle(self) -> list[Rows]:
        """Nothing is coming to make up the lag, so any rows that are waiting follow a gap."""
        return self._release(self._lag_ns) if self._waiting else []

    def _release(self, shift_ns: int) -> list[Rows]:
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
