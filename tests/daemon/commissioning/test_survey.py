from dataclasses import replace

import numpy as np
import pytest

from models.survey import ringing_places
from simulator.features import Feature
from simulator.line import make_line
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
from slabwatch.observations.scan import Scan
from tests.support.simulated_weeks import START, day
from tests.support.surveys import TRAM_SPOT_M, first_day, rank_of, site_with_scans, site_with_trams, surveyed
from tests.support.tracked_scenes import START as SCENE_START
from tests.support.tracked_scenes import track_scene

LINE = make_line(2, channels=750, features=())
SPOT_M = LINE.ringing_m[0] + LINE.drift_m(day(0.5))
"""Where the ringing spot shows, which the fibre's thermal drift moves by a few metres."""


@pytest.mark.parametrize("trains", [4, None])
def test_the_ringing_spot_comes_first_and_no_case_is_raised(cli, tmp_path, trains):
    config = site_with_scans(tmp_path, first_day(LINE, trains=trains))
    before = cli("alerts", "list", "--all", "-c", config, "--json").json
    places = cli("survey", "-c", config, "--json").json
    assert places[0]["chainage_m"] == pytest.approx(SPOT_M, abs=3) and places[0]["basis"] == "balance"
    assert [place["score"] for place in places] == sorted((place["score"] for place in places), reverse=True)
    assert len(places) == 10 and len(cli("survey", "-c", config, "--json", "--places", 2).json) == 2
    text = cli("survey", "-c", config).out
    assert "first walk" in text and places[0]["position"] in text and "by level" not in text
    assert cli("alerts", "list", "--all", "-c", config, "--json").json == before


def test_one_band_goes_by_level_and_says_so(cli, tmp_path):
    outcome = cli("survey", "-c", site_with_scans(tmp_path, first_day(LINE, 1)), "--json")
    assert rank_of(outcome.json, SPOT_M) <= 3 and outcome.json[0]["basis"] == "level"
    assert "can only go by level" in outcome.err


def test_good_coupling_does_not_pass_for_ringing(tmp_path):
    line = LINE.with_features([Feature("plain", 60.0, gain_db=15, width_m=10)])
    assert rank_of(surveyed(site_with_scans(tmp_path, first_day(line))), SPOT_M) == 1


@pytest.mark.parametrize("channels", [320, 750, 4000])
def test_loud_and_dead_channels_and_unmasked_deaf_fibre_do_not_lead(tmp_path, channels):
    line = make_line(2, channels=channels, features=())
    scans, rng = first_day(line, trains=7), np.random.default_rng(0)
    noise = np.sqrt(0.4 * np.array([34, 100, 300])) * rng.lognormal(0, 0.05, scans.amplitude.shape)
    amplitude = np.where(np.isnan(scans.amplitude), noise, scans.amplitude)
    loud, beside_masked, dead = np.searchsorted(scans.chainage_m, [30, 70, 110])
    amplitude[:, [0, loud, beside_masked]] = 1000 * noise[:, :3]
    amplitude[:, beside_masked + 1], amplitude[:, dead] = np.nan, 1e-6
    places = surveyed(site_with_scans(tmp_path, replace(scans, amplitude=amplitude)))
    [(from_m, to_m)] = line.deaf
    assert rank_of(places, SPOT_M) == 1
    assert not any(from_m < place["chainage_m"] < to_m for place in places)


def test_from_rows_with_no_map_the_spot_comes_first_and_slack_is_not_listed():
    trains = tuple(Train(SCENE_START + 5 + 30 * index, (-1) ** index, 300, 200) for index in range(4))
    line = make_line(2, channels=400, features=())
    found = track_scene(line, Scene(trains), 125, mapped=False, rate_hz=1000)
    places = ringing_places(each for _, each in found if isinstance(each, Scan))
    channels = np.searchsorted(line.fibre_m, [place.chainage_m for place in places[:10]])
    assert line.chainage_m[channels[0]] == pytest.approx(SPOT_M, abs=5)
    assert not line.in_slack[channels].any()


def test_a_spot_that_rings_on_one_track_only_is_given_with_that_track(tmp_path):
    ringing, sound = first_day(LINE), first_day(replace(LINE, ringing_m=()))
    amplitude = np.where(ringing.direction[:, None, None] < 0, ringing.amplitude, sound.amplitude)
    first = surveyed(site_with_scans(tmp_path, replace(ringing, amplitude=amplitude)))[0]
    assert (first["chainage_m"], first["track"]) == (pytest.approx(SPOT_M, abs=5), "decreasing")


def test_the_newest_day_is_surveyed_unless_a_span_is_given(cli, tmp_path):
    trains = timetable(2, START, 3, 20)
    config = site_with_scans(tmp_path, simulate_scans(LINE, trains, 2))
    newest = sum(train.enter_time > trains[-1].enter_time - 86_400 for train in trains)
    assert f"Surveyed {newest} trains" in cli("survey", "-c", config).out
    assert "Surveyed 40 trains" in cli("survey", "-c", config, "--since", day(0), "--until", day(2)).out
    assert "a passing lorry" in cli("survey", "-c", config, "--until", trains[2].enter_time).out
    refused = cli("survey", "-c", config, "--since", day(4))
    assert refused.status == 1 and "no trains are stored for that time" in refused.err
    assert "give 1 or more" in cli("survey", "-c", config, "--places", 0).refusal


def test_a_site_with_no_trains_is_told_so_and_gets_no_store(cli, site_file):
    assert "no trains are stored yet" in cli("survey", "-c", site_file).refusal
    assert [path.name for path in site_file.parent.iterdir()] == ["site.yaml"]


def test_a_line_that_is_masked_throughout_has_no_places(cli, tmp_path):
    scans = first_day(LINE, trains=4)
    config = site_with_scans(tmp_path, replace(scans, amplitude=scans.amplitude * np.nan))
    assert "No place stands out" in cli("survey", "-c", config).out


@pytest.mark.parametrize(
    ("parts", "first_row"), [(range(5), 0), (range(5), 20_000), (range(2), 0), (range(2, 5), 0)]
)
def test_the_real_trams_ringing_spot_comes_first(tmp_path, real_data, parts, first_row):
    first = surveyed(site_with_trams(tmp_path, real_data, parts, first_row))[0]
    assert TRAM_SPOT_M[0] <= first["chainage_m"] <= TRAM_SPOT_M[1]
