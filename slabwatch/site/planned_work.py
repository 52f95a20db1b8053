"""Planned work, which is done once or in a window that recurs every day."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

from slabwatch.times import local

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class Window:
    """The hours of the local day in which recurring work is done, such as a nightly maintenance window."""

    opens: time
    closes: time
    """If this is not later than `opens`, the window closes on the next day."""
    zone: tzinfo
    days: tuple[str, ...] = WEEKDAYS
    """The days of the week on which the window opens."""

    def periods(self, since: float, until: float) -> Iterator[tuple[float, float]]:
        """Yield the whole of each opening that overlaps the time from `since` to `until`, in order.

        When the clocks go back, a repeated time opens the window at its first occurrence and closes it at its
        second. When they go forward, a skipped time counts as if they had not yet changed.
        """
        day = local(since, self.zone).date() - timedelta(1)
        while (start := datetime.combine(day, self.opens, self.zone).timestamp()) <= until:
            closing = datetime.combine(day + timedelta(self.closes <= self.opens), self.closes, self.zone)
            end = max(closing.timestamp(), closing.replace(fold=1).timestamp())
            if end > max(since, start) and WEEKDAYS[day.weekday()] in self.days:
                yield start, end
            day += timedelta(1)


@dataclass(frozen=True)
class Work:
    """Planned work, during which the scans of its stretch of track are ignored."""

    id: int
    from_m: float
    to_m: float
    start: float
    end: float
    who: str
    note: str
    track: int | None = None
    """The number of the one track that is worked on (see `Tracks`), or None for every track."""
    window: Window | None = None
    """If given, the work is under way only in this window, on each day between `start` and `end`."""

    def periods(self, since: float, until: float) -> Iterator[tuple[float, float]]:
        """Yield the start and end of each period of work that overlaps the time from `since` to `until`."""
        since, until = max(since, self.start), min(until, self.end)
        if since <= until and since < self.end:
            for start, end in self.window.periods(since, until) if self.window else [(self.start, self.end)]:
                if start < self.end:
                    yield max(start, self.start), min(end, self.end)

    def is_under_way(self, unix_s: float) -> bool:
        """Whether the work is being done at this time."""
        return self.start <= unix_s < self.end and any(self.periods(unix_s, unix_s))
