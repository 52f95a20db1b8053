"""How counts are worded."""

from slabwatch.wording import counted


def test_only_a_count_of_one_takes_the_singular():
    assert [counted(count, "case") for count in (0, 1, 1200)] == ["0 cases", "1 case", "1,200 cases"]
    assert [counted(count, "arch", "arches") for count in (1, 2)] == ["1 arch", "2 arches"]
