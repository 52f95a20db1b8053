"""The status page's front page, which shows a duty engineer the most urgent matter first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from daemon.service.site_status import SiteStatus
from daemon.web.live_state import LiveState
from daemon.web.morning import DAYS_BACK, news_by_track, period_start
from daemon.web.outages import outage, why_no_rows
from slabwatch.cases.case import Case
from slabwatch.position.chainage import format_position
from slabwatch.reporting.axes import Axis
from slabwatch.reporting.coverage import MONITORED, NOT_MONITORED, STATES, WARMING_UP, Coverage
from slabwatch.reporting.place_history import NO_TRAINS_S
from slabwatch.site.ledger import Entry
from slabwatch.store.facts import ACQUISITION
from slabwatch.store.passages import newest_passages
from slabwatch.times import rfc3339, with_zone
from slabwatch.wording import capitalised, counted

PASSAGES_SHOWN, MOST_LISTED = 8, 200
RELEARNING = (
    "After an upgrade or a change of the track map, each place's normal level is learned again from the"
    " stored trains. New trains are being stored, and will be scored afterwards."
)
BEHIND_S = 10.0
"""The page warns when more than this many seconds of data are waiting for the tracker."""
MIN_MONITORED_SHARE = 0.8
"""If less of the line than this is monitored, the page warns even when there are no cases."""
LEDGER_HEADINGS = (
    "kind",
    "role",
    "chainage_m",
    "position",
    "found",
    "repaired",
    "coverage",
    "why",
    "note",
    "track",
    "from_m",
    "to_m",
    "slab",
    "grade",
)


@dataclass(frozen=True)
class Headline:
    """The banner at the top of the page."""

    tone: str
    """The CSS class that colours the banner: `good`, `warn` or `bad`."""
    title: str
    detail: str


def overview(status: SiteStatus, live: LiveState, days: str = "") -> dict[str, Any]:
    """Return the values that `overview.html` shows. `days` chooses how far back its news goes."""
    days_back = next((each for each in DAYS_BACK if str(each) == days), DAYS_BACK[0])
    news = news_by_track(status, since := period_start(status, days_back))
    in_news = {each.case.id for track in news.values() for each in track}
    cases = sorted(status.open_cases, key=status.site.terms.worst_first)
    covered, line = status.coverage, status.coverage.stretches
    present = [entry for entry in _ledger(live) if entry.repaired is None or entry.repaired > status.now]
    return {
        "now": status.now,
        "status": status,
        "live": live,
        "headline": headline(status, live),
        "flowing": live.tracker.snapshot() is not None,
        "layout": ACQUISITION.read(status.store),
        "model": live.processor.scorer.classifier,
        "covered": covered,
        "share": _monitored_share(covered),
        "min_share": MIN_MONITORED_SHARE,
        "x": Axis(line[0].from_m, line[-1].to_m) if line else None,
        "periods": DAYS_BACK,
        "days_back": days_back,
        "since": since,
        "news": news,
        "cases": cases,
        "unanswered": [case for case in cases if case.id not in in_news and case.needs_attention],
        "in_hand": [case for case in cases if case.id not in in_news and not case.needs_attention],
        "outage": outage(status, live),
        "refusals": live.processor.state.refusals,
        "passages": newest_passages(status.store, PASSAGES_SHOWN),
        "unmonitored_m": covered.total_m(NOT_MONITORED) + covered.total_m(WARMING_UP),
        "ledger": present,
        "most": MOST_LISTED,
    }


def headline(status: SiteStatus, live: LiveState) -> Headline:
    """Return the banner for the most serious condition that holds. The checks run in order of severity."""
    if stuck := live.health.stuck():
        return Headline("bad", "The monitor is stuck", f"Its {' and '.join(stuck)} stopped. Restart it.")
    if not live.health.ready:
        return Headline("warn", "Starting up", "Nothing is monitored until Slabwatch has finished starting.")
    if cause := next(iter(live.health.unwritable.copy().values()), None):
        return Headline(
            "bad", "Nothing can be stored", f"No case can be raised until this is mended: {cause}."
        )
    faults = [case for case in status.open_cases if case.origin == "system"]
    if (snapshot := live.tracker.snapshot()) is None:
        cause = why_no_rows(status).reason
        return Headline("bad", "Nothing is monitored", f"{capitalised(cause)}.")
    covered = status.coverage
    detail = ", ".join(f"{covered.total_m(state):,} m {state}" for state in STATES if covered.total_m(state))
    if (share := live.processor.relearning_share) is not None:
        detail = f"Nothing is monitored until relearning ends ({share:.0%} done). {RELEARNING}"
    elif covered.notice:
        detail = f"{detail}. {covered.notice}"
    detail = " ".join([*(case.summary for case in faults[-1:]), detail])
    unanswered = [case for case in status.open_cases if case.needs_attention]
    if places := _one_for_each_place(unanswered):
        title = (
            f"{len(places)} places need a look"
            if places[1:]
            else f"{status.site.terms.position(places[0])} needs a look"
        )
        return Headline("bad", capitalised(title), detail)
    if unanswered:
        return Headline("bad", "The monitor needs attention", detail)
    if share is not None:
        return Headline("warn", f"Relearning the line: {share:.0%} done", RELEARNING)
    if live.health.behind_s > BEHIND_S:
        return Headline("warn", "The monitor is falling behind", "Stop other work, or send fewer channels.")
    if covered.newest_scan is not None and snapshot.time - covered.newest_scan > NO_TRAINS_S:
        since = f"since {with_zone(covered.newest_scan, status.site.timezone)}"
        return Headline("warn", f"No train has been scanned {since}", "Without trains, no defect can show.")
    if _monitored_share(covered) < MIN_MONITORED_SHARE:
        warming = covered.total_m(WARMING_UP) > covered.total_m(NOT_MONITORED)
        return Headline(
            "warn", "Learning the line" if warming else "Much of the line is not monitored", detail
        )
    if live.processor.state.refusals:
        return Headline("warn", "An edited table cannot be read", detail)
    if not live.publisher.reachable:
        return Headline(
            "warn",
            "Alerts are not reaching Redis",
            f"Until Redis answers, they show only on this page. {detail}",
        )
    if count := len(status.open_cases):
        return Headline("warn", f"{counted(count, 'case')} being dealt with, nothing new", detail)
    return Headline("good", "No open cases on the monitored track", detail)


def _one_for_each_place(cases: list[Case]) -> list[Case]:
    """Return the cases of defects, without an arch whose linked case from the fibre is among them."""
    from_fibre = {case.id for case in cases if case.origin == "das"}
    return [case for case in cases if case.origin != "system" and from_fibre.isdisjoint(case.linked)]


def ledger_rows(status: SiteStatus, live: LiveState) -> Iterator[tuple[object, ...]]:
    """Yield a CSV row for each ledger entry, which also says whether its place is monitored."""
    covered, out = status.coverage, outage(status, live)
    tracks, posts = status.site.tracks, status.site.posts
    for entry in _ledger(live):
        yield (
            entry.kind,
            status.site.role(entry.kind),
            entry.chainage_m,
            format_position(entry.chainage_m, covered.mapped, posts),
            *(None if time is None else rfc3339(time) for time in (entry.found, entry.repaired)),
            *((NOT_MONITORED, out.reason) if out else covered.of(tracks, entry.track).at(entry.chainage_m)),
            entry.note,
            tracks.name(entry.track),
            *entry.stretch,
            entry.slab,
            entry.grade,
        )


def _ledger(live: LiveState) -> list[Entry]:
    return sorted(live.processor.state.knowledge.ledger, key=lambda entry: entry.chainage_m)


def _monitored_share(covered: Coverage) -> float:
    return covered.total_m(MONITORED) / max(1, sum(map(covered.total_m, STATES)))
