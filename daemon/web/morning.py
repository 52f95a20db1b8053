"""The morning view: what has happened to the cases since yesterday, by track and worst first."""

from dataclasses import dataclass, field
from datetime import timedelta

from daemon.service.site_status import SiteStatus
from slabwatch.cases.case import Case
from slabwatch.store.cases import Change, changes_since, find_case
from slabwatch.times import local, midnight

DAYS_BACK = (1, 3, 7)
"""The periods on offer. Each runs from the local midnight that began the day this many days ago."""
NEWS = {
    "raised": "new",
    "worsened": "worse",
    "unshelved": "back from the shelf",
    "cleared": "cleared",
    "borne_out": "repair held",
}
"""What the view calls each change that is always news."""


@dataclass
class News:
    """A case, what has happened to it in the period, and when the last of that happened."""

    case: Case
    labels: list[str] = field(default_factory=list)
    time: float = 0.0


def period_start(status: SiteStatus, days_back: int) -> float:
    zone = status.site.timezone
    return midnight(local(status.now, zone).date() - timedelta(days_back), zone)


def news_by_track(status: SiteStatus, since: float) -> dict[str | None, list[News]]:
    """Return the news by the track's name, or None for the monitoring itself. The worst track comes first."""
    terms, open_cases = status.site.terms, {case.id: case for case in status.open_cases}
    found: dict[str, News] = {}
    for change, is_more_urgent in changes_since(status.store, since):
        if label := _label(change, is_more_urgent):
            if (name := change.case_id) not in found:
                found[name] = News(open_cases.get(name) or find_case(status.store, name))
            news = found[name]
            news.labels, news.time = (
                [*(each for each in news.labels if each != label), label],
                change.known_at,
            )
    by_track: dict[str | None, list[News]] = {}
    for news in sorted(found.values(), key=lambda news: terms.worst_first(news.case)):
        track = None if news.case.origin == "system" else terms.track_name(news.case)
        by_track.setdefault(track, []).append(news)
    return by_track


def _label(change: Change, is_more_urgent: bool) -> str | None:
    if change.change == "reopened":
        return "reopened" if change.who else "repair failed"
    return NEWS.get(change.change) or ("more urgent" if is_more_urgent and not change.who else None)
