"""What a person can do to planned work, whichever interface they use."""

import time
from dataclasses import dataclass

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import FRAGMENT_M, parse_chainage
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site
from slabwatch.site.planned_work import Work, parse_window
from slabwatch.store.database import Store
from slabwatch.store.planned_work import add_work, end_work, works
from slabwatch.times import is_bare_date, parse_end, parse_time, with_zone


@dataclass(frozen=True)
class TypedWork:
    """Planned work as a person typed it. `slabwatch work add --help` explains each part."""

    from_: str
    to: str
    until: str
    start: str | None = None
    daily: str | None = None
    days: str | None = None
    track: str = "both"
    note: str = ""


class WorkActions:
    """Records one person's changes to planned work. A refusal raises `SlabwatchError` and changes nothing."""

    def __init__(self, site: Site, store: Store, by: str) -> None:
        self._site, self._store, self._by = site, store, by

    def add(self, typed: TypedWork, track_map: TrackMap) -> Work:
        """Announce work on a stretch of the line that this map describes."""
        from slabwatch.reporting.coverage import line_extent

        site, zone = self._site, self._site.timezone
        track = site.tracks.number(typed.track)
        from_m, to_m = sorted(parse_chainage(end, site.posts) for end in (typed.from_, typed.to))
        begins = parse_time(typed.start, zone) if typed.start else time.time()
        ends = parse_end(typed.until, zone)
        if to_m - from_m < FRAGMENT_M:
            raise SlabwatchError(
                f"the stretch is {to_m - from_m:g} m long; give ends {FRAGMENT_M} m or more apart"
            )
        if ends <= begins:
            raise SlabwatchError(
                f"the end, {with_zone(ends, zone)}, is not after the start, {with_zone(begins, zone)}"
            )
        if typed.days and not typed.daily:
            raise SlabwatchError("work on certain days needs the hours too, such as daily 00:00-04:30")
        if window := None if typed.daily is None else parse_window(typed.daily, typed.days, zone):
            begins, ends = window.span(
                begins, ends, is_bare_date(typed.start or ""), is_bare_date(typed.until)
            )
        if extent := line_extent(self._store, track_map):
            extent.require(from_m, to_m)
        return add_work(self._store, from_m, to_m, begins, ends, self._by, typed.note, track, window)

    def end(self, work_id: int) -> Work:
        """End work now, or call it off if it has not begun. Work that is over stays as it is."""
        end_work(self._store, work_id, time.time(), self._by)
        return next(work for work in works(self._store) if work.id == work_id)
