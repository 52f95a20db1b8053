"""The test for a rise that is too long to tell from one train's own level, such as corrugation.

The library soon takes such a change for a new state of the line. So this test compares each track's last
trains directly with those before them, and looks for one stretch that has stepped against all the rest. A
speed restriction is such a step too. Only track that has become louder than it first was counts as having
risen, so neither a restriction nor its end does.
"""

from dataclasses import dataclass

import numpy as np

from models.change.cells import CELL_M, CELLS
from models.change.spread import robust_spread
from models.parameters import LongRiseParameters
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled

BLOCK_CELLS = 3
BLOCK_M, BLOCKS = BLOCK_CELLS * CELL_M, CELLS // BLOCK_CELLS
"""This test works on blocks of cells, since it needs no finer grid."""
LOUDNESS, SPEED = BLOCKS, BLOCKS + 1
"""The two columns that follow a train's blocks: its mean level in dB, and its speed in km/h."""


@dataclass(frozen=True)
class LongStep:
    """A stretch whose level has stepped against the rest of the section. The masks are by block."""

    higher: Bools
    lower: Bools
    size_db: float
    is_enclosed: bool
    """Whether the stretch has other track on both sides, which shows that it is the one that changed."""
    has_risen: bool
    """Whether the stretch is the higher of the two parts."""


class LongRises:
    """One section's known long rises, and the last trains from which new ones are found."""

    def __init__(self, parameters: LongRiseParameters) -> None:
        self._parameters = parameters
        self.size_db = np.zeros((2, CELLS), np.float32)
        """(track, cell): the long rises that are known, and 0 elsewhere."""
        self._trains = np.full(
            (2, parameters.after_trains + parameters.before_trains, BLOCKS + 2), np.nan, np.float32
        )
        """(track, train, column), newest first: each block's level over its usual one, less the train's mean."""
        self._since_step = np.zeros(2, np.int64)

    def state(self) -> Arrays:
        return {
            "long.size_db": self.size_db,
            "long.trains": self._trains,
            "long.since_step": self._since_step,
        }

    def forget(self, cells: Bools) -> None:
        self.size_db[:, cells] = 0
        self._trains[..., :BLOCKS][..., cells[::BLOCK_CELLS]] = np.nan

    def add(self, track: int, over_usual_db: F32, speed_kmh: float | None) -> Bools | None:
        """Take in one train's (band, cell) levels. If a rise has come or gone, return its cells."""
        blocks_db = over_usual_db.sum(axis=0).reshape(BLOCKS, -1).sum(axis=1) / (
            BLOCK_CELLS * len(over_usual_db)
        )
        seen = ~np.isnan(blocks_db)
        if np.count_nonzero(seen) * BLOCK_M < 2 * self._parameters.least_m:
            return None
        trains, mean_db = self._trains[track], blocks_db[seen].sum() / np.count_nonzero(seen)
        trains[1:] = trains[:-1]
        trains[0, :BLOCKS], trains[0, LOUDNESS], trains[0, SPEED] = (
            blocks_db - mean_db,
            mean_db,
            speed_kmh or np.nan,
        )
        self._since_step[track] += 1
        return None if self._since_step[track] % self._parameters.test_every else self._test(track)

    def _test(self, track: int) -> Bools | None:
        tuning, trains = self._parameters, self._trains[track]
        if self._since_step[track] < tuning.after_trains + tuning.least_before_trains:
            return None
        last = trains[: tuning.after_trains]
        after, before = _medians(last), _medians(trains[tuning.after_trains : self._since_step[track]])
        change_db = after[:BLOCKS] - before[:BLOCKS]
        if (step := self._find_step(change_db)) is None:
            return None
        each_db = [_contrast_db(train[:BLOCKS] - before[:BLOCKS], step) for train in last]
        if np.count_nonzero(np.less(each_db, step.size_db / 2)) > tuning.dissenting_trains:
            return None  # the step is too recent to be measured, or only some trains show it
        self._since_step[track] = tuning.after_trains
        if self._is_rise(step, change_db, after, before):
            is_above_usual = _contrast_db(after[:BLOCKS], step) > step.size_db / 2
            if is_above_usual and not after[SPEED] > tuning.speed_ratio * before[SPEED]:
                return self._alter(track, step.higher, step.size_db)
        elif self.size_db[track].any():
            return self._alter(track, step.lower, -step.size_db)
        return None

    def _is_rise(self, step: LongStep, change_db: F32, after: F32, before: F32) -> bool:
        """Whether the higher part has risen, or else the lower part has dropped. Both make the same step."""
        tuning = self._parameters
        if step.is_enclosed:
            return step.has_risen
        if after[SPEED] * tuning.speed_ratio < before[SPEED]:
            return False
        risen_db = float(change_db[step.higher].mean() + after[LOUDNESS] - before[LOUDNESS])
        is_shorter = np.count_nonzero(step.higher) < np.count_nonzero(step.lower)
        return risen_db > step.size_db * (tuning.shorter_part_share if is_shorter else 0.5)

    def _find_step(self, change_db: F32) -> LongStep | None:
        """The stretch that best explains a (block) change, if the weather could not have made it."""
        tuning, known = self._parameters, np.flatnonzero(~np.isnan(change_db))
        least = tuning.least_m // BLOCK_M
        start, stop = _best_stretch(change_db[known], least)
        inside = np.isin(np.arange(BLOCKS), known[start:stop]) if stop else None
        if inside is None:
            return None
        outside = ~inside & ~np.isnan(change_db)
        inside_db, outside_db = float(change_db[inside].mean()), float(change_db[outside].mean())
        if (size_db := abs(inside_db - outside_db)) < tuning.least_db:
            return None
        # Weather changes every place by a different amount, so its size shows in what the step leaves over.
        left_db = (change_db - np.where(inside, inside_db, outside_db).astype(np.float32))[known]
        samples = 1 / (1 / (stop - start) + 1 / (len(known) - stop + start)) * BLOCK_M / tuning.weather_m
        if size_db * samples**0.5 < tuning.threshold * robust_spread(left_db, 1.0):
            return None
        parts = (inside, outside) if inside_db > outside_db else (outside, inside)
        return LongStep(*parts, size_db, min(start, len(known) - stop) >= least, inside_db > outside_db)

    def _alter(self, track: int, blocks: Bools, by_db: float) -> Bools:
        """Change the known rise on these blocks and the gaps among them, and drop what is then too small."""
        tuning, size_db = self._parameters, self.size_db[track]
        cells = np.zeros(CELLS, bool)
        for start, stop in runs(blocks, tuning.least_m // BLOCK_M - 1).tolist():
            cells[BLOCK_CELLS * start : BLOCK_CELLS * stop] = True
        size_db[cells] += by_db
        size_db[size_db < tuning.gone_db] = 0
        for start, stop in runs(size_db > 0, 0).tolist():
            size_db[start:stop] *= (stop - start) * CELL_M >= tuning.least_m
        return cells


def _contrast_db(values_db: F32, step: LongStep) -> float:
    """How far the step's higher part stands above its lower part; NaN if either is mostly masked."""
    parts = [values_db[part & ~np.isnan(values_db)] for part in (step.higher, step.lower)]
    if any(
        2 * len(seen) < np.count_nonzero(part)
        for seen, part in zip(parts, (step.higher, step.lower), strict=True)
    ):
        return np.nan
    return float(parts[0].mean() - parts[1].mean())


def _medians(trains: F32) -> F32:
    """Each column's median over the trains; NaN where more than half of them are NaN."""
    ordered, count = np.sort(trains, axis=0), len(trains) - np.isnan(trains).sum(axis=0)
    middle = ordered[[(count - 1) // 2, count // 2], np.arange(trains.shape[1])]
    return np.where(2 * count >= len(trains), (middle[0] + middle[1]) / 2, np.float32(np.nan))


@compiled()
def _best_stretch(values: F32, least: int) -> tuple[int, int]:
    """The start and stop of the stretch whose mean differs most surely from that of the rest."""
    count, sums = len(values), np.zeros(len(values) + 1)
    for at in range(count):
        sums[at + 1] = sums[at] + values[at]
    best, found = 0.0, (0, 0)
    for length in range(least, count - least + 1):
        expected, scale = sums[count] * length / count, 1 / (length * (count - length))
        for start in range(count - length + 1):
            score = (sums[start + length] - sums[start] - expected) ** 2 * scale
            if score > best:
                best, found = score, (start, start + length)
    return found
