"""Sets a test's threshold so that the site's own noise raises no more false cases than the budget allows."""

from math import log

import numpy as np

from models.change.cells import CELL_M, CELLS
from models.change.parameters import ThresholdParameters
from models.saved_state import Arrays
from slabwatch.times import DAY_S, seconds_since

YEAR_S = 365.25 * DAY_S


class SelfCalibratingThreshold:
    """Counts how often healthy track exceeds two low z-scores, and extrapolates to a threshold from that.

    False cases are too rare to count, so the common exceedances of two lower z-scores are counted instead.
    The logarithm of the rate of exceedances falls in step with the square of the z-score, so the two counts
    give the z-score at which the rate equals the budget of false cases.
    """

    def __init__(self, name: str, per_km_year: float, parameters: ThresholdParameters) -> None:
        self._name, self._budget, self._parameters = name, per_km_year, parameters
        self._passes = np.zeros(2)
        self._km_years = np.zeros(1)
        self._last_time = np.full(1, np.nan)
        self._passed_at = np.full((2, CELLS), -np.inf)
        """An array by level and cell: when each place last exceeded each z-score, so that quick repeats count
        once.
        """

    def state(self) -> Arrays:
        return {
            f"{self._name}.passes": self._passes,
            f"{self._name}.km_years": self._km_years,
            f"{self._name}.last_time": self._last_time,
            f"{self._name}.passed_at": self._passed_at,
        }

    @property
    def levels(self) -> tuple[float, float]:
        """The two z-scores, below the threshold, whose exceedances on healthy track are counted."""
        return self._parameters.levels

    @property
    def value(self) -> float:
        """The z-score that healthy track is expected to exceed as often as the false-case budget allows."""
        tuning = self._parameters
        (low, high), km_years = tuning.levels, self._km_years[0] + tuning.prior_km_years
        low_rate, high_rate = (
            self._passes + np.multiply(tuning.prior_rates, tuning.prior_km_years)
        ) / km_years
        fall = np.clip(log(low_rate / high_rate) / (high**2 - low**2), *tuning.falls)
        squared = high**2 + max(0, log(high_rate / self._budget)) / fall
        return float(min(max(squared**0.5, tuning.least), tuning.most))

    def watch(self, time: float, cells: int) -> None:
        """Add the kilometre-years monitored since the last test, and let the older counts fade a little."""
        tuning = self._parameters
        years = min(max(seconds_since(self._last_time[0], time), 0), 2 * DAY_S) / YEAR_S
        kept = 1 - years / tuning.memory_years
        self._passes *= kept
        self._km_years[0] = kept * self._km_years[0] + years * cells * CELL_M / 1000
        self._last_time[0] = time

    def count(self, time: float, cells: slice, height: float) -> None:
        """Count a peak on healthy track against each of the two z-scores that its `height` exceeds."""
        for index, level in enumerate(self._parameters.levels):
            if height > level:
                self._passes[index] += not self._passed_lately(index, time, cells)
                self._passed_at[index, cells] = time

    def discount(self, time: float, cells: slice) -> None:
        """Remove a peak from the counts of healthy track, because it has turned out to be a real change."""
        for index in range(2):
            self._passes[index] = max(0, self._passes[index] - self._passed_lately(index, time, cells))
            self._passed_at[index, cells] = -np.inf

    def _passed_lately(self, index: int, time: float, cells: slice) -> bool:
        return bool((np.abs(time - self._passed_at[index, cells]) < self._parameters.same_pass_s).any())
