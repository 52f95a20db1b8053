import numpy as np
import pytest

from models.classifier.images import COUPLED, RELATIVE
from models.classifier.mean_image import SEARCHED_WIDTH, SHOWN_RISE_DB, mean_image, since_onset

OFFSETS_M = np.arange(SEARCHED_WIDTH) + 1 - SEARCHED_WIDTH // 2


def trains(*gains_db, peaks_m=(0,)):
    """Noisy strips over a fixed coupling, one for each of the gains."""
    rng = np.random.default_rng(0)
    shape = sum(np.abs(OFFSETS_M - at_m) <= 2 for at_m in peaks_m)
    change_db = np.multiply.outer(gains_db, shape)[:, None] + rng.normal(size=(len(gains_db), 1, len(shape)))
    coupling_db = 4 * np.sin(OFFSETS_M)
    return np.stack([change_db + coupling_db, change_db], axis=1).astype(np.float32)


def test_only_the_trains_since_the_onset_that_measured_the_place_are_averaged():
    strips = trains(*[0] * 25, *[5] * 11)
    strips[-3] = np.nan
    assert len(since_onset(strips)) == 10


@pytest.mark.parametrize("gain_db", [2, 9])
def test_a_defect_is_centred_between_its_peaks_at_one_size_and_without_the_coupling(gain_db):
    strip = mean_image(trains(*[gain_db] * 36, peaks_m=(1, 17))).strip[0, :, 0]
    assert strip[RELATIVE, [6, 14, 22]] == pytest.approx([SHOWN_RISE_DB, 0, SHOWN_RISE_DB], abs=1)
    assert np.ptp(strip[COUPLED] - strip[RELATIVE]) < 1e-4


def test_healthy_track_a_drop_and_too_few_trains_give_nothing_to_name():
    assert [mean_image(trains(*gains)) for gains in ([0] * 30, [-6] * 30, [6] * 3)] == [None] * 3
