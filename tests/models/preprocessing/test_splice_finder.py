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


@pytest.mark.parametrize("orientation", [1, -1])
@pytest.mark.parametrize(
    ("dismissed_at", "shows", "second_at"),
    [(400, True, None), (400, True, 800), (800, True, 400), (-300, True, 600), (-300, False, 600)],
)
def test_a_dismissed_splice_is_left_out_of_the_place_and_length_of_another(
    dismissed_at, shows, second_at, orientation
):
    rng = np.random.default_rng(3)
    usual = field(rng, 4)
    steps = sorted([dismissed_at] * shows + [second_at] * bool(second_at))
    seen = usual
    for at in reversed(steps):
        seen = np.insert(seen, max(at, 0), field(rng, 4)[:40])[:POINTS]
    seen = seen + field(rng, 1.2)
    patterns = (FINDER.pattern(each[None, ::orientation].astype(np.float32), ALL) for each in (seen, usual))
    point = dismissed_at if orientation > 0 else POINTS - 1 - dismissed_at
    unlike, shift = FINDER.compare(*patterns, orientation, GUARD_M, [(point, 40)])
    assert (shift.is_dismissed, shift.is_further) == (second_at is None, second_at is not None)
    assert (
        shift.added_m == pytest.approx(40, abs=0.5) and unlike[::orientation][max(steps[0], 0) + 40 :].all()
    )
    assert POINT[::orientation][shift.point] == pytest.approx(second_at or dismissed_at, abs=GUARD_M)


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
