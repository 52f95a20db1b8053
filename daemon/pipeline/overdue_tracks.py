"""Raises and clears the system case for track whose usual trains have stopped giving scans.

The whole line has one such case at a time, which names the track, the stretch and the likely cause.
"""

from statistics import median
from typing import Any

from daemon.pipeline.case_updates import CaseUpdater
from daemon.pipeline.line_traffic import LineTraffic
from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import NO_TRAINS, Fault
from slabwatch.observations.traffic import CASE_TRAINS, NOISE_RISE_DB, Traffic
from slabwatch.position.chainage import SECTION_M, format_position
from slabwatch.reporting.coverage import UNMONITORED_REASONS, line_extent
from slabwatch.site.config import Site
from slabwatch.site.state import SiteState
from slabwatch.site.tracks import share_a_track
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, with_zone

SINGLE_LINE_S = 3 * DAY_S
"""A track whose trains are using the other one raises no case for this long, although it is not monitored."""
CAUSES = {
    "noise": "The noise floor has risen by {rise_db:.0f} dB, which can hide them.",
    "single_line": "Trains of both directions are using the other track.",
    "one_track": "The other track's are, so these have stopped running or are too weak to follow.",
    "every_track": "Either trains have stopped running, or they cannot be followed.",
}
"""The sentence that explains each value of `cause` in the case's detail."""


class OverdueTracks:
    """Keeps the `no_trains` case in step with the line's traffic."""

    def __init__(
        self, site: Site, store: Store, state: SiteState, cases: CaseUpdater, traffic: LineTraffic
    ) -> None:
        self._site, self._store, self._state, self._cases, self._traffic = site, store, state, cases, traffic

    def review(self, time: float) -> None:
        """Raise, revise or clear the case, after a train or a tick of the stream's clock."""
        self._traffic.advance(time)
        case, unreported = self._cases.sole_open(NO_TRAINS), []
        records = self._traffic.records.values()
        for record in records:
            if record.is_reported:
                record.is_accepted |= case is None
            elif record.is_overdue and self._has_known_cause(record, time):
                record.excuse()
            elif record.is_overdue:
                unreported.append(record)
        if case or any(record.shortfall >= CASE_TRAINS for record in unreported):
            for record in unreported:
                record.is_reported = True
        if reported := [record for record in records if record.is_reported and not record.is_accepted]:
            self._report(case, reported, time)
        elif case:
            self._cases.clear(case, time)

    def _has_known_cause(self, record: Traffic, time: float) -> bool:
        """Whether single-line working, planned work or another system case explains the missing trains."""
        middle_m = (record.section + 0.5) * SECTION_M
        faults = (case for kind in UNMONITORED_REASONS for case in self._cases.open(kind))
        return (
            (record.is_diverted and time < record.last_scan + SINGLE_LINE_S)
            or any(case.stretch[0] <= middle_m <= case.stretch[1] for case in faults)
            or any(
                share_a_track(work.track, record.track) and work.is_under_way(time)
                for work in self._state.knowledge.works
            )
        )

    def _report(self, case: Case | None, records: list[Traffic], time: float) -> None:
        """Raise the case for these records, or revise it if its track, sections or cause have changed."""
        before = case.detail if case else {}
        tracks, sections = {each.track for each in records}, {each.section for each in records}
        track = tracks.pop() if len(tracks) == 1 else None
        noise_db = self._traffic.noise_db
        rise_db = median(each.noise_rise_db(noise_db.get(each.section)) for each in records)
        if rise_db >= NOISE_RISE_DB or before.get("cause") == "noise":  # noise comes and goes, so it is kept
            cause, rise_db = "noise", max(rise_db, before.get("noise_rise_db", 0))
        elif any(each.is_diverted for each in records):
            cause = "single_line"
        elif (
            case
            and before["cause"] == "single_line"
            and all(each.last_scan > case.updated_at for each in records)
        ):
            return  # the trains are back on their own track, and will soon have paid off the shortfall
        else:
            has_other = any((each.section, -each.track) in self._traffic.records for each in records)
            cause = "one_track" if track and has_other else "every_track"
        span = [min(sections), max(sections)]
        if case and (case.track, before["sections"], before["cause"]) == (track, span, cause):
            return
        since = min(before.get("since", time), *(each.last_scan for each in records))
        detail = {"cause": cause, "noise_rise_db": round(rise_db, 1), "since": since, "sections": span}
        is_partial = bool({section for section, _ in self._traffic.records} - sections)
        place, words = self._place(span) if is_partial else ({}, "")
        names = self._site.terms.tracks
        subject = f"track {names.name(track)}" if track else "the line"
        summary = (
            f"Not monitored: {subject}{words}. Few or none of its usual trains have been scanned since"
            f" {with_zone(since, self._site.timezone)}. {CAUSES[cause].format(rise_db=rise_db)}"
        )
        fault = Fault(NO_TRAINS, time, summary, detail=detail, track=track, **place)
        if case:
            self._cases.revise_fault(case, fault)
        else:
            self._cases.raise_fault(fault)

    def _place(self, sections: list[int]) -> tuple[dict[str, Any], str]:
        """Return the fields and the words that place a fault from the first of these sections to the last."""
        track_map = self._state.maps.current
        from_m, to_m = float(sections[0] * SECTION_M), float((sections[-1] + 1) * SECTION_M)
        if extent := line_extent(self._store, track_map):
            from_m, to_m = (min(max(end_m, extent.from_m), extent.to_m) for end_m in (from_m, to_m))
        ends = (format_position(end_m, track_map.mapped, track_map.posts) for end_m in (from_m, to_m))
        return {"chainage_m": (from_m + to_m) / 2, "from_m": from_m, "to_m": to_m}, f", {' to '.join(ends)}"
