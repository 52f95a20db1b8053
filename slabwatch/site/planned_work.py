"""Planned work, which is done once or in a window that recurs every day."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S, TIME_OF_DAY, local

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

    def __str__(self) -> str:
        days = "" if self.days == WEEKDAYS else f" on {','.join(self.days)}"
        return f"{self.opens:%H:%M}-{self.closes:%H:%M} {self.zone}{days}"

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

    def span(
        self, since: float, until: float, since_is_date: bool, until_is_date: bool
    ) -> tuple[float, float]:
        """Return when work in this window first begins and last ends, between two typed dates or times.

        An opening belongs to the date on which it begins, so a date never cuts a night in two. A time does.
        """
        earliest = since if since_is_date else since - 2 * DAY_S
        first = next((start for start, _ in self.periods(since, until) if earliest <= start < until), None)
        if first is None:
            raise SlabwatchError(f"the window {self} never opens between the start and the end")
        last = max(end for start, end in self.periods(max(since, until - 15 * DAY_S), until) if start < until)
        return max(first, since), last if until_is_date else min(last, until)


def parse_window(hours: str, days: str | None, zone: tzinfo) -> Window:
    """Read hours such as `23:30-04:00`, and days such as `mon-fri` or `sat,sun`."""
    form = rf"{TIME_OF_DAY} ?[-–~] ?{TIME_OF_DAY}"
    if not (typed := re.fullmatch(form, unicodedata.normalize("NFKC", hours).strip())):
        raise SlabwatchError(f"{hours[:40]!r} is not a window; write its hours as 23:30-04:00")
    opens, closes = time(int(typed[1]) % 24, int(typed[2])), time(int(typed[3]) % 24, int(typed[4]))
    if typed[1] == "24" or (opens == closes and typed[3] != "24"):
        raise SlabwatchError(f"{hours!r} is unclear; write midnight as 00:00, and a whole day as 00:00-24:00")
    chosen = set()
    for part in ("mon-sun" if days is None else days).lower().split(","):
        ends = [word.strip()[:3] for word in part.split("-")]
        if len(ends) > 2 or not {*ends} <= {*WEEKDAYS}:
            raise SlabwatchError(f"{part[:40]!r} is not a day of the week; write days as mon-fri or sat,sun")
        first, last = WEEKDAYS.index(ends[0]), WEEKDAYS.index(ends[-1])
        chosen |= {*(2 * WEEKDAYS)[first : first + (last - first) % 7 + 1]}
    return Window(opens, closes, zone, tuple(day for day in WEEKDAYS if day in chosen))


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
    ended_by: str | None = None
    """The person who ended the work early or called it off, if anyone did."""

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

    def is_ahead(self, unix_s: float) -> bool:
        """Whether the work is under way at this time, or still to come."""
        return max(self.start, unix_s) < self.end

    def state(self, unix_s: float) -> str:
        """Say whether the work is planned, under way, over or called off at this time."""
        if self.end == self.start:
            return "called off"
        return "under way" if self.is_under_way(unix_s) else "planned" if unix_s < self.end else "over"
