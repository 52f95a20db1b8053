import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import format_position, parse_chainage


def test_rounding_carries_into_the_kilometre():
    assert format_position(122_999.6, mapped=True) == "K123+000"
    assert format_position(7.2, mapped=True) == "K0+007"


def test_fibre_distance_is_never_written_as_chainage():
    assert format_position(456.2, mapped=False) == "fibre distance 456 m"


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
    assert parse_chainage(format_position(chainage_m, mapped=True)) == round(chainage_m)
