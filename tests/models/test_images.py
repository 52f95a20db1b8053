import numpy as np

from models import images


def test_an_image_skips_t_trains_and_is_oldest_first():
    assert images.merged_trains(np.array([36, 40]), 17).tolist() == [[0, 18, 36], [4, 22, 40]]
    assert images.merged_trains(np.array([2]), 0).tolist() == [[0, 1, 2]]
    assert images.trains_needed(17) == 37


def test_thirty_metres_fold_row_major_with_trains_as_channels():
    planes = (np.arange(4)[:, None, None] + 0.1 * np.arange(2)[:, None] + 0.001 * np.arange(100)).astype(
        np.float32
    )
    image = images.fold(images.cut(planes, np.array([[0, 1, 3]]), np.array([50]))) * images.UNIT_DB
    assert image.shape == (1, 6, 5, 6)
    np.testing.assert_allclose(image[0, :, 0, 0], np.array([0, 0.1, 1, 1.1, 3, 3.1]) + 0.036, atol=1e-5)
    np.testing.assert_allclose(image[0, 0].ravel(), 0.001 * np.arange(36, 66), atol=1e-5)


def test_a_fragment_that_one_train_missed_has_no_image_but_its_neighbours_do():
    planes = np.zeros((3, 2, 100), np.float32)
    planes[1, :, 48:53] = np.nan
    strips = images.cut(planes, np.array([[0, 1, 2]]), np.array([30, 40, 50]))
    assert images.usable(strips).tolist() == [True, True, False]
    assert np.isfinite(images.fold(strips)).all()
