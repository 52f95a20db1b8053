"""Drift, tracks and bad channels, through a section's scorer and with no simulator."""

from dataclasses import replace

import numpy as np
import pytest

from models.parameters import BadChannelParameters
from models.preprocessing.bad_channels import BadChannels
from slabwatch.site.knowledge import Context
from tests.support.made_up_section import CHAINAGE_M, Section, bump, field


def test_slow_drift_is_followed_so_that_the_pattern_stays_in_place():
    section = Section(detectors=())
    section.run(60)
    for drift_m in np.linspace(0, 9, 100):
        scan = section.next_scan()
        assessment = section.scorer.step(replace(scan, axis_m=scan.axis_m + drift_m), Context())
        assert assessment.shift is None and not assessment.train.scan.unlike.any()
    assert assessment.train.scan.drift_m == pytest.approx(9, abs=0.4)
    assert np.nanstd(assessment.train.scan.relative_db) < 1.5


def test_a_track_is_known_by_its_pattern_and_a_single_track_by_the_direction():
    two, one = Section(detectors=()), Section(detectors=())
    own_db = {direction: field(two.rng, 3) for direction in (1, -1)}
    for _ in range(20):
        two.run(1, own_db[1]), two.run(1, own_db[-1])
    assert [each.train.scan.track for each in two.run(6, own_db[-1])] == [-1] * 6
    assert [each.train.scan.track for each in one.run(40)] == [1, -1] * 20


def test_a_channel_that_is_sometimes_loud_is_then_masked_for_every_train():
    section = Section(detectors=())
    section.run(6, 20 * (CHAINAGE_M == 300))
    [track_db] = section.run(1)[0].train.scan.track_db
    assert CHAINAGE_M[np.isnan(track_db)].tolist() == [300]


@pytest.mark.parametrize(("edge_m", "is_slack"), [(0.1, True), (2.5, False)])
def test_a_dip_is_taken_for_slack_only_if_its_edges_are_sharper_than_the_optics_allow(edge_m, is_slack):
    scan = Section().next_scan(-22 * np.clip((7 - np.abs(CHAINAGE_M - 300.5)) / edge_m, 0, 1))
    assert BadChannels(0, BadChannelParameters()).faults(scan, drift_m=10)[400] == is_slack


def test_fibre_that_one_tracks_trains_show_to_be_deaf_is_masked_on_both():
    section = Section(detectors=())
    for _ in range(10):
        loud, quiet = (section.run(1, bump(500, gain_db, 30))[0].train.scan for gain_db in (-30, -4))
    assert np.isnan([loud.track_db[0, 590:610], quiet.track_db[0, 590:610]]).all()
    assert np.isfinite(quiet.track_db[0, 620:700]).all()
