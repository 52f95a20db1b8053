import numpy as np
import pytest

from models.change.cells import CELLS
from models.change.threshold import YEAR_S, SelfCalibratingThreshold
from models.parameters import DEFAULTS

KM = 500


def threshold_after(peaks, per_km_year):
    """After a year on one kilometre, with peaks of these heights at even times, each at another place."""
    threshold = SelfCalibratingThreshold("test", per_km_year, DEFAULTS.sudden.threshold)
    for index, (time, height) in enumerate(zip(np.linspace(0, YEAR_S, len(peaks)), peaks, strict=True)):
        threshold.watch(time, KM)
        threshold.count(time, slice(7 * index % CELLS, 7 * index % CELLS + 1), height)
    return threshold.value


@pytest.mark.parametrize("scale", [1.1, 1.25, 1.4])
@pytest.mark.parametrize("budget", [0.1, 1.0])
def test_the_threshold_meets_the_budget_on_a_site_of_any_noisiness(scale, budget):
    """The peaks of smooth Gaussian noise have a Rayleigh distribution, so the true rate is known."""
    peaks = np.random.default_rng(0).rayleigh(scale, 200_000)
    found = threshold_after(peaks[peaks > 3.8], budget)
    assert budget / 3 < len(peaks) * np.exp(-((found / scale) ** 2) / 2) < 3 * budget


def test_a_peak_that_turns_out_to_be_a_defect_does_not_raise_the_threshold():
    threshold = SelfCalibratingThreshold("test", 1.0, DEFAULTS.sudden.threshold)
    before = threshold.value
    for time in (0, 1000, 2000):
        threshold.count(time, slice(10, 14), 5.0)
    assert threshold.value > before
    threshold.discount(3000, slice(10, 14))
    assert threshold.value == before
