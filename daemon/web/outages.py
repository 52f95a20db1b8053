"""Says why nothing is monitored, and what will end each reason for not being monitored."""

from dataclasses import dataclass

from daemon.service.site_status import SiteStatus
from daemon.web.live_state import LiveState
from slabwatch.cases.system_faults import CUT, OFF_MAP, SILENCE, SPLICE
from slabwatch.observations.fragment_coverage import REASONS, FragmentState
from slabwatch.reporting import coverage
from slabwatch.reporting.coverage import UNMONITORED_REASONS, WARMING_UP, Coverage
from slabwatch.site.knowledge import PLANNED_WORK
from slabwatch.times import age, with_zone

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
    coverage.DIVERTED: "trains use this track again",
    coverage.DROWNED: "the noise falls",
}
"""What ends each reason for not being monitored."""
OTHERWISE_UNTIL = "trains give usable scans here"


@dataclass(frozen=True)
class Outage:
    """Why nothing at all is monitored, and what will end that."""

    reason: str
    until: str


def until(reason: str, covered: Coverage) -> str:
    """Say what will end one of the reasons that the coverage gives for not being monitored."""
    return "relearning ends" if reason == covered.relearning else UNTIL.get(reason, OTHERWISE_UNTIL)


def outage(status: SiteStatus, live: LiveState) -> Outage | None:
    """Say why nothing is monitored at this moment, which the daemon knows before any case is stored."""
    if live.health.stuck():
        return Outage("the monitor is stuck", "it is restarted")
    if live.health.unwritable:
        return Outage("nothing can be stored", "the store can be written again")
    return why_no_rows(status) if live.tracker.snapshot() is None else None


def why_no_rows(status: SiteStatus) -> Outage:
    """Explain why no usable rows reach the tracker. Before a case is raised, it is not known since when."""
    faults = {case.kind: case for case in status.open_cases if case.origin == "system"}
    if silence := faults.get(SILENCE):
        since = silence.detail.get("since", silence.raised_at)
        when = f"{with_zone(since, status.site.timezone)}, {age(status.now - since)}"
        return Outage(
            f"no rows have arrived from the interrogator since {when}", UNTIL[UNMONITORED_REASONS[SILENCE]]
        )
    if off_map := faults.get(OFF_MAP):
        reason = off_map.summary.removeprefix("Nothing is monitored: ").rstrip(".")
        return Outage(reason, UNTIL[UNMONITORED_REASONS[OFF_MAP]])
    return Outage("no rows are arriving", UNTIL[UNMONITORED_REASONS[SILENCE]])
