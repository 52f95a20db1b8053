import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from ssl_training.data.label_propagation import pseudo_labelled
from ssl_training.data.labelled_places import OFFSETS, LabelledPlace

HIGH, LOW = (0.5, 1, 1.5), (1.5, 1, 0.5)


def place(length_m, bands=HIGH, kind="unknown", peak_db=4, off_centre_m=0, daily=(0, 0), hollow=False):
    away_m = np.abs(OFFSETS - off_centre_m)
    box = np.clip(length_m / 2 + 0.5 - away_m, 0, 1) * ~(hollow & (away_m < length_m / 2 - 3))
    signature = np.outer(bands, peak_db * uniform_filter1d(box, 5)).astype(np.float32)
    return LabelledPlace(kind, length_m, 0, np.arange(9), signature, daily)


def kinds(listed, unlisted):
    return {each.chainage_m: each.kind for each in pseudo_labelled(listed, unlisted)}


def test_a_kind_passes_along_a_chain_of_like_places_to_one_that_is_nearer_another_listed_place():
    listed = [place(6, kind="crevice"), place(28, kind="cracking")]
    chain = [place(length_m) for length_m in (25, 22, 19, 17, 15, 13.5, 12.5)]
    short = [place(length_m) for length_m in (4, 4.5, 5, 5.5, 6.5)]
    assert kinds(listed, chain[-1:]).get(12.5) != "cracking"
    found = kinds(listed, chain + short)
    assert {found[each.chainage_m] for each in chain} == {"cracking"}
    assert {found[each.chainage_m] for each in short} == {"crevice"}


@pytest.mark.parametrize("trait", [{"bands": LOW}, {"daily": (0.1, -0.2)}, {"hollow": True}])
def test_spectrum_daily_cycle_and_shape_each_tell_kinds_apart_whatever_the_strength_and_centring(trait):
    listed = [place(16, kind="cracking"), place(16, kind="bulge", **trait)]
    unlisted = [place(15, peak_db=12, off_centre_m=4), place(17, peak_db=2, off_centre_m=-4, **trait)]
    assert kinds(listed, unlisted) == {15: "cracking", 17: "bulge"}


def test_places_unlike_every_listed_one_get_no_label_however_like_each_other_they_are():
    listed = [place(6, kind="crevice"), place(20, kind="cracking")]
    assert not kinds(listed, [place(length_m, LOW, hollow=True) for length_m in range(15, 25)])


def test_a_place_midway_between_two_kinds_gets_no_label():
    assert not kinds([place(10, kind="crevice"), place(19.6, kind="cracking")], [place(14)])


def test_a_listed_place_that_was_always_there_passes_on_nothing():
    old = LabelledPlace("switch", 50, 0, np.arange(9), None)
    assert not kinds([old], [place(7)])
    assert kinds([old, place(6, (1,), "crevice")], [place(7, (1,))]) == {7: "crevice"}
