"""Raises and clears the cases about the monitoring itself.

System cases report a silent interrogator, a changed or unmapped layout, a cut fibre, and blind track,
which is track where trains no longer show. Splices are handled in `splice_cases`.
"""

from dataclasses import dataclass

import numpy as np

from daemon.pipeline.case_updates import CaseUpdater
from daemon.pipeline.splice_cases import SpliceCases
from ingest.tracking.tracker import StreamStarted
from models.preprocessing.grid import FRAGMENT_POINTS, origin_m, points_in, runs
from models.section_scorer import Assessment
from slabwatch.arrays import Bools
from slabwatch.cases.system_faults import BLIND, CUT, HOLD_REASONS, LAYOUT, OFF_MAP, SILENCE, SPLICE, Fault
from slabwatch.observations.passage import Passage
from slabwatch.observations.scan import MARGIN_M, Scan
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.position.track_map import TrackMap
from slabwatch.site.knowledge import overlap
from slabwatch.store.database import Store
from slabwatch.store.facts import ACQUISITION, FIBRE_REACH, Acquisition, FibreReach

CUT_TRAINS = 4
"""The fibre counts as cut when this many trains in a row all vanish at the same place.

Watching where trains vanish finds a cut that did not change the noise floor beyond it.
"""
CROSSING_S = 30.0
"""Trains this close in time may have masked each other at one place, so they count as one towards a cut."""
SAME_PLACE_M = 20.0
"""Two estimates of where a fault begins or ends are the same place if they are this close."""
MIN_LOST_M = 50.0
"""A train must vanish this far short of the usual end of the fibre to suggest a cut."""
MIN_RECOVERED_SHARE = 0.6
"""A cut's case clears when a train shows on this share of a section's track beyond the cut."""
HEARD_M = 60
"""A train counts as heard only on stretches at least this long, so that noise is not taken for it."""
HEARD_AT_END_M = 20
"""A stretch at the scan's far end need be only this long, as between deaf fibre and the line's end."""
DEAD_CHANNEL_M = 12
"""A break of up to this length, as from a dead channel, does not end a stretch where a train was heard."""
MIN_BLIND_FRAGMENTS = 4
"""Blind track raises a case only if it is at least this many fragments long."""
BY_SCANS_UNCERTAINTY_M = 10.0
"""The uncertainty of a cut's position when the cut was found from where trains vanish."""


@dataclass(frozen=True)
class SourceSilence:
    """A report that the interrogator has sent no usable rows for `seconds`."""

    time: float
    seconds: float


def _span(scan: Scan) -> tuple[float, float]:
    return float(np.nanmin(scan.chainage_m)), float(np.nanmax(scan.chainage_m))


def _reach_m(scan: Scan, heard: Bools) -> float:
    """Return the furthest point along the fibre at which the train was heard.

    The result is chainage times the map's orientation, so that larger always means further from the
    interrogator.
    """
    outward, stretches = scan.track_map.orientation, runs(heard, DEAD_CHANNEL_M)
    far_m = (outward * (origin_m(scan.section) + stretches - 0.5)).max(axis=1, initial=-np.inf)
    is_at_end = far_m > max(outward * end_m for end_m in _span(scan)) - SAME_PLACE_M
    is_long = stretches[:, 1] - stretches[:, 0] >= np.where(is_at_end, HEARD_AT_END_M, HEARD_M)
    return float(far_m[is_long].max(initial=-np.inf))


class SystemCases:
    """Watches the stream and the scans for faults of the monitoring, and keeps their cases up to date."""

    def __init__(self, store: Store, case_updater: CaseUpdater) -> None:
        self._store, self._cases = store, case_updater
        self._splices = SpliceCases(case_updater)
        self._reached: dict[str, float] = {}
        """For each train still on the fibre, by passage id, the furthest point at which it has been heard."""
        self._unrecognised: set[str] = set()
        """The trains still on the fibre that a whole section has heard without its usual pattern."""
        self._last_time = -np.inf

    def source_fell_silent(self, silent: SourceSilence) -> None:
        """Raise the case for an interrogator that sends no rows, unless that case is already open."""
        if not self._cases.open(SILENCE):
            summary = "No rows are arriving from the interrogator: nothing is monitored."
            detail = {"since": silent.time - silent.seconds}
            self._cases.raise_fault(Fault(SILENCE, silent.time, summary, detail=detail))

    def stream_started(self, started: StreamStarted, live: bool) -> None:
        """Update the cases for silence, layout and unmapped fibre when rows begin or resume."""
        for silence in self._cases.open(SILENCE) if live else ():
            self._cases.clear(silence, started.time)
        self._follow_layout(started)
        off_map = self._cases.sole_open(OFF_MAP)
        if started.off_map and not off_map:
            self._cases.raise_fault(Fault(OFF_MAP, started.time, f"Nothing is monitored: {started.off_map}."))
        elif off_map and live and not started.off_map:
            self._cases.clear(off_map, started.time)

    def _follow_layout(self, started: StreamStarted) -> None:
        layout, before = started.layout, ACQUISITION.read(self._store)
        acquisition = Acquisition(
            rate_hz=float(f"{layout.rate_hz:.4g}"),
            channels=layout.channels,
            from_fibre_m=round(float(layout.fibre_m.min())),
            to_fibre_m=round(float(layout.fibre_m.max())),
            gauge_length_m=layout.gauge_m or (before.gauge_length_m if before else None),
        )
        if before == acquisition:
            return
        ACQUISITION.write(self._store, acquisition)
        FIBRE_REACH.clear(self._store)
        if before is None:
            return
        case, now = self._cases.sole_open(LAYOUT), ACQUISITION.form.to_object(acquisition)
        was = case.detail["was"] if case else ACQUISITION.form.to_object(before)
        # A gauge length that is stated for the first time is no change.
        was = now | {key: value for key, value in was.items() if value is not None}
        if case is None and was == now:
            return
        changes = ", ".join(
            f"{key} {was[key]:g} to {value:g}" for key, value in now.items() if was[key] != value
        )
        fault = Fault(
            LAYOUT, started.time, f"The acquisition changed: {changes}.", detail={"was": was, "now": now}
        )
        if case is None:
            self._cases.raise_fault(fault)
        elif was == now:
            self._cases.clear(case, started.time)
        else:
            self._cases.revise_fault(case, fault)

    def fibre_cut(self, time: float, chainage_m: float, uncertainty_m: float, track_map: TrackMap) -> None:
        """Raise the case for a cut, or move the open one if this cut is nearer the interrogator."""
        where = track_map.position(chainage_m)
        summary = f"The fibre is cut at {where}: nothing beyond it is monitored."
        beyond = Fault.beyond(chainage_m, track_map.orientation)
        fault = Fault(CUT, time, summary, uncertainty_m=uncertainty_m, **beyond)
        case = self._cases.sole_open(CUT)
        if case is None:
            self._cases.raise_fault(fault)
        elif track_map.orientation * ((case.chainage_m or 0) - chainage_m) > MIN_LOST_M:
            self._cases.revise_fault(case, fault)

    def follow_scan(self, scan: Scan, assessment: Assessment) -> None:
        """Use one scan to clear a mended cut, and to update the cases for splices and blind track."""
        outward = scan.track_map.orientation
        view = assessment.train.scan
        recognised = view.heard & (~view.unlike | (view.shift is not None))
        if recognised.any() and not scan.train_pruned:
            reach_m = _reach_m(scan, view.heard)
            self._reached[scan.passage_id] = max(reach_m, self._reached.get(scan.passage_id, -np.inf))
        elif view.heard.any():
            self._unrecognised.add(scan.passage_id)
        for case in self._cases.open(CUT):
            beyond_m = _reach_m(scan, recognised) - outward * (case.chainage_m or 0)
            beyond = points_in(scan.section, [case.stretch]) & points_in(scan.section, [_span(scan)])
            # Under a weak train, a part of the dark fibre's noise can pass for track; most of it cannot.
            mostly = np.count_nonzero(recognised & beyond) >= MIN_RECOVERED_SHARE * np.count_nonzero(beyond)
            if scan.time > case.raised_at and beyond_m > SAME_PLACE_M and mostly:
                self._cases.clear(case, scan.time)
        self._splices.follow_scan(scan, assessment)
        self._follow_blind_track(scan, assessment.blind)

    def passage_ended(self, passage: Passage, track_map: TrackMap) -> None:
        """Note how far along the fibre the train was heard, and report a cut if trains keep falling short."""
        time, reach_m = passage.end, self._reached.pop(passage.id, -np.inf)
        is_unrecognised = passage.id in self._unrecognised
        self._unrecognised.discard(passage.id)
        if reach_m == -np.inf:
            return
        # The tracker follows a train over channels that clip, though its scan is masked there.
        followed_m = max(track_map.orientation * end_m for end_m in (passage.from_m, passage.to_m))
        if passage.tracked and followed_m > reach_m + MIN_LOST_M:
            return
        # Sections overlap, so a cut would have shown before the very end of the last recognised section.
        if is_unrecognised and abs(reach_m % SECTION_M - MARGIN_M) < SAME_PLACE_M:
            return
        is_crossing, self._last_time = abs(time - self._last_time) < CROSSING_S, time
        known = FIBRE_REACH.read(self._store)
        if not known or known.map_version != track_map.version:
            known = FibreReach(track_map.version, reach_m, ())
        usual_m = max(known.usual_m, reach_m)
        if is_crossing and known.short_m and reach_m < usual_m - MIN_LOST_M:
            self._last_time = -np.inf
            return
        short_m = (*known.short_m[1 - CUT_TRAINS :], reach_m) if reach_m < usual_m - MIN_LOST_M else ()
        if len(short_m) == CUT_TRAINS and max(short_m) - min(short_m) <= SAME_PLACE_M:
            at_m = track_map.orientation * max(short_m)
            # Beyond a splice that the map lacks, the pattern is not recognised either, and that is no cut.
            splices = [*self._cases.open(SPLICE), *self._splices.dismissed()]
            if not any(overlap((at_m, at_m), case.stretch) for case in splices):
                self.fibre_cut(time, at_m, BY_SCANS_UNCERTAINTY_M, track_map)
            usual_m, short_m = max(short_m), ()
        FIBRE_REACH.write(self._store, FibreReach(track_map.version, usual_m, short_m))

    def _follow_blind_track(self, scan: Scan, blind: Bools) -> None:
        first_m = scan.section * SECTION_M
        # Track that a splice has pushed past the last channel is left to `coverage` to report.
        on_line = points_in(scan.section, [_span(scan)])[FRAGMENT_POINTS]
        lost = [
            (float(first_m + FRAGMENT_M * start), float(first_m + FRAGMENT_M * stop))
            for start, stop in runs(blind & on_line, MIN_BLIND_FRAGMENTS)
            if np.count_nonzero(blind[start:stop]) >= MIN_BLIND_FRAGMENTS
        ]
        reported = [
            case
            for case in self._cases.known_system_cases(BLIND)
            # Each section has its own case, or two whose stretches touch would revise one at every train.
            if (case.is_open and case.stretch[0] // SECTION_M == scan.section) or case.state == "dismissed"
        ]
        for case in reported:
            still_blind = any(overlap(case.stretch, stretch) for stretch in lost)
            if case.is_open and not still_blind:
                self._cases.clear(case, scan.time)
        explained = [case.stretch for kind in HOLD_REASONS for case in self._cases.open(kind)]
        for from_m, to_m in lost:
            if any(overlap((from_m - MIN_LOST_M, to_m + MIN_LOST_M), stretch) for stretch in explained):
                continue
            ends = " to ".join(scan.track_map.position(end_m) for end_m in (from_m, to_m))
            summary = f"{ends} was monitored, but trains no longer show there as they did."
            fault = Fault(BLIND, scan.time, summary, (from_m + to_m) / 2, from_m, to_m, FRAGMENT_M)
            near = [case for case in reported if overlap(case.stretch, (from_m, to_m))]
            if not any(
                case.stretch[0] - SAME_PLACE_M <= from_m and to_m <= case.stretch[1] + SAME_PLACE_M
                for case in near
            ):
                if grown := next((case for case in near if case.is_open), None):
                    self._cases.revise_fault(grown, fault)
                else:
                    self._cases.raise_fault(fault)
