"""A quick part of the search in `benchmarks.tracking.stream_faults`, and the mixes that once hid a defect."""

from simulator.stream_faults import StreamFaults
from tests.support.stream_mixes import Mix, random_mix, trial


def test_a_random_mix_of_stream_faults_hides_no_defect_on_monitored_track(tmp_path):
    mix = random_mix(103)
    assert mix.samples and mix.stamps and mix.floor_rise_db and mix.far_decimation > 1
    result = trial(mix, tmp_path)
    assert result.outcome != "missed" and not result.elsewhere


def test_a_line_that_clips_throughout_is_not_monitored_and_is_not_taken_for_cut(tmp_path):
    mix = Mix(2, healthy_trains=8, defective_trains=12, samples=StreamFaults(gain_db=40))
    result = trial(mix, tmp_path)
    assert result.coverage.total_m("not monitored") > 550 and "fibre_cut" not in result.system_kinds
