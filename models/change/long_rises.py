"""Tests for a rise of a long stretch, such as corrugation, which in one scan looks like a louder train.

The prediction from earlier scans soon absorbs a long rise, as it does the weather. The long-rise test
therefore compares each track's last trains directly with those before them, and looks for one stretch whose
level has stepped against the rest of the section. The start or end of a speed restriction also makes one
stretch step against the rest. Only track that has become louder than it first was counts as having risen, so
that a speed restriction raises no case.

Corrugation usually grows over months, too slowly to make a step. The recent trains are therefore also
compared with a *reference*, which is each place's first level together with every step found since.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from models.change.cells import CELL_M, CELLS
from models.change.parameters import LongRiseParameters
from models.change.spread import robust_spread
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled

BLOCK_CELLS = 3
BLOCK_M, BLOCKS = BLOCK_CELLS * CELL_M, CELLS // BLOCK_CELLS
"""The long-rise test averages the track into blocks of 6 m, since it needs no finer grid."""
LOUDNESS, SPEED = BLOCKS, BLOCKS + 1
"""The columns in which a train's mean level (dB) and speed (km/h) are stored, after its levels by place."""


@dataclass(frozen=True)
class LongStep:
    """A stretch whose level has stepped against the rest of the section. The masks run over 6 m blocks."""

    higher: Bools
    lower: Bools
    size_db: float
    is_enclosed: bool
    """Whether other track lies on both sides of the stretch, which shows that the stretch is what changed."""
    has_risen: bool
    """Whether the stretch has stepped up, rather than down, against the rest of the section."""


class LongRises:
    """Finds and remembers the long stretches of one section that have become louder."""

    def __init__(self, parameters: LongRiseParameters) -> None:
        self._parameters = parameters
        self.size_db = np.zeros((2, CELLS), np.float32)
        """An array by track and cell: the size of each long rise that has been found, and 0 elsewhere."""
        self._trains = np.full(
            (2, parameters.after_trains + parameters.before_trains, BLOCKS + 2), np.nan, np.float32
        )
        """(track, train, column), newest first: each 6 m block's rise, less the train's mean rise."""
        self._since_step = np.zeros(2, np.int64)
        self._reference = np.zeros((2, BLOCKS + 2), np.float32)
        """(track, column): the levels that the steps found so far explain, and the speed at the last step."""
        self._reference[:, SPEED] = np.nan

    def state(self) -> Arrays:
        return {
            "long.size_db": self.size_db,
            "long.trains": self._trains,
            "long.since_step": self._since_step,
            "long.reference": self._reference,
        }

    def forget(self, cells: Bools) -> None:
        """Drop the long rises and the recent trains' levels at these cells, as after work on the fibre."""
        self.size_db[:, cells] = 0
        self._trains[..., :BLOCKS][..., cells[::BLOCK_CELLS]] = np.nan
        self._reference[:, :BLOCKS][:, cells[::BLOCK_CELLS]] = 0

    def add(self, track: int, over_usual_db: F32, speed_kmh: float | None) -> Bools | None:
        """Take in one train's (band, cell) levels, and return the cells of a long rise that came or went."""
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

    def explains(self, cells: slice, trains: int) -> bool:
        """Whether a local change in the last `trains` trains is only the edge or middle of a longer change.

        The prediction learns a long change unevenly, which can leave a local error. The plain levels tell
        such an error from a defect, because the track beside the error has changed just as much.
        """
        tuning, kept = self._parameters, self._trains[..., :BLOCKS]
        last, earlier = kept[:, : min((trains + 1) // 2, tuning.after_trains)], kept[:, tuning.after_trains :]
        changes_db = [
            own_last - _medians(own_earlier[filled])
            for own_last, own_earlier in zip(last, earlier, strict=True)
            if (filled := ~np.isnan(own_earlier).all(axis=1)).any()
        ]
        start, stop = cells.start // BLOCK_CELLS, -(-cells.stop // BLOCK_CELLS)
        reach = tuning.beside_m // BLOCK_M
        parts = slice(start, stop), slice(max(0, start - reach), start), slice(stop, stop + reach)
        means_db = [
            [np.nanmean(train[parts[0]]), np.nanmedian(train[parts[1]]), np.nanmedian(train[parts[2]])]
            for train in itertools.chain(*changes_db)
            if not any(np.isnan(train[part]).all() for part in parts)
        ]
        if not means_db:
            return False
        here_db, *sides_db = map(float, np.mean(means_db, axis=0))
        low_db, high_db = min(0, *sides_db), max(0, *sides_db)
        is_between = low_db - tuning.standing_out_db < here_db < max(sides_db) + tuning.standing_out_db
        # Rain changes every place by a different amount, which must not pass for a step of the track beside.
        change_db, apart = _medians(np.concatenate(changes_db)), round(tuning.weather_m / BLOCK_M)
        weather_db = robust_spread(np.nan_to_num(change_db[apart:] - change_db[:-apart]), 1.0)
        return high_db - low_db >= max(tuning.beside_db, tuning.beside_weather * weather_db) and is_between

    def _test(self, track: int) -> Bools | None:
        tuning, trains, since_step = self._parameters, self._trains[track], self._since_step[track]
        if since_step < tuning.after_trains + tuning.least_before_trains:
            return None
        last, reference = trains[: tuning.after_trains], self._reference[track]
        after, before = _medians(last), _medians(trains[tuning.after_trains : since_step])
        if np.isnan(reference[SPEED]):
            reference[SPEED] = before[SPEED]
        step = self._find_step(after[:BLOCKS] - before[:BLOCKS], tuning.least_db)
        if step is None and since_step >= len(trains) and since_step % tuning.after_trains == 0:
            step, before = self._find_slow_step(before[:BLOCKS] - reference[:BLOCKS]), reference
        if step is None:
            return None
        each_db = [_contrast_db(train[:BLOCKS] - before[:BLOCKS], step) for train in last]
        if np.count_nonzero(np.less(each_db, step.size_db / 2)) > tuning.dissenting_trains:
            return None  # the step is too recent to be measured, or only some trains show it
        is_rise = self._is_rise(step, after[:BLOCKS] - before[:BLOCKS], after, before)
        is_faster = after[SPEED] > tuning.speed_ratio * before[SPEED]
        blocks, by_db = (step.higher, step.size_db) if is_rise else (step.lower, -step.size_db)
        self._since_step[track] = tuning.after_trains
        reference[:BLOCKS][_bridged(blocks, tuning)] += by_db
        reference[LOUDNESS], reference[SPEED] = after[LOUDNESS], after[SPEED]
        if is_rise and (is_faster or not _contrast_db(after[:BLOCKS], step) > step.size_db / 2):
            return None
        return self._alter(track, blocks, by_db) if is_rise or self.size_db[track].any() else None

    def _find_slow_step(self, change_db: F32) -> LongStep | None:
        """Return the stretch that has moved away from the reference, if it is plain which part has moved.

        The trains' loudness wanders over months, so it cannot show that most of a section has risen. Such a
        rise can be found only at its ends, by the sections on either side.
        """
        step = self._find_step(change_db, self._parameters.least_slow_db)
        is_plain = step and (step.is_enclosed or np.count_nonzero(step.higher) < np.count_nonzero(step.lower))
        return step if is_plain else None

    def _is_rise(self, step: LongStep, change_db: F32, after: F32, before: F32) -> bool:
        """Whether a step between two parts of the section is a rise of one, and not a drop of the other."""
        tuning = self._parameters
        if step.is_enclosed:
            return step.has_risen
        if after[SPEED] * tuning.speed_ratio < before[SPEED]:
            return False
        risen_db = float(change_db[step.higher].mean() + after[LOUDNESS] - before[LOUDNESS])
        is_shorter = np.count_nonzero(step.higher) < np.count_nonzero(step.lower)
        return risen_db > step.size_db * (tuning.shorter_part_share if is_shorter else 0.5)

    def _find_step(self, change_db: F32, least_db: float) -> LongStep | None:
        """Return the stretch whose change differs most from the rest, unless weather could explain it."""
        tuning, known = self._parameters, np.flatnonzero(~np.isnan(change_db))
        least = tuning.least_m // BLOCK_M
        start, stop = _best_stretch(change_db[known], least)
        if not stop:
            return None
        inside = np.zeros(BLOCKS, bool)
        inside[known[start:stop]] = True
        outside = ~inside & ~np.isnan(change_db)
        inside_db, outside_db = float(change_db[inside].mean()), float(change_db[outside].mean())
        if (size_db := abs(inside_db - outside_db)) < least_db:
            return None
        # Weather changes every place by a different amount, so its size shows in what the step leaves over.
        left_db = (change_db - np.where(inside, inside_db, outside_db).astype(np.float32))[known]
        samples = 1 / (1 / (stop - start) + 1 / (len(known) - stop + start)) * BLOCK_M / tuning.weather_m
        if size_db * samples**0.5 < tuning.threshold * robust_spread(left_db, 1.0):
            return None
        higher, lower = (inside, outside) if inside_db > outside_db else (outside, inside)
        return LongStep(
            higher, lower, size_db, min(start, len(known) - stop) >= least, inside_db > outside_db
        )

    def _alter(self, track: int, blocks: Bools, by_db: float) -> Bools:
        """Add `by_db` to the recorded rise on these blocks, and drop any rise left too small or too short."""
        tuning, size_db = self._parameters, self.size_db[track]
        cells = np.repeat(_bridged(blocks, tuning), BLOCK_CELLS)
        size_db[cells] += by_db
        size_db[size_db < tuning.gone_db] = 0
        for start, stop in runs(size_db > 0, 0).tolist():
            size_db[start:stop] *= (stop - start) * CELL_M >= tuning.least_m
        return cells


def _bridged(blocks: Bools, parameters: LongRiseParameters) -> Bools:
    """Return a mask of these blocks, and of the gaps among them that are too short to be a long stretch."""
    filled = np.zeros(BLOCKS, bool)
    for start, stop in runs(blocks, parameters.least_m // BLOCK_M - 1).tolist():
        filled[start:stop] = True
    return filled


def _contrast_db(values_db: F32, step: LongStep) -> float:
    """Return the mean level of a step's higher part over its lower part, or NaN if one is mostly masked."""
    parts = [values_db[part & ~np.isnan(values_db)] for part in (step.higher, step.lower)]
    if any(
        2 * len(seen) < np.count_nonzero(part)
        for seen, part in zip(parts, (step.higher, step.lower), strict=True)
    ):
        return np.nan
    return float(parts[0].mean() - parts[1].mean())


def _medians(trains: F32) -> F32:
    """Return each column's median over the trains, or NaN where more than half of its values are NaN."""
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
