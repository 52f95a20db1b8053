import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slabwatch.errors import SlabwatchError
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.tables.ties import read_track_map

TIES = ((100, 5000), (1100, 5990), (1200, 5990), (2200, 6990))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "map.csv").write_text(text, encoding="utf-8")
        return read_track_map(tmp_path / "map.csv")

    return read


@pytest.mark.parametrize("sign", [1, -1])
def test_slack_and_the_ends_are_off_the_track_in_either_direction(sign):
    track_map = TrackMap(tuple((fibre, sign * chainage) for fibre, chainage in TIES))
    fibre_m = np.array([99, 100, 600, 1100, 1150, 1200, 2200, 2201, np.nan])
    expected = sign * np.array([np.nan, 5000, 5495, 5990, 5990, 5990, 6990, np.nan, np.nan])
    np.testing.assert_allclose(track_map.chainage(fibre_m), expected)
    assert track_map.on_track(fibre_m).tolist() == [0, 1, 1, 1, 0, 1, 1, 0, 0]


def test_without_a_map_positions_are_fibre_distance():
    fibre_m = np.array([0.0, 1e5])
    assert (UNMAPPED.mapped, UNMAPPED.version) == (False, "unmapped")
    assert UNMAPPED.chainage(fibre_m).tolist() == [0, 1e5]
    assert UNMAPPED.on_track(fibre_m).all()


def test_version_follows_the_ties_and_not_their_spelling(read):
    rows = "2.2;K6+990\n0,1;K5+000\n1,2;K5+990\n1,1;K5+990\n0,1;K5+000\n"
    track_map = read(f"Fiber distance [km];里程\n{rows}")
    assert track_map == TrackMap(TIES)
    assert track_map.version == TrackMap(TIES).version != TrackMap((*TIES[:3], (2200, 6991))).version


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0\n100,100\n200,50\n300,150", "row 4: chainage turns back.*row 3"),
        ("0,900\n100,800\n200,850\n300,750", "row 4: chainage turns back.*row 3"),
        ("0,0\n100,100\n200,400", "row 4: 300 m of track lies beside only 100 m.*row 3"),
        ("0,0\n5,12\n10,24", "row 4: 24 m of track lies beside only 10 m.*row 2"),
        ("0,0\n100,100\n100,103", "row 4: one place on the fibre has two chainages.*row 3"),
        ("0,41\n2000,43", "row 3: chainage hardly moves"),
        ("0,0\n0,0", "row 2: .*at least two"),
        ("", "at least two"),
    ],
)
def test_impossible_ties_are_refused_by_row(read, rows, message):
    with pytest.raises(SlabwatchError, match=message):
        read(f"fibre_m,chainage_m\n{rows}\n")


@pytest.mark.filterwarnings("error")
def test_a_number_too_large_for_a_float_is_refused_in_one_line(read):
    with pytest.raises(SlabwatchError, match=r"row 3: .* is past 10,000 km"):
        read("fibre_m,chainage\n0,0\n900,1231e999")


def test_a_tap_a_few_metres_out_is_accepted(read):
    assert read("fibre_m,chainage_m\n0,0\n100,108\n").ties == ((0, 0), (100, 108))


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    stretches=st.lists(st.tuples(st.floats(20, 2000), st.just(0.0) | st.floats(0.5, 1)), max_size=6),
    orientation=st.sampled_from((1, -1)),
    splices=st.lists(st.tuples(st.floats(1, 3000), st.floats(-30, 100)), max_size=3),
)
def test_any_map_keeps_its_order_and_leads_back_to_the_same_fibre(stretches, orientation, splices):
    steps = [(0, 0), (500, 500), *((fibre_m, fibre_m * share) for fibre_m, share in stretches)]
    ties = np.cumsum(steps, axis=0) * (1, orientation) + (10, 100_000)
    track_map = TrackMap(tuple(map(tuple, ties)), tuple(splices))
    fibre_m = np.arange(0.137, ties[-1, 0] + 400, 3.1)
    fibre_m = fibre_m[track_map.on_track(fibre_m)]
    chainage_m = track_map.chainage(fibre_m)
    assert track_map.orientation == orientation and (orientation * np.diff(chainage_m) > 0).all()
    assert len(fibre_m) > 100 and track_map.fibre(chainage_m) == pytest.approx(fibre_m, abs=1e-3)


def test_a_folded_fibre_is_monitored_on_its_longest_leg():
    track_map = TrackMap(((0, 600), (400, 1000), (450, 1000), (1450, 0), (2450, 1000)))
    fibre_m = np.array([100.0, 550, 1350, 1550])
    np.testing.assert_array_equal(track_map.chainage(fibre_m), [np.nan, 900, 100, np.nan])
    assert (track_map.orientation, track_map.on_track(fibre_m).tolist()) == (-1, [False, True, True, False])
