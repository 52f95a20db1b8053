import pytest

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site


@pytest.fixture
def tracks(tmp_path):
    def read(text):
        (tmp_path / "site.yaml").write_text(f"name: line\ntracks: {text}\n", encoding="utf-8")
        return load_site(tmp_path / "site.yaml").tracks

    return read


def test_a_name_in_any_script_gives_its_track_and_back(tracks):
    named = tracks("{下行: increasing, 2: decreasing}")
    assert named.named == {1: "下行", -1: "2"} and named.name(None) == "both"
    typed = ("下行线", " Down track", "２", "decreasing", "", "上下行")
    assert [named.number(text) for text in typed] == [1, 1, -1, -1, None, None]
    with pytest.raises(SlabwatchError, match="expected 下行, 2 or both"):
        named.number("up")


def test_unnamed_tracks_go_by_their_direction(tracks):
    assert tracks("{}").named == {1: "increasing", -1: "decreasing"}
    with pytest.raises(SlabwatchError, match=r"name the tracks in site\.yaml"):
        tracks("{}").number("up")


@pytest.mark.parametrize("usual", ["both", "increasing"])
def test_a_single_track_carries_both_directions(tracks, usual):
    single = tracks(f"{{main: {usual}}}")
    assert (single.name(1), single.name(-1), single.number("main")) == ("main", "main", None)


def test_tracks_of_one_direction_share_a_name(tracks):
    three = tracks("{fast: increasing, slow: increasing, up: decreasing}")
    assert three.name(three.number("slow")) == "fast/slow" and three.number("fast/slow") == 1
    assert three.own_name("SLOW") == "slow"


@pytest.mark.parametrize(
    "text",
    [
        "{a: increasing, b: increasing}",
        "{a: both, b: decreasing}",
        "{both: both}",
        "{Up: increasing, up: decreasing}",
        "{a: north}",
    ],
)
def test_tracks_that_cannot_be_told_apart_are_refused(tracks, text):
    with pytest.raises(SlabwatchError, match="tracks"):
        tracks(text)
