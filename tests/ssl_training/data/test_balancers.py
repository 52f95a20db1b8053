from typing import get_args

import numpy as np
import pytest

from slabwatch.site.training_recipe import Balancer
from ssl_training.data.balancers import balance
from ssl_training.data.oversampling import mwmote, safe_level


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blobs(rng, *counts_and_centres):
    samples = np.vstack([rng.normal(centre, 1, (count, 2)) for count, centre in counts_and_centres])
    return samples.astype(np.float32), np.repeat(
        range(len(counts_and_centres)), [n for n, _ in counts_and_centres]
    )


@pytest.mark.parametrize("name", get_args(Balancer)[:-1])
def test_rare_classes_are_brought_up_within_their_own_region(name, rng):
    samples, classes = balance(name, *blobs(rng, (300, (0, 0)), (40, (3, 0)), (20, (0, 3))), 200, rng)
    assert np.bincount(classes) == pytest.approx([300, 200, 200], rel=0.2)
    assert samples[classes == 1].mean(axis=0) == pytest.approx([3, 0], abs=1.3)
    assert samples[classes == 2].mean(axis=0) == pytest.approx([0, 3], abs=1.3)


@pytest.mark.parametrize("name", get_args(Balancer))
def test_no_class_is_erased_however_faint_or_small(name, rng):
    _, classes = balance(name, *blobs(rng, (500, (0, 0)), (30, (0, 0)), (2, (0, 0)), (1, (0, 0))), 30, rng)
    assert (np.bincount(classes) >= [250, 15, 2, 1]).all()


@pytest.mark.parametrize("oversample", [mwmote, safe_level])
def test_a_stray_sample_among_the_majority_breeds_nothing(oversample, rng):
    samples, classes = blobs(rng, (300, (0, 0)), (30, (9, 0)))
    classes[np.abs(samples).sum(axis=1).argmin()] = 1
    assert oversample(samples, classes == 1, 500, rng)[:, 0].min() > 5


def test_mwmote_never_fills_the_gap_between_two_clusters(rng):
    samples, groups = blobs(rng, (200, (0, 0)), (4, (-20, 0)), (4, (20, 0)))
    made = mwmote(samples, groups > 0, 300, rng)[:, 0]
    assert np.abs(made).min() > 15 and made.min() < 0 < made.max()
