import pytest

from slabwatch.cases.system_faults import CUT, SILENCE, Fault
from slabwatch.position.track_map import TrackMap
from slabwatch.reporting.coverage import MAP_CHANGED, NO_CHANNELS, NO_SCAN, PASSED_BY
from slabwatch.site.config import Site
from slabwatch.store.cases import save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import ACQUISITION, Acquisition
from slabwatch.store.locks import folder_lock
from slabwatch.store.maps import correct_map
from tests.support.short_line import DAY_S, LINE, START, replay_day


@pytest.fixture
def store(site_file):
    with Store(site_file.parent / "state") as store:
        yield store


@pytest.fixture
def at(cli, site_file):
    def states(*places_m):
        runs = cli("coverage", "-c", site_file, "--json").json[0]["stretches"]
        return [r["reason"] or r["state"] for m in places_m for r in runs if r["from_m"] <= m < r["to_m"]]

    return states


def test_a_new_site_monitors_nothing(cli, site_file):
    assert "nothing is monitored" in cli("coverage", "-c", site_file).out


def test_the_line_warms_up_and_its_deaf_stretch_never_does(cli, site_file, at):
    deaf_m = sum(LINE.deaf[0]) / 2
    replay_day(cli, site_file, 0, per_day=4)
    assert at(50, 1350, 1450) == ["warming up"] * 2
    replay_day(cli, site_file, 1)
    assert at(50, 1350) == ["monitored"] * 2
    assert "not heard" in at(deaf_m)[0]
    (found,) = cli("coverage", "-c", site_file, "--json").json
    assert found["monitored_m"] + found["warming_up_m"] + found["not_monitored_m"] == 1400
    assert "K0+" not in cli("coverage", "-c", site_file).out


def test_a_section_that_trains_no_longer_reach_is_not_monitored(cli, site_file, store, at):
    replay_day(cli, site_file, 0)
    replay_day(cli, site_file, 1, up_to_m=990, days=0.34)
    assert at(1350) == ["fibre cut"]
    store.db.execute("DELETE FROM cases")
    assert at(50, 1350) == ["monitored", PASSED_BY]


def test_planned_work_a_cut_and_silence_leave_their_stretches_unmonitored(cli, site_file, store, at):
    replay_day(cli, site_file, 0)
    cli("work", "add", "20", "60", "--until", "2200-01-01", "-c", site_file)
    cut = Fault(CUT, START + DAY_S, "", **Fault.beyond(1300, 1)).as_case("test", False, "unmapped")
    save_case(store, cut)
    assert at(10, 50, 1350) == ["monitored", "planned work", "fibre cut"]
    cli("alerts", "dismiss", cut.id, "-c", site_file)
    assert "no train has been scanned since" in at(1350)[0]
    save_case(store, Fault(SILENCE, START + DAY_S, "").as_case("test", False, "unmapped"))
    assert set(at(10, 50, 1350)) == {"the interrogator is silent"}


def test_coverage_learned_under_another_map_is_not_shown(cli, site_file, store, at):
    replay_day(cli, site_file, 0)
    correct_map(store, TrackMap(((0, 0), (1400, 1380))), "test", Site(name="test"))
    assert at(50) == [MAP_CHANGED]


def test_track_without_channels_and_fibre_without_ties_are_named(cli, site_file, store, at):
    correct_map(store, TrackMap(((100, 9000), (1100, 8000))), "test", Site(name="test"))
    ACQUISITION.write(store, Acquisition(2000, 300, 0, 600))
    assert at(8200, 8800, 9100) == [NO_CHANNELS, NO_SCAN]
    assert "Fibre distance 0 to 100 m lies beyond the ties" in cli("coverage", "-c", site_file).out


def test_coverage_says_whether_the_daemon_is_running(cli, site_file, store):
    with folder_lock(store.folder, "monitor"):
        assert cli("coverage", "-c", site_file, "--json").json[0]["running"] is True
    assert "NOTHING IS BEING MONITORED NOW" in cli("coverage", "-c", site_file).out
