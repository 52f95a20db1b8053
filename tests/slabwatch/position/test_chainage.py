import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts, format_position, parse_chainage


def test_rounding_carries_into_the_kilometre():
    assert format_position(122_999.6, True, EVEN_POSTS) == "K123+000"
    assert format_position(7.2, True, EVEN_POSTS) == "K0+007"


def test_fibre_distance_is_never_written_as_chainage():
    assert format_position(456.2, False, EVEN_POSTS) == "fibre distance 456 m"


@pytest.mark.parametrize(
    "text",
    ["130100.25", "K130+100.25", "dk130+100,25", "D1K130 + 100.25", "130+0100.25", "Ｋ１３０＋１００．２５"],
)
def test_spellings_give_the_same_place(text):
    assert parse_chainage(text) == 130_100.25


@pytest.mark.parametrize("text", ["", "nan", "inf", "K12", "K12+1200", "K1+200-K1+300", "1,234"])
def test_an_ambiguous_or_malformed_chainage_is_refused(text):
    with pytest.raises(SlabwatchError, match="not a position"):
        parse_chainage(text)


@settings(derandomize=True, max_examples=50)
@given(st.floats(-5e3, 3e6))
def test_written_chainage_reads_back_to_the_metre(chainage_m):
    assert parse_chainage(format_position(chainage_m, True, EVEN_POSTS)) == round(chainage_m)


POSTS = Posts(((1027, 1120), (1033, 880), (1035, 0), (1037, 1000.4)))


@pytest.mark.parametrize(
    ("position", "chainage_m"),
    [
        ("K1027+900", 1_027_900),
        ("K1027+1050", 1_028_050),
        ("K1028+000", 1_028_120),
        ("K1033+879", 1_033_999),
        ("K1034+000", 1_034_000),
        ("K1036+000", 1_035_000),
    ],
)
def test_positions_around_long_and_short_kilometres_read_and_print(position, chainage_m):
    assert parse_chainage(position, POSTS) == chainage_m
    assert format_position(chainage_m - 0.3, True, POSTS) == position


@pytest.mark.parametrize("position", ["K1027+1121", "K1028+1050", "K1033+900", "K1035+001"])
def test_a_position_that_does_not_exist_is_refused(position):
    with pytest.raises(SlabwatchError, match=r"kilometre \d+ is \d+ m long"):
        parse_chainage(position, POSTS)


def test_every_metre_prints_as_a_position_that_reads_back():
    for chainage_m in range(1_026_900, 1_038_000):
        assert abs(parse_chainage(format_position(chainage_m, True, POSTS), POSTS) - chainage_m) <= 0.5
