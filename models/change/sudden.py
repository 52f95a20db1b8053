"""Tests for a sudden local change in the *residuals*, which are the scans less their predictions.

A place has changed if its mean residual over the last few trains stands out from those along the section.
"""

from dataclasses import dataclass

import numpy as np

from models.change.cells import CELL_M, CELLS, filtered
from models.change.spread import against_surroundings, extent, robust_spread
from models.change.threshold import SelfCalibratingThreshold
from models.parameters import DetectionParameters
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.jit import compiled


@dataclass(frozen=True)
class SuddenChange:
    """A place at which the last few trains have shown a sudden rise or drop."""

    cells: slice
    trains: int
    """How many of the last trains, of both tracks, have shown the change."""
    is_sure: bool
    """Whether the change passed the full threshold, and not just the lower one for a defect that has gone."""


class SuddenTest:
    """Keeps how far one section's last scans lay from their predictions, and tests that after each train."""

    def __init__(self, bands: int, parameters: DetectionParameters) -> None:
        self._parameters = tuning = parameters.sudden
        self._doubtful_height = parameters.second_look.least_height
        count, size = bands + (bands > 1), tuning.windows[-1]
        budget = parameters.false_cases_per_km_year * (1 - parameters.gradual.budget_share)
        self.threshold = SelfCalibratingThreshold("sudden", budget / tuning.tail_excess, tuning.threshold)
        self._scores = np.zeros((size, count, CELLS), np.float32)
        """An array by train, feature and cell: recent prediction errors in standard deviations, clipped and
        weighted.
        """
        self._weights = np.zeros((size, CELLS), np.float32)
        """An array by train and cell: each train's squared weight, which is 0 where masked and small for a
        noisy train.
        """
        self._tracks = np.full(size, -1, np.int64)
        self._place_variance = np.ones((2, count, CELLS), np.float32)
        """An array by track, feature and cell: how much noisier than the section's usual place each place is.
        """
        self._usual_db = np.full((2, count), parameters.baseline.prior_sd_db, np.float32)
        """An array by track and feature: the usual standard deviation of one scan about its prediction."""
        self._trains = np.zeros(2, np.int64)
        self._unsettled = np.ones(2, np.float32)
        """The prediction error as a multiple of the usual: for the last few trains, and for the last one."""

    def state(self) -> Arrays:
        return self.threshold.state() | {
            "sudden.scores": self._scores,
            "sudden.weights": self._weights,
            "sudden.tracks": self._tracks,
            "sudden.place_variance": self._place_variance,
            "sudden.usual_db": self._usual_db,
            "sudden.trains": self._trains,
            "sudden.unsettled": self._unsettled,
        }

    @property
    def is_unsettled(self) -> bool:
        """Whether the last few trains lie so far from the prediction that a defect must be larger to show."""
        return bool(self._unsettled[0] > self._parameters.unsettled_spread)

    @property
    def place_variance(self) -> F32:
        """An array by cell: how much noisier than the section's usual place each place is, on both tracks."""
        variance = self._place_variance[:, -1].mean(axis=0)
        return np.asarray(np.maximum(variance / np.median(variance), self._parameters.least_place_variance))

    def add(self, track: int, residual_db: F32, steepness_db: F32, extra_variance: F32) -> None:
        """Store one scan's (band, cell) departures from its prediction, with NaN where not to be tested."""
        tuning, slot = self._parameters, int(self._trains.sum()) % len(self._tracks)
        scores, weights = self._scores[slot], self._weights[slot]
        # Variance is learned from the oldest kept train, from which any defect has been removed by now.
        if (old := self._tracks[slot]) >= 0:
            rate = 1 / min(int(self._trains[old]) + tuning.place_prior_trains, tuning.place_trains)
            _learn_variance(self._place_variance[old], scores, weights, tuning.least_place_variance, rate)
        self._trains[track] += 1
        self._tracks[slot] = track
        self._unsettled[1] = _standardise(
            filtered(residual_db, tuning.kernel, tuning.spike_db),
            ~np.isnan(residual_db[0]),
            (self._place_variance[track], extra_variance + (steepness_db / np.float32(tuning.steep_db)) ** 2),
            (self._usual_db[track], scores, weights),
            (tuning.clip_sd, tuning.least_place_variance),
            1 / min(int(self._trains[track]) + 1, tuning.usual_trains),
        )

    def forget(self, cells: slice | Bools) -> None:
        """Drop the recent trains' evidence at these cells, after a change there is recorded or repaired."""
        self._scores[..., cells] = self._weights[..., cells] = 0

    def test(self, time: float, track: int, healthy: Bools) -> tuple[list[SuddenChange], list[slice]]:
        """Return the places at which the last trains' mean departure from prediction passes the threshold.

        Peaks that fall short on `healthy` track are counted, because their rate calibrates the threshold. The
        cells of those that deserve a second look are returned too.
        """
        tuning, size = self._parameters, len(self._tracks)
        newest_first = (int(self._trains.sum()) - 1 - np.arange(size)) % size
        own_first = newest_first[self._tracks[newest_first] == track]
        z = np.empty((2, len(tuning.windows), *self._scores.shape[1:]), np.float32)
        best = np.zeros(CELLS, np.float32)
        windows = np.array(tuning.windows)
        extra = np.array([tuning.one_band_extra] * (z.shape[2] - 1) + [0], np.float32)
        extras = extra, extra + np.float32(tuning.one_track_extra)
        spread = _window_means(self._scores, self._weights, newest_first, windows, extras[0], z[0], best)
        _window_means(self._scores, self._weights, own_first, windows, extras[1], z[1], best)
        self._unsettled[0] = spread * max(1, self._unsettled[1]) ** 0.5
        self.threshold.watch(time, int(np.count_nonzero(self._weights[newest_first[0]])))
        changes, doubtful = [], []
        for start, stop in runs(best > self.threshold.levels[0], tuning.same_peak_m // CELL_M).tolist():
            heights = np.abs(z[..., start:stop]) - np.array(extras)[:, None, :, None]
            group, window, feature, cell = map(int, np.unravel_index(heights.argmax(), heights.shape))
            line, peak = z[group, window, feature], start + cell
            height = (
                against_surroundings(line, peak, tuning.surroundings)
                - float(extras[group][feature])
                - tuning.drop_extra * (line[peak] < 0)
            )
            cells, slots = extent(line, peak), (newest_first, own_first)[group]
            showing = self._scores[slots[: tuning.windows[window]], feature, peak] * np.sign(line[peak])
            is_sure = height > self.threshold.value
            if np.count_nonzero(showing > tuning.showing_sd) >= tuning.least_trains and (
                is_sure or (height > tuning.recovery_threshold and not healthy[peak])
            ):
                since_onset = self._scores[slots, feature, peak].cumsum() / np.sqrt(1 + np.arange(len(slots)))
                first_slot = slots[int((since_onset * np.sign(line[peak])).argmax())]
                changes.append(SuddenChange(cells, int((newest_first[0] - first_slot) % size) + 1, is_sure))
                self.threshold.discount(time, cells)
            elif healthy[peak]:
                self.threshold.count(time, cells, height)
                if height > self._doubtful_height:
                    doubtful.append(cells)
        return changes, doubtful


@compiled()
def _standardise(
    residual_db: F32,
    tested: Bools,
    variances: tuple[F32, F32],
    arrays: tuple[F32, F32, F32],
    limits: tuple[float, float],
    usual_rate: float,
) -> float:
    """Scale one train's prediction errors to z-scores, fill in its weights, and update the usual scatter.

    Returns the train's scatter as a multiple of the usual scatter.
    """
    place_variance, extra_variance = variances
    usual_db, scores, weights = arrays
    clip, least_variance = np.float32(limits[0]), np.float32(limits[1])
    ratio = 1.0
    for feature in range(len(scores) - 1, -1, -1):
        row, variance = scores[feature], place_variance[feature]
        for cell in range(CELLS):
            value = residual_db[feature, cell] / np.sqrt(
                max(variance[cell], least_variance) + extra_variance[cell]
            )
            row[cell] = value if tested[cell] else np.float32(0)
        spread = max(robust_spread(row, usual_db[feature]), 0.05)
        if feature == len(scores) - 1:
            ratio = spread / usual_db[feature]
        usual_db[feature] *= 1 + usual_rate * (min(spread / usual_db[feature], 1.3) - 1)
        scale, weight = np.float32(1 / spread), np.float32(1 / max(ratio, 1.0))
        for cell in range(CELLS):
            z = min(max(row[cell] * scale, -clip), clip)
            row[cell] = z * weight
    for cell in range(CELLS):
        weights[cell] = tested[cell] / max(ratio, 1.0) ** 2
    return ratio


@compiled()
def _learn_variance(variance: F32, scores: F32, weights: F32, least: float, rate: float) -> None:
    """Move each place's noise variance towards the value that one train's z-scores imply."""
    for feature in range(len(scores)):
        for cell in range(CELLS):
            old = variance[feature, cell]
            seen = scores[feature, cell] ** 2 * max(old, np.float32(least))
            variance[feature, cell] += np.float32(rate) * (seen - weights[cell] * old)


@compiled()
def _window_means(
    scores: F32, weights: F32, slots: Ints, windows: Ints, extra: F32, z: F32, best: F32
) -> float:
    """Fill `z` (window, feature, cell) with the z-score of the mean of each *window* of latest trains.

    `best` is raised to each cell's largest absolute z-score, less the penalty `extra` for a single band.
    Returns the scatter along the track of the second-shortest window's means, which shows how well the line
    is being predicted.
    """
    total, weight = np.zeros(scores.shape[1:], np.float32), np.full(CELLS, 1e-6, np.float32)
    scale, done, second_spread = np.empty(CELLS, np.float32), 0, 1.0
    for window in range(len(windows)):
        if done == len(slots):
            z[window] = 0
            continue
        for slot in slots[done : windows[window]]:
            for cell in range(CELLS):
                weight[cell] += weights[slot, cell]
            for feature in range(len(total)):
                for cell in range(CELLS):
                    total[feature, cell] += scores[slot, feature, cell]
        done = min(windows[window], len(slots))
        for cell in range(CELLS):
            scale[cell] = np.float32(1) / np.sqrt(weight[cell])
        for feature in range(len(total)):
            row = z[window, feature]
            for cell in range(CELLS):
                row[cell] = total[feature, cell] * scale[cell]
            spread = max(robust_spread(row, 1.0), 1.0)
            shrink, second_spread = np.float32(1 / spread), spread if window == 1 else second_spread
            for cell in range(CELLS):
                row[cell] *= shrink
                best[cell] = max(best[cell], abs(row[cell]) - extra[feature])
    return second_spread
