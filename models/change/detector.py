"""The change detector judges each place against what the rest of the line predicts, and needs no labels.

`LineModel` predicts each scan from a library of earlier scans, and the scan less the prediction is its
*residual*. Three tests look for sudden local changes, gradual local changes and rises of a long stretch. A
local change that a test finds is recorded as a *known change*, and is subtracted from the earlier scans so
that they go on predicting healthy track.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.change.cells import CELL_M, CELLS, any_point, around, cells_in, filtered, to_cells
from models.change.course_fit import FittedChange
from models.change.findings import Changes, FindingRules
from models.change.gradual import GradualTest
from models.change.known_changes import KnownChanges
from models.change.line_model import NAN, Explanation, LineModel
from models.change.long_rises import LongRises
from models.change.repaired_places import RepairedPlaces
from models.change.second_look import SecondLook
from models.change.spread import extent
from models.change.sudden import SuddenChange, SuddenTest
from models.detector import Readiness, Step
from models.parameters import DetectionParameters
from models.preprocessing.normalise import Departure, NormalisedScan
from models.preprocessing.rolling import bridged, local_mean
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.cases.defect_rules import Finding
from slabwatch.cases.tally import CHANGE, track_index


class _Shown(NamedTuple):
    """What one train showed. The arrays are by cell, and `change_db` is by band and cell."""

    change_db: F32
    profile_db: F32
    long_db: F32
    altered: Bools
    """The cells whose recorded change this train has altered."""
    has_repairs: bool
    """Whether a repaired place was still being measured when the train came."""


class ChangeDetector:
    """Looks for changes of the vibration level in one section, train by train."""

    name, state_version = CHANGE, 2

    def __init__(self, section: int, bands: int, parameters: DetectionParameters) -> None:
        self._section, self._parameters = section, parameters
        self._line = LineModel(bands, parameters)
        self._known = KnownChanges(bands, parameters.known_change)
        self._repaired = RepairedPlaces(self._known, parameters.known_change)
        self._sudden = SuddenTest(bands, parameters)
        self._gradual = GradualTest(bands, parameters)
        self._long = LongRises(parameters.long_rise)
        self._rules = FindingRules(section, parameters.finding)
        remembered = parameters.sudden.windows[-1]
        self._residuals_db = np.full((remembered, bands, CELLS), np.nan, np.float32)
        """An array by train, band and cell: how far recent scans lay from the prediction, kept to size a new
        change.
        """
        self._limits_db = np.zeros(remembered, np.float32)

    def state(self) -> Arrays:
        state: Arrays = {"residuals_db": self._residuals_db, "limits_db": self._limits_db}
        for part in (
            self._line,
            self._known,
            self._sudden,
            self._gradual,
            self._long,
            self._repaired,
            self._rules,
        ):
            state |= part.state()
        return state

    def readiness(self) -> Readiness:
        """Report where a case can be raised, and whether sensitivity is reduced, as after rain."""
        return Readiness(np.repeat(self._warmed_up(), CELL_M, axis=1), self._sudden.is_unsettled)

    def _warmed_up(self) -> Bools:
        """An array by track and cell: the places that have seen enough trains to test, and short gaps between
        them.
        """
        gap = self._parameters.line_model.bridged_m // CELL_M
        return np.asarray(bridged(np.where(self._line.warmed_up(), np.float32(1), NAN), gap) == 1)

    def forget(self, points: Bools) -> None:
        """Forget the usual levels, changes and recent evidence at points whose fibre has changed."""
        cells = any_point(points)
        for part in (self._line, self._known, self._sudden, self._long, self._repaired, self._rules):
            part.forget(cells)
        self._residuals_db[..., cells] = np.nan

    def step(self, step: Step) -> tuple[Changes | None, list[Finding]]:
        """Compare one train's scan with its prediction, learn from the scan, and return any findings."""
        track = track_index(step.scan.track)
        self._rules.accept(track, step.context)
        if (shown := self._learn(step)) is None:
            return None, []
        kernel = self._parameters.known_change.size_kernel
        size_db = filtered(self._known.size_db[track], kernel)
        changes = Changes(
            local_db=filtered(shown.change_db, kernel) + 0 * shown.profile_db,
            known_db=size_db,
            shape_db=self._repaired.shape_db(track) if shown.has_repairs else size_db,
            long_db=shown.long_db,
            long_rise_db=self._long.size_db[track].copy(),
            parameters=self._parameters.finding,
        )
        gradual, unsettled = self._known.came_gradually, self._repaired.followed(track)
        return changes, self._rules.findings(step, changes, gradual, shown.altered, unsettled)

    def annotate(self, step: Step) -> None:
        """Give a scan its departure from healthy track, and learn from it, without looking for findings."""
        self._learn(step)

    def _learn(self, step: Step) -> _Shown | None:
        """Explain and test a scan, and update all that predicts the next, unless it is wholly masked."""
        time, track = step.scan.time, track_index(step.scan.track)
        level_db = to_cells(step.scan.track_db + step.scan.train_db)
        if step.repaired.any():
            self._begin_repair(track, any_point(step.repaired))
        if np.isnan(level_db[0]).all():
            return None
        self._known.advance(time)
        known_db = self._known.size_db[track].copy()
        scan, tested, residual_db = self._explain(step.scan, level_db, known_db)
        gap = self._parameters.line_model.bridged_m // CELL_M
        profile_db = bridged(np.where(tested, scan.profile_db, NAN), gap).sum(axis=0) / len(level_db)

        slot = self._line.library.added % len(self._limits_db)
        self._residuals_db[slot], self._limits_db[slot] = residual_db, scan.limit_db
        self._sudden.add(track, residual_db, self._line.steepness_db(scan), self._line.extra_variance())
        repaired = self._repaired.followed(track)
        self._line.learn(time, scan, self._known.measure(scan, tested, repaired))
        altered = self._test(step, scan)
        over_usual_db = np.where(tested, level_db - known_db - self._line.usual_db[track], NAN)
        if (risen := self._long.add(track, over_usual_db, step.scan.speed_kmh)) is not None:
            self._revise_for_long_rise(step, track, risen)
            altered |= risen

        long_db = self._long.size_db[track] + profile_db
        if has_repairs := bool(repaired.any()):
            self._follow_repairs(step, tested, over_usual_db, long_db)
        return _Shown(residual_db + known_db, profile_db, long_db, altered, has_repairs)

    def recall(self, scan: NormalisedScan) -> None:
        """Give a scan from before a restart its departure from healthy track, and learn nothing from it."""
        level_db = to_cells(scan.track_db + scan.train_db)
        if not np.isnan(level_db[0]).all():
            self._explain(scan, level_db, self._known.size_db[track_index(scan.track)])

    def _explain(self, scan: NormalisedScan, level_db: F32, known_db: F32) -> tuple[Explanation, Bools, F32]:
        """Give a scan its `departure`, and return its explanation, the cells to test and their residual."""
        track, gap = track_index(scan.track), self._parameters.line_model.bridged_m // CELL_M
        explained = self._line.explain(track, level_db - known_db)
        tested = explained.seen & self._line.warmed_up()[track]
        residual_db = bridged(np.where(tested, explained.residual_db, NAN), gap)
        scan.departure = Departure(self._line.usual_db[track].copy(), residual_db + known_db)
        return explained, tested, residual_db

    def _begin_repair(self, track: int, cells: Bools) -> None:
        """Keep the healthy level at cells that are said to be repaired, and measure their change afresh."""
        warmed_up = self._line.warmed_up()
        self._line.forget(cells & ~warmed_up.any(axis=0))
        self._repaired.begin(track, cells & self._warmed_up()[track])
        self._rules.forget_on_track(track, cells)
        self._sudden.forget(cells)

    def _follow_repairs(self, step: Step, tested: Bools, over_usual_db: F32, long_db: F32) -> None:
        """Settle the repaired places once they are measured, and correct `long_db` on a repaired rise."""
        track, context = track_index(step.scan.track), step.context
        before = self._repaired.followed(track)
        risen = self._long.size_db[track] > 0
        # The prediction soon absorbs the end of a long rise, so it is read against the rest of the section.
        inside, outside = before & risen & tested, ~risen & tested
        if inside.any() and outside.any():
            long_db[inside] = over_usual_db[:, inside].mean() - over_usual_db[:, outside].mean()
        under_case, checked = (
            cells_in(self._section, each) for each in (context.under_cases, context.being_checked)
        )
        heard = np.asarray(tested | ~self._line.warmed_up()[track])
        self._line.usual_db[track] += self._repaired.settle(track, heard, under_case, checked)
        settled = before & ~self._repaired.followed(track) & ~under_case
        self._long.size_db[track, settled] = 0

    def _test(self, step: Step, scan: Explanation) -> Bools:
        """Run the sudden and gradual tests, record what they find, and return a mask of where they did."""
        time, altered, healthy = step.scan.time, np.zeros(CELLS, bool), self._known.healthy
        changes, doubtful = self._sudden.test(time, scan.track, healthy)
        for sudden in changes:
            is_found = self._is_steady(sudden) and (sudden.is_sure or self._has_recovered(sudden))
            if is_found and not self._long.explains(sudden.cells, sudden.trains):
                altered[self._take_in_sudden(sudden)] = True
        for step_change in self._second_look(scan, doubtful) if doubtful else ():
            altered[self._take_in_fitted(step, step_change)] = True
        if self._gradual.history.close_day(time, self._line.library):
            steepness_db = self._line.steepness_db(scan) + self._known.steepness_db()
            for gradual in self._gradual.test(time, self._steady(), self._known, steepness_db):
                altered[self._take_in_fitted(step, gradual)] = True
            gone = self._known.gone()
            self._line.usual_db[..., gone] += self._known.size_db[..., gone]
            self._known.forget(gone)
        return altered

    def _steady(self) -> Bools:
        """Return a mask of the cells that are warmed up and seldom masked, where means of scans are true."""
        return np.asarray(self._warmed_up().any(axis=0) & self._line.steadily_heard())

    def _second_look(self, scan: Explanation, peaks: list[slice]) -> list[FittedChange]:
        """Return the steps that a second look finds at peaks which fell short in the sudden test."""
        tuning, library, steady = self._parameters.second_look, self._line.library, self._steady()
        if library.added < tuning.least_trains or np.count_nonzero(steady) * CELL_M < tuning.least_m:
            return []
        steepness = self._line.steepness_db(scan) / self._parameters.sudden.steep_db
        variance = self._sudden.place_variance + self._line.extra_variance() + steepness**2
        look, found = SecondLook(library, steady, variance, self._parameters), {}
        for cells in peaks:
            step = look.step_at(cells, self._sudden.threshold.value)
            if step and not self._long.explains(step[0].cells, step[1]):
                self._sudden.threshold.discount(step[0].course.now, cells)
                found[step[0].cells.start] = step[0]
        return list(found.values())

    def _last_residuals(self, trains: int) -> tuple[Ints, Ints]:
        """Return the newest trains' indices in the library of scans and in `_residuals_db`, newest first."""
        slots = self._line.library.last_slots(trains)
        return slots, (self._line.library.added - 1 - np.arange(len(slots))) % len(self._limits_db)

    def _is_steady(self, change: SuddenChange) -> bool:
        """Whether enough trains show the change at a like size to rule out a few loud trains plus noise."""
        tuning = self._parameters.sudden
        _, ring = self._last_residuals(len(self._limits_db))
        residuals_db = np.nan_to_num(self._residuals_db[ring][..., change.cells])
        shape = residuals_db[: change.trains].mean(axis=0)
        sizes = np.sort(np.tensordot(residuals_db[: max(change.trains, 2 * tuning.least_trains)], shape, 2))[
            ::-1
        ]
        return bool(
            sizes[tuning.least_trains - 1] > tuning.least_trains_share * sizes[tuning.least_trains - 2]
        )

    def _has_recovered(self, change: SuddenChange) -> bool:
        """Whether the last trains show that most of a change found earlier at this place has gone."""
        slots, ring = self._last_residuals(change.trains)
        known_db = self._known.size_db[..., change.cells][self._line.library.tracks[slots]]
        residuals_db = self._residuals_db[ring][..., change.cells]
        power = float((known_db**2)[~np.isnan(residuals_db)].sum())
        return (
            -float(np.nansum(known_db * residuals_db))
            > self._parameters.known_change.recovered_share * power
            > 0
        )

    def _take_in_sudden(self, change: SuddenChange) -> slice:
        """Record a sudden change, subtract it from the recent scans, and return the cells it covers."""
        library, (slots, ring) = self._line.library, self._last_residuals(change.trains)
        cells = self._extent(change.cells, np.nan_to_num(self._residuals_db[ring]).mean(axis=0))
        residuals_db, limits_db = self._residuals_db[ring][..., cells], self._limits_db[ring, None, None]
        sizes_db = np.zeros_like(residuals_db)
        for track in range(2):
            own = library.tracks[slots] == track
            trains = np.isfinite(residuals_db[own, 0]).sum(axis=0, dtype=np.float32)
            sizes_db[own] = size_db = np.nansum(residuals_db[own], axis=0) / np.maximum(trains, 1)
            self._known.add_sudden(track, cells, size_db, trains)
        learned_db, healthy_db = (
            np.clip(each, -limits_db, limits_db) for each in (residuals_db, residuals_db - sizes_db)
        )
        library.correct(slots, cells, np.nan_to_num(healthy_db - learned_db))
        self._residuals_db[ring, :, cells] -= sizes_db
        self._sudden.forget(cells)
        return cells

    def _extent(self, peak: slice, mean_db: F32) -> slice:
        """Return the cells of a sudden change, which may cover several slabs beside its `peak`."""
        tuning = self._parameters.known_change
        smooth_db = local_mean(mean_db, tuning.extent_m // CELL_M)
        middle = (peak.start + peak.stop) // 2
        wide = extent(smooth_db[np.abs(smooth_db[:, middle]).argmax()], middle, share=1 / 2)
        cells = around(peak, tuning.margin_m)
        return slice(min(cells.start, wide.start), max(cells.stop, wide.stop))

    def _take_in_fitted(self, step: Step, change: FittedChange) -> slice:
        """Record a fitted change, subtract it from the earlier scans, and return the cells it covers."""
        library, cells, course = self._line.library, change.cells, change.course
        self._known.add_gradual(cells, change.size_db, course.days if course.is_ramp else None)
        self._revise(step, change)
        self._gradual.take_out(change)
        slots = np.flatnonzero(library.tracks >= 0)
        library.correct(slots, cells, -course.at(library.times[slots])[:, None, None] * change.size_db)
        self._sudden.forget(cells)
        return cells

    def _revise(self, step: Step, change: FittedChange) -> None:
        """Add a newly found gradual change to earlier trains' outputs, so that they support its case.

        Until a gradual change is found, the prediction follows it, and so each train's output hides it.
        """
        size_db = np.pad(change.size_db, ((0, 0), (change.cells.start, CELLS - change.cells.stop)))
        added_db = filtered(size_db, self._parameters.known_change.size_kernel)
        for train in (*step.earlier[0], *step.earlier[1]):
            if isinstance(old := train.outputs.get(self.name), Changes):
                share = change.course.at(np.array([train.scan.time]))
                train.outputs[self.name] = replace(old, local_db=old.local_db + share * added_db)

    def _revise_for_long_rise(self, step: Step, track: int, cells: Bools) -> None:
        """Write a newly found long rise into the outputs of the recent trains, which showed that rise."""
        for train in list(step.earlier[track])[-self._parameters.long_rise.after_trains :]:
            if isinstance(old := train.outputs.get(self.name), Changes):
                long_db = np.where(cells, self._long.size_db[track] + 0 * old.long_db, old.long_db)
                train.outputs[self.name] = replace(old, long_db=long_db)
