"""The chart of the track around a case, in which every place that stands out is given a letter and a name."""

from dataclasses import dataclass
from itertools import groupby
from math import inf, isfinite
from string import ascii_uppercase

from daemon.service.site_status import SiteStatus
from daemon.web.charts import LEAST_RANGE_DB, upward
from slabwatch.cases.case import Case
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.axes import Axis
from slabwatch.reporting.case_evidence import Profile, case_size_db, profile
from slabwatch.reporting.condition_map import RISES_DB
from slabwatch.site.knowledge import LISTED_M, Knowledge, Stretch, overlap
from slabwatch.site.ledger import Entry
from slabwatch.site.tracks import share_a_track
from slabwatch.store.cases import cases_on

AROUND_M = 100
"""The chart reaches at least this far beyond each end of the case."""
SAME_LETTER_SHARE = 0.04
"""Places that are closer than this share of the chart's width have one letter, as two would overlap."""


@dataclass(frozen=True)
class Landmark:
    """Another case, an entry of the ledger, or a change that is neither."""

    stretch: Stretch
    case: Case | None = None
    entry: Entry | None = None
    change_db: float | None = None

    @property
    def chainage_m(self) -> float:
        return sum(self.stretch) / 2


@dataclass(frozen=True)
class Surroundings:
    """The mean change of each fragment near a case, and what else is known there."""

    profile: Profile
    x: Axis
    y: Axis
    bars: list[tuple[float, float | None]]
    """Where each fragment begins, and its change in dB, or None if it was not measured."""
    peak_db: float | None
    """The case's own size, which is measured at the peak of the change and in the band that shows it most."""
    landmarks: dict[str, list[Landmark]]
    """The landmarks by their letter, in order of chainage."""
    structures: list[Entry]


def surroundings(status: SiteStatus, knowledge: Knowledge, case: Case, began: float) -> Surroundings | None:
    """Return the chart around a case from the fibre, or None if nothing is stored from its time."""
    from_m, to_m = (case.chainage_m or 0 if abs(end) == inf else end for end in case.stretch)
    stretch = from_m - AROUND_M, to_m + AROUND_M
    if (found := profile(status.store, case, stretch, began, status.site.tracks.is_single)) is None:
        return None
    bars = [
        (middle_m - FRAGMENT_M / 2, change_db if isfinite(change_db) else None)
        for middle_m, change_db in zip(found.chainage_m.tolist(), found.change_db.tolist(), strict=True)
    ]
    x = Axis(bars[0][0], bars[-1][0] + FRAGMENT_M)
    known = _known(status, knowledge, case, found, stretch)
    explained = [case.stretch, *(each.stretch for each in known)]
    landmarks = sorted([*known, *_unexplained(bars, explained)], key=lambda each: each.chainage_m)
    peak_db = case_size_db(case)
    y = upward(
        [peak_db or 0, *(change_db for _, change_db in bars if change_db is not None), *LEAST_RANGE_DB]
    )
    structures = [each for each in knowledge.structures if overlap(each.stretch, stretch)]
    return Surroundings(found, x, y, bars, peak_db, _lettered(landmarks, x), structures)


def _known(
    status: SiteStatus, knowledge: Knowledge, case: Case, shown: Profile, stretch: Stretch
) -> list[Landmark]:
    """Return the ledger's entries nearby, and the other cases that were open or dismissed at the time."""
    others = [
        Landmark(other.stretch, case=other)
        for other in cases_on(status.store, stretch, -inf, inf if case.is_open else case.updated_at)
        if other.id != case.id
        and other.origin != "system"
        and (other.state == "dismissed" or (other.closed_at or inf) > shown.since)
        and share_a_track(status.site.terms.track(other), shown.track)
    ]
    return others + [
        Landmark(entry.stretch, entry=entry)
        for entry in knowledge.ledger
        if overlap(entry.stretch, stretch) and share_a_track(entry.track, shown.track)
    ]


def _unexplained(bars: list[tuple[float, float | None]], explained: list[Stretch]) -> list[Landmark]:
    found = []
    for stands_out, run in groupby(bars, lambda bar: abs(bar[1] or 0) >= RISES_DB[0]):
        own = list(run)
        stretch = own[0][0], own[-1][0] + FRAGMENT_M
        if stands_out and not any(overlap(stretch, each, LISTED_M - FRAGMENT_M) for each in explained):
            found.append(Landmark(stretch, change_db=max((change_db or 0 for _, change_db in own), key=abs)))
    return found


def _lettered(landmarks: list[Landmark], x: Axis) -> dict[str, list[Landmark]]:
    groups: list[list[Landmark]] = []
    for each in landmarks:
        if (
            groups
            and x.per_cent(each.chainage_m) - x.per_cent(groups[-1][0].chainage_m) < 100 * SAME_LETTER_SHARE
        ):
            groups[-1].append(each)
        else:
            groups.append([each])
    return dict(zip(ascii_uppercase, groups, strict=False))
