"""The one place that judges how a block of rows follows the one before it."""

from dataclasses import dataclass

from ingest.rows import Layout, Rows

MAX_REPEAT_S = 2.0
"""A longer step back is a reset clock, not rows sent twice."""


@dataclass(slots=True)
class StreamCounts:
    """What became of the stream's rows."""

    rows: int = 0
    lost_rows: int = 0
    repeated_rows: int = 0
    gaps: int = 0
    restarts: int = 0
    """Changes of layout, and clocks set back."""


class ContinuityCheck:
    def __init__(self) -> None:
        self.counts = StreamCounts()
        self._layout: Layout | None = None
        self._due_ns = 0

    def judge(self, rows: Rows) -> int | None:
        """How many rows are missing before these (negative: repeated), or None if they start afresh.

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
