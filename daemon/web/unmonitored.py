"""The page that says what is not monitored: both ends of each stretch, the reason, and until when."""

from dataclasses import dataclass, field
from typing import Any

from daemon.service.site_status import SiteStatus
from daemon.web.live_state import LiveState
from daemon.web.overview import MOST_LISTED, outage
from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import CUT, OFF_MAP, SILENCE, SPLICE
from slabwatch.observations.fragment_coverage import REASONS, FragmentState
from slabwatch.reporting import coverage
from slabwatch.reporting.coverage import MONITORED, UNMONITORED_REASONS, WARMING_UP
from slabwatch.site.knowledge import PLANNED_WORK, Stretch
from slabwatch.site.planned_work import Work
from slabwatch.site.tracks import BOTH, share_a_track
from slabwatch.store.planned_work import works

UNTIL = {
    WARMING_UP: "enough trains have passed to show the normal level",
    PLANNED_WORK: "the work ends",
    UNMONITORED_REASONS[CUT]: "the fibre is mended and a train shows beyond the cut",
    UNMONITORED_REASONS[SPLICE]: "the splice is accepted into the track map",
    UNMONITORED_REASONS[SILENCE]: "rows arrive again",
    UNMONITORED_REASONS[OFF_MAP]: "the track map or the interrogator's range is corrected",
    REASONS[
        FragmentState.NOT_HEARD
    ]: "trains are heard here; deaf or slack fibre stays so until it is relaid",
    coverage.NO_CHANNELS: "the interrogator sends these channels",
    coverage.MAP_CHANGED: "relearning ends",
    coverage.BEING_RELEARNED.partition("{")[0]: "relearning ends",
    coverage.DIVERTED: "trains use this track again",
    coverage.DROWNED: "the noise falls",
}
"""What ends each reason for not being monitored, by the words with which the reason begins."""
OTHERWISE_UNTIL = "trains give usable scans here"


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
            until = next((end for words, end in UNTIL.items() if reason.startswith(words)), OTHERWISE_UNTIL)
            faults = [case for case in status.open_cases if UNMONITORED_REASONS.get(case.kind) == reason]
            found[reason] = Cause(reason, until, faults)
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
