import numpy as np
import pytest
import torch

from models.classifier import images
from models.classifier.bundle import Design
from models.classifier.model import UNIT_DB, Model
from models.preprocessing.rolling import bridged

# (train, view, band, point), each value telling where it is from.
PLANES = sum(np.ix_(np.arange(4.0), [0, 0.5], [0, 0.2], 0.001 * np.arange(100))).astype(np.float32)


def image_of(form, strips, scaling=None):
    model = Model(Design(["no_event", "crevice"], "lenet", 1, form, strips.shape[3], 0, scaling))
    return model.image(torch.from_numpy(strips)).numpy()


def test_an_image_skips_t_trains_and_is_oldest_first():
    assert images.merged_trains(np.array([36, 40]), 17).tolist() == [[0, 18, 36], [4, 22, 40]]
    assert images.merged_trains(np.array([2]), 0).tolist() == [[0, 1, 2]]
    assert images.trains_needed(17) == 37


def test_thirty_metres_fold_row_major_with_trains_as_channels():
    image = image_of("bands", images.cut(PLANES, np.array([[0, 1, 3]]), np.array([50]))) * UNIT_DB
    assert image.shape == (1, 12, 5, 6)
    firsts = np.add.outer([0, 1, 3], [0, 0.2, 0.5, 0.7]).ravel() + 0.036
    np.testing.assert_allclose(image[0, :, 0, 0], firsts, atol=1e-5)
    np.testing.assert_allclose(image[0, 0].ravel(), 0.001 * np.arange(36, 66), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "first", "span_m"), [("context", 0, 30), ("baseline", 0.5, 30), ("fragment", 0, 5)]
)
def test_a_form_picks_its_view_and_its_span(form, first, span_m):
    image = image_of(form, images.cut(PLANES[:, :, :1], np.array([[0, 1, 2]]), np.array([50]))) * UNIT_DB
    assert image.shape == (1, 3, 5, 6)
    at_m = 50.5 + (np.arange(30) - 14.5) * span_m / 30
    np.testing.assert_allclose(image[0, 0].ravel(), first + 0.001 * at_m, atol=1e-5)


def test_the_papers_image_is_amplitude_scaled_by_min_max():
    strips = np.broadcast_to(np.float32([20, 40, 60])[:, None, None, None], (1, 3, 2, 1, 30)).copy()
    assert image_of("paper", strips, [10, 1000])[0, :, 0, 0] == pytest.approx([0, 90 / 990, 1], abs=1e-5)


def test_a_fragment_that_one_train_missed_has_no_image_but_its_neighbours_do():
    planes = np.zeros((3, 2, 1, 100), np.float32)
    planes[1, ..., 48:53] = np.nan
    strips = images.cut(planes, np.array([[0, 1, 2]]), np.array([30, 40, 50]))
    assert images.usable(strips).tolist() == [True, True, False]
    assert np.isfinite(image_of("bands", strips)).all()


def test_only_short_holes_between_known_points_are_bridged():
    nan = np.nan
    line = np.float32([[nan, 0, nan, nan, 3, nan, nan, nan, 9, nan]])
    np.testing.assert_array_equal(bridged(line, 2), [[nan, 0, 1, 2, 3, nan, nan, nan, 9, nan]])
