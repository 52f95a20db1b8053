import numpy as np
import pytest
from scipy.ndimage import correlate1d, median_filter

from geometry_batch.signals import correlated, running_median


def levels(count):
    return np.random.default_rng(0).normal(0, 0.5, (2, count)).round(1).astype(np.float32)


@pytest.mark.parametrize(("count", "width"), [(40, 7), (2500, 31)])
def test_the_running_median_equals_scipys(count, width):
    expected = median_filter(levels(count), (1, width), mode="mirror")
    np.testing.assert_array_equal(running_median(levels(count), width), expected)


@pytest.mark.parametrize("count", [40, 1024, 2500])
def test_the_correlation_equals_scipys(count):
    weights = levels(65)[1]
    np.testing.assert_allclose(
        correlated(levels(count), weights), correlate1d(levels(count), weights), atol=1e-4
    )
