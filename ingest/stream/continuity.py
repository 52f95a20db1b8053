"""Checks whether each block of rows follows the one before, and counts lost and repeated rows."""

from dataclasses import dataclass

from ingest.rows import Layout, Rows

MAX_REPEAT_S = 2.0
"""If the stream's time steps back by more than this many seconds, the step is taken as a reset of the clock
and not as repeated rows.
"""


@dataclass(slots=True)
class StreamCounts:
    """Running totals of the rows that a stream delivered, lost and repeated, for metrics and summaries."""

    rows: int = 0
    lost_rows: int = 0
    repeated_rows: int = 0
    gaps: int = 0
    restarts: int = 0
    """How often the stream started afresh, because its layout changed or its clock was set back."""


class ContinuityCheck:
    """Compares the time of each block of rows with the time at which it was due, and keeps the counts."""

    def __init__(self) -> None:
        self.counts = StreamCounts()
        self._layout: Layout | None = None
        self._due_ns = 0

    def missing_rows(self, rows: Rows) -> int | None:
        """Return how many rows are missing before this block, or None if the stream starts afresh with it.

        A negative number means that the block starts that many rows early, and so repeats rows.
        Each block is compared with the one before, to the nearest row, so jitter and drift never add up.
        """
        count, row_ns = len(rows.samples), 1e9 / rows.layout.rate_hz
        late_ns = rows.start_ns - self._due_ns
        missing = round(late_ns / row_ns)
        end_ns = rows.start_ns + round(count * row_ns)
        known, self._layout = self._layout, rows.layout
        counts = self.counts
        if (
            known is None
            or not known.matches(rows.layout)
            or (missing < -count and late_ns < -MAX_REPEAT_S * 1e9)
        ):
            counts.restarts += known is not None
            counts.rows += count
            self._due_ns = end_ns
            return None
        repeated = min(count, max(0, -missing))
        counts.rows += count - repeated
        counts.repeated_rows += repeated
        if missing > 0:
            counts.gaps += 1
            counts.lost_rows += missing
        if repeated < count:
            self._due_ns = end_ns
        return missing
