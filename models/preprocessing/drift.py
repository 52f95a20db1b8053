"""Follows the fibre's thermal drift, so that every place stays at its chainage through the year.

Light takes 7.5 ppm longer for each kelvin that the fibre warms. At 30 km from the interrogator, 30 K moves
every channel by 7 m along the track. The fibre's fixed pattern of coupling shows how far it has moved.
"""

import numpy as np

from models.parameters import DriftParameters
from models.saved_state import Arrays
from slabwatch.arrays import F32, F64
from slabwatch.jit import compiled
from slabwatch.times import seconds_since


class DriftTracker:
    """Follows how far temperature has moved one section's scans along the track since its baseline began."""

    def __init__(self, parameters: DriftParameters) -> None:
        self._parameters = parameters
        self._drift_m = np.zeros(1)
        self._measured_at = np.full(1, np.nan)

    def state(self) -> Arrays:
        return {"drift_m": self._drift_m, "drift_measured_at": self._measured_at}

    @property
    def drift_m(self) -> float:
        return float(self._drift_m[0])

    def further_drift_m(self, time: float, seen: F32, usual: F32) -> float | None:
        """Return how far a scan's coupling pattern is shifted from the usual one, or None if no shift
        matches.

        The range of shifts that is searched grows with the time since the last match. A shift beyond the
        searched range is left for the splice finder.
        """
        tuning = self._parameters
        hours = abs(seconds_since(self._measured_at[0], time)) / 3600
        reach_m = round(min(tuning.least_reach_m + tuning.most_m_per_hour * hours, tuning.most_reach_m))
        correlation = _correlations(seen, usual, reach_m + 1, tuning.least_points)
        best = int(correlation.argmax())
        if not 0 < best < len(correlation) - 1 or correlation[best] < tuning.least_correlation:
            return None
        left, peak, right = correlation[best - 1 : best + 2].tolist()
        shift_m = best - reach_m - 1 + float(right - left) / max(2 * float(2 * peak - left - right), 1e-6)
        most_m = tuning.least_step_m + tuning.most_m_per_hour * hours
        return min(max(shift_m, -most_m), most_m)

    def follow(self, time: float, drift_m: float) -> None:
        """Record the drift that was measured at this time."""
        self._drift_m[0], self._measured_at[0] = drift_m, time


@compiled(reorder=True)
def _correlations(seen: F32, usual: F32, reach: int, least_points: int) -> F64:
    """The correlation of two (point) patterns, with `seen` moved by each whole metre from −reach to reach."""
    here, there = np.zeros((2, len(seen)), np.float32), np.zeros((2, len(seen)), np.float32)
    for point in range(len(seen)):
        if not np.isnan(seen[point]):
            here[0, point], here[1, point] = seen[point], 1
        if not np.isnan(usual[point]):
            there[0, point], there[1, point] = usual[point], 1
    result, count = np.zeros(2 * reach + 1), len(seen) - 2 * reach
    b, b_known = there[0, reach : reach + count], there[1, reach : reach + count]
    for lag in range(len(result)):
        a, a_known = here[0, lag : lag + count], here[1, lag : lag + count]
        shared = ours = theirs = points = np.float32(0)
        for point in range(count):
            shared += a[point] * b[point]
            ours += a[point] * a[point] * b_known[point]
            theirs += b[point] * b[point] * a_known[point]
            points += a_known[point] * b_known[point]
        if points >= least_points:
            result[lag] = shared / np.sqrt(ours * theirs + 1e-6)
    return result
