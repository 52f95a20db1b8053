"""Which fragments count as monitored or as blind, through a section's scorer and with no simulator."""

from dataclasses import replace

import numpy as np
import pytest

from slabwatch.observations.fragment_coverage import MISSED_TRAINS, FragmentState
from slabwatch.site.knowledge import Context
from tests.support.made_up_section import CHAINAGE_M, Section, bump, field

AT_400_M = 80
"""The index of the fragment that begins at 400 m."""


def states(section):
    """Each (track, fragment)'s state, where track 0 is that of the trains towards increasing chainage."""
    return np.frombuffer(section.scorer.coverage(), np.uint8).reshape(2, -1)


def masked(at_m, length_m):
    return np.where(np.abs(CHAINAGE_M - at_m) <= length_m / 2, np.nan, 0)


def test_the_trains_of_a_track_that_clips_nearly_everywhere_stay_on_it_and_it_is_not_monitored():
    section = Section(detectors=())
    near_db, far_db = field(section.rng, 3), field(section.rng, 3)
    for _ in range(24):
        section.run(1, near_db), section.run(1, far_db)
    clips = section.coupling_db + near_db > -3
    for _ in range(MISSED_TRAINS):
        [clipped], _ = section.run(1, np.where(clips, np.nan, near_db)), section.run(1, far_db)
        assert clipped.train.scan.track == 1
    near, far = states(section) == FragmentState.MONITORED
    assert not near[clips[102:-100:5]].any() and far.mean() > 0.95


@pytest.mark.parametrize(
    ("shown_of_five", "state"), [(1, FragmentState.NOT_HEARD), (2, FragmentState.MONITORED)]
)
def test_a_place_needs_a_third_of_its_trains(shown_of_five, state):
    section = Section(detectors=())
    section.run(20)
    for number in range(30):
        section.run(2, 0 if number % 5 < shown_of_five else masked(400, 50))
        assert number < 15 or set(states(section)[:, AT_400_M]) == {state}
    section.run(4)
    assert set(states(section)[:, AT_400_M]) == {FragmentState.MONITORED}


@pytest.mark.parametrize(("spacing_m", "state"), [(10, FragmentState.MONITORED), (20, FragmentState.SPARSE)])
def test_track_is_not_monitored_where_a_defect_could_lie_between_two_channels(spacing_m, state):
    section, sent = Section(detectors=()), np.r_[0:600, 600:1200:spacing_m]
    for _ in range(10):
        scan = section.next_scan()
        section.scorer.step(
            replace(scan, axis_m=scan.axis_m[sent], level_db=scan.level_db[:, sent]), Context()
        )
    assert set(states(section)[:, :98].flat) == {FragmentState.MONITORED}
    assert set(states(section)[:, 104:].flat) == {state}


def test_a_loud_place_that_turns_quiet_is_blind_only_if_it_no_longer_hears_trains():
    section = Section(detectors=())
    section.coupling_db += bump(400, 14, 30)
    section.run(60)
    assert not section.run(50, bump(400, -18, 30))[-1].blind.any()
    assert section.run(50, bump(400, -40, 30))[-1].blind[AT_400_M]


def test_a_place_that_has_always_been_faint_is_not_monitored_and_is_not_blind():
    section = Section(detectors=())
    last = section.run(80, bump(400, -25, 30))[-1]
    assert set(states(section)[:, AT_400_M]) == {FragmentState.NOT_HEARD} and not last.blind.any()
