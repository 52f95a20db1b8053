"""Detects a cut fibre from its noise alone, so that the cut is reported without waiting for a train."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ingest.tracking.parameters import CutParameters
from ingest.tracking.waterfall import Waterfall
from slabwatch.arrays import F32, Bools


@dataclass(frozen=True)
class Cut:
    """A break in the fibre, with the Unix time at which it was detected."""

    time: float
    chainage_m: float


class CutDetector:
    """Looks for a change in level that starts sharply at one fixed cell and reaches the fibre's far end.

    A break changes the level of every channel beyond it, because no light returns from there. Depending on
    the interrogator, the channels beyond a break give no signal at all, fall to the receiver's own noise, or
    give random phase, which is loud.
    """

    def __init__(self, waterfall: Waterfall, orientation: int, parameters: CutParameters) -> None:
        self._waterfall = waterfall
        self._outward = slice(None, None, orientation)
        """The slice that puts the 5 m cells in order of their distance from the interrogator."""
        self._parameters = parameters
        self._frames_per_second = max(1, round(1 / waterfall.frame_s))
        self._floors_db: deque[F32] = deque(maxlen=parameters.reference_age_s)
        self._recent_cells: deque[int | None] = deque(maxlen=parameters.recent_s)
        self._reported_cell: int | None = None
        """Where the last cut was reported, until the fibre's far end is back at its noise floor."""

    def check(self, time: float) -> Cut | None:
        """Return a fibre cut the first time that it is certain, and otherwise None. Call `check` after each
        frame is added.
        """
        waterfall, outward = self._waterfall, self._outward
        if waterfall.frames % self._frames_per_second:
            return None
        frames = np.arange(waterfall.frames - self._frames_per_second, waterfall.frames) % waterfall.depth
        frames = frames[~waterfall.is_gap[frames]]
        self._floors_db.append(waterfall.measured_floor_db[outward].copy())
        if not len(frames):
            return None
        level_db = waterfall.cell_db[frames].mean(axis=0)[outward]
        cell = None
        if _far_end_has_changed(level_db, self._floors_db[0], self._parameters):
            cell = _first_unlit_cell(level_db, self._floors_db[0], self._parameters)
        else:
            self._reported_cell = None
        self._recent_cells.append(cell)
        recent = [each for each in self._recent_cells if each is not None]
        if cell is None or (
            self._reported_cell is not None
            and abs(cell - self._reported_cell) <= self._parameters.min_changed_cells
        ):
            return None
        if sum(abs(each - cell) <= 1 for each in recent) < self._parameters.agreeing_s:
            return None
        self._reported_cell = cell
        return Cut(time, float(waterfall.cell_m[outward][max(0, cell - 1) : cell + 1].mean()))


def _far_end_has_changed(level_db: F32, floor_db: F32, parameters: CutParameters) -> bool:
    """Return whether any of the last cells that had light has left its noise floor."""
    change_db = (level_db - floor_db)[~np.isnan(floor_db)][-parameters.min_dead_cells :]
    return not (np.abs(change_db) < parameters.fall_db).all()


def _first_unlit_cell(level_db: F32, floor_db: F32, parameters: CutParameters) -> int | None:
    """Return the first cell of a stretch that seems to have lost its light. Cells are in order of their
    distance from the interrogator.
    """
    min_dead, min_changed = parameters.min_dead_cells, parameters.min_changed_cells
    lit = ~np.isnan(floor_db)
    change_db = level_db - floor_db
    if (cell := _start_of_final_run(np.isnan(level_db), lit, min_dead, parameters)) is not None:
        return cell
    lit &= ~np.isnan(level_db)
    if not lit.any():
        return None
    # A change that starts at the very first cells is a change of gain, and no cut.
    fallen = change_db < -parameters.fall_db
    cell = _start_of_final_run(fallen, lit, min_changed, parameters)
    if cell and lit[:cell].sum() >= min_dead:
        # A fall that only reaches the level of the rest of the fibre means that a machine has stopped.
        usual_db = np.nanpercentile(level_db[:cell], parameters.usual_level_percent)
        usual_db = min(usual_db, np.nanmedian(floor_db[:cell]))
        unusually_quiet = level_db < usual_db - parameters.fall_db
        return _start_of_final_run(fallen & unusually_quiet, lit, min_changed, parameters)
    # Random phase is evenly loud. A train or a machine is not, because the cable's coupling varies.
    even = np.abs(level_db - np.median(level_db[lit][-min_changed:])) < parameters.max_unevenness_db
    cell = _start_of_final_run((change_db > parameters.rise_db) & even, lit, min_changed, parameters)
    if cell and lit[:cell].sum() >= min_dead:
        only_beyond = np.nanmedian(change_db[:cell]) < np.nanmedian(change_db[cell:]) - parameters.min_step_db
        return cell if only_beyond else None
    return None


def _start_of_final_run(
    changed: Bools, counted: Bools, min_cells: int, parameters: CutParameters
) -> int | None:
    """Return the cell from which nearly all usable cells up to the fibre's far end have changed in level, if
    there is one.
    """
    score = np.cumsum((np.where(changed, 1, -parameters.unchanged_weight_ratio) * counted)[::-1])
    start = len(score) - 1 - int(score.argmax())
    beyond = changed[start:][counted[start:]]
    return start if len(beyond) >= min_cells and beyond.mean() >= parameters.min_changed_share else None
