import numpy as np
import pytest

from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock
from slabwatch.store.maps import add_splice, correct_map, read_maps
from slabwatch.tables.ties import read_track_map
from tests.support.short_line import LINE, replay_day


@pytest.mark.parametrize(("at_m", "added_m"), [(300, 20), (520, 20), (510, -20), (50, 20)])
def test_written_ties_place_todays_fibre_as_the_map_does(cli, site_file, tmp_path, at_m, added_m):
    with Store(site_file.parent / "state") as store:
        correct_map(
            store,
            TrackMap(((100, 9000), (500, 8600), (560, 8600), (1060, 8100))),
            "survey",
            Site(name="test"),
        )
        spliced = add_splice(store, 1e9, at_m, added_m, "splice")
    (shown,) = cli("map", "show", "-c", site_file, "--out", tmp_path / "ties.csv", "--json").json
    assert [version["source"] for version in shown["versions"]] == ["survey", "splice"]
    fibre_m = np.arange(1200.0)
    written = read_track_map(tmp_path / "ties.csv")
    np.testing.assert_allclose(written.chainage(fibre_m), spliced.chainage(fibre_m))


def test_with_no_map_and_no_splice_there_is_nothing_to_write_or_accept(cli, site_file, tmp_path):
    assert "no track map" in cli("map", "show", "-c", site_file, "--out", tmp_path / "ties.csv").refusal
    assert "nothing to accept" in cli("map", "accept", "-c", site_file).refusal


def test_an_accepted_splice_puts_the_track_beyond_it_back_under_watch(cli, site_file):
    options, spliced = ("-c", site_file, "--json"), LINE.spliced(700, 20)
    replay_day(cli, site_file, 0)
    replay_day(cli, site_file, 1, spliced, per_day=10)
    assert "splice" in cli("history", "1200", *options).json[0]["reason"]
    with folder_lock(site_file.parent / "state", "monitor"):
        (accepted,) = cli("map", "accept", "--by", "engineer", *options).json
    record = cli("alerts", "show", accepted["case"]["id"], *options).json[0]["record"]
    assert (record[-1]["change"], record[-1]["by"]) == ("repaired", "engineer")
    with Store(site_file.parent / "state") as store:
        maps = read_maps(store)
        eras = {
            (name, maps.at(time)) for name, time in store.db.execute("SELECT passage_id, time FROM scans")
        }
    assert len(eras) == 64
    assert sum(track_map == maps.current for _, track_map in eras) == 10
    replay_day(cli, site_file, 2, spliced)
    assert cli("alerts", "list", *options).json == []
    (history,) = cli("history", "1200", *options).json
    assert history["state"] == "monitored", history["reason"]
    assert {train["change_db"] for train in history["trains"][54:64]} == {None}
