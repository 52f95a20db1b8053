import pytest

from slabwatch.observations.passage import Passage
from tests.support import planted_gains, real_recordings


@pytest.fixture(scope="module")
def trams(real_data):
    return real_recordings.trams(real_data)


def test_every_tram_is_found_with_its_direction_and_speed(real_data, trams):
    errors, others = real_recordings.speed_errors(real_data, trams)
    assert len(errors) == 7 and all(error is not None and abs(error) <= 0.2 for error in errors)
    assert others <= 2


def test_a_gain_planted_on_two_channels_is_the_strongest_change(trams):
    hits, tried = planted_gains.planted(trams, gain_db=6)
    assert hits == tried >= 20


def test_each_main_line_train_is_one_passage_and_the_machine_is_none(real_data):
    passages = [each for each in real_recordings.main_line(real_data) if isinstance(each, Passage)]
    under_way = [passage for passage in passages if passage.start < 1]
    assert sorted(passage.direction for passage in under_way) == [-1, 1, 1]
    assert all(passage.partial for passage in under_way)
    end_to_end = [passage for passage in passages if passage not in under_way]
    assert [passage.direction for passage in end_to_end] == [1, -1, -1]
    assert all(abs(passage.to_m - passage.from_m) > 7500 for passage in end_to_end)
