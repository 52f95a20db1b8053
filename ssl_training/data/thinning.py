"""Chooses the weeks of a long history that training uses, so that its work stays bounded."""

from collections import defaultdict
from collections.abc import Iterable
from math import ceil, inf

from slabwatch.position.chainage import SECTION_M
from slabwatch.site.ledger import Entry
from slabwatch.times import DAY_S

MAX_SCANS = 8000
"""Roughly how many scans of sections training uses at most."""
WEEK_S = 7 * DAY_S
GOLDEN_RATIO = (1 + 5**0.5) / 2
"""The multiples of this number spread evenly between whole numbers, however many of them are taken."""
OUT_OF_ORDER_S = DAY_S
"""Scans are read train by train, so one may come before another that is up to this much earlier."""


class Thinning:
    """Keeps one week in every few of each section, and the last week of each listed defect or asset."""

    def __init__(self, scans: int, until: float, labels: Iterable[Entry]) -> None:
        self._until, self._every = until, max(1, ceil(scans / MAX_SCANS))
        self._last_present: dict[int, list[float]] = defaultdict(list)
        for entry in labels:
            self._last_present[int(entry.chainage_m // SECTION_M)].append(min(entry.repaired or inf, until))

    def keeps(self, section: int, time: float) -> bool:
        """Whether training takes its images from a section's scan of this time."""
        if (self._until - time) // WEEK_S % self._every == self._newest_week(section):
            return True
        return any(0 <= last - time < WEEK_S for last in self._last_present[section])

    def needs(self, section: int, time: float) -> bool:
        """Whether a scan must be learned from, because it or a later one of its section may be kept."""
        last_kept = max([self._until - self._newest_week(section) * WEEK_S, *self._last_present[section]])
        return time <= last_kept + OUT_OF_ORDER_S

    def _newest_week(self, section: int) -> int:
        """Return how many weeks back a section's newest kept week lies, which may be before its first scan.

        The sections take different weeks, so that together they show every kind of weather.
        """
        return int(section * GOLDEN_RATIO % 1 * self._every)
