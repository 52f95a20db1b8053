"""Raises and clears the system cases: silence, a changed or unmapped layout, a cut and blind track."""

from dataclasses import dataclass

import numpy as np

from daemon.pipeline.case_updates import CaseUpdater
from daemon.pipeline.splice_cases import SpliceCases
from ingest.tracking.tracker import StreamStarted
from models.preprocessing.grid import FRAGMENT_POINTS, origin_m, points_in, runs
from models.section_scorer import Assessment
from slabwatch.arrays import Bools
from slabwatch.cases.system_faults import BLIND, CUT, HOLDING, LAYOUT, OFF_MAP, SILENCE, Fault
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M, format_position
from slabwatch.position.track_map import TrackMap
from slabwatch.site.knowledge import overlap
from slabwatch.store.database import Store
from slabwatch.store.facts import ACQUISITION, FIBRE_REACH, Acquisition, FibreReach

CUT_TRAINS = 4
"""In a row, all heard up to one place and no further. It finds a cut that left the noise as it was."""
SAME_PLACE_M = 20.0
MIN_LOST_M = 50.0
MOSTLY = 0.6
HEARD_M, DEAD_CHANNEL_M = 60, 12
"""A train was heard on a stretch this long, with no break longer than that."""
MIN_BLIND_FRAGMENTS = 4
BY_SCANS_UNCERTAINTY_M = 10.0


@dataclass(frozen=True)
class Silent:
    """A live source has sent nothing for too long."""

    time: float
    seconds: float


def _span(scan: Scan) -> tuple[float, float]:
    return float(np.nanmin(scan.chainage_m)), float(np.nanmax(scan.chainage_m))


def _reach_m(scan: Scan, heard: Bools) -> float:
    """How far out along the fibre the train was heard, as chainage × orientation."""
    stretches = runs(heard, DEAD_CHANNEL_M)
    stretches = stretches[stretches[:, 1] - stretches[:, 0] >= HEARD_M]
    return float(
        (scan.track_map.orientation * (origin_m(scan.section) + stretches - 0.5)).max(initial=-np.inf)
    )


class SystemCases:
    def __init__(self, store: Store, case_updater: CaseUpdater) -> None:
        self._store, self._cases = store, case_updater
        self._splices = SpliceCases(case_updater)
        self._reached: dict[str, float] = {}
        """For each train under way: how far out along the fibre, as chainage × orientation, it was heard."""

    def source_fell_silent(self, silent: Silent) -> None:
        if not self._cases.open(SILENCE):
            summary = f"No rows from the interrogator for {silent.seconds:g} s: nothing is monitored."
            self._cases.raise_fault(Fault(SILENCE, silent.time, summary))

    def stream_started(self, started: StreamStarted, live: bool) -> None:
        for silence in self._cases.open(SILENCE) if live else ():
            self._cases.clear(silence, started.time)
        self._follow_layout(started)
        off_map = self._cases.sole_open(OFF_MAP)
        if started.off_map and not off_map:
            self._cases.raise_fault(Fault(OFF_MAP, started.time, f"Nothing is monitored: {started.off_map}."))
        elif off_map and live and not started.off_map:
            self._cases.clear(off_map, started.time)

    def _follow_layout(self, started: StreamStarted) -> None:
        layout = started.layout
        acquisition = Acquisition(
            rate_hz=float(f"{layout.rate_hz:.4g}"),
            channels=layout.channels,
            from_fibre_m=round(float(layout.fibre_m.min())),
            to_fibre_m=round(float(layout.fibre_m.max())),
        )
        before = ACQUISITION.read(self._store)
        if before == acquisition:
            return
        ACQUISITION.write(self._store, acquisition)
        FIBRE_REACH.clear(self._store)
        if before is None:
            return
        case, now = self._cases.sole_open(LAYOUT), ACQUISITION.form.to_object(acquisition)
        was = case.detail["was"] if case else ACQUISITION.form.to_object(before)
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
        where = format_position(chainage_m, track_map.mapped)
        summary = f"The fibre is cut at {where}: nothing beyond it is monitored."
        beyond = Fault.beyond(chainage_m, track_map.orientation)
        fault = Fault(CUT, time, summary, uncertainty_m=uncertainty_m, **beyond)
        case = self._cases.sole_open(CUT)
        if case is None:
            self._cases.raise_fault(fault)
        elif track_map.orientation * ((case.chainage_m or 0) - chainage_m) > MIN_LOST_M:
            self._cases.revise_fault(case, fault)

    def follow_scan(self, scan: Scan, assessment: Assessment) -> None:
        outward = scan.track_map.orientation
        view = assessment.train.scan
        recognised = view.heard & (~view.unlike | (view.shift is not None))
        if recognised.any():
            reach_m = _reach_m(scan, view.heard)
            self._reached[scan.passage_id] = max(reach_m, self._reached.get(scan.passage_id, -np.inf))
        for case in self._cases.open(CUT):
            beyond_m = _reach_m(scan, recognised) - outward * (case.chainage_m or 0)
            beyond = points_in(scan.section, [case.stretch]) & points_in(scan.section, [_span(scan)])
            # Under a weak train, a part of the dark fibre's noise can pass for track; most of it cannot.
            mostly = np.count_nonzero(recognised & beyond) >= MOSTLY * np.count_nonzero(beyond)
            if scan.time > case.raised_at and beyond_m > SAME_PLACE_M and mostly:
                self._cases.clear(case, scan.time)
        self._splices.follow_scan(scan, assessment)
        self._follow_blind_track(scan, assessment.blind)

    def passage_ended(self, passage_id: str, time: float, track_map: TrackMap) -> None:
        reach_m = self._reached.pop(passage_id, -np.inf)
        if reach_m == -np.inf:
            return
        known = FIBRE_REACH.read(self._store)
        if not known or known.map_version != track_map.version:
            known = FibreReach(track_map.version, reach_m, ())
        usual_m = max(known.usual_m, reach_m)
        short_m = (*known.short_m[1 - CUT_TRAINS :], reach_m) if reach_m < usual_m - MIN_LOST_M else ()
        if len(short_m) == CUT_TRAINS and max(short_m) - min(short_m) <= SAME_PLACE_M:
            self.fibre_cut(time, track_map.orientation * max(short_m), BY_SCANS_UNCERTAINTY_M, track_map)
            usual_m, short_m = max(short_m), ()
        FIBRE_REACH.write(self._store, FibreReach(track_map.version, usual_m, short_m))

    def _follow_blind_track(self, scan: Scan, blind: Bools) -> None:
        first_m = scan.section * SECTION_M
        # Track that a splice has pushed past the last channel is off the line, as `coverage` tells.
        on_line = points_in(scan.section, [_span(scan)])[FRAGMENT_POINTS]
        lost = [
            (float(first_m + FRAGMENT_M * start), float(first_m + FRAGMENT_M * stop))
            for start, stop in runs(blind & on_line, MIN_BLIND_FRAGMENTS)
            if stop - start >= MIN_BLIND_FRAGMENTS
        ]
        told = [case for case in self._cases.standing(BLIND) if case.is_open or case.state == "dismissed"]
        for case in told:
            still = any(overlap(case.stretch, stretch) for stretch in lost)
            if case.is_open and case.stretch[0] // SECTION_M == scan.section and not still:
                self._cases.clear(case, scan.time)
        explained = [case.stretch for kind in HOLDING for case in self._cases.open(kind)]
        for from_m, to_m in lost:
            if any(overlap((from_m - MIN_LOST_M, to_m + MIN_LOST_M), stretch) for stretch in explained):
                continue
            ends = " to ".join(format_position(end_m, scan.track_map.mapped) for end_m in (from_m, to_m))
            summary = f"{ends} was monitored, but trains no longer show there as they did."
            fault = Fault(BLIND, scan.time, summary, (from_m + to_m) / 2, from_m, to_m, FRAGMENT_M)
            near = [case for case in told if overlap(case.stretch, (from_m, to_m))]
            if not any(
                case.stretch[0] - SAME_PLACE_M <= from_m and to_m <= case.stretch[1] + SAME_PLACE_M
                for case in near
            ):
                if grown := next((case for case in near if case.is_open), None):
                    self._cases.revise_fault(grown, fault)
                else:
                    self._cases.raise_fault(fault)
