"""Splits a scan into its ordinary causes and a *residual*, in which a new defect shows.

A scan is the sum of these terms, each by (band, cell):

    usual levels + changes already found + the line's present state + the train's own level + a residual

A library of earlier scans predicts the line's present state, such as the effect of rain. Changes already
found are subtracted from a scan before it joins the library, so the library holds only healthy track. The
prediction therefore goes on following the weather at a defect, while the defect keeps its measured size.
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
    """One scan, split into the line's state, the train's own level and an unexplained residual.

    The arrays of levels are (band, cell), and `profile_db` and `residual_db` are NaN where the scan was
    masked.
    """

    track: int
    seen: Bools
    state_db: F32
    """How far weather and other line-wide causes have moved each place, as predicted from earlier scans."""
    profile_db: F32
    """How the train's level varies slowly along the track, as from braking, a speed limit or a long rise."""
    residual_db: F32
    """The part of the scan that neither the line's state nor the train explains, where a new defect shows."""
    limit_db: np.float32
    """A departure from the prediction beyond this size is an outlier, as from a lorry beside the line."""
    weight: float
    """How far this scan is trusted: usually 1, and less if it fits the prediction worse than usual."""


class LineModel:
    """Predicts one section's healthy scans from each track's usual levels and a library of earlier scans."""

    def __init__(self, bands: int, parameters: DetectionParameters) -> None:
        self._parameters, self._warm_up_trains = parameters.line_model, parameters.baseline.warm_up_trains
        self.library = SyntheticControl(bands, parameters.library)
        self.usual_db = np.zeros((2, bands, CELLS), np.float32)
        """An array by track, band and cell: each place's mean level over its first trains."""
        self._trains = np.zeros((2, CELLS), np.float32)
        self._noise_db2 = np.full(1, parameters.baseline.prior_sd_db**2)
        self._mean_profile_db = np.zeros(CELLS, np.float32)
        self._heard_share = np.zeros(CELLS, np.float32)
        self._missed_db2 = np.zeros(CELLS, np.float32)
        """An array by cell: the variance of the line-wide changes that went unlearned while each place was
        masked.
        """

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
        """An array by track and cell: the places whose usual level is known well enough to test."""
        return np.asarray(self._trains >= self._warm_up_trains)

    def steadily_heard(self) -> Bools:
        """An array by cell: the places that most trains show, and that are not beside often-masked track."""
        tuning = self._parameters
        unsteady = self._heard_share <= tuning.steady_share * self._heard_share.max()
        return ~widened(unsteady, tuning.edge_m // CELL_M)

    def forget(self, cells: Bools) -> None:
        """Make these cells learn their usual level afresh, as after work on the fibre."""
        self._trains[:, cells] = 0

    def explain(self, track: int, level_db: F32) -> Explanation:
        """Split a (band, cell) scan into the line's state, the train's own level and a residual.

        The caller must first subtract the changes that have already been found.
        """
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
            profile_db=np.where(established, slow_db - loudness_db, NAN),
            residual_db=residual_db,
            limit_db=np.float32(tuning.outlier_sd * spread_db),
            weight=min(1.0, noise_db2 / spread_db**2),
        )

    def learn(self, time: float, scan: Explanation, healthy_residual_db: F32) -> None:
        """Learn the usual levels and the noise from a scan, and add it to the library of earlier scans.

        `healthy_residual_db` is the scan's departure from the prediction, with outliers clipped and any newly
        found change subtracted.
        """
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
        # Drift moves short gaps and the fibre's ends, so a cell that they have long hidden warms up again.
        hidden = ~scan.seen & ~np.isnan(new_db[0])
        first, last, reach = *np.flatnonzero(scan.seen)[[0, -1]], tuning.bridged_m // CELL_M
        hidden[max(0, first - reach) : first] = hidden[last + 1 : last + 1 + reach] = True
        trains -= (trains > 0) & hidden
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
        """An array by cell: the prediction's variance beyond the usual noise's, as a multiple of the latter.

        The prediction is poor where a place was masked while the line changed, and at the edge of a long
        change.
        """
        tuning, reach = self._parameters, self._parameters.step_reach_m // CELL_M
        edge_db = np.zeros(CELLS, np.float32)
        edge_db[reach:-reach] = np.abs(
            self._mean_profile_db[2 * reach :] - self._mean_profile_db[: -2 * reach]
        )
        at_edges = (2 * np.maximum(edge_db / np.float32(tuning.edge_db) - 1, 0)) ** 2
        return np.asarray(at_edges + self._missed_db2 * np.float32(tuning.missed_weight / self._noise_db2[0]))

    def steepness_db(self, scan: Explanation) -> F32:
        """By cell: how much the healthy level, averaged over the bands, differs from that 2 m away."""
        level_db = (self.usual_db[scan.track] + scan.state_db).sum(axis=0) / np.float32(len(scan.state_db))
        steps_db = np.zeros(CELLS + 1, np.float32)
        steps_db[1:-1] = np.abs(level_db[1:] - level_db[:-1]) * (scan.seen[1:] & scan.seen[:-1])
        return np.maximum(steps_db[1:], steps_db[:-1])
