"""Dates the rows of a stream whose timestamps may be rounded, jittering or repeated.

Rows are dated by counting them. A timestamp's *offset* is how much later it is than that count says. Rounding
and jitter make the offsets rise and fall again, whereas lost rows raise them for good. So a message with an
unexpected timestamp is held back until the following messages show which of the two it was.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from statistics import median

import numpy as np

from ingest.rows import Rows
from ingest.stream.continuity import MAX_REPEAT_S
from slabwatch.arrays import F64

SECOND_NS = 10**9
LOOK_AHEAD_NS = 500_000_000
"""A timestamp is judged by at least this much of the stream that follows it."""
WHOLE_SECONDS_LOOK_AHEAD_NS = 1_100_000_000
"""Timestamps in whole seconds need a longer look ahead, which includes their next step."""
MIN_HELD_MESSAGES = 8
"""Timestamps are judged at least this many at a time, since fewer do not show how much they jitter."""
MAX_HELD_NS = 4 * SECOND_NS
"""No more than this much of the stream is held back, however few messages that is."""
SPREAD_VERDICTS = 20
"""The jitter is the widest that any of this many recent batches of held messages has shown."""
LEVEL_VERDICTS = 5
"""The usual lowest offset is the median over this many recent batches, so that one outlier cannot set it."""
CHANCE_RISE = 16
"""The lowest of n jittering offsets is taken never to rise by this many n-ths of their spread by chance. For
evenly spread jitter, that happens once in nine million batches.
"""
MAX_SLEW = 1e-3
"""The rows' times are drawn towards the timestamps at no more than this rate, so that speeds stay true."""
FINGERPRINT_CHANNELS = 32
"""A row is recognised as one already received by the samples of about this many of its channels."""


class _RecentRows:
    """Remembers the last row of each recent message. A message that repeats rows holds one of those."""

    def __init__(self) -> None:
        self._newer: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}
        self._newer_s = 0.0
        self._end_ns = 0

    def add(self, rows: Rows, end_ns: int) -> None:
        """Remember a message, whose timestamp says that it ends at `end_ns`."""
        if self._newer_s > MAX_REPEAT_S:
            self._older, self._newer, self._newer_s = self._newer, {}, 0.0
        self._newer[self._fingerprint(rows, -1)] = self._end_ns = end_ns
        self._newer_s += len(rows.samples) / rows.layout.rate_hz

    def repeated(self, rows: Rows, row_ns: float) -> int:
        """Return how many of a message's first rows have come before, with the same times and samples."""
        early, count = round((self._end_ns - rows.start_ns) / row_ns), len(rows.samples)
        if early <= 0:
            return 0
        for row in {(early - 1) % count, count - 1}:
            fingerprint = self._fingerprint(rows, row)
            end_ns = self._newer.get(fingerprint) or self._older.get(fingerprint, 0)
            if abs(end_ns - rows.start_ns - (row + 1) * row_ns) < row_ns / 2:
                return min(early, count)
        return 0

    @staticmethod
    def _fingerprint(rows: Rows, row: int) -> bytes:
        return rows.samples[row, :: rows.samples.shape[1] // FINGERPRINT_CHANNELS or 1].tobytes()


class RowClock:
    """Gives the messages of one layout times that follow each other exactly, except where rows were lost or
    repeated. Exact timestamps pass through unchanged and at once.
    """

    def __init__(self, rate_hz: float, clock_ns: Callable[[], int] = time.monotonic_ns) -> None:
        self._row_ns = 1e9 / rate_hz
        self._clock_ns = clock_ns
        self._recent = _RecentRows()
        self.held: list[Rows] = []
        """The messages that wait for a verdict on their timestamps."""
        self._held_ns = self._give_up_at_ns = self._last_stamp_ns = 0
        self._due_ns: int | None = None
        """The time of the next row to be released, if no rows are lost before it."""
        self._spreads_ns: deque[float] = deque(maxlen=SPREAD_VERDICTS)
        self._levels_ns: deque[float] = deque([0.0], LEVEL_VERDICTS)
        self._is_exact = True

    def push(self, rows: Rows) -> list[Rows]:
        """Take the next message, and return those whose time is now known.

        Repeated rows are dated just before the next row due, so that the continuity check drops and counts
        them. So are rows whose timestamp has stuck, since nothing tells when they were measured.
        """
        stamp_ns, count = rows.start_ns, len(rows.samples)
        is_stuck, self._last_stamp_ns = stamp_ns == self._last_stamp_ns, stamp_ns
        if self._due_ns is None:
            self._due_ns = stamp_ns
        is_far_back = stamp_ns - self._due_ns - self._held_ns < -MAX_REPEAT_S * SECOND_NS
        repeated = count if is_stuck and is_far_back else self._recent.repeated(rows, self._row_ns)
        released = self.flush() if repeated or is_far_back else []
        length_ns = self._length_ns(rows)
        if repeated:
            start_ns = self._due_ns - round(repeated * self._row_ns)
            self._due_ns = start_ns + length_ns
            if repeated < count:
                self._recent.add(rows, stamp_ns + length_ns)
            return [*released, Rows(rows.layout, start_ns, rows.samples)]
        if is_far_back:
            self._due_ns, self._levels_ns = stamp_ns, deque([0.0], LEVEL_VERDICTS)
        self._recent.add(rows, rows.start_ns + length_ns)
        if self._is_exact and not self.held and abs(rows.start_ns - self._due_ns) < self._row_ns / 2:
            self._due_ns = rows.start_ns + length_ns
            return [*released, rows]
        self.held.append(rows)
        self._held_ns += length_ns
        look_ahead_ns = LOOK_AHEAD_NS if stamp_ns % SECOND_NS else WHOLE_SECONDS_LOOK_AHEAD_NS
        self._give_up_at_ns = self._clock_ns() + LOOK_AHEAD_NS + length_ns
        if self._held_ns >= min(max(2 * look_ahead_ns, MIN_HELD_MESSAGES * length_ns), MAX_HELD_NS):
            released += self._release(final=False)
        return released

    def idle(self) -> list[Rows]:
        """Return the held messages if the next message is overdue."""
        return self.flush() if self._clock_ns() > self._give_up_at_ns else []

    def flush(self) -> list[Rows]:
        """Return all the held messages, dated by what is known so far."""
        return self._release(final=True) if self.held else []

    def _length_ns(self, rows: Rows) -> int:
        return round(len(rows.samples) * self._row_ns)

    def _release(self, final: bool) -> list[Rows]:
        """Date and return the first half of the held messages, or all if there is no more to learn."""
        assert self._due_ns is not None
        held, due_ns, half_row_ns = self.held, self._due_ns, self._row_ns / 2
        lengths_ns = [self._length_ns(rows) for rows in held]
        stamps_ns = np.array([rows.start_ns - due_ns for rows in held], np.float64)
        offsets_ns = stamps_ns - np.cumsum([0, *lengths_ns[:-1]])
        level_ns = median(self._levels_ns)
        # Only inexact timestamps can make an offset fall, so the deepest fall measures their spread.
        self._spreads_ns.append(
            float((np.maximum.accumulate(np.fmax(offsets_ns, level_ns)) - offsets_ns).max())
        )
        spread_ns = max(self._spreads_ns)
        count = len(held) if final or spread_ns < half_row_ns else (len(held) + 1) // 2
        lowest_ns = np.minimum.accumulate(offsets_ns[::-1])[::-1]
        gaps_ns = self._gaps_ns(lowest_ns - level_ns, count, spread_ns, lengths_ns[-1])
        level_ns = float(lowest_ns[max(gaps_ns, default=0)]) - sum(gaps_ns.values())
        released, slewed_ns = [], 0
        for at, (rows, length_ns) in enumerate(zip(held[:count], lengths_ns, strict=False)):
            limit_ns = min(MAX_SLEW * length_ns, half_row_ns / 2)
            slew_ns = round(min(max(level_ns + spread_ns / 2 - slewed_ns, -limit_ns), limit_ns))
            due_ns += gaps_ns.get(at, 0) + slew_ns
            released.append(Rows(rows.layout, due_ns, rows.samples))
            due_ns, slewed_ns = due_ns + length_ns, slewed_ns + slew_ns
        self._due_ns, self.held, self._held_ns = due_ns, held[count:], sum(lengths_ns[count:])
        self._is_exact = spread_ns < half_row_ns and abs(level_ns - slewed_ns) < half_row_ns
        levels_ns = [0.0] if self._is_exact else [each - slewed_ns for each in (*self._levels_ns, level_ns)]
        self._levels_ns = deque(levels_ns, LEVEL_VERDICTS)
        return released

    def _gaps_ns(self, rises_ns: F64, count: int, spread_ns: float, message_ns: int) -> dict[int, int]:
        """Return the length of each gap, by the index of the message after it, among the first `count`.

        `rises_ns` is, for each held message, how far the lowest offset from there on is above the usual one.
        """
        half_row_ns, step_ns = self._row_ns / 2, math.gcd(SECOND_NS, *(rows.start_ns for rows in self.held))
        # The link loses whole messages, so a much smaller rise of inexact timestamps is their own error.
        error_ns = math.inf if spread_ns >= half_row_ns else 0.0 if step_ns % 10**6 else 1.5e6
        least_ns = max(half_row_ns, min(error_ns, 0.7 * message_ns))
        steps = np.flatnonzero(np.diff(rises_ns, prepend=0) > max(least_ns, spread_ns + half_row_ns))
        totals_ns = {int(at): rises_ns[at] for at in steps if at < count}
        # A gap shorter than the spread shows only once a whole batch lies after it.
        if step_ns == SECOND_NS and self._held_ns > SECOND_NS:
            chance_ns = 1.5 * message_ns
        else:
            chance_ns = CHANCE_RISE * median(self._spreads_ns) / len(rises_ns)
            chance_ns = max(chance_ns, 2 * (max(self._levels_ns) - min(self._levels_ns)))
        if not len(steps) and rises_ns[0] > max(least_ns, chance_ns):
            totals_ns = {0: rises_ns[len(rises_ns) // 2]}
        gaps_ns: dict[int, int] = {}
        for at, total_ns in totals_ns.items():
            gap_ns = total_ns - sum(gaps_ns.values())
            whole_ns = message_ns * round(gap_ns / message_ns)
            gaps_ns[at] = round(whole_ns if abs(gap_ns - whole_ns) <= spread_ns else gap_ns)
        return gaps_ns
