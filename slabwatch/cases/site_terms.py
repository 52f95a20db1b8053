"""Shows a case in a site's own terms: its track's name, its position, its priority and a one-line summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from slabwatch.cases.priority import USUAL_PRIORITIES, PriorityRule, priority
from slabwatch.cases.tally import LONG_RISE, NETWORK
from slabwatch.position.chainage import EVEN_POSTS, Posts, format_position
from slabwatch.site.tracks import BOTH, Tracks
from slabwatch.wording import capitalised

if TYPE_CHECKING:
    from slabwatch.cases.case import Case

LEAST_TREND_DB_PER_DAY = 0.2
"""A summary mentions growth from this rate on, since the weather alone gives slower trends."""
EASING_DB, EASING_GROWTH_RATIO = 1.5, 2.0
"""A case keeps its priority while a change this much larger, or growth this much faster, would earn it."""
EASING_CLEAN_TRAINS = 0.5
"""A case also keeps its priority once healthy trains have outweighed the others by this much."""


@dataclass(frozen=True)
class SiteTerms:
    """The parts of site.yaml that decide how a case reads. Nothing that they give is stored with the case."""

    tracks: Tracks = field(default_factory=Tracks)
    posts: Posts = EVEN_POSTS
    priorities: Sequence[PriorityRule] = USUAL_PRIORITIES

    def position(self, case: "Case") -> str:
        """Write the place of a case, as in K41+250."""
        if case.chainage_m is None:
            return "whole site"
        return format_position(case.chainage_m, case.mapped, self.posts)

    def track(self, case: "Case") -> int | None:
        """Return the number of a case's track, or None for every track."""
        inspected = case.detail.get("track", "") if case.origin == "geometry" else ""
        return self.tracks.number(inspected) if inspected and self.tracks.knows(inspected) else case.track

    def track_name(self, case: "Case") -> str | None:
        """Name a case's track. A fault of the monitoring is on no track, unless it affects only one."""
        if inspected := case.origin == "geometry" and case.detail.get("track"):
            return self.tracks.own_name(inspected) or str(inspected)
        return None if case.origin == "system" and case.track is None else self.tracks.name(case.track)

    def track_words(self, track: int | None) -> str:
        """Name a track as a sentence does, as in "up track", "track 2" or "both tracks"."""
        return as_track(self.tracks.name(track))

    def priority(self, case: "Case") -> int:
        """Return a case's priority by the site's table, where 1 is the most urgent."""
        rated = (case.tally.rated_db, case.tally.rated_db_per_day) if case.tally else (None, None)
        return self._priority_at(case, *rated)

    def revise_priority(self, case: "Case") -> bool:
        """Bring the priority of a case from the fibre up to its measurements, and return whether it changed.

        It becomes more urgent at once. It becomes less urgent only by a clear margin, so that noise does not
        send alert after alert, and not while the case is on its way to clearing.
        """
        tally = case.tally
        assert tally
        before, size_db, growth = self.priority(case), abs(tally.change_db or 0.0), tally.growth_db_per_day()
        now = self._priority_at(case, size_db, growth)
        if now > before:
            with_margin = size_db + EASING_DB, growth and growth * EASING_GROWTH_RATIO
            if tally.clean_run() >= EASING_CLEAN_TRAINS or self._priority_at(case, *with_margin) <= before:
                return False
        tally.rated_db, tally.rated_db_per_day = size_db, growth
        return now != before

    def _priority_at(self, case: "Case", change_db: float | None, db_per_day: float | None) -> int:
        facts = {
            "kind": case.kind,
            "origin": case.origin,
            "change_db": None if change_db is None else round(abs(change_db), 1),
            "db_per_day": db_per_day,
            "growth_mm": case.detail.get("growth_mm"),
            "mm_per_month": case.detail.get("growth_mm_per_month"),
            "confirmed": case.confirmed,
            "linked": bool(case.linked),
            "repair_failed": _has_failed_repair(case),
        }
        return priority(self.priorities, facts)

    def worst_first(self, case: "Case") -> tuple[float, ...]:
        """Return a key that sorts open cases before closed ones, then by priority, and then by size."""
        size = case.tally.change_db if case.tally else case.detail.get("growth_mm")
        return not case.is_open, self.priority(case), case.origin != "system", -abs(size or 0), case.raised_at

    def summary(self, case: "Case") -> str:
        """Say in one sentence, short enough for a phone, where a case is and what has been found."""
        if case.summary or case.origin == "system":
            return case.summary
        name = self.track_name(case) or ""
        track = as_track(name)
        place = ", ".join(filter(None, (track, self.position(case), case.structure)))
        kind = case.kind.replace("_", " ")
        if case.confirmed:
            kind = f"confirmed {kind}"
        elif case.origin == "geometry" or case.kind == "unknown":
            kind = ""
        else:
            kind = f"probable {kind}"
        parts = [kind, _finding(case)]
        if not case.is_open:
            parts = [kind, _ending(case)]
        elif _has_failed_repair(case):
            parts.append("after a failed repair")
        return f"{capitalised(place)}: {', '.join(filter(None, parts))}."


def as_track(name: str) -> str:
    """Add the word "track" to a name that needs it, as in "up track" and "track 2"."""
    if name == BOTH:
        return "both tracks"
    if "track" in name.lower() or (not name.isascii() and len(name) > 1):
        return name
    return f"{name} track" if len(name) > 1 and not name[0].isdigit() else f"track {name}"


def _has_failed_repair(case: "Case") -> bool:
    return case.repair is not None and case.repair.outcome == "failed"


def _finding(case: "Case") -> str:
    if case.tally is None:
        rate = case.detail.get("growth_mm_per_month")
        trend = "" if rate is None else f", changing by {rate:+z.1f} mm a month"
        return f"the rail has risen {case.detail.get('growth_mm', 0):.1f} mm{trend}"
    change_db = case.tally.change_db or 0.0
    if abs(change_db) < 1:
        return "the model sees a defect" if case.tally.detectors == [NETWORK] else "vibration is now normal"
    from_m, to_m = case.stretch
    length = f" over {to_m - from_m:.0f} m" if LONG_RISE in case.tally.detectors else ""
    growth = case.tally.growth_db_per_day() or 0.0
    trend = f" and growing by {growth:.1f} dB a day" if growth >= LEAST_TREND_DB_PER_DAY else ""
    return (
        f"vibration is {abs(change_db):.1f} dB {'above' if change_db > 0 else 'below'} normal{length}{trend}"
    )


def _ending(case: "Case") -> str:
    if case.state == "cleared":
        return "the change has gone"
    if case.state == "dismissed":
        return "an asset that needs no repair" if case.confirmed else "dismissed"
    if case.repair and case.repair.outcome == "borne_out":
        levels = case.repair.levels
        return f"trains bear out the repair{f' ({levels})' if levels else ''}"
    return "repaired, which trains have yet to bear out" if case.is_being_checked else "repaired"
