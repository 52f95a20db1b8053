"""Raises, refines and clears the case of a splice: fibre added or removed, which shifts all beyond it."""

from collections import Counter

import numpy as np

from daemon.pipeline.case_updates import CaseUpdater
from models.preprocessing.grid import origin_m, points_in
from models.preprocessing.splice_finder import Shift
from models.section_scorer import Assessment
from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import SPLICE, Fault
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import format_position

UNSHIFTED_SCANS, UNSHIFTED_M = 6, 200
REFINEMENT = 0.15
"""Each further train moves a splice's length this share of the way to its own figure."""
SAME_LENGTH_M = 2.0
LEAST_UNCERTAINTY_M = 10.0


class SpliceCases:
    def __init__(self, case_updater: CaseUpdater) -> None:
        self._cases = case_updater
        self._unshifted: Counter[str] = Counter()

    def follow_scan(self, scan: Scan, assessment: Assessment) -> None:
        case, view = self._cases.sole_open(SPLICE), assessment.train.scan
        if case and view.unlike.any():
            self._unshifted[case.id] = 0
        elif case and (view.heard & points_in(scan.section, [case.stretch])).sum() >= UNSHIFTED_M:
            self._unshifted[case.id] += 1
            if self._unshifted[case.id] >= UNSHIFTED_SCANS:
                self._cases.clear(case, scan.time)
        if assessment.shift is not None:
            since, shift = assessment.shift.since, assessment.shift.shift
            self._take(_fault(scan, shift, min(since, case.detail["since"]) if case else since), case)

    def _take(self, fault: Fault, case: Case | None) -> None:
        def longer_m(other: Case) -> float:
            return float(fault.detail["added_m"] - other.detail["added_m"])

        dismissed = [old for old in self._cases.standing(SPLICE) if old.state == "dismissed"]
        if any(abs(longer_m(old)) <= SAME_LENGTH_M for old in dismissed):
            return
        if case is None:
            self._cases.raise_fault(fault)
        elif (fault.uncertainty_m or 0) < (case.uncertainty_m or 0) / 2:
            self._cases.revise_fault(case, fault)
        elif abs(longer_m(case)) <= SAME_LENGTH_M:
            case.detail["added_m"] = round(case.detail["added_m"] + REFINEMENT * longer_m(case), 2)
            self._cases.touch(case)


def _fault(scan: Scan, shift: Shift, since: float) -> Fault:
    chainage_m, outward = float(origin_m(scan.section) + shift.point), scan.track_map.orientation
    along_m = chainage_m + outward * np.arange(0.0, 200, 10)
    fibre_per_m = float(np.median(np.diff(scan.track_map.fibre(along_m)))) / 10
    added_m = round(shift.added_m * (fibre_per_m or 1), 2)
    summary = (
        f"{abs(added_m):.0f} m of fibre {'added' if added_m > 0 else 'removed'} at"
        f" {format_position(chainage_m, scan.track_map.mapped)}: the track beyond is held until"
        " `slabwatch map accept`."
    )
    return Fault(
        SPLICE,
        scan.time,
        summary,
        uncertainty_m=max(shift.uncertainty_m, LEAST_UNCERTAINTY_M),
        detail={"added_m": added_m, "since": since},
        **Fault.beyond(chainage_m, outward),
    )
