"""The page that says what is not monitored: both ends of each stretch, the reason, and until when."""

from dataclasses import dataclass, field
from typing import Any

from daemon.service.site_status import SiteStatus
from daemon.web.live_state import LiveState
from daemon.web.outages import outage, until
from daemon.web.overview import MOST_LISTED
from slabwatch.cases.case import Case
from slabwatch.reporting.coverage import MONITORED, UNMONITORED_REASONS
from slabwatch.site.knowledge import PLANNED_WORK, Stretch
from slabwatch.site.planned_work import Work
from slabwatch.site.tracks import BOTH, share_a_track
from slabwatch.store.planned_work import works


@dataclass(frozen=True)
class Gap:
    """One stretch that is not monitored."""

    from_m: int
    to_m: int
    track: str
    works: list[tuple[Work, float]]
    """The planned work that is under way on the stretch, and when its present period ends."""


@dataclass
class Cause:
    """One reason for not being monitored, and the stretches to which it applies, in chainage order."""

    reason: str
    until: str
    cases: list[Case]
    """The open system cases that give this reason."""
    gaps: list[Gap] = field(default_factory=list)

    @property
    def length_m(self) -> float:
        """The length of line on which the reason applies to any track."""
        total_m, reached_m = 0, self.gaps[0].from_m
        for gap in self.gaps:
            total_m += max(0, gap.to_m - max(gap.from_m, reached_m))
            reached_m = max(reached_m, gap.to_m)
        return total_m


def unmonitored_page(status: SiteStatus, live: LiveState) -> dict[str, Any]:
    """Return the values that the template `unmonitored.html` shows."""
    return {
        "outage": outage(status, live),
        "covered": status.coverage,
        "causes": causes(status),
        "most": MOST_LISTED,
    }


def causes(status: SiteStatus) -> list[Cause]:
    """Return the reasons why parts of the line are not monitored, with the longest first."""
    tracks_of: dict[tuple[int, int, str], list[str]] = {}
    for name, own in status.coverage.tracks.items():
        for run in own.stretches:
            if run.state != MONITORED:
                tracks_of.setdefault((run.from_m, run.to_m, run.reason or run.state), []).append(name)
    under_way = [
        (work, end) for work in works(status.store) for _, end in work.periods(status.now, status.now)
    ]
    found: dict[str, Cause] = {}
    for (from_m, to_m, reason), names in sorted(tracks_of.items()):
        if reason not in found:
            faults = [case for case in status.open_cases if UNMONITORED_REASONS.get(case.kind) == reason]
            found[reason] = Cause(reason, until(reason, status.coverage), faults)
        track = BOTH if names[1:] else names[0]
        here = [
            (work, end)
            for work, end in (under_way if reason == PLANNED_WORK else ())
            if _is_on(work, (from_m, to_m), status.site.tracks.number(track))
        ]
        found[reason].gaps.append(Gap(from_m, to_m, track, here))
    return sorted(found.values(), key=lambda cause: -cause.length_m)


def _is_on(work: Work, stretch: Stretch, track: int | None) -> bool:
    return work.from_m < stretch[1] and stretch[0] < work.to_m and share_a_track(work.track, track)
