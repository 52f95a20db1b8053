import numpy as np
import pytest

from models.parameters import SpliceParameters
from models.preprocessing.grid import POINTS
from models.preprocessing.splice_finder import Shift, ShiftAgreement, SpliceFinder
from tests.support.made_up_section import field

GUARD_M = 30
FINDER, POINT = SpliceFinder(SpliceParameters()), np.arange(POINTS)
ALL, NONE = np.ones(POINTS, bool), np.zeros(POINTS, bool)


def compared(seen_db, usual_db, orientation=1):
    seen, usual = (FINDER.pattern(each[None].astype(np.float32), ALL) for each in (seen_db, usual_db))
    return FINDER.compare(seen, usual, orientation, GUARD_M)


@pytest.mark.parametrize("orientation", [1, -1])
@pytest.mark.parametrize("added_m", [-40, 6.5, 20, 120])
def test_a_splice_gives_its_length_and_its_place_and_only_the_far_side_is_masked(added_m, orientation):
    rng = np.random.default_rng(1)
    usual = field(rng, 4)
    seen = np.interp(np.where(POINT >= 500, POINT - added_m, POINT), POINT, usual) + field(rng, 1.2)
    unlike, shift = compared(seen[::orientation], usual[::orientation], orientation)
    assert shift.added_m == pytest.approx(added_m, abs=0.4)
    assert POINT[::orientation][shift.point] == pytest.approx(500, abs=GUARD_M)
    assert unlike[::orientation][500:].all() and not unlike[::orientation][:400].any()


@pytest.mark.parametrize("seed", range(10))
def test_noise_a_loud_defect_and_a_change_of_gain_are_no_splice(seed):
    rng = np.random.default_rng(seed)
    usual = field(rng, 4)
    unlike, shift = compared(usual + field(rng, 2) + 20 * (np.abs(POINT - 600) < 4) - 12, usual)
    assert shift is None and not unlike.any()


def test_another_fibre_altogether_is_masked_and_is_no_splice():
    rng = np.random.default_rng(2)
    unlike, shift = compared(field(rng, 4), field(rng, 4))
    assert shift is None and unlike.all()


def test_a_shift_is_confirmed_by_three_trains_that_agree_and_an_unshifted_train_resets_them():
    agreement = ShiftAgreement(SpliceParameters())

    def add(time, added_m, uncertainty_m=30):
        return agreement.add(time, added_m and Shift(400 + uncertainty_m, uncertainty_m, added_m), ALL, NONE)

    assert [add(time, added_m) for time, added_m in enumerate([20, 20, None, 20, 35, 20, 21])] == [None] * 7
    confirmed = add(7, 19, uncertainty_m=5)
    assert (confirmed.since, confirmed.shift) == (5, Shift(430, 30, 20))
