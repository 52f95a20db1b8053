"""Keeps the case for a splice: a repair that adds or removes fibre, and so shifts the channels beyond it."""

from collections import Counter

import numpy as np

from daemon.pipeline.case_updates import CaseUpdater
from models.parameters import DEFAULTS
from models.preprocessing.grid import origin_m, points_in
from models.preprocessing.splice_finder import Shift
from models.section_scorer import Assessment
from slabwatch.arrays import Bools
from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import SPLICE, Fault
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import is_unmapped_splice

UNSHIFTED_SCANS = 6
"""A splice's case clears after this many scans in a row show the track beyond it in its old place."""
UNSHIFTED_M = 200
"""A scan counts towards clearing a splice only if it covers this much of the track beyond it."""
REFINEMENT = 0.15
"""Each new estimate of a splice's length moves the stored length by this share of their difference."""
SAME_LENGTH_M = 2.0
"""Two estimates of added fibre belong to the same splice if they differ by no more than this."""
LEAST_UNCERTAINTY_M = 10.0
"""A splice's position is never reported as more exact than this."""


class SpliceCases:
    """Raises, refines and clears the site's one open splice case."""

    def __init__(self, case_updater: CaseUpdater) -> None:
        self._cases = case_updater
        self._unshifted: Counter[str] = Counter()

    def follow_scan(self, scan: Scan, assessment: Assessment) -> None:
        """Update the splice case from whether this scan shows the channels shifted."""
        if (case := self._cases.sole_open(SPLICE)) and self._has_gone(case, scan, assessment):
            self._cases.clear(case, scan.time)
        for dismissed in self.dismissed():
            if self._has_gone(dismissed, scan, assessment):
                dismissed.detail["gone"] = True
                self._cases.save_without_alert(dismissed)
        if assessment.shift is not None:
            case = self._cases.sole_open(SPLICE)
            since, shift = assessment.shift.since, assessment.shift.shift
            fault = _splice_fault(scan, shift, min(since, case.detail["since"]) if case else since)
            if shift.is_further or not self._is_dismissed(fault, scan.track_map.orientation):
                self._raise_or_refine(fault, case, scan.track_map.orientation)

    def dismissed(self) -> list[Case]:
        """Return the dismissed splices whose shift the scans may still show."""
        return list(filter(is_unmapped_splice, self._cases.known_system_cases(SPLICE)))

    def _has_gone(self, case: Case, scan: Scan, assessment: Assessment) -> bool:
        """Count one scan, and say whether enough in a row have shown the track beyond a splice unshifted."""
        view = assessment.train.scan
        if view.unlike.any():
            self._unshifted[case.id] = 0
        elif _would_show_shift(case, scan.section, view.heard):
            self._unshifted[case.id] += 1
        return self._unshifted[case.id] >= UNSHIFTED_SCANS

    def _is_dismissed(self, fault: Fault, outward: int) -> bool:
        """Whether a shift is a dismissed splice's, which all the track beyond shows and none before can."""
        return any(
            abs(_longer_m(fault, old)) <= SAME_LENGTH_M and not _is_well_before(fault, old, outward)
            for old in self.dismissed()
        )

    def _raise_or_refine(self, fault: Fault, case: Case | None, outward: int) -> None:
        if case is None:
            self._cases.raise_fault(fault)
        elif _is_placed_better(fault, case, outward):
            self._cases.revise_fault(case, fault)
        elif abs(_longer_m(fault, case)) <= SAME_LENGTH_M:
            case.detail["added_m"] = round(case.detail["added_m"] + REFINEMENT * _longer_m(fault, case), 2)
            self._cases.save_without_alert(case)


def _longer_m(fault: Fault, case: Case) -> float:
    return float(fault.detail["added_m"] - case.detail["added_m"])


def _would_show_shift(case: Case, section: int, heard: Bools) -> bool:
    """Whether a scan heard the track that it needs in order to show the case's splice, if that is real.

    A short shift of a whole section passes for thermal drift, so only the splice's own section can show it.
    """
    beyond = points_in(section, [case.stretch])
    is_short = abs(case.detail["added_m"]) < DEFAULTS.splice.drift_m
    return bool(
        (heard & beyond).sum() >= UNSHIFTED_M and not (is_short and (heard & ~beyond).sum() < UNSHIFTED_M)
    )


def _is_well_before(fault: Fault, case: Case, outward: int) -> bool:
    """Whether a splice lies nearer the interrogator than a case's, by more than their uncertainties allow."""
    nearer_m = outward * ((case.chainage_m or 0) - (fault.chainage_m or 0))
    return nearer_m > 2 * ((fault.uncertainty_m or 0) + (case.uncertainty_m or 0))


def _is_placed_better(fault: Fault, case: Case, outward: int) -> bool:
    """Whether a new estimate of a splice's place should replace the case's.

    Every section beyond a splice shows the shift, and may mistake noise for its start. Of two estimates that
    put a splice well apart, the one nearer the interrogator is therefore believed.
    """
    new_m, old_m = fault.uncertainty_m or 0, case.uncertainty_m or 0
    further_m = outward * ((fault.chainage_m or 0) - (case.chainage_m or 0))
    return further_m < 0 if abs(further_m) > 2 * (new_m + old_m) else new_m < old_m / 2


def _splice_fault(scan: Scan, shift: Shift, since: float) -> Fault:
    chainage_m, outward = float(origin_m(scan.section) + shift.point), scan.track_map.orientation
    along_m = chainage_m + outward * np.arange(0.0, 200, 10)
    fibre_per_m = float(np.median(np.diff(scan.track_map.fibre(along_m)))) / 10 or 1.0
    added_m = round(shift.added_m * fibre_per_m, 2)
    summary = (
        f"{abs(added_m):.0f} m of fibre {'added' if added_m > 0 else 'removed'} at"
        f" {scan.track_map.position(chainage_m)}: the track beyond is held until"
        " `slabwatch map accept`."
    )
    return Fault(
        SPLICE,
        scan.time,
        summary,
        uncertainty_m=max(shift.uncertainty_m, LEAST_UNCERTAINTY_M),
        detail={"added_m": added_m, "since": since, "fibre_per_m": round(fibre_per_m, 4)},
        **Fault.beyond(chainage_m, outward),
    )
