"""Raises and clears the case for a fibre that folds back along the track without the map saying so."""

import numpy as np

from daemon.pipeline.case_updates import CaseUpdater
from ingest.tracking.fold_finder import Fold
from ingest.tracking.parameters import DEFAULT_PARAMETERS
from slabwatch.cases.system_faults import FOLD, Fault
from slabwatch.observations.passage import Passage
from slabwatch.position.track_map import TrackMap

MARGIN_M = DEFAULT_PARAMETERS.fold.margin_m


def raise_fold(cases: CaseUpdater, fold: Fold, track_map: TrackMap) -> None:
    """Raise the case for a fold, unless that fold already has an open or a dismissed case."""
    for case in cases.known_system_cases(FOLD):
        is_same = abs((case.chainage_m or 0) - fold.chainage_m) < MARGIN_M
        if is_same and (case.is_open or case.state == "dismissed"):
            return
    fibre_m = float(track_map.fibre(np.array(fold.chainage_m)))
    summary = (
        f"The fibre folds back along the track at fibre distance {fibre_m:,.0f} m, so each train and each"
        " defect shows more than once. Give the track map a tie at the fold."
    )
    at_m = fold.chainage_m
    cases.raise_fault(Fault(FOLD, fold.time, summary, at_m, at_m, at_m, detail={"map": track_map.version}))


def clear_folds(cases: CaseUpdater, passage: Passage) -> None:
    """Clear a fold's case if this later train ran through the place, or was followed on a new track map."""
    low_m, high_m = sorted((passage.from_m, passage.to_m))
    for case in cases.open(FOLD):
        ran_through = low_m + MARGIN_M < (case.chainage_m or 0) < high_m - MARGIN_M
        is_remapped = passage.map_version != case.detail["map"]
        if passage.start > case.raised_at and (ran_through or is_remapped):
            cases.clear(case, passage.end)
