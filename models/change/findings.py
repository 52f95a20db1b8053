"""Turns the changes that the tests have found into findings, leaving out those that people know of."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from models.change.cells import CELL_M, CELLS, any_point, cells_in, chainage_of
from models.change.parameters import FindingParameters
from models.detector import Step
from models.preprocessing.grid import FRAGMENT_POINTS, POINTS, newly_marked, runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.cases.defect_rules import NEIGHBOUR_M, Finding, belongs_to_case
from slabwatch.cases.tally import CHANGE, DECAY, LONG_RISE, TrainEvidence, track_index
from slabwatch.observations.scan import MARGIN_M
from slabwatch.observations.scores import Scores
from slabwatch.site.knowledge import LISTED_M, Context, overlap
from slabwatch.times import DAY_S, seconds_since

DROP = "drop"
"""The name of the test for a place that has become quieter."""
LONG_FEATURE = -2
"""A finding has this value in place of a band if it is measured as the rise of a long stretch."""
RISES, DROPS, LONG = range(3)
"""The row numbers of local rises, local drops and long rises in the arrays of `FindingRules`."""


def _sign(size_db: F32, parameters: FindingParameters) -> int:
    """Return 1 if a change counts as a rise, or −1 if as a drop.

    A bulge lifts one slab and lowers its neighbours, so a rise is preferred to a drop of like size.
    """
    return 1 if size_db.max() > -size_db.min() * parameters.rise_preferred_share else -1


@dataclass(frozen=True)
class Changes:
    """How far one train's scan lay from healthy track. The arrays are NaN where track was not judged.

    The arrays run over 2 m cells, and their *feature* axis holds each frequency band and then the bands'
    mean.
    """

    local_db: F32
    """An array by feature and cell: the local changes found so far, plus this train's departure from the
    prediction.
    """
    known_db: F32
    """An array by feature and cell: the size of each local change found so far, without this train's noise.
    """
    shape_db: F32
    """`known_db`, but with each place that has just been repaired as it was before, to find a case's peak."""
    long_db: F32
    """An array by cell: the long rises found so far, plus the slow variation of this train's level along the
    track.
    """
    long_rise_db: F32
    """An array by cell: the size of each rise of a long stretch found so far, without this train's noise."""
    parameters: FindingParameters

    def add_to_evidence(self, evidence: TrainEvidence, point: int, band: int) -> TrainEvidence:
        """Add the change that this train showed at a case's point, and how far it supports the case."""
        tuning, cell = self.parameters, point // CELL_M
        feature = -1 if band < 0 else min(band, len(self.local_db) - 1)
        # A case's place is only good to a few metres, so it is measured at the peak of the change there.
        first = max(0, cell - tuning.peak_within_m // CELL_M)
        known_db = self.shape_db[feature, first : cell + tuning.peak_within_m // CELL_M + 1]
        is_rise = known_db.max() > tuning.least_db and _sign(known_db, tuning) > 0
        peak = first + int((known_db if is_rise else np.abs(known_db)).argmax()) if known_db.any() else cell
        local_db, long_db = float(self.local_db[feature, peak]), float(self.long_db[cell])
        change_db = long_db if band == LONG_FEATURE else local_db
        if np.isnan(change_db):
            return evidence
        if band == LONG_FEATURE:
            support = {LONG_RISE: self._support(long_db, float(self.long_rise_db[cell]))}
        else:
            known = float(self.known_db[feature, peak])
            rise = self._support(local_db, known)
            support = {CHANGE: rise, DECAY: rise, DROP: self._support(-local_db, -known)}
        return replace(evidence, support=evidence.support | support, change_db=change_db)

    def _support(self, change_db: float, known_db: float) -> float:
        """Rate a train's change from −1 (against the case) to 1 (for the case).

        A small change that is still there needs less from each train, so that its case does not clear by
        chance.
        """
        tuning = self.parameters
        needed_db = tuning.supporting_db
        if known_db >= tuning.still_there_db:
            needed_db = min(needed_db, known_db * tuning.supporting_share)
        return min(max((change_db - needed_db) / tuning.supporting_db, -1.0), 1.0)

    def add_to_scores(self, scores: Scores) -> Scores:
        """Fill in each fragment's change in dB, averaged over the bands, to be stored with the scan."""
        before, after = (FRAGMENT_POINTS - 1) // CELL_M, (FRAGMENT_POINTS + 1) // CELL_M
        total_db = self.local_db[-1] + self.long_rise_db
        return replace(scores, change_db=(total_db[before] + total_db[after]) / 2)


class FindingRules:
    """Decides which of the changes found in one section need a case.

    The arrays of sizes are (track, sort, cell), where the sorts are local rises, local drops and long rises.
    All the sizes are positive.
    """

    def __init__(self, section: int, parameters: FindingParameters) -> None:
        self._section, self._parameters = section, parameters
        self._peak_db = np.zeros((2, 3, CELLS), np.float32)
        """The largest size that each change has lately had, kept since a heat defect shrinks at night."""
        self._accepted_db = np.zeros((2, 3, CELLS), np.float32)
        self._accepted_at = np.full((2, POINTS), -np.inf)
        self._time = np.full(1, np.nan)

    def state(self) -> Arrays:
        return {
            "findings.peak_db": self._peak_db,
            "findings.accepted_db": self._accepted_db,
            "findings.accepted_at": self._accepted_at,
            "findings.time": self._time,
        }

    def forget(self, cells: Bools) -> None:
        self._peak_db[..., cells] = self._accepted_db[..., cells] = 0

    def forget_on_track(self, track: int, cells: Bools) -> None:
        """Drop what was accepted at these cells of one track, because they are said to be repaired."""
        self._peak_db[track, :, cells] = self._accepted_db[track, :, cells] = 0

    def accept(self, track: int, context: Context) -> None:
        """Note the size of each change that a person has just dismissed or listed, so it raises no case."""
        cells = any_point(newly_marked(self._section, self._accepted_at[track], context.accepted))
        if cells.any():
            self._accepted_db[track, :, cells] = self._nearby(self._peak_db)[track, :, cells]

    def _nearby(self, peak_db: F32) -> F32:
        """Return the largest of the peaks near each cell."""
        width = 2 * (self._parameters.peak_within_m // CELL_M) + 1
        return np.asarray(maximum_filter1d(peak_db, width))

    def _follow_peaks(self, time: float, track: int, sizes_db: F32) -> None:
        """Let the remembered sizes fade, so that a dismissed change which has gone hides no later defect."""
        days = min(abs(seconds_since(self._time[0], time)) / DAY_S, 1)
        self._time[0] = time
        faded_db = self._peak_db - np.float32(self._parameters.peak_fades_db_per_day * days)
        np.maximum(faded_db, 0, out=self._peak_db)
        if self._accepted_db.any():
            np.minimum(self._accepted_db, self._nearby(self._peak_db), out=self._accepted_db)
        np.maximum(sizes_db, self._peak_db[track], out=self._peak_db[track])

    def findings(
        self, step: Step, changes: Changes, gradual: Bools, altered: Bools, repaired: Bools
    ) -> list[Finding]:
        """Return a finding for each large change on this train's track that has no open case.

        A change with an open case is reported again only where this train has `altered` its recorded size.
        Nothing is reported where a `repaired` place is still being measured.
        """
        tuning, known_db, context, track = (
            self._parameters,
            changes.known_db,
            step.context,
            track_index(step.scan.track),
        )
        if not (known_db.any() or changes.long_rise_db.any() or self._peak_db.any()):
            return []
        shares = np.array([tuning.one_band_share] * (len(known_db) - 1) + [1], np.float32)
        weighted_db = known_db * shares[:, None]
        sizes_db = np.array([weighted_db.max(axis=0), -weighted_db.min(axis=0), changes.long_rise_db])
        sizes_db[:, repaired] = 0
        self._follow_peaks(step.scan.time, track, sizes_db)

        listed = cells_in(
            self._section, [(start - LISTED_M, end + LISTED_M) for (start, end), _ in context.listed]
        )
        least_db = (
            np.array([[tuning.least_db], [tuning.least_drop_db], [0]]) + tuning.listed_extra_db * listed
        )
        if (sizes_db[DROPS] > tuning.least_drop_db).any():
            least_db[DROPS] += tuning.overshoot_share * self._nearby(self._peak_db[track, RISES])
        accepted_db = self._accepted_db[track]
        least_db = np.maximum(least_db, (accepted_db + tuning.beyond_accepted_db) * (accepted_db > 0))
        passed = (sizes_db > least_db) & ~cells_in(self._section, context.found_later)
        local, findings = (passed[RISES] | passed[DROPS]) & ~np.isnan(changes.long_db), []
        # Two peaks are one defect if the track between them has risen too, even by less than a case needs.
        joined = local | (sizes_db[RISES] > tuning.still_there_db)
        # So they are if it is masked or loud, as is the middle of a defect that clips under most trains.
        for first, last in runs(~(changes.local_db[-1] < tuning.loud_middle_db), 0) if local.any() else ():
            joined[first:last] |= (last - first) * CELL_M <= tuning.longest_middle_m
        for first, last in runs(joined, round(NEIGHBOUR_M / CELL_M)).tolist():
            if not (peaks := first + np.flatnonzero(local[first:last])).size:
                continue
            start, stop = int(peaks[0]), int(peaks[-1]) + 1
            size_db, shown_db = known_db[:, start:stop], np.nan_to_num(changes.local_db[:, start:stop])
            if (shown_db * size_db).sum() > tuning.showing_share * (size_db**2).sum():
                findings.append(self._local(weighted_db, known_db, slice(start, stop), gradual))
        for start, stop in runs(passed[LONG], tuning.long_bridge_m // CELL_M).tolist():
            if (stop - start) * CELL_M >= tuning.least_long_m:
                findings.append(self._long(start, stop))
        return [each for each in findings if self._is_new(each, altered, context)]

    def _is_new(self, finding: Finding, altered: Bools, context: Context) -> bool:
        extent_m = finding.from_m, finding.to_m
        if finding.detector == DROP and any(overlap(extent_m, each) for each in context.being_repaired):
            return False
        if not any(belongs_to_case(finding, stretch) for stretch in context.open_cases):
            return True
        return bool(altered.any() and (altered & cells_in(self._section, [extent_m])).any())

    def _local(self, weighted_db: F32, known_db: F32, cells: slice, gradual: Bools) -> Finding:
        """Make the finding for a local change, placed at its middle, which may lie between two peaks."""
        tuning, part_db = self._parameters, weighted_db[:, cells]
        sign = _sign(part_db, tuning)
        feature = int((sign * part_db).max(axis=1).argmax())
        size_db = sign * known_db[feature, cells]
        weights = np.maximum(size_db - tuning.placing_share * size_db.max(), 0)
        places = np.arange(cells.start, cells.stop)
        centre = float(places @ weights / weights.sum())
        if not weights[np.abs(places - centre) * CELL_M < tuning.peak_within_m].any():
            centre = float(places[weights.argmax()])  # or the case would be measured on healthy track
        spread_m = CELL_M * float(np.sqrt((places - centre) ** 2 @ weights / weights.sum()))
        name = DROP if sign < 0 else DECAY if gradual[cells].any() else CHANGE
        centre_m, from_m, to_m = (
            chainage_of(self._section, at) for at in (centre, cells.start, cells.stop - 1)
        )
        return Finding(name, centre_m, from_m, to_m, max(tuning.least_uncertainty_m, spread_m), feature)

    def _long(self, start: int, stop: int) -> Finding:
        """Make the finding for a long rise, placed at the rise's middle but kept inside this section.

        A case is updated only by the scans of the section in which it is placed.
        """
        margin = MARGIN_M // CELL_M
        centre = (start + stop) // 2
        if start < CELLS - margin and stop > margin:
            centre = min(max(centre, margin), CELLS - margin - 1)
        centre_m, from_m, to_m = (chainage_of(self._section, at) for at in (centre, start, stop - 1))
        return Finding(LONG_RISE, centre_m, from_m, to_m, (to_m - from_m) / 2, LONG_FEATURE)
