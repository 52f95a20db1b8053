import numpy as np
import pytest

from simulator.line import make_line
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import FibreCut, Knocks, Scene, Train
from slabwatch.errors import SlabwatchError

START = 1_800_000_000.0
LINE = make_line(length_m=600, channels=120, features=(), slack=False, deaf=False, bad_channels=False)


def rows(*nuisances, trains=(), dtype="int16"):
    blocks = simulate_rows(LINE, Scene(trains, nuisances), START, 4, rate_hz=500, dtype=dtype)
    return np.concatenate([block for _, block in blocks]).astype(float)


@pytest.mark.parametrize(("look", "least", "most"), [("dead", 0, 0), ("noise", 3, 5), ("loud", 4000, 5000)])
def test_a_cut_changes_only_the_far_side_while_it_lasts(look, least, most):
    trains = (Train(START, direction=-1),)
    whole, cut = rows(trains=trains), rows(FibreCut(300, START + 1.1, look, seconds=2), trains=trains)
    assert least <= cut[550:1550, 60:].std() <= most
    cut[550:1550, 60:] = whole[550:1550, 60:]
    assert np.array_equal(whole, cut)


def test_a_splice_moves_the_track_beyond_it_and_keeps_the_channels():
    spliced = LINE.spliced(300, 20)
    assert np.array_equal(spliced.fibre_m, LINE.fibre_m)
    assert (LINE.chainage_m - spliced.chainage_m)[[10, 60, 64, 119]].tolist() == [0, 0, 20, 20]
    assert spliced.spliced(300, -20).ties == LINE.ties
    with pytest.raises(SlabwatchError, match="only from a slack loop"):
        LINE.spliced(300, -20)


def test_scans_of_a_spliced_line_keep_the_surveyed_chainage():
    before, after = (simulate_scans(line, [Train(START)]) for line in (LINE, LINE.spliced(300, 20)))
    assert np.array_equal(before.chainage_m, after.chainage_m)
    assert np.allclose(before.amplitude[0, 70:110, 0], after.amplitude[0, 74:114, 0], rtol=0.05)


def test_knocks_are_short_and_local():
    power = (rows(Knocks(200, START + 0.3, count=3, level_db=5)) ** 2).reshape(40, 50, -1).mean(axis=1)
    loud = power > 10 * np.median(power, axis=0)
    assert np.count_nonzero(np.diff(loud[:, 40].astype(int)) == 1) == 3
    assert loud[:, 40].sum() <= 9
    assert np.abs(LINE.chainage_m[loud.any(axis=0)] - 200).max() < 50
