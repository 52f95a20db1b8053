from statistics import median

import numpy as np

from simulator.line import Feature, make_line
from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map
from slabwatch.store.scans import add_scan
from tests.support.short_line import DAY_S, LINE, START, replay_day


def test_a_defect_shows_with_its_scores_its_case_and_who_acted(cli, site_file, tmp_path):
    line = LINE.with_features([Feature("plain", 1302, onset=START + DAY_S, gain_db=8, width_m=10)])
    for day in (0, 1):
        replay_day(cli, site_file, day, line)
    (case,) = cli("alerts", "list", "-c", site_file, "--json").json
    cli("alerts", "acknowledge", case["id"], "--by", "night shift", "-c", site_file)
    options = ("-c", site_file, "--since", START + DAY_S, "--json")
    (there,) = cli("history", "K1+302", *options, "--plot", tmp_path / "place.png").json
    (beside,) = cli("history", "1360", *options).json
    changes_db = [
        median(t["change_db"] for t in h["trains"] if t["sight"] == "seen") for h in (there, beside)
    ]
    assert len(there["trains"]) == 54
    assert changes_db[0] > 5 > 2 > changes_db[1]
    assert (there["cases"][0]["record"][-1]["by"], beside["cases"]) == ("night shift", [])
    assert (tmp_path / "place.png").read_bytes().startswith(b"\x89PNG")
    assert "night shift" in cli("history", "1302", "-c", site_file).out
    assert "not on this line" in cli("history", "K9+000", "-c", site_file).refusal


def test_a_deaf_place_and_a_day_without_trains_read_as_not_monitored(cli, site_file):
    for day in (0, 2):
        replay_day(cli, site_file, day, per_day=14)
    (history,) = cli(
        "history", sum(LINE.deaf[0]) / 2, "-c", site_file, "--until", START + 3 * DAY_S, "--json"
    ).json
    assert {(train["sight"], train["change_db"]) for train in history["trains"]} == {("masked", None)}
    assert [period["reason"][:9] for period in history["unmonitored"]] == [
        "14 trains",
        "14 trains",
        "no trains",
    ]


def test_a_place_between_distant_channels_reads_as_not_monitored(cli, site_file):
    line = make_line(3, length_m=1400, channels=70, features=(), slack=False, bad_channels=False, deaf=False)
    replay_day(cli, site_file, 0, line, days=2)
    options = ("-c", site_file, "--since", START + DAY_S, "--until", START + 2 * DAY_S, "--json")
    (history,) = cli("history", 500, *options).json
    assert any(train["change_db"] is not None for train in history["trains"]) and history["days"] == []
    assert ["over 10 m apart" in period["reason"] for period in history["unmonitored"]] == [True, True]


def test_scores_follow_their_fibre_when_the_map_changes(cli, site_file):
    by_fragment = np.arange(200, dtype=np.float32)
    scores = Scores(np.ones(200, bool), by_fragment, by_fragment * np.nan)
    with Store(site_file.parent / "state") as store:
        for name, time, packed in (("scored", START, scores.pack()), ("history", START + 60, None)):
            level_db = np.zeros((1, 1000), np.float32)
            add_scan(store, Scan(name, 0, time, 1, level_db, np.arange(1000.0), True, UNMAPPED), packed)
        correct_map(store, TrackMap(((0, 8000), (1000, 7000))), "test", Site(name="test"))
    trains = cli("history", "K7+898", "-c", site_file, "--json").json[0]["trains"]
    assert [(t["sight"], t["change_db"], t["direction"]) for t in trains] == [
        ("seen", 102 // 5, "decreasing"),
        ("not scored", None, "decreasing"),
    ]
