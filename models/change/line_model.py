"""Explains a scan by everything that is not a new defect, and gives what is left over.

A scan is the sum of these terms, each by (band, cell):

    usual levels + known changes + the line's present state + the train's own level + a residual

The library of earlier scans predicts the line's state. Known changes are taken out of a scan before it joins
the library, so the library holds only healthy track. It therefore goes on following the weather under a
defect, while the defect keeps its size.
"""

from dataclasses import dataclass

import numpy as np

from models.change.cells import CELL_M, CELLS
from models.change.slow_level import slow_level
from models.change.spread import robust_spread
from models.change.synthetic_control import SyntheticControl
from models.parameters import DetectionParameters
from models.preprocessing.grid import widened
from models.preprocessing.rolling import bridged
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools

NAN, ZERO = np.float32(np.nan), np.float32(0)


@dataclass(frozen=True)
class Explanation:
    """One scan, taken apart. The arrays of levels are (band, cell), and NaN where the scan was masked."""

    track: int
    seen: Bools
    state_db: F32
    """The line's present state, as the library predicts it."""
    loudness_db: float
    """The train's own level over the section as a whole."""
    profile_db: F32
    """The slow part of what is left, less that loudness. It shows braking, restrictions and long changes."""
    residual_db: F32
    """The rest, in which a new local defect shows."""
    limit_db: np.float32
    """A residual larger than this is an outlier for this train, such as a lorry beside the line."""
    weight: float
    """How much this train's residual can be trusted: 1 usually, and less while the line is unsettled."""


class LineModel:
    """One section's usual levels for each track, and its library of scans."""

    def __init__(self, bands: int, parameters: DetectionParameters) -> None:
        self._parameters, self._warm_up_trains = parameters.line_model, parameters.baseline.warm_up_trains
        self.library = SyntheticControl(bands, parameters.library)
        self.usual_db = np.zeros((2, bands, CELLS), np.float32)
        """(track, band, cell): each place's mean level over its first trains."""
        self._trains = np.zeros((2, CELLS), np.float32)
        self._noise_db2 = np.full(1, parameters.baseline.prior_sd_db**2)
        self._mean_profile_db = np.zeros(CELLS, np.float32)
        self._heard_share = np.zeros(CELLS, np.float32)
        self._missed_db2 = np.zeros(CELLS, np.float32)
        """How much the line's state has changed while each cell was masked, and the library could not learn it."""

    def state(self) -> Arrays:
        own: Arrays = {"usual_db": self.usual_db, "trains": self._trains, "noise_db2": self._noise_db2}
        return (
            own
            | {
                "missed_db2": self._missed_db2,
                "mean_profile_db": self._mean_profile_db,
                "heard_share": self._heard_share,
            }
            | self.library.state()
        )

    def warmed_up(self) -> Bools:
        """(track, cell): the places whose usual level is known well enough to test."""
        return np.asarray(self._trains >= self._warm_up_trains)

    def steadily_heard(self) -> Bools:
        """(cell): the places that nearly every train shows, and that lie at no edge of a mask."""
        tuning = self._parameters
        unsteady = self._heard_share <= tuning.steady_share * self._heard_share.max()
        return ~widened(unsteady, tuning.edge_m // CELL_M)

    def forget(self, cells: Bools) -> None:
        self._trains[:, cells] = 0

    def explain(self, track: int, level_db: F32) -> Explanation:
        """Take apart a (band, cell) scan from which the known changes have been subtracted."""
        tuning, noise_db2 = self._parameters, float(self._noise_db2[0])
        seen = ~np.isnan(level_db[0])
        established = seen & (self._trains[track] > 0)
        scan_db = level_db - self.usual_db[track]
        state_db = self.library.predict(track, scan_db, established, noise_db2)
        left_db = scan_db - state_db
        if np.count_nonzero(established) * CELL_M >= tuning.least_established_m:
            slow_db = slow_level(np.where(established, left_db, NAN), tuning)
        else:
            slow_db = np.full_like(left_db, np.median(left_db[:, seen]))
        residual_db = left_db - slow_db
        samples_db = np.sort(slow_db[:, np.flatnonzero(seen)[::8]])
        loudness_db = samples_db[:, [samples_db.shape[1] // 2]]
        spread_db = robust_spread(np.where(established, residual_db, ZERO).ravel(), noise_db2**0.5)
        spread_db = max(spread_db, tuning.least_noise_db)
        return Explanation(
            track=track,
            seen=seen,
            state_db=state_db,
            loudness_db=float(loudness_db.sum()) / len(loudness_db),
            profile_db=np.where(established, slow_db - loudness_db, NAN),
            residual_db=residual_db,
            limit_db=np.float32(tuning.outlier_sd * spread_db),
            weight=min(1.0, noise_db2 / spread_db**2),
        )

    def learn(self, time: float, scan: Explanation, healthy_residual_db: F32) -> None:
        """Add the scan to the library, with this residual: clipped, and less any change being measured."""
        tuning, trains = self._parameters, self._trains[scan.track]
        limit_db = tuning.profile_limit_db
        profile_db = np.fmax(np.fmin(scan.profile_db, limit_db), -limit_db)
        moved_db = profile_db.sum(axis=0) / len(profile_db) - self._mean_profile_db
        self._mean_profile_db += moved_db * (scan.seen & (trains > 0)) / tuning.step_trains
        new_db = healthy_residual_db + profile_db
        warming = scan.seen & (trains < self._warm_up_trains)
        trains += scan.seen & (trains < 2 * self._warm_up_trains)
        if warming.any():
            share = warming / np.maximum(trains, 1)
            first_db = scan.residual_db + np.nan_to_num(scan.profile_db)
            self.usual_db[scan.track] += np.nan_to_num(np.where(trains <= 2, first_db, new_db)) * share
            new_db = np.where(trains <= 1, NAN, new_db * (1 - share))
        # A short gap, as at a dead channel, follows its neighbours. A longer one keeps the prediction.
        new_db = bridged(new_db, tuning.bridged_m // CELL_M)
        # Drift moves such gaps along the track. A cell that has long been in one warms up again when it leaves.
        trains -= (trains > 0) & ~scan.seen & ~np.isnan(new_db[0])
        surprise_db2 = (
            float(scan.limit_db) / tuning.outlier_sd
        ) ** 2 - tuning.surprise_ratio * self._noise_db2[0]
        missed_db2 = np.minimum(self._missed_db2 + max(surprise_db2, 0), tuning.most_missed_db2)
        self._missed_db2[:] = np.where(
            scan.seen, self._missed_db2 * (1 - 1 / tuning.catch_up_trains), missed_db2
        )
        self._heard_share += (~np.isnan(new_db[0]) - self._heard_share) / min(
            self.library.added + 1, tuning.steady_trains
        )
        new_db[np.isnan(new_db)] = 0
        self.library.add(time, scan.track, scan.state_db + new_db)
        spread_db2 = min((float(scan.limit_db) / tuning.outlier_sd) ** 2, 1.5 * self._noise_db2[0])
        self._noise_db2 += (spread_db2 - self._noise_db2) / min(self.library.added + 1, tuning.noise_trains)

    def extra_variance(self) -> F32:
        """(cell): how much less sure the prediction is than usual, in units of the noise's variance.

        The prediction is poor where a mask hid a change of the line, and at the edge of a long change.
        """
        tuning, reach = self._parameters, self._parameters.step_reach_m // CELL_M
        edge_db = np.zeros(CELLS, np.float32)
        edge_db[reach:-reach] = np.abs(
            self._mean_profile_db[2 * reach :] - self._mean_profile_db[: -2 * reach]
        )
        at_edges = (2 * np.maximum(edge_db / np.float32(tuning.edge_db) - 1, 0)) ** 2
        return np.asarray(at_edges + self._missed_db2 * np.float32(tuning.missed_weight / self._noise_db2[0]))

    def steepness_db(self, scan: Explanation) -> F32:
        """(cell): how much the healthy level changes from one cell to the next, in the mean of the bands."""
        level_db = (self.usual_db[scan.track] + scan.state_db).sum(axis=0) / np.float32(len(scan.state_db))
        steps_db = np.zeros(CELLS + 1, np.float32)
        steps_db[1:-1] = np.abs(level_db[1:] - level_db[:-1]) * (scan.seen[1:] & scan.seen[:-1])
        return np.maximum(steps_db[1:], steps_db[:-1])
